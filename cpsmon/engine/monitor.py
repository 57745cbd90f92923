"""A fleet's detectors, and the way from their evidence to incidents, alerts and the report.

Invariant: every change of the incidents passes through `_review`, which also refreshes `report`.
"""

from collections.abc import Callable, Iterable
from copy import deepcopy
from itertools import islice
from typing import Any, Literal

from cpsmon.analysis.evidence import LEVELS
from cpsmon.config.fleet import FleetConfig
from cpsmon.config.limits import Limits
from cpsmon.engine.comparison import Comparison, ComparisonState
from cpsmon.engine.cycle.snapshot import Findings
from cpsmon.engine.data.panel import Tick
from cpsmon.engine.data.presence import Attendance
from cpsmon.engine.data.subsystems import Subsystems
from cpsmon.engine.detectors.base import Detector
from cpsmon.engine.detectors.relation import CycleEnd
from cpsmon.engine.incidents.announcements import Occasion
from cpsmon.engine.incidents.incidents import Case
from cpsmon.engine.incidents.publishing import Publisher
from cpsmon.engine.ranking import ranking
from cpsmon.engine.report import Alert, Incident, Rank, Report, Target, iso_time
from cpsmon.engine.reporting import cycle_report, with_incidents
from cpsmon.engine.state import FleetState

# Rows arrive as they are made, or come from a recording, which may have no times.
Source = Literal["live", "recorded", "untimed"]

_TICKS_BETWEEN_ROLL_CALLS = 4


class Monitor:
    def __init__(
        self,
        name: str,
        subsystems: Subsystems,
        limits: Limits,
        state: FleetState,
        compared: ComparisonState,
        source: Source,
    ) -> None:
        config = subsystems.config
        self.comparison = Comparison(config, limits, compared)
        self.on_tick: Callable[[Tick], None] | None = None
        # What has happened since the driver last took it.
        self.alerts: list[Alert] = []
        self.closed: list[Incident] = []
        self.has_news = False

        self._subsystems, self._state, self._source = subsystems, state, source
        self._publisher = Publisher(name, config, timed=source != "untimed")
        self._row_time = max(compared.cadence.last.values(), default=None)
        self._ticked = False  # since the last cycle
        self._cycle_report = Report(
            fleet=name,
            cycle=state.cycle,
            time=None,
            target=Target(config.target),
            waiting="the first cycle has not ended yet",
        )
        self.report = self._overlaid()

    def advance(self, now: float, wall_time: float, most: int | None, everything: bool) -> None:
        """Judge the ticks that are complete, or at `most` that many."""
        comparison, state = self.comparison, self._state
        for rows in islice(comparison.cutter.cut(now, wall_time, everything), most):
            tick, news = comparison.take(rows, state.muted)
            self._row_time, self._ticked = rows[-1].time, True
            if tick and self.on_tick:
                self.on_tick(tick)
            if news:
                self.has_news = True
                said = wall_time if self._source == "live" else rows[-1].time
                self._review(comparison.state.detectors.all(), rows[-1].time, said)
            if comparison.state.cadence.ticks % _TICKS_BETWEEN_ROLL_CALLS == 0:
                self._call_the_roll(self._attendance(now), wall_time)
        if everything:
            self._call_the_roll(self._attendance(now), wall_time)

    def begin_cycle(self, now: float, wall_time: float) -> Attendance:
        """Silence is judged here only where no tick does so, as when all rows have stopped."""
        attendance = self._attendance(now)
        if not self._ticked or self._state.silence.no_data != (attendance.no_data_for is not None):
            self._call_the_roll(attendance, wall_time)
        self._ticked = False
        return attendance

    def end_cycle(
        self, attendance: Attendance, findings: Findings, time: float, wall_time: float
    ) -> None:
        """`time` is that of the newest rows that the cycle saw."""
        state, config = self._state, self._publisher.config
        state.relation.update(CycleEnd(attendance, findings, LEVELS[config.sensitivity], time))
        for name in state.excluded:
            state.relation.forget(name)
        self._cycle_report = cycle_report(
            self._publisher, state, self.comparison, attendance, findings, self._told(wall_time)
        )
        self._review(self._detectors(), time, wall_time)
        state.cycle += 1

    def configure(self, config: FleetConfig, limits: Limits, wall_time: float) -> None:
        self._publisher = Publisher(self._publisher.fleet, config, self._publisher.timed)
        self.comparison.configure(config, limits)
        self._review_after("configuration", wall_time)

    def forget(self, name: str, wall_time: float) -> None:
        """Drop all evidence about a subsystem that has been reset or excluded, or has left."""
        self.comparison.forget(name)
        self._state.relation.forget(name)
        self._review_after("reset", wall_time)
        self._state.blames.by_subsystem.pop(name, None)

    def open_incidents(self) -> list[Incident]:
        return [self._publisher.incident(case) for case in self._state.incidents.open]

    def ranking(self) -> list[Rank]:
        state, compared = self._state, self.comparison.state
        blames = deepcopy(state.blames)
        for case in state.incidents.open:
            blames.add(case)
        roles = self.comparison.roles
        ranks = ranking(compared.ledger, compared.layout, roles, blames, self._publisher)
        return [rank for rank in ranks if rank.subsystem not in state.excluded]

    def _detectors(self) -> list[Detector[Any]]:
        state = self._state
        return [*self.comparison.state.detectors.all(), state.relation, state.silence]

    def _attendance(self, now: float) -> Attendance:
        silence = self._state.silence
        return self._subsystems.attendance(
            now, set(silence.silent), set(silence.without_target), silence.no_data
        )

    def _call_the_roll(self, attendance: Attendance, wall_time: float) -> None:
        if self._state.silence.update(attendance):
            self.has_news = True
            self._review([self._state.silence], attendance.time, wall_time)

    def _review_after(self, cause: str, wall_time: float) -> None:
        self.has_news = True
        self._review(self._detectors(), self._row_time or wall_time, wall_time, cause)

    def _review(
        self, detectors: Iterable[Detector[Any]], time: float, said: float, cause: str = "recovery"
    ) -> None:
        """`time` is by the rows' clock, and dates the incidents. `said` dates the alerts."""
        state, publisher, live = self._state, self._publisher, self._subsystems.by_name
        watched = {None, *live.keys() - state.excluded}

        def closed_by(case: Case) -> str:
            name = case.lead.subsystem
            return cause if name in watched else "exclude" if name in live else "forgotten"

        for detector in detectors:
            found = [evidence for evidence in detector.evidence() if evidence.subsystem in watched]
            state.incidents.update(publisher.fleet, detector.name, found, time)
        closed = state.incidents.close(time, closed_by)
        for case in closed:
            state.blames.add(case)
        self.closed += map(publisher.incident, closed)
        occasion = Occasion(publisher.fleet, state.cycle + 1, self._told(said), publisher.incident)
        self.alerts += state.announcements.update(
            state.incidents.open, closed, state.muted, occasion
        )
        self.report = self._overlaid()

    def _overlaid(self) -> Report:
        incidents, live = self.open_incidents(), self._subsystems.by_name
        return with_incidents(self._cycle_report, self._state, self.comparison, incidents, live)

    def _told(self, time: float) -> str | None:
        return iso_time(time) if self._publisher.timed else None
