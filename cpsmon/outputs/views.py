"""What outputs may see of the daemon: copies that stay still while they are rendered."""

from collections.abc import Sequence
from dataclasses import dataclass
from typing import Protocol, Self

from cpsmon.engine.data.columns import Values
from cpsmon.engine.history.record import Record
from cpsmon.engine.predictions.predictor import Prediction
from cpsmon.engine.report import Alert, Rank, Report, State

HISTORY = 120  # cycles


@dataclass(frozen=True)
class Moment:
    """What is kept of an earlier report. The tuples run in step with `subsystems`."""

    cycle: int
    time: str | None
    subsystems: tuple[str, ...]
    states: tuple[State, ...]
    consistencies: tuple[float | None, ...]
    scores: tuple[float | None, ...]
    lower_limit: float | None  # of consistency

    @classmethod
    def of(cls, report: Report) -> Self:
        parts = report.subsystems.values()
        return cls(
            report.cycle,
            report.time,
            tuple(report.subsystems),
            tuple(part.state for part in parts),
            tuple(part.consistency for part in parts),
            tuple(part.score for part in parts),
            report.band.lower if report.band else None,
        )


@dataclass(frozen=True, kw_only=True)
class FleetView:
    report: Report
    history: tuple[Moment, ...]  # oldest first
    retrain_every: float
    # The counts are live. Those of rows and predictions are by subsystem.
    rows_seen: dict[str, int]
    window_rows: dict[str, int]
    predictions: dict[str, dict[str, int]]
    rejected: dict[str, int]
    cycles: int
    failed_cycles: int
    cycle_seconds: float | None
    cycle_problem: str | None  # why the last cycle failed, if it did


@dataclass(frozen=True)
class Health:
    """Each field names a problem, or is None."""

    threads: str | None
    store: str | None
    broker: str | None


class Watched(Protocol):
    def names(self) -> list[str]: ...

    def view(self, fleet: str) -> FleetView: ...

    def views(self) -> dict[str, FleetView]: ...

    def alerts(self) -> list[Alert]:
        """The alert history of all fleets, oldest first."""

    def record(self, fleet: str) -> Record: ...

    def ranking(self, fleet: str) -> list[Rank]: ...

    def predict(self, fleet: str, rows: Sequence[Values]) -> list[Prediction]:
        """Raises KeyError for an unknown fleet, and Rejected if there is no model or feature."""
