"""What a cycle says. Field names are the public JSON; `orjson` writes these classes as they are."""

from dataclasses import dataclass, field
from datetime import UTC, datetime, timedelta
from typing import Literal

from cpsmon.analysis.evidence import Evidence, Involvement, Outcome, SensorFault

State = Literal["warming_up", "ok", "suspect", "drifting", "silent"]
AlertKind = Literal["drift", "silent", "sensor", "split", "no_data"]

_EPOCH = datetime(1970, 1, 1, tzinfo=UTC)


def iso_time(seconds: float) -> str:
    """
    >>> iso_time(1772352000), iso_time(0.25)
    ('2026-03-01T08:00:00Z', '1970-01-01T00:00:00.250000Z')
    """
    return (_EPOCH + timedelta(seconds=seconds)).isoformat().replace("+00:00", "Z")


@dataclass(frozen=True)
class Explanation:
    evidence: tuple[str, ...]  # a sentence for each piece that fired
    features: tuple[Involvement, ...]  # most involved first
    rules: tuple[Outcome, ...]  # where the subsystem departs furthest

    def lines(self) -> list[str]:
        involved = ", ".join(f"{f.feature} ({f.share:.0%})" for f in self.features)
        return [
            *self.evidence,
            f"features most involved: {involved or 'none stands out'}",
            *(rule.text for rule in self.rules),
        ]


@dataclass(frozen=True, kw_only=True)
class Alert:
    type: Literal["alert"] = "alert"
    fleet: str
    cycle: int
    time: str | None
    subsystem: str | None
    kind: AlertKind
    status: Literal["firing", "resolved"]
    summary: str
    explanation: Explanation | None = None


@dataclass(frozen=True, kw_only=True)
class SubsystemReport:
    state: State
    rows: int
    rows_seen: int
    consistency: float | None = None  # the mean with its peers
    score: float | None = None  # the strongest evidence; None if it could not be compared
    evidence: tuple[Evidence, ...] = ()
    explanation: Explanation | None = None
    rules: tuple[Outcome, ...] = ()  # its tree's widest rules, beside its peers' outcomes
    unlike_inputs: tuple[str, ...] = ()
    sensors: dict[str, SensorFault] = field(default_factory=dict)
    muted_until: str | None = None
    excluded: bool = False


@dataclass(frozen=True)
class Target:
    name: str
    type: Literal["class", "number"] | None = None  # None until there are rows
    classes: tuple[str, ...] = ()  # for a number, its bins


@dataclass(frozen=True)
class Band:
    """The fleet's median consistency, and the value below which a deficit is evidence."""

    median: float
    lower: float


@dataclass(frozen=True)
class Accuracy:
    """Over recent labelled rows, each predicted before any model had seen it."""

    acc: float  # the truth is among the decisions
    acc_one: float  # the truth is the only decision
    set_size: float
    mean_error: float | None  # for a numeric target, in its units


@dataclass(frozen=True, kw_only=True)
class Report:
    type: Literal["cycle"] = "cycle"
    fleet: str
    cycle: int
    time: str | None  # None in a replay of rows that have no time
    subsystems: dict[str, SubsystemReport] = field(default_factory=dict)
    coalitions: tuple[tuple[str, ...], ...] = ()
    coalition_ids: tuple[int, ...] = ()  # one for each of `coalitions`, kept between cycles
    coalitions_cut: bool = False
    pairs: dict[str, dict[str, float]] = field(default_factory=dict)  # consistency, by peer
    band: Band | None = None
    flag_score: float = 1.0  # the score that flags a subsystem at this fleet's sensitivity
    target: Target
    features: tuple[str, ...] = ()
    accuracy: Accuracy | None = None
    firing: tuple[Alert, ...] = ()
    waiting: str | None = None  # why there can be no verdict yet
    warnings: tuple[str, ...] = ()
