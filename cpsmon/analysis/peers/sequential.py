"""The sequential test: whether a series has departed, at any time scale.

Each scale looks at a series' last eight blocks of one level of the history. Its statistic is the
departure that five of them reach, so a spike or a brief dip counts for nothing. Short blocks show
a gross fault within five ticks. Long ones show a slight, slow or intermittent fault.
"""

from dataclasses import dataclass, field
from typing import Self

import numpy as np

from cpsmon.analysis.data.dataset import Bools, Floats, Ints
from cpsmon.analysis.peers.arrays import MAD_TO_DEVIATION, Array, Shape, medians, quantile, unknown
from cpsmon.analysis.peers.groups import medians_within
from cpsmon.analysis.peers.limits import EPOCHS, FEWEST_DEVIATIONS, Record, deviations

WINDOW = 8  # blocks

# Once there is enough history, an epoch is a month long, because people count false alarms by the
# month.
_EPOCH_SECONDS = 30 * 86400.0
_FEWEST_LOOKS = WINDOW  # the windows that a scale must record before it has a limit
# With this many subsystems, a quarter of them is enough to estimate their scatter.
_LARGE_FLEET = 16
_QUARTILE_TO_DEVIATION = 3.138  # for normal noise
_BEYOND_DOUBT = 6.0  # deviations
_CAMPS_APART = 4.0  # times the width of either camp


