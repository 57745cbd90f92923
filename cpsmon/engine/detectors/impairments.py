"""Impairments: something keeps cpsmon itself from watching a fleet, or from keeping its rows.

The daemon finds them, not the rows. They become incidents like any other evidence, so that they
reach the same receivers.
"""

from dataclasses import dataclass, field
from typing import ClassVar, Literal, NamedTuple

from cpsmon.engine.incidents.evidence import Evidence

Cause = Literal[
    "cycles", "ticks", "store", "refused_rows", "session", "subscription", "qos", "publishing"
]

_CRITICAL: tuple[Cause, ...] = ("cycles", "ticks", "store", "subscription")


class Impairment(NamedTuple):
    cause: Cause
    problem: str | None  # None if the impairment is over
    time: float
    lasts: float | None = None  # seconds, for an event whose end nobody will report


@dataclass
class Impairments:
    name: ClassVar[str] = "impairments"
    found: dict[Cause, Evidence] = field(default_factory=dict)
    until: dict[Cause, float] = field(default_factory=dict)

    def update(self, impairment: Impairment, /) -> bool:
        cause, problem, time, lasts = impairment
        before = self.found.pop(cause, None)
        self.until.pop(cause, None)
        if problem is not None:
            self.found[cause] = Evidence(
                kind="impaired",
                subsystem=None,
                cause=cause,
                began=before.began if before else time,
                critical=cause in _CRITICAL,
                summary=problem,
            )
            if lasts is not None:
                self.until[cause] = time + lasts
        return (before is None) != (problem is None)

    def expired(self, wall_time: float) -> list[Cause]:
        return [cause for cause, until in self.until.items() if until <= wall_time]

    def evidence(self) -> list[Evidence]:
        return list(self.found.values())
