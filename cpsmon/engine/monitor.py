"""A fleet's detectors, and the way from their evidence to incidents, alerts and the report.

Invariant: every change of the incidents is followed by `_review`, which also refreshes `report`.
"""

from collections.abc import Callable, Iterable, Iterator
from copy import deepcopy
from dataclasses import replace
from itertools import islice
from math import inf
from typing import Any, Literal

from cpsmon.analysis.data.values import natural_order
from cpsmon.analysis.evidence import LEVELS
from cpsmon.config.fleet import FleetConfig
from cpsmon.config.limits import Limits
from cpsmon.engine.comparison import Comparison, ComparisonState
from cpsmon.engine.cycle.coalition_ids import identify
from cpsmon.engine.cycle.peer_groups import PeerGroup, shared_traits, within_peer_groups
from cpsmon.engine.cycle.snapshot import Findings
from cpsmon.engine.data.panel import Tick
from cpsmon.engine.data.presence import Attendance
from cpsmon.engine.data.subsystems import Subsystems
from cpsmon.engine.detectors.acceptance import accepted_signals
from cpsmon.engine.detectors.base import Detector
from cpsmon.engine.detectors.impairments import Impairment
from cpsmon.engine.detectors.judge import Judge, Membership
from cpsmon.engine.detectors.relation import Surroundings
from cpsmon.engine.detectors.residuals import ROWS_A_STEP
from cpsmon.engine.history.chronicle import Chronicle
from cpsmon.engine.history.record import Archive, Record
from cpsmon.engine.incidents.announcements import Occasion
from cpsmon.engine.incidents.incidents import Case
from cpsmon.engine.incidents.publishing import Publisher
from cpsmon.engine.ranking import Blames, Ranking
from cpsmon.engine.report import Alert, Incident, Rank, Report, Target, iso_time
from cpsmon.engine.reporting import cycle_report, with_incidents
from cpsmon.engine.state import FleetState

# Rows arrive as they are made, or come from a recording, which may have no times.
Source = Literal["live", "recorded", "untimed"]

