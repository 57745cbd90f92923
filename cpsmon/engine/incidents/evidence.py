"""Evidence: one condition that a detector has found. Times are seconds since 1970 UTC."""

from dataclasses import dataclass

from cpsmon.engine.report import AlertKind, Explanation


@dataclass(frozen=True)
class Size:
    """Sums over the hours of a condition."""

    observed: float = 0.0
    expected: float = 0.0
    hours: float = 0.0

    def __add__(self, other: "Size") -> "Size":
        return Size(
            self.observed + other.observed, self.expected + other.expected, self.hours + other.hours
        )


@dataclass(frozen=True, kw_only=True)
class Evidence:
    kind: AlertKind
    subsystem: str | None  # None if it concerns the whole fleet
    signal: str | None = None
    cause: str | None = None  # conditions of one kind are separate incidents if this differs
    began: float | None = None
    ended: float | None = None  # set while the detector waits to see whether it comes back
    began_within: float = 0.0  # seconds by which `began` may be off
    standing: bool = False
    size: Size | None = None
    departure: float = 0.0  # in the signal's unit, with its sign
    lately: float | None = None  # the present departure; set only once the condition has worsened
    score: float = 1.0  # the highest so far; 1 at the limit
    weight: float = 0.0  # a standing difference, as a share of the signal's usual range
    grade: int = 0  # rises by one with each worsening
    critical: bool = False
    tolerated: bool = False  # harmless by the configuration: shown, but no incident
    in_camp: bool = False  # the subsystem is part of a split, and the split is announced instead
    moves_with: tuple[str, ...] = ()  # the subsystem's other signals that the same fault moves
    # A peer model found it. A model cannot tell whether the signal or one of its features is wrong.
    by_model: bool = False
    summary: str = ""  # empty if the figures above say it all
    explanation: Explanation | None = None