@dataclass
class Scale:
    recent: Array  # each series' last blocks that had readings
    record: Record
    limit: Array  # NaN until the scale can judge
    departure: Array
    scatter: Array  # the usual scatter of the blocks if they hold a model's errors; otherwise NaN
    middle: Array  # the median of `recent`, for the series that the last block has added to

    @classmethod
    def empty(cls, shape: Shape) -> Self:
        limit, *rest = np.full((3, *shape), np.nan)
        return cls(unknown(WINDOW, *shape), Record.empty(shape), limit, np.zeros(shape), *rest)

    def add(self, block: Floats, trusted: Bools) -> None:
        """Take each series' next block. Only the `trusted` series count towards the limits."""
        read = block == block
        np.copyto(self.recent, np.concatenate([self.recent[1:], block[None]]), where=read)
        ordered = np.sort(self.recent, axis=0)
        lower, upper = ordered[WINDOW // 2 - 1], ordered[WINDOW // 2]
        full = ordered[-1] == ordered[-1]
        self.middle = np.where(read & full, (lower + upper) / 2, np.nan)
        self.record.add(np.abs(self.middle), read & full & trusted)
        departure = np.maximum(lower, np.minimum(upper, 0))
        # A fault that has ended still fills the window for a while. So a departure counts only if
        # the newest block shows more than half of it.
        lasts = departure * (2 * self.recent[-1] - departure) > 0
        self.departure = np.where(full & lasts, departure, 0)

    def lately(self, subsystem: int) -> Floats:
        """The subsystem's median departure in each signal."""
        return np.nan_to_num(quantile(self.recent[:, subsystem], 0.5))

    def confirmed_score(self, trusted: Bools, groups: list[Ints]) -> Floats:
        """The departure over its limit, allowing for what the `trusted` peers do just now.

        In conditions that the baselines have never seen, all subsystems scatter more widely. And
        in a small fleet, one that departs moves the others' expected values the opposite way.
        """
        centre, _ = medians_within(self.middle, trusted, groups)
        scatter = _scatter(np.where(trusted, np.abs(self.middle - centre), np.nan))
        scatter = np.where(two_camps(self.middle), 0, scatter)
        # A model that has become wrong for all subsystems is also noisier until it is fitted again,
        # so the limit widens with the peers' present noise.
        present = trusted & (self.middle == self.middle)
        noisier = quantile(np.where(present, self.recent.std(axis=0), np.nan), 0.5) / self.scatter
        limit = np.maximum(
            self.limit * np.fmax(1, noisier), np.nan_to_num(FEWEST_DEVIATIONS * scatter)
        )
        sign = np.sign(self.departure)
        beyond = sign * (self.departure - np.nan_to_num(centre))
        score: Floats = np.nan_to_num(sign * beyond.clip(0, np.abs(self.departure)) / limit)
        return score


def _scatter(distances: Floats) -> Floats:
    """The peers' standard deviation, from their distances to their centre.

    In a large fleet the estimate uses the nearest quarter of the peers, so it holds even when most
    of them have moved off.
    """
    if len(distances) >= _LARGE_FLEET:
        return quantile(distances, 0.25) * _QUARTILE_TO_DEVIATION
    return medians(distances, distances == distances)[1] * MAD_TO_DEVIATION


def two_camps(values: Floats) -> Bools:
    """Tell per signal whether the subsystems form two tight halves, rather than scatter widely.

    >>> two_camps(np.array([[5, 5], [5.1, 2], [-5, -1], [-4.8, -5]])).tolist()
    [True, False]
    """
    ordered, signals = np.sort(values, axis=0), np.arange(values.shape[1])
    count = (ordered == ordered).sum(axis=0)
    half, outliers = count // 2, count // 10
    ends = ordered[[outliers, half - 1, half, count - 1 - outliers], signals]
    width = np.maximum(ends[1] - ends[0], ends[3] - ends[2])
    result: Bools = (count >= 4) & (ends[2] - ends[1] > _CAMPS_APART * width)
    return result


@dataclass
class SequentialTest:
    scales: list[Scale]
    # Each epoch's first tick and its time.
    epochs: tuple[tuple[int, float], ...] = field(default_factory=tuple)

    @classmethod
    def empty(cls, _shape: Shape) -> Self:
        return cls([])

    def add(self, blocks: list[Floats], trusted: Bools) -> None:
        """Take the mean departures of the blocks that a tick has completed, shortest first."""
        if len(blocks) > len(self.scales):
            self.scales.append(Scale.empty(blocks[0].shape))
        for scale, block in zip(self.scales, blocks, strict=False):
            scale.add(block, trusted)

    def strength(self) -> Floats:
        """Each series' largest departure, at any scale, over that scale's limit."""
        scores = np.array([scale.departure / scale.limit for scale in self.scales])
        strongest: Floats = np.fmax.reduce(np.abs(scores), axis=0, initial=0)
        return strongest

    def forget(self, series: tuple[int, int]) -> None:
        for scale in self.scales:
            scale.recent[:, *series] = scale.middle[series] = np.nan
            scale.departure[series] = 0

    def set_limits(
        self,
        floor: Floats,
        scatter: Floats,
        caution: float,
        lasting: float,
        interval: float,
        signals: int,
        alike: bool,
        pace: Floats,
    ) -> None:
        """Set the limits of every scale, none of them below `floor`.

        `caution` widens the limits while the history is young.

        Where `scatter` is given, the noise is taken as no less than independent ticks with that
        scatter would give. Such a limit cannot be too narrow by chance, so it is not widened for
        resting on few windows.

        A departure that has lasted for fewer than `lasting` ticks must be larger to make up for
        it: by the root of the shortfall, or by all of it for a signal that comes in bursts.
        Machines have brief upsets that need nobody's attention.

        `pace` is the share of the ticks in which each subsystem has readings.
        """
        shorter = np.zeros_like(floor)
        for power, scale in enumerate(self.scales):
            looks = scale.record.looks()
            # A limit that rests on few windows may be too narrow by chance.
            doubt = caution * (1 + WINDOW / np.maximum(looks, 1))
            multiple = deviations(interval * (WINDOW << power), signals)
            noise, bursty = scale.record.deviation(alike)
            independent = scatter / np.sqrt(WINDOW << power)
            noise = np.where(scatter > 0, np.maximum(noise, independent), noise)
            scale.scatter[:] = np.sqrt(WINDOW) * np.where(scatter > 0, independent, noise)
            scale.scatter *= 1 if alike else np.nan
            limit = np.where(scatter > 0, caution, doubt) * multiple * noise
            # A model's errors are bounded, so a longer scale needs no wider limit than a shorter
            # one.
            if alike and power:
                limit = np.fmin(limit, shorter)
            # Averaging twice as long cannot do better than to halve the noise.
            shorter = np.where(looks >= _FEWEST_LOOKS, np.maximum(limit, shorter / 2), np.nan)
            brevity = max(1.0, lasting / (WINDOW << power)) ** np.where(bursty, 1, 0.5)
            # A departure that only just matters must be beyond all doubt.
            slight = np.minimum(2 * floor, _BEYOND_DOUBT * noise)
            # The blocks of a subsystem that sends seldom are means of fewer ticks, and so noisier.
            sparse = np.sqrt(2**power / np.maximum(1, pace * 2**power))[:, None]
            scale.limit = brevity * np.maximum(sparse * shorter, np.maximum(floor, slight))

    def keep_time(self, tick: int, time: float) -> None:
        """Start a new epoch if one is due.

        Epochs grow with the history until they are a month long. From then on, each new epoch
        displaces the oldest.
        """
        if self.epochs:
            first_tick, began = self.epochs[-1]
            long_enough = time - began >= _EPOCH_SECONDS or tick - first_tick >= tick / EPOCHS
            if tick - first_tick < WINDOW or not long_enough:
                return
        starts, merge = [*self.epochs, (tick, time)], None
        if len(starts) > EPOCHS:
            # Merge the two neighbouring epochs that are shortest together. If that would give an
            # epoch of well over a month, drop the oldest instead.
            merge = int(np.argmin([starts[i + 2][0] - starts[i][0] for i in range(EPOCHS - 1)]))
            if starts[merge + 2][1] - starts[merge][1] > 1.5 * _EPOCH_SECONDS:
                merge = None
            del starts[0 if merge is None else merge + 1]
        self.epochs = tuple(starts)
        for scale in self.scales:
            scale.record.next_epoch(merge)
