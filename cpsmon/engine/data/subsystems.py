"""A fleet's subsystems, their windows, and whether each is still heard from.

Invariant: `evicted` gains the id of every row that leaves a window.
"""

from dataclasses import dataclass, field
from functools import lru_cache
from statistics import median
from typing import NamedTuple

from cpsmon.analysis.data.values import natural_order
from cpsmon.config.fleet import FleetConfig
from cpsmon.engine.data.grace import Retention
from cpsmon.engine.data.pauses import Pauses
from cpsmon.engine.data.presence import Attendance, Presence
from cpsmon.engine.data.target_flow import TargetFlow
from cpsmon.engine.data.window import Window
from cpsmon.errors import Rejected

_SHORTEST_SILENCE = 30.0
_SHORTEST_NO_DATA = 300.0
_LONGEST_OBSTACLE = 60.0  # seconds; a broker's restart takes less, and is not worth an alert

_in_order = lru_cache(maxsize=20_000)(natural_order)


class StoredRow(NamedTuple):
    id: int
    fleet: str
    subsystem: str
    number: int  # the subsystem's rows seen, this one included
    time: float
    arrival: float
    values: bytes  # a JSON object


@dataclass
class Journal:
    """The rows that the store has yet to add or delete. All fleets share it, and its row ids."""

    last_id: int = 0
    added: list[tuple[int, str, str, int, float, float, bytes]] = field(default_factory=list)
    evicted: list[int] = field(default_factory=list)  # rows that the store can let go of

    def clear(self) -> None:
        self.added.clear()
        self.evicted.clear()


class Notice(NamedTuple):
    """Something that explains a lack of rows."""

    text: str
    time: float


class Subsystem:
    """One subsystem's windows and its record of sending.

    Rows without the target have a window of their own, so that they displace no row that has it.
    """

    __slots__ = ("pauses", "refusal", "rows_seen", "targets", "unlabelled", "window")

    def __init__(self, window: Window, unlabelled: Window, now: float) -> None:
        self.window, self.unlabelled = window, unlabelled
        self.pauses, self.targets, self.rows_seen = Pauses(now), TargetFlow(), 0
        self.refusal: Notice | None = None  # the last one

    def clear(self) -> None:
        self.window.clear()
        self.unlabelled.clear()