_TICKS_BETWEEN_ROLL_CALLS = 4
# The relation check costs as much for a few new rows as for many. So it waits for this many rows
# of a subsystem, unless live rows come so slowly that the wait would delay an alert.
_ROWS_BETWEEN_LOOKS, _SECONDS_BETWEEN_LOOKS = 2 * ROWS_A_STEP, 0.5
_SUSPICIOUS = 0.7  # of the flagging score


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
        self.chronicle: Chronicle | None = None  # set by a driver that keeps the history
        self.page: str | None = None  # the status page's address, for alerts to link to
        # While this is false, alerts are held. What is still open is announced once it is true.
        self.announces = True
        # What has happened since the driver last took it.
        self.alerts: list[Alert] = []
        self.closed: list[Incident] = []
        self.has_news = False
        self.needs_a_checkpoint = False  # the comparison has changed in a way that no row explains
        self.unscored = 0  # rows that have entered a window since the relation check last looked

        self._subsystems, self._state, self._source = subsystems, state, source
        self.publisher = Publisher(name, config, timed=source != "untimed")
        self._row_time = max(compared.cadence.last.values(), default=None)
        self._next_look = -inf
        self._ticked = False  # whether a tick has been judged since the last cycle
        self._findings = Findings(target=Target(config.target or state.target))
        self._cycle_report = Report(
            fleet=name,
            cycle=state.cycle,
            time=None,
            target=Target(config.target),
            waiting="the first cycle has not ended yet",
        )
        self.report = self._overlaid(self._cycle_report)

    def advance(self, now: float, wall_time: float, most: int | None, everything: bool) -> None:
        """Judge the ticks that are complete, but no more than `most` of them."""
        comparison, state = self.comparison, self._state
        self.keep_time(wall_time)
        for rows in islice(comparison.cutter.cut(now, wall_time, everything), most):
            judged, news = comparison.take(rows, state.mutes.active)
            self._row_time, self._ticked = rows[-1].time, True
            if judged and self.on_tick:
                self.on_tick(judged.tick)
            if news:
                self.has_news, state.reviewed_tick = True, comparison.state.cadence.ticks
                said = wall_time if self._source == "live" else rows[-1].time
                cause = "unjudged" if judged and judged.void else "recovery"
                self._review(comparison.state.detectors.all(), rows[-1].time, said, cause)
            if comparison.state.cadence.ticks % _TICKS_BETWEEN_ROLL_CALLS == 0:
                self._call_the_roll(self._attendance(now), wall_time)
            many = self.unscored >= _ROWS_BETWEEN_LOOKS * len(self._subsystems.by_name)
            if many or (self._source == "live" and now >= self._next_look):
                self._next_look = now + _SECONDS_BETWEEN_LOOKS
                self._score(comparison.state.cadence.cut_until or -inf, wall_time)
            if judged and self.chronicle is not None:
                self.chronicle.add(judged, comparison.state, self.report, lambda: self.present(now))
        if everything:
            self._call_the_roll(self._attendance(now), wall_time)

    def catch_up(self, now: float) -> None:
        """After a restart, judge again the ticks that the stored incidents already reflect.

        Otherwise the evidence of an older checkpoint would close those incidents, only for the same
        rows to open them again.
        """
        comparison, state = self.comparison, self._state
        missed = max(0, state.reviewed_tick - comparison.state.cadence.ticks)
        for rows in islice(comparison.cutter.cut(now, now, everything=True), missed):
            judged, _ = comparison.take(rows, state.mutes.active)
            self._row_time = rows[-1].time
            if judged and self.chronicle is not None:
                self.chronicle.add(judged, comparison.state, self.report, lambda: self.present(now))

    def keep_time(self, wall_time: float) -> None:
        """Begin and end mutes. An alert that a mute has held back goes out when the mute ends."""
        if self._state.mutes.keep_time(wall_time):
            self.review(wall_time)

    def impair(self, impairment: Impairment) -> None:
        if self._state.impairments.update(impairment):
            self.has_news = True
            self._review([self._state.impairments], impairment.time, impairment.time)

    def listen_for_silence(
        self, now: float, wall_time: float, in_every_subsystem: bool
    ) -> Attendance:
        """Check whether the whole fleet is silent, and each subsystem too if that is asked for.

        Silent subsystems are normally found as ticks are judged, but when all rows stop there are
        no ticks.
        """
        attendance = self._attendance(now)
        if in_every_subsystem or self._state.silence.no_data != (
            attendance.no_data_for is not None
        ):
            self._call_the_roll(attendance, wall_time)
        return attendance

    def present(self, now: float) -> Report:
        """Build a report with this moment's verdicts, whereas `report` has the last cycle's."""
        last = self._cycle_report
        report = cycle_report(
            self.publisher, self._state, self.comparison, self._attendance(now), self._findings
        )
        kept = ("cycle", "time", "coalitions", "coalition_ids", "coalition_traits")
        return self._overlaid(replace(report, **{name: getattr(last, name) for name in kept}))

    def review(self, wall_time: float, cause: str = "recovery") -> None:
        """Review all the evidence, as after an operator's order or a reload.

        `cause` is recorded as the reason for closing the incidents that are now over.
        """
        self.has_news = self.needs_a_checkpoint = True
        self._review(self._detectors(), self._row_time or wall_time, wall_time, cause)

    def begin_cycle(self, now: float, wall_time: float) -> Attendance:
        # Score every waiting row first, so that what a model may learn depends on the rows alone
        # and not on when they were scored.
        self._score(inf, wall_time)
        attendance = self.listen_for_silence(now, wall_time, not self._ticked)
        self._ticked = False
        return attendance

    def end_cycle(self, attendance: Attendance, findings: Findings, wall_time: float) -> None:
        """Take over a cycle's findings, and rebuild the report.

        The old models first score all the rows that they can, so that none is left for the new
        ones.
        """
        state, config = self._state, self.publisher.config
        self._score(inf, wall_time)
        state.relation.use(findings.models, config.target)
        # If a signal has lost its model, its incident closes as unjudged and not as recovered.
        self._review([state.relation], self._row_time or wall_time, wall_time, "unjudged")
        # The first model has a backlog of rows to score. The incidents follow each step, but are
        # announced only once, as they stand at the end.
        for time in self._news_of_the_relation(inf):
            self._update([state.relation], time)
            state.relation.explained.clear()  # so that it is explained anew, from all the rows
        time, around = self._row_time or wall_time, self._surroundings()
        state.relation.measure_intervals(around, state.relation.layout.subsystems)
        state.relation.explain(around)
        self._review(self._detectors(), time, wall_time)

        groups, alone = self.peer_groups(), {*self.drifters(), *state.mutes.active}
        allies = findings.coalitions or [tuple(groups)] * any(g.key for g in groups.values())
        coalitions = within_peer_groups(allies, groups, alone)
        state.coalitions = identify(coalitions, state.coalitions) or state.coalitions
        traits = {name: findings.stances.get(name, group.traits) for name, group in groups.items()}
        traits |= dict.fromkeys(alone, ("drifting",)) | dict.fromkeys(
            state.mutes.active, ("muted",)
        )
        self._findings = findings
        self._cycle_report = replace(
            cycle_report(self.publisher, state, self.comparison, attendance, findings),
            time=self._told(wall_time),
            coalitions=coalitions,
            coalition_ids=tuple(state.coalitions) if coalitions else (),
            coalition_traits=shared_traits(coalitions, traits),
        )
        self.report = self._overlaid(self._cycle_report)
        state.cycle += 1

    def judges(self) -> tuple[Judge, ...]:
        return self.comparison.state.detectors.same_time, self._state.relation

    def accepted(self) -> list[tuple[str, str]]:
        """The subsystems and signals whose difference an operator has called normal."""
        return sorted({series for judge in self.judges() for series in accepted_signals(judge)})

    def unattended(self) -> list[Alert]:
        state = self._state
        return state.announcements.unattended(state.incidents.open, state.mutes.active.keys())

    def drifters(self) -> dict[str, Case]:
        """Return each drifting subsystem's oldest open drift. Members of a split are left out."""
        leads = ((case.lead, case) for case in reversed(self._state.incidents.open))
        return {
            lead.subsystem: case
            for lead, case in leads
            if lead.kind == "drift" and lead.subsystem and not lead.in_camp
        }

    def sides_of_splits(self) -> dict[str, int]:
        """For each subsystem that has moved in a split, 1 if upwards and -1 if downwards."""
        leads = (case.lead for case in self._state.incidents.open if case.in_camp)
        return {e.subsystem: 1 if e.departure > 0 else -1 for e in leads if e.subsystem}

    def suspects(self) -> frozenset[str]:
        level = _SUSPICIOUS * LEVELS[self.publisher.config.sensitivity].flag
        measured = self._state.relation.measurements().items()
        return frozenset(name for name, own in measured if any(m.score >= level for m in own))

    def peer_groups(self) -> dict[str, PeerGroup]:
        """Return each watched subsystem's peer group. In a fleet of one kind all keys are empty."""
        config, state = self.publisher.config, self._state
        names = sorted(self._subsystems.by_name.keys() - state.excluded, key=natural_order)
        moved = self.sides_of_splits()
        groups = {}
        for name, number in zip(names, config.group_numbers(names), strict=True):
            camps = [judge.camps.get(name, Membership()) for judge in self.judges()]
            key = (number, moved.get(name, 0), *(each.camp for each in camps))
            named = [f"in the group {config.group_of(name)}"] * bool(number)
            named += ["a camp of the split"] * (name in moved)
            traits = (*named, *(trait for each in camps for trait in each.traits))
            groups[name] = PeerGroup(key if any(key) else (), traits)
        return groups

    def configure(self, config: FleetConfig, limits: Limits, wall_time: float) -> None:
        self.publisher = Publisher(self.publisher.fleet, config, self.publisher.timed)
        self.comparison.configure(config, limits)
        relation = self._state.relation
        kept = (m for m in relation.models if m.signal == config.target or config.watches(m.signal))
        relation.use(list(kept), config.target)
        if config.target != self._findings.target.name and not self._state.target_is_chosen:
            self._findings = Findings(target=Target(config.target))
        self.review(wall_time, "configuration")

    def forget(self, name: str, wall_time: float) -> None:
        """Drop all evidence about a subsystem that has been reset or excluded, or has left."""
        self.comparison.forget(name)
        self._state.relation.forget(name)
        self._state.accepted.pop(name, None)
        others = {other: own for other, own in self._findings.subsystems.items() if other != name}
        self._findings = replace(self._findings, subsystems=others)
        self.review(wall_time, "reset")
        self._state.blames.by_subsystem.pop(name, None)

    def open_incidents(self) -> list[Incident]:
        return [self.publisher.incident(case) for case in self._state.incidents.open]

    def ranking(self) -> list[Rank]:
        ledger, layout = self.comparison.state.ledger, self.comparison.state.layout
        roles, excluded = self.comparison.roles, self._state.excluded
        return list(Ranking(ledger, layout, roles, self._blames(), self.publisher, excluded))

    def record(self, archive: Archive) -> Record:
        compared = self.comparison.state
        return Record(
            archive=archive,
            open=self.open_incidents(),
            publisher=self.publisher,
            layout=compared.layout,
            roles=self.comparison.roles,
            accepted=self.accepted(),
            excluded=frozenset(self._state.excluded),
            interval=compared.cadence.interval or 1.0,
            latest=self.chronicle.latest if self.chronicle else None,
            ledger=deepcopy(compared.ledger),
            blames=self._blames(),
        )

    def _blames(self) -> Blames:
        blames = deepcopy(self._state.blames)
        for case in self._state.incidents.open:
            blames.add(case)
        blames.accept(self.accepted())
        return blames

    def _score(self, until: float, wall_time: float) -> None:
        for time in self._news_of_the_relation(until):
            said = wall_time if self._source == "live" else self._row_time or time
            self._review([self._state.relation], time, said)

    def _news_of_the_relation(self, until: float) -> Iterator[float]:
        """Give the relation check its unseen rows from before `until`. Yield the times of news."""
        relation, self.unscored = self._state.relation, 0
        if not relation.useful_models:
            return
        clocks, new = self.comparison.state.cadence.clocks, {}
        for name, subsystem in self._subsystems.by_name.items():
            if name not in self._state.excluded:
                last, ahead = relation.scored.get(name, 0), clocks.correction(name)
                new[name] = subsystem.window.table.rows_after(last, until + ahead)
        for step in relation.steps(new, self._surroundings()):
            if relation.update(step):
                self.has_news = True
                yield step.readings.time

    def _surroundings(self) -> Surroundings:
        live, comparison = self._subsystems.by_name, self.comparison
        return Surroundings(
            config=self.publisher.config,
            window=lambda name: live[name].window.table.rows(),
            muted=self._state.mutes.active,
            shared=comparison.shared_signals(),
            work=comparison.work(),
        )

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

    def _review(
        self, detectors: Iterable[Detector[Any]], time: float, said: float, cause: str = "recovery"
    ) -> None:
        """Update the incidents from the detectors' evidence, queue alerts and refresh the report.

        `time` is by the rows' clock, and dates the incidents. `said` dates the alerts.
        """
        state, publisher = self._state, self.publisher
        closed = self._update(detectors, time, cause)
        occasion = Occasion(
            publisher.fleet, state.cycle + 1, self._told(said), publisher.incident, self.page
        )
        muted = state.mutes.active.keys() if self.announces else {None, *self._subsystems.by_name}
        self.alerts += state.announcements.update(state.incidents.open, closed, muted, occasion)
        self.report = self._overlaid(self._cycle_report)

    def _update(
        self, detectors: Iterable[Detector[Any]], time: float, cause: str = "recovery"
    ) -> list[Case]:
        """Bring the incidents up to date. Returns those that have closed."""
        state, publisher, live = self._state, self.publisher, self._subsystems.by_name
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
        return closed

    def _overlaid(self, report: Report) -> Report:
        incidents, live = self.open_incidents(), self._subsystems.by_name
        return with_incidents(
            report, self._state, self.comparison, incidents, live, self.accepted()
        )

    def _told(self, time: float) -> str | None:
        return iso_time(time) if self.publisher.timed else None
