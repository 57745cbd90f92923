"""What goes into a cycle, and what comes out. Both cross a process boundary."""

from dataclasses import dataclass, field

from cpsmon.analysis.evidence import Assessment, Outcome, SensorFault
from cpsmon.analysis.relation.activity import UsualSizes
from cpsmon.config.fleet import FleetConfig
from cpsmon.config.limits import Limits
from cpsmon.engine.data.table import Rows
from cpsmon.engine.predictions.predictor import Predictor
from cpsmon.engine.report import Band, Target


@dataclass(frozen=True)
class Snapshot:
    """The frozen windows of the subsystems that can be compared, and all else that counts."""

    config: FleetConfig
    limits: Limits
    windows: dict[str, Rows]
    last_target: str | None  # the one that `edges` belong to
    candidates: tuple[str, ...]  # for the target, if the configuration names none
    edges: tuple[float, ...] | None
    usual_sizes: UsualSizes
    muted: frozenset[str]  # assessed, but nobody's peer
    suspect: frozenset[str]  # one more flag could make them drifting
    drifting: frozenset[str]
    sensors: dict[str, dict[str, SensorFault]]
    seed: int = 0  # the same in every cycle, so that only new rows change a result


@dataclass(frozen=True, kw_only=True)
class SubsystemFindings:
    consistency: float | None
    assessment: Assessment
    rules: tuple[Outcome, ...]
    idle: bool


@dataclass(frozen=True, kw_only=True)
class Findings:
    target: Target
    edges: tuple[float, ...] | None = None
    usual_sizes: UsualSizes = field(default_factory=UsualSizes)
    features: tuple[str, ...] = ()
    subsystems: dict[str, SubsystemFindings] = field(default_factory=dict)
    pairs: dict[str, dict[str, float]] = field(default_factory=dict)
    band: Band | None = None
    camp: tuple[str, ...] = ()  # one side, if the fleet may have split
    split_score: float = 0.0
    coalitions: tuple[tuple[str, ...], ...] = ()
    coalitions_cut: bool = False
    predictor: Predictor | None = None
    obstacle: str | None = None  # why these windows allow no verdict
    warnings: tuple[str, ...] = ()
    crowded_features: frozenset[str] = frozenset()  # refused for their number of categories


def without_windows(snapshot: Snapshot) -> Findings:
    """The findings of a cycle that has no rows: what earlier cycles learned stays."""
    target = snapshot.config.target or snapshot.last_target
    edges = snapshot.edges if target == snapshot.last_target else None
    return Findings(target=Target(target), edges=edges, usual_sizes=snapshot.usual_sizes)