class Subsystems:
    def __init__(self, config: FleetConfig, retention: Retention, now: float) -> None:
        self.config, self.retention = config, retention
        self.obstacle: Notice | None = None  # why no row can arrive, and since when
        self._refusal: Notice | None = None
        self.by_name: dict[str, Subsystem] = {}
        self.evicted: list[int] = []
        self._heard = self._listening_since = now
        self._patience = float("inf")  # the seconds that the fleet as a whole may pause
        self._overdue: set[str] = set()

    def enrol(self, name: str, now: float) -> Subsystem:
        self.by_name[name] = Subsystem(*self._windows(), now)
        return self.by_name[name]

    def remove(self, name: str) -> None:
        self.by_name.pop(name).clear()

    def configure(self, config: FleetConfig, retention: Retention) -> None:
        if (config, retention) != (self.config, self.retention):
            self.config, self.retention = config, retention
            for subsystem in self.by_name.values():
                subsystem.window.resize(config.window, retention)
                subsystem.unlabelled.resize(config.window, retention)

    def spare_rows(self) -> bool:
        """Whether some rows have left a window, and stay in the store for a period of grace."""
        return any(s.window.spared or s.unlabelled.spared for s in self.by_name.values())

    def renew_windows(self) -> None:
        """Give every subsystem empty windows, for rows that are about to be put back."""
        for subsystem in self.by_name.values():
            subsystem.window, subsystem.unlabelled = self._windows()
            subsystem.targets = TargetFlow()

    def _windows(self) -> tuple[Window, Window]:
        settings = self.config.window, self.evicted, self.retention
        return Window(*settings), Window(*settings)

    def hear(self, subsystem: Subsystem, now: float) -> None:
        # After a pause of the whole fleet, silence is measured afresh. Otherwise the first
        # subsystem to return would make all the others look silent.
        if now - self._heard > self._patience:
            self._listening_since = now
        self._heard = now
        subsystem.pauses.hear(now)

    def note_refusal(self, name: str | None, rejection: Rejected, now: float) -> None:
        """Note a refused message, which the alert gives as the cause if a silence follows."""
        told = f"messages arrive, but are refused as {rejection.reason} ({rejection!s:.200})"
        self._refusal = Notice(told, now)
        if subsystem := self.by_name.get(name or ""):
            subsystem.refusal = self._refusal

    def resume_listening(self, now: float) -> None:
        """Note that rows could not arrive until now, so that this time is nobody's silence."""
        self._listening_since = now

    def forget_the_long_gone(self) -> list[str]:
        """Remove the subsystems that have been silent for `forget_after`, and return their names.

        Silence is measured against the fleet's newest row, so an outage of all removes nobody.
        """
        newest = max((s.pauses.heard for s in self.by_name.values()), default=0.0)
        if newest - self._listening_since < min(self.retention.forget_after, self._patience):
            return []
        cutoff = newest - self.retention.forget_after
        overdue = {name for name, s in self.by_name.items() if s.pauses.heard < cutoff}
        # A subsystem is removed only when it is found overdue for the second time, so that its
        # silence is reported even where cycles are rare.
        gone, self._overdue = sorted(overdue & self._overdue), overdue
        for name in gone:
            self.remove(name)
        return gone

    def attendance(
        self, now: float, silent_before: set[str], vanished_before: set[str], no_data_before: bool
    ) -> Attendance:
        """Find out which subsystems are still sending, and whether the whole fleet has stopped.

        A subsystem's silence is measured against the fleet's newest row, so an outage of the whole
        fleet does not make every subsystem silent.
        """
        fixed = self.config.silent_after
        habits = {name: s.pauses.patience for name, s in self.by_name.items()}
        self._patience = fixed or max(_SHORTEST_SILENCE, median(habits.values() or [0.0]))
        # Allow a pause of two cycles, so that a subsystem which sends one batch a cycle is not
        # silent.
        shortest = max(self._patience, 2 * self.config.retrain_every)
        newest = max((s.pauses.heard for s in self.by_name.values()), default=float("-inf"))

        present = {}
        for name in sorted(self.by_name, key=_in_order):
            subsystem = self.by_name[name]
            heard, window = subsystem.pauses.heard, subsystem.window
            if heard < self._listening_since and name in silent_before:
                silent = True
            else:
                pause = newest - max(heard, self._listening_since)
                silent = pause > (fixed or max(shortest, habits[name]))
                silent |= name in silent_before and newest - heard > (
                    fixed or max(self._patience, habits[name])
                )
            silent_for = now - heard if silent else None
            present[name] = Presence(
                rows=len(window),
                rows_seen=subsystem.rows_seen,
                labelled=subsystem.targets.count,
                warm_rows=window.warm_rows,
                silent_for=silent_for,
                target_vanished=subsystem.targets.has_vanished(
                    subsystem.rows_seen, len(self.by_name) - 1, name in vanished_before
                ),
                refusal=_if_after(subsystem.refusal, heard) if silent else None,
            )

        pause = now - max(newest, self._listening_since)
        longest, obstacle = fixed or max(_SHORTEST_NO_DATA, self._patience), self.obstacle
        no_data = pause > longest or (no_data_before and now - newest > longest)
        if obstacle:
            no_data |= no_data_before or now - obstacle.time > _LONGEST_OBSTACLE
        cause = obstacle.text if obstacle else _if_after(self._refusal, newest)
        no_data_for = (now - newest if present else pause) if no_data else None
        fields = next(
            (s.unlabelled.table.fields for s in self.by_name.values() if s.unlabelled), ()
        )
        return Attendance(now, present, no_data_for, self.config.target, fields, cause)


def _if_after(notice: Notice | None, time: float) -> str | None:
    return notice.text if notice and notice.time > time else None
