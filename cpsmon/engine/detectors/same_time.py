"""The same-time comparison: each watched signal against the peers' values at the same tick.

It gives two kinds of evidence. A *change* is a departure from the subsystem's own baseline. A
*standing difference* is a baseline that has been an outlier among the peers' from the start.
"""

from dataclasses import dataclass, field
from typing import ClassVar, Self

import numpy as np

from cpsmon.analysis.data.dataset import Bools, Floats
from cpsmon.analysis.evidence import FEWEST_SUBSYSTEMS, LEVELS
from cpsmon.analysis.explain.features import feature_effects
from cpsmon.analysis.peers.arrays import Array, Shape, median, medians
from cpsmon.analysis.peers.baselines import FEWEST_TICKS, Baselines
from cpsmon.analysis.peers.sequential import HOLD
from cpsmon.analysis.peers.standing import StandingDifferences
from cpsmon.analysis.peers.tracker import Candidate, Series, Tracker
from cpsmon.engine import wording
from cpsmon.engine.data.panel import Tick
from cpsmon.engine.data.signal_roles import Roles
from cpsmon.engine.detectors.base import TickDetector
from cpsmon.engine.incidents.evidence import Evidence, Size

_DAY = 86400.0
# Machines and their loads follow the day. Where ticks are fast, this many stand in for one.
_TICKS_FOR_A_DAY = 300
_FEWEST_FOR_TRUST = 64  # ticks, however many days they span
_NOISE_AT_REST = 0.15  # of a proportional signal's noise at its usual high
_GROSS = 0.3  # of a signal's usual size; such a departure is critical from the start
_CLEAR = 3.0  # the score at which a size can be believed
_STALE = 100  # ticks at work in which a series was not judged; it is unknown after that
_REFIT_AT_LEAST_EVERY = 256  # ticks

CHANGE, STANDING = range(2)


@dataclass
class Marks:
    """What the configuration and the signal's size make of each series' evidence."""

    critical: Array  # by kind of evidence, as is the next
    tolerated: Array
    unjudged: Array  # ticks

    @classmethod
    def empty(cls, shape: Shape) -> Self:
        critical, tolerated = np.zeros((2, 2, *shape), dtype=bool)
        return cls(critical, tolerated, np.full(shape, float(_STALE)))


