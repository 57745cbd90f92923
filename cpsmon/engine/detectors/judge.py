"""The one mechanism by which a series is judged against its peers.

The same-time comparison gives it readings. The relation check gives it readings and what a model
of the peers predicts for them. From there on both have the same baselines, limits, sequential test
and onsets, and find the same two things. A *change* is a departure from the subsystem's own
baseline. A *standing difference* is a baseline that has been an outlier from the start.
"""

from collections.abc import Iterator
from dataclasses import dataclass, field
from typing import ClassVar, Literal, Self

import numpy as np

from cpsmon.analysis.data.dataset import Bools, Floats, Ints
from cpsmon.analysis.evidence import FEWEST_SUBSYSTEMS, HOLD, LEVELS
from cpsmon.analysis.peers.arrays import Array, Shape, of_signals, signal_blocks
from cpsmon.analysis.peers.baselines import FEWEST_TICKS, Baselines
from cpsmon.analysis.peers.groups import CampSample, large_groups, medians_within
from cpsmon.analysis.peers.scales import Scales
from cpsmon.analysis.peers.standing import Outliers, StandingDifferences, is_young
from cpsmon.analysis.peers.tracker import Candidate, Series, Tracker
from cpsmon.config.fleet import FleetConfig
from cpsmon.engine import wording
from cpsmon.engine.data.panel import Layout
from cpsmon.engine.detectors.base import BySeries

_DAY = 86400.0
# Machines and their loads follow the day, so several waits are a day long. Where rows come fast,
# this many rows count as a day.
_ROWS_FOR_A_DAY = 300
_FEWEST_FOR_TRUST = 64  # limits are widened until there are this many ticks, even over many days
_GROSS = 0.3  # of a signal's usual size; such a departure is critical from the start
_CLEAR = 3.0  # the score at which a size can be believed
# After this many ticks at work without being judged, a series counts as unknown.
_STALE = 100
_REFIT_AT_LEAST_EVERY = 256  # ticks

CHANGE, STANDING = range(2)


@dataclass(frozen=True, kw_only=True)
class Readings:
    """One tick. Arrays are by subsystem, and then by column."""

    config: FleetConfig
    scales: Scales
    time: float
    interval: float
    observed: Floats  # NaN where it cannot be compared
    predicted: Floats  # from the subsystem's features; zero if there is no model
    hours: Floats  # the time that each value stands for
    trusted: Bools  # by subsystem: it may serve as a peer
    due: Floats  # by subsystem: what this tick adds to `Marks.unjudged` if it is not judged


@dataclass(frozen=True)
class Membership:
    camp: int = 0
    course: int = 0  # shared by camps that differ in their levels alone
    traits: tuple[str, ...] = ()  # what sets the camp apart


@dataclass
class Marks:
    """What the configuration and the signal's size make of each series' evidence."""

    critical: Array  # by kind of evidence, as are the next two
    tolerated: Array
    weight: Array
    unjudged: Array  # ticks at work since the series was last judged
    accepted: Array  # its baseline holds a difference that an operator has called normal

    @classmethod
    def empty(cls, shape: Shape) -> Self:
        critical, tolerated = np.zeros((2, 2, *shape), dtype=bool)
        unjudged, accepted = np.full(shape, float(_STALE)), np.zeros(shape, dtype=bool)
        return cls(critical, tolerated, np.zeros((2, *shape)), unjudged, accepted)


