"""What a fleet carries from one cycle to the next, and across a restart.

The store keeps this as JSON, so a new field needs a default and an old one keeps its meaning.
"""

from dataclasses import dataclass, field
from typing import Literal

from cpsmon.analysis.evidence import SensorFault
from cpsmon.analysis.relation.activity import UsualSizes
from cpsmon.engine.report import Alert


@dataclass(frozen=True)
class Verdict:
    state: Literal["ok", "suspect", "drifting"] = "ok"
    # The count of labelled rows when the score began to lean, or when a drifter last calmed down.
    since: int | None = None


@dataclass(frozen=True)
class Tally:
    """Sums over predicted rows whose targets are known."""

    rows: float = 0
    hits: float = 0
    sole_hits: float = 0
    decisions: float = 0
    error: float = 0

    def plus(self, newer: "Tally", fade: float = 1.0) -> "Tally":
        return Tally(*(fade * getattr(self, name) + value for name, value in vars(newer).items()))


@dataclass
class FleetState:
    cycle: int = 0
    target: str | None = None  # the one that `edges` belong to
    edges: tuple[float, ...] | None = None  # None while the target is taken as classes
    usual_sizes: UsualSizes = field(default_factory=UsualSizes)
    verdicts: dict[str, Verdict] = field(default_factory=dict)
    split: Verdict = field(default_factory=Verdict)
    sensors: dict[str, dict[str, SensorFault]] = field(default_factory=dict)
    silent: list[str] = field(default_factory=list)
    firing: list[Alert] = field(default_factory=list)
    coalitions: dict[int, tuple[str, ...]] = field(default_factory=dict)
    tally: Tally = field(default_factory=Tally)
    muted: dict[str, float] = field(default_factory=dict)  # until when, by the wall clock
    excluded: list[str] = field(default_factory=list)
