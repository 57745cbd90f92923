"""Recorded rows through the same engine that the daemon drives."""

from collections import Counter
from collections.abc import Callable, Iterable, Iterator
from math import inf

from cpsmon.config.base import Span
from cpsmon.config.fleet import FleetConfig
from cpsmon.config.limits import Limits
from cpsmon.engine.cycle.snapshot import Findings, Snapshot
from cpsmon.engine.data.rows import Row
from cpsmon.engine.data.subsystems import Journal
from cpsmon.engine.fleet import FURTHEST_FUTURE, Fleet
from cpsmon.engine.report import Alert, Incident, Report
from cpsmon.errors import Rejected

Cycle = tuple[Report, list[Alert]]  # with the alerts since the cycle before

_CYCLES_A_WINDOW = 4
_CYCLES_WITHOUT_A_TARGET = 8


def usual_cadence(config: FleetConfig, rows_a_subsystem: int) -> int | Span:
    """Cycles only renew the peer models, so without a target a few are enough."""
    if config.target is None:
        return max(1, -(-rows_a_subsystem // _CYCLES_WITHOUT_A_TARGET))
    if isinstance(config.window, Span):
        return Span(config.window.seconds / _CYCLES_A_WINDOW)
    return config.window // _CYCLES_A_WINDOW


def for_a_recording(config: FleetConfig, timed: bool) -> FleetConfig:
    """Without times nobody is silent: a subsystem with fewer rows may only have sent less often."""
    return config if timed else config.model_copy(update={"silent_after": inf})


def _analyse(snapshot: Snapshot) -> Findings:
    from cpsmon.engine.cycle.analysis import analyse  # loads scikit-learn

    return analyse(snapshot)


class Replay:
    """Rows come in time order. Those with no time are a second apart within their subsystem."""

    def __init__(
        self,
        name: str,
        config: FleetConfig,
        limits: Limits,
        every: int | Span,
        wall_time: float,
        timed: bool = True,
        analysis: Callable[[Snapshot], Findings] = _analyse,
        fleet: Fleet | None = None,
    ) -> None:
        """With a `fleet`, the rows continue what it holds."""
        self.rejected: Counter[str] = Counter()
        self.examples: dict[str, str] = {}  # the first rejection of each reason
        # Called whenever all rows of one moment are in, and their ticks are judged.
        self.after_moment: Callable[[], None] = lambda: None
        self._journal = None if fleet else Journal()
        self.fleet = fleet or Fleet(
            name,
            for_a_recording(config, timed),
            limits,
            self._journal or Journal(),
            now=-inf,
            source="recorded" if timed else "untimed",
        )
        self._every, self._wall_time, self._analysis = every, wall_time, analysis
        self._positions: Counter[str] = Counter()
        self._fresh: Counter[str] = Counter()  # rows since the last cycle

    def run(self, rows: Iterable[Row], more_to_come: bool = False) -> Iterator[Cycle]:
        """A cycle never parts rows of the same moment."""
        now, due, full, fleet = -inf, inf, False, self.fleet
        for row in rows:
            self._positions[row.subsystem] += 1
            moment = float(self._positions[row.subsystem]) if row.time is None else row.time
            if moment > self._wall_time + FURTHEST_FUTURE:  # to be refused, and to move no clock
                self._add(row, now)
                continue
            if now == -inf:
                now = moment
                if not fleet.subsystems.by_name:
                    fleet.subsystems.resume_listening(moment)
                if isinstance(self._every, Span):
                    due = moment + self._every.seconds
            if moment > now:
                fleet.advance(now, now)
                if self._journal:  # no store takes the rows
                    self._journal.added.clear()
                    fleet.subsystems.evicted.clear()
                self.after_moment()
                if full:
                    yield self._cycle(now)
                    full = False
            while isinstance(self._every, Span) and moment >= due:
                # Once a gap has been reported, further cycles within it would say nothing new.
                if self._fresh or not fleet.state.silence.no_data:
                    yield self._cycle(due)
                else:
                    due += (moment - due) // self._every.seconds * self._every.seconds
                due += self._every.seconds
            if self._add(row, max(now, moment)):
                now = max(now, moment)
                by_rows = inf if isinstance(self._every, Span) else self._every
                full |= self._fresh[row.subsystem] >= by_rows
        if self._fresh:
            fleet.advance(now, now, everything=not more_to_come)
            yield self._cycle(now)

    def incidents(self) -> list[Incident]:
        """All so far, in the order in which they were found."""
        found = (*self.fleet.monitor.closed, *self.fleet.monitor.open_incidents())
        return sorted(found, key=lambda incident: incident.number)

    def _add(self, row: Row, now: float) -> bool:
        try:
            self.fleet.add(row, now, self._wall_time)
        except Rejected as rejection:
            self.rejected[rejection.reason] += 1
            self.examples.setdefault(rejection.reason, str(rejection))
            return False
        self._fresh[row.subsystem] += 1
        return True

    def _cycle(self, now: float) -> Cycle:
        frozen = self.fleet.freeze(now, now)
        self.fleet.conclude(frozen, frozen.findings or self._analysis(frozen.snapshot), now)
        self.fleet.predictions.take_answers()
        self._fresh.clear()
        return self.fleet.report, self.fleet.take_alerts()