@dataclass
class Judge(BySeries):
    rows_a_tick: ClassVar[int] = 1
    # Whether healthy subsystems are expected to have nearly the same baselines.
    alike: ClassVar[bool] = False

    baselines: Baselines = field(default_factory=lambda: Baselines.empty((0, 0)))
    tracker: Tracker = field(default_factory=lambda: Tracker.empty((0, 0)))
    standing: StandingDifferences = field(default_factory=lambda: StandingDifferences.empty((0, 0)))
    marks: Marks = field(default_factory=lambda: Marks.empty((0, 0)))
    sample: CampSample = field(default_factory=lambda: CampSample.empty((0, 0)))
    camps: dict[str, Membership] = field(default_factory=dict)
    first_time: float | None = None
    fitted_at: int = 0  # the tick of the last fit
    interval: float = 0.0

    def __post_init__(self) -> None:
        self.expected: Floats | None = None  # at the last tick, kept for the history and charts
        self._groups: tuple[FleetConfig, list[Ints], list[Ints]] | None = None

    def judge(self, tick: Readings) -> bool:
        """Judge one tick. Return whether some evidence has appeared, worsened, ended or gone."""
        self.expected, (groups, camps) = None, self._peer_groups(tick.config)
        observed = _with_enough_peers(tick.observed, groups)
        read = observed == observed
        self.marks.unjudged += tick.due[:, None]
        if not read.any():
            return False
        if self.first_time is None:
            self.first_time = tick.time
        self.interval, baselines, tracker = tick.interval, self.baselines, self.tracker
        flagged = tracker.episodes.flagged.copy()  # one episode must close before the next opens
        trusted = self._peers(read, tick)

        def references(corrected: Floats) -> tuple[Floats, Floats]:
            """What a typical peer gives: with the subsystem's own reading counted, and without."""
            everyone, others = medians_within(corrected - tick.predicted, trusted, groups)
            # One tick has too few rare events for a median, so `counted` columns get none here. The
            # sequential test allows for the peers' events instead.
            moves = ~tick.scales.counted
            return tick.predicted + moves * everyone, tick.predicted + moves * others

        corrected = baselines.corrected(observed)
        # Until two trusted subsystems have baselines, the readings serve uncorrected.
        bare = ((corrected == corrected) & trusted).sum(axis=0) < 2
        reference, others = references(np.where(bare, observed, corrected))
        self.expected = expected = baselines.expected(others)
        nearest = expected
        # While a gain is in doubt there are two expected values, by an offset and by a ratio. Only
        # what lies beyond both counts as a departure.
        if other := baselines.by_ratios():
            rival = other.expected(references(other.corrected(observed))[1])
            nearest = observed.clip(np.minimum(expected, rival), np.maximum(expected, rival))
        departure = (observed - nearest) / tick.scales.noise(reference)
        judged = departure == departure
        tracker.add(departure, _sums(observed, expected, tick.hours), tick.time, trusted)
        typical = tick.predicted + medians_within(observed - tick.predicted, trusted, camps)[1]
        typical = np.where(tick.hours > 0, typical, np.nan)
        self.standing.add(observed - typical, _sums(observed, typical, tick.hours), tick.time)
        if is_young(self.sample.offered, (tick.time - self.sample.began) * self.sample.is_enough):
            self.sample.add(np.where(flagged, expected, observed), tick.predicted, tick.time)
        self.marks.unjudged *= ~judged

        flag = LEVELS[tick.config.sensitivity].flag
        strength = tracker.test.strength() / flag
        news = tracker.follow_up(strength, judged, observed - expected)
        if ((free := judged & ~flagged & tick.scales.watched) & (strength >= 1)).any():
            for candidate in tracker.candidates(flag, free, trusted, groups, tick.scales.counted):
                news |= self._consider(candidate, strength, tick)
        ticks, healthy = tracker.history.ticks, read & ~flagged & ~tracker.episodes.flagged
        baselines.learn(observed, reference, ticks - 1, healthy & (reference == reference))
        if self._is_due_to_fit(ticks):
            news |= self._fit(tick)
        if news or ticks % 8 == 0:
            news |= self._apply_tolerances(tick)
        return news

    def follow(self, layout: Layout, subsystems: Ints, signals: Ints) -> None:
        super().follow(layout, subsystems, signals)
        self._groups = None
        if (subsystems < 0).any():  # the newcomer's camp must be found
            self.sample = CampSample.empty(layout.shape)

    def signal_of(self, column: int) -> str:
        return self.layout.signals[column]

    def present_departures(self, watched: Bools) -> tuple[Floats, ...]:
        """Per series its score, departure and limit at the strongest scale; NaN if unjudged."""
        scales = self.tracker.test.scales
        if not scales:
            return tuple(np.full((3, *self.layout.shape), np.nan))
        found = np.array([(np.abs(s.departure) / s.limit, s.departure, s.limit) for s in scales])
        flagged, groups = self.tracker.episodes.flagged, self._groups[1] if self._groups else []
        # An unflagged series is scored without the departure that its peers share.
        with np.errstate(all="ignore"):
            confirmed = np.abs([scale.confirmed_score(~flagged, groups) for scale in scales])
        found[:, 0] = np.where(flagged, found[:, 0], confirmed)
        strongest = np.where(found[:, 2] > 0, found[:, 0], -1).argmax(axis=0)
        found = np.take_along_axis(found, strongest[None, None], axis=0)[0]
        standing = self.standing
        beyond = standing.flagged & ~(standing.score <= found[0])
        found = np.where(beyond, [standing.score, standing.size, standing.limit], found)
        judged = watched & (self.marks.unjudged < _STALE) & (found[2] > 0)
        judged &= ~np.isnan(scales[0].recent[0]) | standing.flagged
        return tuple(np.where(judged, found, np.nan))

    def _is_excused(self, series: Series, sizes: Floats, unusual: Bools, tick: Readings, /) -> bool:
        """Tell whether a departure is no fault. Both arrays cover all the subsystem's columns."""
        raise NotImplementedError

    def _pace(self) -> Floats:
        """Return the share of the ticks in which each subsystem has readings, for `set_limits`.

        It is 1 by default, because each series' own measured noise already reflects its pace.
        """
        return np.ones(len(self.layout.subsystems))

    def _peer_groups(self, config: FleetConfig) -> tuple[list[Ints], list[Ints]]:
        """The groups within which changes are judged, and those for standing differences.

        Baselines take out a camp's level, so a camp that differs only in level is judged for
        changes against the whole fleet. That gives it more peers, and shows a fault that all its
        members share.
        """
        if self._groups is None or self._groups[0] is not config:
            self._groups = config, self._grouped(config, "course"), self._grouped(config, "camp")
        return self._groups[1:]

    def _grouped(self, config: FleetConfig, by: Literal["camp", "course"]) -> list[Ints]:
        names = self.layout.subsystems
        found = [getattr(self.camps.get(name, Membership()), by) for name in names]
        return large_groups(np.array(config.group_numbers(names)) * (len(names) + 1) + found)

    def _peers(self, read: Bools, tick: Readings) -> Bools:
        """Mark the series that may serve as peers. Flagged ones may only if they are the majority.

        Where subsystems ought to be alike, series that are near their limits are left out too. They
        would pull the others' expected values along, which looks like noise and widens every limit.
        """
        doubtful = self.tracker.episodes.flagged
        if self.alike and self.tracker.test.scales:
            doubtful = doubtful | (self.tracker.test.strength() >= HOLD)
        minority = 2 * (doubtful & read).sum(axis=0) <= read.sum(axis=0)
        trusted: Bools = tick.trusted[:, None] & ~(doubtful & minority)
        return trusted

    def _consider(self, candidate: Candidate, strength: Floats, tick: Readings) -> bool:
        series, standing, tracker = candidate.series, self.standing, self.tracker
        row = series[0]
        if standing.is_a_recovery(series, candidate.size):
            # The baseline itself was the fault, and this change is its repair. A fresh baseline
            # will show whether any of the fault is left.
            standing.ended[series] = candidate.past.time[candidate.blocks - 1]
            self.baselines.start_again(series)
            tracker.test.forget(series)
            self.marks.accepted[series] = False
            return True
        unusual = (strength[row] >= HOLD) | tracker.episodes.flagged[row]
        sizes = tracker.test.scales[candidate.scale].lately(row)
        if self._is_excused(series, sizes, unusual, tick):
            return False
        calm = min(1.5 * _DAY / tick.interval, _ROWS_FOR_A_DAY / self.rows_a_tick / 2)
        tracker.flag(candidate, tracker.moves_with(candidate), max(FEWEST_TICKS, calm))
        self.baselines.forget_since(series, int(tracker.episodes.first_tick[series]))
        self._mark(CHANGE, series, candidate.size, candidate.score, tick.scales)
        return True

    def _mark(self, kind: int, series: Series, size: float, score: float, scales: Scales) -> None:
        low, high = scales.low[series[1]], scales.high[series[1]]
        gross = abs(size) >= _GROSS * max(-low, high, high - low)
        self.marks.critical[kind, *series] = gross and abs(score) >= _CLEAR
        self.marks.weight[kind, *series] = np.nan_to_num(abs(size) / (high - low), posinf=0)
        self.marks.tolerated[kind, *series] = True  # until `_apply_tolerances` has looked

    def _is_due_to_fit(self, ticks: int) -> bool:
        """Tell whether to refit: when the history has grown by a tenth, or soon for a newcomer."""
        waited, offered = ticks - self.fitted_at, self.baselines.offered
        if waited < 4:
            return False
        if waited >= min(ticks / 10, _REFIT_AT_LEAST_EVERY):
            return True
        young = (offered >= FEWEST_TICKS) & (offered < 8 * FEWEST_TICKS)
        learning = (self.marks.unjudged < 1) | np.isnan(self.baselines.offset)
        return waited % 8 == 0 and bool((young & learning).any())

    def _fit(self, tick: Readings) -> bool:
        scales, ticks = tick.scales, self.tracker.history.ticks
        self.fitted_at, a_day = ticks, _ROWS_FOR_A_DAY / self.rows_a_tick
        alike, flagged = self.alike & ~self.marks.accepted, self.tracker.episodes.flagged
        scatter = np.full(len(scales.floor), np.nan)
        for block, baselines, own, noise in self._in_blocks(scales):
            baselines.fit(flagged[:, block], own, noise, alike[:, block])
            if own.counted.any():
                scatter[block] = np.where(own.counted, baselines.scatter(noise), np.nan)
        # Limits are up to twice as wide until a whole day has been seen, because a difference may
        # belong to one time of day.
        days = max((tick.time - (self.first_time or 0)) / _DAY, ticks / a_day)
        caution = 2 - min(days, ticks / _FEWEST_FOR_TRUST, 1)
        lasting = min(_DAY / tick.interval, a_day, ticks / 2)
        floor = np.broadcast_to(scales.floor, self.layout.shape)
        watched = int(scales.watched.sum())
        self.tracker.test.set_limits(
            floor, scatter, caution, lasting, tick.interval, watched, self.alike, self._pace()
        )
        if self.sample.is_enough and is_young(self.sample.offered, tick.time - self.sample.began):
            self._look_for_camps(tick)
        return self._look_at_the_standing(caution, tick)

    def _in_blocks(self, scales: Scales) -> Iterator[tuple[slice, Baselines, Scales, Floats]]:
        """Yield the signals in slices, with their baselines, scales and sampled ticks' noise."""
        for block in signal_blocks(self.layout.shape):
            baselines, own = of_signals(self.baselines, block).filled(), scales.of_signals(block)
            yield block, baselines, own, own.noise(baselines.reference)

    def _look_for_camps(self, tick: Readings) -> None:
        names, config, scales = self.layout.subsystems, tick.config, tick.scales
        named, noise = np.array(config.group_numbers(names)), scales.noise(self.sample.typical)
        floor = np.where(scales.watched, scales.floor, np.nan)
        had_camps, self.camps, self._groups = bool(self.camps), {}, None
        for label in np.unique(named):
            found = self.sample.camps(np.flatnonzero(named == label), noise, floor, had_camps)
            for members, camps in found if len(found) > 1 else ():
                traits = tuple(self._trait(c.signal, c.difference, c.relative) for c in camps)
                course = 1 + int(members[0]) if any(c.difference is None for c in camps) else 0
                membership = Membership(1 + int(members[0]), course, traits)
                self.camps |= {names[row]: membership for row in members}

    def _trait(self, column: int, difference: float | None, relative: float | None) -> str:
        return wording.camp_trait(self.signal_of(column), difference, relative)

    def _look_at_the_standing(self, caution: float, tick: Readings) -> bool:
        scales, flag = tick.scales, caution * LEVELS[tick.config.sensitivity].flag
        _, groups = self._peer_groups(tick.config)
        looks = [
            of_signals(self.standing, block).look(
                baselines, noise, own.floor, flag, tick.time, groups, self.alike
            )
            for block, baselines, own, noise in self._in_blocks(scales)
        ]
        outliers = Outliers(*map(np.hstack, zip(*(found for found, _ in looks), strict=True)))
        news = any(changed for _, changed in looks)
        unchanged = self.tracker.episodes.told_at == 0
        for row, column in np.argwhere(outliers.new & unchanged & scales.watched).tolist():
            series, sizes, scores = (row, column), outliers.size[row], outliers.score[row]
            if not self._is_excused(series, np.nan_to_num(sizes), scores >= HOLD, tick):
                self.standing.flag(series, outliers)
                self._mark(STANDING, series, sizes[column], scores[column], scales)
                news = True
        return news

    def _apply_tolerances(self, tick: Readings) -> bool:
        """Stop tolerating evidence that exceeds its tolerance. Return whether there was any.

        Evidence that has exceeded its tolerance once is not tolerated again.
        """
        standing, episodes, news = self.standing, self.tracker.episodes, False
        waiting = self.marks.tolerated & [episodes.flagged, standing.flagged]
        for kind, row, column in np.argwhere(waiting).tolist():
            found = standing if kind == STANDING else episodes
            observed, expected, hours = found.sums[:, row, column]
            difference, level = (observed - expected) / hours, expected / hours
            # A ramp has grown beyond its mean, so the present departure counts if it is larger.
            if kind == CHANGE:
                noise = tick.scales.noise(np.full(self.layout.shape[1], level))[column]
                present = self.tracker.test.scales[0].departure[row, column] * noise
                difference = max(difference, present, key=lambda d: d * episodes.size[row, column])
            if not tick.config.signal(self.signal_of(column)).tolerates(difference, level):
                self.marks.tolerated[kind, row, column], news = False, True
        return news


def _with_enough_peers(observed: Floats, groups: list[Ints]) -> Floats:
    observed = observed.copy()
    everyone: list[Ints | slice] = [*groups, slice(None)]
    for members in everyone:
        own = observed[members]
        observed[members] = np.where((own == own).sum(axis=0) < FEWEST_SUBSYSTEMS, np.nan, own)
    return observed


def _sums(observed: Floats, expected: Floats, hours: Floats) -> Floats:
    counted = ~np.isnan(observed - expected)
    return np.where(counted, [observed * hours, expected * hours, hours], 0)
