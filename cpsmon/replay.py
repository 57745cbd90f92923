"""Recorded rows through the same engine that the daemon drives."""

from collections import Counter
from collections.abc import Callable, Iterable, Iterator

from cpsmon.config.base import Span
from cpsmon.config.fleet import FleetConfig
from cpsmon.config.limits import Limits
from cpsmon.engine.cycle.analysis import analyse
from cpsmon.engine.cycle.snapshot import Findings, Snapshot
from cpsmon.engine.data.rows import Row
from cpsmon.engine.data.subsystems import Journal
from cpsmon.engine.fleet import FURTHEST_FUTURE, Fleet
from cpsmon.engine.report import Alert, Report
from cpsmon.errors import Rejected

Cycle = tuple[Report, list[Alert]]


class Replay:
    """Rows come in time order. Those with no time are a second apart within their subsystem."""

    def __init__(
        self,
        name: str,
        config: FleetConfig,
        limits: Limits,
        every: int | Span,
        wall_time: float,
        analysis: Callable[[Snapshot], Findings] = analyse,
    ) -> None:
        self.rejected: Counter[str] = Counter()
        self.examples: dict[str, str] = {}  # the first rejection of each reason
        self._journal = Journal()
        self._fleet = Fleet(name, config, limits, self._journal, now=float("-inf"))
        self._every, self._wall_time, self._analysis = every, wall_time, analysis
        self._positions: Counter[str] = Counter()
        self._fresh: Counter[str] = Counter()  # rows since the last cycle
        self._timed = False

    def run(self, rows: Iterable[Row]) -> Iterator[Cycle]:
        """A cycle never parts rows of the same moment."""
        now, due, full = float("-inf"), float("inf"), False
        for row in rows:
            self._positions[row.subsystem] += 1
            self._timed = row.time is not None
            moment = float(self._positions[row.subsystem]) if row.time is None else row.time
            if moment > self._wall_time + FURTHEST_FUTURE:  # to be refused, and to move no clock
                self._add(row, now)
                continue
            if now == float("-inf"):
                now = moment
                self._fleet.subsystems.resume_listening(moment)
                if not self._timed:  # a subsystem with fewer rows may only have sent less often
                    patient = self._fleet.config.model_copy(update={"silent_after": float("inf")})
                    self._fleet.reconfigure(patient, self._fleet.limits)
                if isinstance(self._every, Span):
                    due = moment + self._every.seconds
            if full and moment > now:
                yield self._cycle(now)
                full = False
            while isinstance(self._every, Span) and moment >= due:
                # Once a gap has been reported, further cycles within it would say nothing new.
                if self._fresh or not any(a.kind == "no_data" for a in self._fleet.report.firing):
                    yield self._cycle(due)
                else:
                    due += (moment - due) // self._every.seconds * self._every.seconds
                due += self._every.seconds
            if self._add(row, max(now, moment)):
                now = max(now, moment)
                full |= isinstance(self._every, int) and self._fresh[row.subsystem] >= self._every
        if self._fresh:
            yield self._cycle(now)

    def _add(self, row: Row, now: float) -> bool:
        try:
            self._fleet.add(row, now, self._wall_time)
        except Rejected as rejection:
            self.rejected[rejection.reason] += 1
            self.examples.setdefault(rejection.reason, str(rejection))
            return False
        self._fresh[row.subsystem] += 1
        return True

    def _cycle(self, now: float) -> Cycle:
        frozen = self._fleet.freeze(now, now)
        findings = frozen.findings or self._analysis(frozen.snapshot)
        alerts = self._fleet.conclude(frozen, findings, now if self._timed else None)
        self._fleet.predictions.take_answers()
        self._journal.clear()
        self._fresh.clear()
        return self._fleet.report, alerts
