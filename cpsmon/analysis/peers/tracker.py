"""From departures to episodes: when a series is flagged, when it worsens, and when it is over.

Invariant: a fault that flickers is one episode. It is over only after a calm that is long beside
the pauses that it has made so far.
"""

from dataclasses import dataclass, field, fields
from typing import Self

import numpy as np

from cpsmon.analysis.data.dataset import Bools, Floats, Ints
from cpsmon.analysis.evidence import HOLD
from cpsmon.analysis.peers.arrays import Array, Shape
from cpsmon.analysis.peers.history import DEPARTURE, OBSERVED, TICKS, History, Past
from cpsmon.analysis.peers.onsets import blocks_since_end, blocks_since_onset
from cpsmon.analysis.peers.sequential import WINDOW, SequentialTest

Series = tuple[int, int]

# If this share of the fleet has moved together, it is a camp rather than a few faulty subsystems.
CAMP = 0.4

# One tick adds at most this many times the shortest scale's limit to a long block.
_CLIPPED_AT = 3.0
_FEWEST_TOGETHER = 3
# A series that departs together with others needs only this share of the flagging score.
_WITH_THE_OTHERS = 0.6
CALM_TO_END = 4  # the calm ticks after which an episode's end is estimated
_TIMES_THE_LONGEST_PAUSE = 2


@dataclass
class Episodes:
    """The latest episode of each series."""

    flagged: Array
    size: Array  # the departure when it was last announced, with its sign
    lately: Array  # observed less expected, over the last few ticks
    told_at: Array  # the tick at which it was last announced
    grade: Array
    score: Array  # the highest so far
    first_tick: Array
    began: Array
    ended: Array  # NaN while it lasts
    sums: Array  # observed, expected and hours since it began
    sums_at_end: Array
    calm: Array  # ticks since the departure last showed
    calm_needed: Array

    @classmethod
    def empty(cls, shape: Shape) -> Self:
        arrays = {each.name: np.zeros(shape) for each in fields(cls)}
        arrays["flagged"] = np.zeros(shape, dtype=bool)
        arrays["sums"], arrays["sums_at_end"] = np.zeros((2, 3, *shape))
        return cls(**arrays)


@dataclass(frozen=True)
class Candidate:
    """A series that has passed its limit."""

    series: Series
    scale: int
    score: float
    size: float
    past: Past
    blocks: int  # how many blocks of `past` lie after the onset


