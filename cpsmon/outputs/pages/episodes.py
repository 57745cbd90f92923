"""Alerts, each paired with its resolution."""

from collections.abc import Iterable
from dataclasses import dataclass

from cpsmon.engine.report import Alert


@dataclass
class Episode:
    fired: Alert
    resolved: Alert | None = None


def episodes(alerts: Iterable[Alert]) -> list[Episode]:
    """Of one fleet, oldest first. A resolution whose alert has left the history is dropped."""
    found: list[Episode] = []
    firing: dict[tuple[str, str | None, str | None], Episode] = {}
    for alert in alerts:
        key = alert.kind, alert.subsystem, alert.incident
        if key not in firing and (*key[:2], None) in firing:  # it fired in a store of format 1
            key = (*key[:2], None)
        if alert.status == "firing" and key in firing:
            continue  # it has worsened
        if alert.status == "firing":
            firing[key] = Episode(alert)
            found.append(firing[key])
        elif key in firing:
            firing.pop(key).resolved = alert
    return found
