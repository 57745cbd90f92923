"""Subsystems' rows from before an incident or a repair, to compare their rules then and now.

Rows are kept, not rules, since the fleet's splits and the target's bins change meanwhile.
"""

from dataclasses import dataclass, field

from cpsmon.engine.data.table import Rows

_MOST_ROWS = 500
_MOST_SUBSYSTEMS = 20  # kept small, because the store rewrites all these rows at every cycle


@dataclass
class FormerRows:
    rows: dict[str, Rows] = field(default_factory=dict)
    incidents: dict[str, str] = field(default_factory=dict)  # the incident that the rows precede

    def keep(self, name: str, window: Rows, incident: str = "") -> None:
        self.forget(name)
        self.rows[name], self.incidents[name] = window.take(slice(-_MOST_ROWS, None)), incident
        if len(self.rows) > _MOST_SUBSYSTEMS:
            self.forget(next(iter(self.rows)))

    def forget(self, name: str) -> None:
        self.rows.pop(name, None)
        self.incidents.pop(name, None)