@dataclass
class SameTime(TickDetector):
    name: ClassVar[str] = "same_time"
    baselines: Baselines = field(default_factory=lambda: Baselines.empty((0, 0)))
    tracker: Tracker = field(default_factory=lambda: Tracker.empty((0, 0)))
    standing: StandingDifferences = field(default_factory=lambda: StandingDifferences.empty((0, 0)))
    marks: Marks = field(default_factory=lambda: Marks.empty((0, 0)))
    first_time: float | None = None
    fitted_at: int = 0  # the tick
    interval: float = 0.0

    # By subsystem and signal, how far each feature moves it; kept until the next fit.
    effects: dict[str, dict[str, dict[str, float]]] = field(default_factory=dict)

    def __post_init__(self) -> None:
        self._expected: Floats | None = None  # at the last tick, for those who draw it

    def update(self, tick: Tick, /) -> bool:
        self._expected = None
        if not tick.roles.watched.any():
            return False
        observed = np.where(tick.comparable, tick.values, np.nan)
        observed[:, tick.comparable.sum(axis=0) < FEWEST_SUBSYSTEMS] = np.nan
        read = observed == observed
        # A subsystem that sends no row may only be slower than the rest, so that counts for less.
        self.marks.unjudged += np.where(tick.hours > 0, 1, 0.1)[:, None] * ~tick.resting[:, None]
        if not read.any():
            return False
        if self.first_time is None:
            self.first_time = tick.time
        self.interval, baselines, tracker = tick.interval, self.baselines, self.tracker

        flagged = tracker.episodes.flagged.copy()  # one episode must close before the next opens
        trusted = self._peers(read, tick)
        corrected = baselines.corrected(observed)
        # Until a few subsystems have baselines, all serve as they are.
        bare = ((corrected == corrected) & trusted).sum(axis=0) < 2
        reference, others = medians(np.where(bare, observed, corrected), trusted)
        self._expected = expected = baselines.expected(others)
        departure = baselines.beyond_doubt(observed, expected, trusted)
        departure /= _noise(reference, tick.roles)
        judged = departure == departure
        hours = tick.hours[:, None] * ~tick.spike
        tracker.add(departure, _sums(observed, expected, hours, judged), tick.time, trusted)
        distance = np.where(tick.spike, np.nan, observed - tick.typical)
        sums = _sums(observed, tick.typical, hours, distance == distance)
        self.standing.add(distance, sums, tick.time)
        self.marks.unjudged *= ~judged

        flag = LEVELS[tick.config.sensitivity].flag
        strength = tracker.test.strength() / flag
        news = tracker.follow_up(strength, judged, observed - expected)
        if ((free := judged & ~flagged & tick.roles.watched) & (strength >= 1)).any():
            for candidate in tracker.candidates(flag, free, trusted):
                news |= self._consider(candidate, strength, tick)
        ticks = tracker.history.ticks
        baselines.learn(observed, reference, ticks - 1, read & ~flagged & (reference == reference))
        if self._is_due_to_fit(ticks):
            news |= self._fit(tick)
        if news or ticks % 8 == 0:
            news |= self._apply_tolerances(tick)
        return news

    def evidence(self) -> list[Evidence]:
        changes = np.argwhere(self.tracker.episodes.flagged).tolist()
        split = self._split_signals()
        return [
            *(self._split(column) for column in split),
            *(self._standing((row, column)) for row, column in np.argwhere(self.standing.flagged)),
            *(self._change((row, column), column in split) for row, column in changes),
        ]

    def present_departures(self, watched: Bools) -> tuple[Floats, ...]:
        """Per series its score, departure and limit at the strongest scale; NaN if unjudged."""
        scales = self.tracker.test.scales
        if not scales:
            return tuple(np.full((3, *self.layout.shape), np.nan))
        found = np.array([(np.abs(s.departure) / s.limit, s.departure, s.limit) for s in scales])
        strongest = np.where(found[:, 2] > 0, found[:, 0], -1).argmax(axis=0)
        found = np.take_along_axis(found, strongest[None, None], axis=0)[0]
        standing = self.standing
        beyond = standing.flagged & (standing.score > found[0])
        found = np.where(beyond, [standing.score, standing.size, standing.limit], found)
        judged = watched & (self.marks.unjudged < _STALE) & (found[2] > 0)
        judged &= ~np.isnan(scales[0].recent[0]) | standing.flagged
        return tuple(np.where(judged, found, np.nan))

    def expected_and_band(self, tick: Tick) -> tuple[Floats, ...]:
        """For the last tick: each series' expected value, and the shortest scale's limit."""
        if self._expected is None:
            return tuple(np.full((2, *self.layout.shape), np.nan))
        limit = self.tracker.test.scales[0].limit * LEVELS[tick.config.sensitivity].flag
        with np.errstate(all="ignore"):
            return self._expected, limit * _noise(self._expected, tick.roles)

    def _peers(self, read: Bools, tick: Tick) -> Bools:
        """Flagged series are nobody's peers, as long as they are the minority."""
        flagged = self.tracker.episodes.flagged & read
        minority = 2 * flagged.sum(axis=0) < read.sum(axis=0)
        trusted: Bools = tick.trusted[:, None] & ~(self.tracker.episodes.flagged & minority)
        return trusted

    def _consider(self, candidate: Candidate, strength: Floats, tick: Tick) -> bool:
        series, standing, tracker = candidate.series, self.standing, self.tracker
        row = series[0]
        if standing.is_a_recovery(series, candidate.size):
            # Its baseline was the fault. The next one says whether any of that is left.
            standing.ended[series] = candidate.past.time[candidate.blocks - 1]
            self.baselines.start_again(series)
            tracker.test.forget(series)
            return True
        recent = tracker.test.scales[candidate.scale].recent[:, row]
        unusual = (strength[row] >= HOLD) | tracker.episodes.flagged[row]
        if self._is_explained(series, np.nan_to_num(median(recent)), unusual, tick):
            return False
        shortest_calm = max(FEWEST_TICKS, min(1.5 * _DAY / tick.interval, _TICKS_FOR_A_DAY / 2))
        tracker.flag(candidate, tracker.moves_with(candidate), shortest_calm)
        self.baselines.forget_since(series, int(tracker.episodes.first_tick[series]))
        self._mark(CHANGE, series, candidate.size, candidate.score, tick.roles)
        return True

    def _mark(self, kind: int, series: Series, size: float, score: float, roles: Roles) -> None:
        low, high = roles.low[series[1]], roles.high[series[1]]
        gross = abs(size) >= _GROSS * max(-low, high, high - low)
        self.marks.critical[kind, *series] = gross and abs(score) >= _CLEAR
        self.marks.tolerated[kind, *series] = True  # until `_apply_tolerances` has looked

    def _is_explained(self, series: Series, departures: Floats, unusual: Bools, tick: Tick) -> bool:
        """Whether the subsystem's features account for the departure of one of its signals.

        A watched feature that departs too explains nothing, unless the user has listed it: one
        fault may have moved both.
        """
        (row, column), config, roles = series, tick.config, tick.roles
        features = roles.explains[column]
        if config.features is None:
            features = features & ~(unusual & roles.watched)
        if config.target and config.watch is None and (features & unusual).any():
            return True  # it works elsewhere than its peers, which is the relation check's case
        if not features.any():
            return False
        names, own = self.layout.signals, self.effects.setdefault(self.layout.subsystems[row], {})
        if names[column] not in own:
            past = np.delete(self.tracker.history.departures(), row, axis=1)
            past = past.reshape(-1, past.shape[-1])
            past = past[:: 1 + len(past) // 2000]
            found = feature_effects(past, column, roles.explains[column]).tolist()
            own[names[column]] = dict(zip(names, found, strict=True))
        explained = ([own[names[column]].get(name, 0) for name in names] * features) @ departures
        return bool(abs(departures[column] - explained) < abs(departures[column]) / 2)

    def _is_due_to_fit(self, ticks: int) -> bool:
        """Each time the history has grown by a tenth, and at once for a newcomer."""
        waited, offered = ticks - self.fitted_at, self.baselines.offered
        if waited < 4:
            return False
        if waited >= min(ticks / 10, _REFIT_AT_LEAST_EVERY):
            return True
        young = (offered >= FEWEST_TICKS) & (offered < 8 * FEWEST_TICKS)
        learning = (self.marks.unjudged < 1) | np.isnan(self.baselines.offset)
        return waited % 8 == 0 and bool((young & learning).any())

    def _fit(self, tick: Tick) -> bool:
        roles, ticks = tick.roles, self.tracker.history.ticks
        self.fitted_at, self.effects = ticks, {}
        noise = _noise(self.baselines.reference, roles)
        self.baselines.fit(self.tracker.episodes.flagged, roles.angle, noise)
        # Before a day has been seen, a difference may be that of the morning.
        days = max((tick.time - (self.first_time or 0)) / _DAY, ticks / _TICKS_FOR_A_DAY)
        caution = 2 - min(days, ticks / _FEWEST_FOR_TRUST, 1)
        lasting = min(_DAY / tick.interval, _TICKS_FOR_A_DAY, ticks / 2)
        floor = np.broadcast_to(roles.floor, self.layout.shape)
        self.tracker.test.set_limits(
            floor, caution, lasting, tick.interval, int(roles.watched.sum())
        )
        return self._look_at_the_standing(noise, caution, tick)

    def _look_at_the_standing(self, noise: Floats, caution: float, tick: Tick) -> bool:
        roles, flag = tick.roles, caution * LEVELS[tick.config.sensitivity].flag
        outliers, news = self.standing.look(self.baselines, noise, roles.floor, flag, tick.time)
        unchanged = self.tracker.episodes.told_at == 0
        for row, column in np.argwhere(outliers.new & unchanged & roles.watched).tolist():
            series, sizes, scores = (row, column), outliers.size[row], outliers.score[row]
            if not self._is_explained(series, np.nan_to_num(sizes), scores >= HOLD, tick):
                self.standing.flag(series, outliers)
                self._mark(STANDING, series, sizes[column], scores[column], roles)
                news = True
        return news

    def _apply_tolerances(self, tick: Tick) -> bool:
        """Evidence is tolerated until it has once been harmful by the configuration."""
        standing, episodes, news = self.standing, self.tracker.episodes, False
        waiting = self.marks.tolerated & [episodes.flagged, standing.flagged]
        for kind, row, column in np.argwhere(waiting).tolist():
            found = standing if kind == STANDING else episodes
            observed, expected, hours = found.sums[:, row, column]
            difference, level = (observed - expected) / hours, expected / hours
            if kind == CHANGE:  # a ramp has grown beyond its mean
                noise = _noise(np.full(self.layout.shape[1], level), tick.roles)[column]
                present = self.tracker.test.scales[0].departure[row, column] * noise
                difference = max(difference, present, key=lambda d: d * episodes.size[row, column])
            if not tick.config.signal(self.layout.signals[column]).tolerates(difference, level):
                self.marks.tolerated[kind, row, column], news = False, True
        return news

    def _split_signals(self) -> list[int]:
        """Signals on which most of the fleet has moved, one half up and the other down."""
        episodes = self.tracker.episodes
        lasting = episodes.flagged & ~self.marks.tolerated[CHANGE]
        up, down = ((lasting & (sign * episodes.size > 0)).sum(axis=0) for sign in (1, -1))
        fewest = max(2, 0.4 * len(self.layout.subsystems))
        return np.flatnonzero(np.minimum(up, down) >= fewest).tolist()

    def _split(self, column: int) -> Evidence:
        episodes, names = self.tracker.episodes, np.array(self.layout.subsystems)
        flagged, size = episodes.flagged[:, column], episodes.size[:, column]
        high, low = (names[flagged & (sign * size > 0)].tolist() for sign in (1, -1))
        return Evidence(
            kind="split",
            subsystem=None,
            signal=self.layout.signals[column],
            began=float(np.median(episodes.began[flagged, column])),
            summary=f"{wording.split_summary(low, high)}, in {self.layout.signals[column]}",
        )

    def _change(self, series: Series, in_camp: bool) -> Evidence:
        episodes, (row, column) = self.tracker.episodes, series
        lasts = np.isnan(episodes.ended[series])
        together = episodes.flagged[row] & (episodes.began[row] == episodes.began[series])
        return Evidence(
            kind="drift",
            subsystem=self.layout.subsystems[row],
            signal=self.layout.signals[column],
            began=float(episodes.began[series]),
            ended=None if lasts else float(episodes.ended[series]),
            began_within=3 * self.interval,
            size=Size(*(episodes.sums if lasts else episodes.sums_at_end)[:, row, column].tolist()),
            departure=float(episodes.size[series]),
            lately=float(episodes.lately[series]) if episodes.grade[series] and lasts else None,
            score=float(episodes.score[series]),
            grade=int(episodes.grade[series]),
            critical=bool(self.marks.critical[CHANGE, row, column] or episodes.grade[series]),
            tolerated=bool(self.marks.tolerated[CHANGE, row, column]),
            in_camp=in_camp,
            moves_with=tuple(self.layout.signals[s] for s in np.flatnonzero(together)),
        )

    def _standing(self, series: Series) -> Evidence:
        standing, (row, column) = self.standing, series
        return Evidence(
            kind="drift",
            subsystem=self.layout.subsystems[row],
            signal=self.layout.signals[column],
            began=float(standing.began[series]),
            ended=None if np.isnan(standing.ended[series]) else float(standing.ended[series]),
            standing=True,
            size=Size(*standing.sums[:, row, column].tolist()),
            departure=float(standing.size[series]),
            score=float(standing.score[series]),
            critical=bool(self.marks.critical[STANDING, row, column]),
            tolerated=bool(self.marks.tolerated[STANDING, row, column]),
        )


def _noise(level: Floats, roles: Roles) -> Floats:
    """A signal's noise at this level, relative to that at its usual high."""
    relative = (np.abs(level) / roles.high + _NOISE_AT_REST) / (1 + _NOISE_AT_REST)
    return np.where(roles.proportional, relative, 1.0)


def _sums(observed: Floats, expected: Floats, hours: Floats, counted: Bools) -> Floats:
    return np.where(counted, [observed * hours, expected * hours, hours], 0)