@dataclass
class Tracker:
    episodes: Episodes
    history: History = field(default_factory=lambda: History([]))
    test: SequentialTest = field(default_factory=lambda: SequentialTest([]))

    @classmethod
    def empty(cls, shape: Shape) -> Self:
        return cls(Episodes.empty(shape))

    def add(self, departure: Floats, sums: Floats, time: float, trusted: Bools) -> None:
        """Take a tick's departures. `sums` holds observed, expected and hours, to be added up."""
        read, clipped = departure == departure, departure
        if self.test.scales:
            most = _CLIPPED_AT * self.test.scales[0].limit
            clipped = np.fmin(np.fmax(departure, -most), most)
        self.episodes.sums += sums
        self.test.keep_time(self.history.ticks, time)
        blocks = self.history.add(np.concatenate([[read, np.where(read, clipped, 0)], sums]), time)
        means = [block[DEPARTURE] / block[TICKS] for block in blocks[1:]]
        self.test.add([departure, *means], trusted)

    def candidates(
        self, flag: float, free: Bools, trusted: Bools, groups: list[Ints], counted: Bools
    ) -> list[Candidate]:
        """The `free` series whose scores have reached `flag`, the strongest first."""
        scales = self.test.scales
        scores = np.zeros((len(scales), *free.shape))
        for scale_scores, each in zip(scores, scales, strict=True):
            if ((np.abs(each.departure) >= _WITH_THE_OTHERS * flag * each.limit) & free).any():
                scale_scores[:] = each.confirmed_score(trusted, groups) / flag
        scale = np.abs(scores).argmax(axis=0)
        score = np.take_along_axis(scores, scale[None], axis=0)[0] * free
        chosen = np.abs(score) >= 1
        # Subsystems that move together cross their limits one by one. They are flagged together
        # when the first one crosses, so that they make one piece of news.
        for direction in (1, -1):
            along = direction * score >= _WITH_THE_OTHERS
            crossed = (direction * score >= 1).any(axis=0)
            chosen |= along & crossed & (along.sum(axis=0) >= _FEWEST_TOGETHER)
            # Rare events show sooner in a window's mean than in its median. The mean is enough
            # evidence if a whole camp shows them.
            for index in np.unique(scale[direction * score >= 1]).tolist():
                means = counted * scales[index].recent.mean(axis=0) / scales[index].limit / flag
                along = (direction * means >= 1) & crossed & (free | self.episodes.flagged)
                along &= free & ~chosen & (along.sum(axis=0) >= max(2, CAMP * len(free)))
                chosen, score[along], scale[along] = chosen | along, direction, index
        found = [
            self._candidate((row, column), int(scale[row, column]), float(score[row, column]))
            for row, column in np.argwhere(chosen).tolist()
        ]
        return sorted(found, key=lambda candidate: -abs(candidate.score))

    def moves_with(self, candidate: Candidate) -> list[int]:
        """The subsystem's flagged signals that also moved when the candidate did."""
        past, since, (row, _) = candidate.past, candidate.blocks, candidate.series
        onset = past.first_tick[since - 1]
        earliest = onset - 2 * (self.history.ticks - onset)
        before = slice(since, 1 + int(np.count_nonzero(past.first_tick > earliest)))
        together = []
        for signal in np.flatnonzero(self.episodes.flagged[row]).tolist():
            now, then = (past.mean_difference(signal, part) for part in (slice(since), before))
            limit = self.test.scales[candidate.scale].limit[row, signal]
            moved = abs(now) - abs(then) >= max(abs(then) / 4, HOLD * limit)
            if moved and np.isnan(self.episodes.ended[row, signal]):
                together.append(signal)
        return together

    def flag(self, candidate: Candidate, together: list[int], shortest_calm: float) -> None:
        """Open an episode, with the earliest onset among the signals that move `together`."""
        episodes, series, past = self.episodes, candidate.series, candidate.past
        row, column = series
        own = past.first_tick[candidate.blocks - 1], past.time[candidate.blocks - 1]
        earlier = zip(
            episodes.first_tick[row, together], episodes.began[row, together], strict=True
        )
        # The other signals' onsets move back no further than the candidate's own onset, and only if
        # their scores are less than twice the candidate's.
        later = (episodes.first_tick[row] > own[0]) & (
            episodes.score[row] < 2 * abs(candidate.score)
        )
        onsets = {signal: own for signal in together if later[signal]}
        for signal, (first_tick, began) in (onsets | {column: min([own, *earlier])}).items():
            episodes.first_tick[row, signal], episodes.began[row, signal] = first_tick, began
            since = past.first_tick >= first_tick
            episodes.sums[:, row, signal] = past.sums[since, OBSERVED:, signal].sum(axis=0)
        # A fault that returns soon after it seemed to be over needs a longer calm to end.
        pause = episodes.calm[series] - (self.history.ticks - episodes.first_tick[series])
        returned = 0 < pause < 4 * episodes.calm_needed[series]
        episodes.calm_needed[series] = max(
            shortest_calm, 2**candidate.scale, _TIMES_THE_LONGEST_PAUSE * pause * returned
        )
        episodes.flagged[series], episodes.grade[series], episodes.calm[series] = True, 0, 0
        episodes.lately[series] = past.mean_difference(column, slice(WINDOW // 2))
        episodes.size[series], episodes.score[series] = candidate.size, abs(candidate.score)
        episodes.ended[series], episodes.told_at[series] = np.nan, self.history.ticks

    def follow_up(self, strength: Floats, read: Bools, difference: Floats) -> bool:
        """Bring the episodes up to date. True if one has paused, returned, worsened or is over."""
        episodes = self.episodes
        flagged = episodes.flagged
        if not flagged.any():
            episodes.calm += read
            return False
        step = (difference - episodes.lately) / WINDOW
        np.add(episodes.lately, step, out=episodes.lately, where=flagged & read)
        shows = flagged & (strength >= HOLD)
        needed = episodes.calm_needed
        np.maximum(needed, _TIMES_THE_LONGEST_PAUSE * episodes.calm, out=needed, where=shows)
        np.maximum(episodes.score, strength, out=episodes.score, where=flagged)
        episodes.calm = (episodes.calm + read) * ~shows
        returned = shows & (episodes.ended == episodes.ended)
        episodes.ended[returned] = np.nan
        over = flagged & (episodes.calm >= needed)
        turned = flagged & self._has_reversed()
        paused = turned | (flagged & read & (episodes.calm == CALM_TO_END))
        for row, column in np.argwhere(paused).tolist():
            self._estimate_the_end((row, column))
        flagged &= ~(over | turned)
        if (fading := flagged & read & (episodes.calm == needed // 2)).any():
            # Clear the long windows, or they would show the same fault again once it is over.
            for scale in self.test.scales[1:]:
                scale.recent[:, fading] = 0
        # The first estimate of a size is rough, so a worsening must wait for a better one.
        due = shows & flagged & (self.history.ticks >= episodes.told_at + WINDOW)
        return bool(due.any() and self._worsen(due)) or bool((over | paused | returned).any())

    def _has_reversed(self) -> Bools:
        """Find the series that now depart as far in the opposite direction.

        That is another fault, which must not hide in the present episode.
        """
        size, shortest = self.episodes.size, self.test.scales[0]
        opposite: Bools = -np.sign(size) * shortest.departure >= np.fmax(abs(size), shortest.limit)
        return opposite

    def _worsen(self, shows: Bools) -> bool:
        """Raise the grade of the episodes that have grown enough. Return whether there are any.

        The size must double the first time and grow fourfold after that, so that a collapse sends
        few alerts.
        """
        episodes, scales = self.episodes, self.test.scales
        size = np.abs(episodes.size)
        departures = np.abs([scale.departure for scale in scales])
        growth = np.maximum(np.where(episodes.grade, 3, 1) * size, [s.limit for s in scales])
        worse = shows & (departures >= size + growth).any(axis=0)
        if not worse.any():
            return False
        episodes.size[worse] = (np.sign(episodes.size) * departures.max(axis=0))[worse]
        episodes.grade += worse
        episodes.told_at[worse] = self.history.ticks
        return True

    def _candidate(self, series: Series, scale: int, score: float) -> Candidate:
        past, sign = self.history.past(series[0]), np.sign(score)
        ticks, sums = past.sums[:, TICKS, series[1]], sign * past.sums[:, DEPARTURE, series[1]]
        # Five blocks of the window showed the departure, so its onset lies before the newest four.
        latest = self.history.ticks - (WINDOW // 2 << scale)
        fewest = 1 + int(np.count_nonzero(past.first_tick > latest))
        # The onset cannot lie before the end of the series' last episode.
        over = self.episodes.ended[series] if self.episodes.told_at[series] else -np.inf
        most = max(1, int(np.count_nonzero(past.time >= over)))
        shown = self.test.scales[scale]
        size, blocks = max(abs(shown.departure[series]), HOLD * shown.limit[series]), fewest
        bounded = min(size, _CLIPPED_AT * self.test.scales[0].limit[series])
        for _ in range(2):
            blocks = min(most, max(fewest, blocks_since_onset(ticks[:most], sums[:most], bounded)))
            bounded = max(bounded, _weighted_median(sums[:blocks], ticks[:blocks]))
        return Candidate(series, scale, score, sign * max(size, bounded), past, blocks)

    def _estimate_the_end(self, series: Series) -> None:
        episodes, past = self.episodes, self.history.past(series[0])
        own = past.sums[past.first_tick >= episodes.first_tick[series], :, series[1]]
        sums = np.sign(episodes.size[series]) * own[:, DEPARTURE]
        # The departure ended where it fell below half of its size, or half of the shortest scale's
        # limit if that is smaller.
        size = min(abs(episodes.size[series]), self.test.scales[0].limit[series])
        blocks = max(1, min(blocks_since_end(own[:, TICKS], sums, size), len(own) - 1))
        episodes.ended[series] = past.time[blocks - 1]
        after = own[:blocks, OBSERVED:].sum(axis=0)
        episodes.sums_at_end[:, *series] = episodes.sums[:, *series] - after


def _weighted_median(sums: Floats, ticks: Floats) -> float:
    means = sums / np.maximum(ticks, 1)
    order: Ints = np.argsort(means)
    return float(means[order[np.searchsorted(np.cumsum(ticks[order]), ticks.sum() / 2)]])
