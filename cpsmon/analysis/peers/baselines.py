"""Each series' baseline: the offset and gain by which it usually differs from the fleet.

Invariants: a baseline is fitted to an even sample of the series' whole past, without the newest
part. A sliding window would follow a slow drift, and so never see it. A tick is always judged
before it is learned from.
"""

from dataclasses import dataclass, replace
from typing import Self

import numpy as np

from cpsmon.analysis.data.dataset import Bools, Floats
from cpsmon.analysis.peers.arrays import (
    MAD_TO_DEVIATION,
    Array,
    Shape,
    mean,
    median,
    quantile,
    reservoir_slot,
    unknown,
)
from cpsmon.analysis.peers.scales import Scales

SAMPLE = 256  # ticks; the baseline's own error is then under a tenth of the noise
FEWEST_TICKS = 12

# A fit leaves out this share of the sample, the newest, which may hold a fault not yet flagged.
_NEWEST_SHARE = 0.25
_OUTLIER = 4.685  # deviations at which Tukey's biweight ignores a reading
# A gain is believed once the fleet has moved this many times as far as the noise.
_GAIN_NEEDS = 3.0
_LEAST_SCATTER = 1e-30
_BELIEVED = 0.9
_GAINS = (0.2, 5.0)
_SERIES_AT_ONCE = 200


@dataclass
class Baselines:
    observed: Array  # the sample: what the series read,
    reference: Array  # what a typical peer read at the same time,
    tick: Array  # and when that was
    offered: Array  # the number of ticks that the sample was drawn from
    offset: Array  # NaN until there is a baseline
    gain: Array
    ratio: Array  # the series' ratio to the fleet while its gain is in doubt; otherwise NaN

    @classmethod
    def empty(cls, shape: Shape) -> Self:
        observed, reference, tick = unknown(3, SAMPLE, *shape)
        offset, ratio = np.full((2, *shape), np.nan)
        offered = np.zeros(shape, dtype=np.int64)
        return cls(observed, reference, tick, offered, offset, np.ones(shape), ratio)

    def filled(self) -> Self:
        """A view without the slots of the sample that no series has reached yet."""
        slots = slice(max(1, self.offered.max(initial=0)))
        samples = {name: getattr(self, name)[slots] for name in ("observed", "reference", "tick")}
        return replace(self, **samples)

    def corrected(self, observed: Floats) -> Floats:
        """Each reading as a typical subsystem would have given it."""
        result: Floats = (observed - self.offset) / self.gain
        return result

    def expected(self, reference: Floats) -> Floats:
        result: Floats = self.offset + self.gain * reference
        return result

    def by_ratios(self) -> Self | None:
        """Return baselines that take each doubtful difference as a ratio, or None if there is none.

        While the fleet has stayed at one level, nothing tells a fixed difference from a ratio.
        """
        if not (doubtful := self.ratio > 0).any():
            return None
        gain = np.where(doubtful, self.ratio, self.gain)
        return replace(self, gain=gain, offset=self.offset * ~doubtful)

    def learn(self, observed: Floats, reference: Floats, tick: int, offered: Bools) -> None:
        slot = reservoir_slot(self.offered, SAMPLE)
        self.offered += offered
        subsystems, signals = np.nonzero(offered & (slot < SAMPLE))
        if len(signals):
            places = slot[subsystems, signals], subsystems, signals
            self.observed[places] = observed[subsystems, signals]
            self.reference[places] = reference[subsystems, signals]
            self.tick[places] = tick

    def forget_since(self, series: tuple[int, int], tick: int) -> None:
        """Take a fault's first ticks, which looked healthy at the time, out of the sample."""
        spoilt = self.tick[:, *series] >= tick
        for sample in (self.observed, self.reference, self.tick):
            sample[spoilt, *series] = np.nan

    def start_again(self, series: tuple[int, int]) -> None:
        self.forget_since(series, 0)
        self.offered[series], self.offset[series], self.gain[series] = 0, np.nan, 1

    def scatter(self, noise: Floats) -> Floats:
        """Per signal, the standard deviation of a typical subsystem's ticks."""
        differences = (self.observed - self.reference) / noise
        return median(np.sqrt(mean((differences - mean(differences)) ** 2))) + _LEAST_SCATTER

    def fit(self, frozen: Bools, scales: Scales, noise: Floats, alike: Bools) -> None:
        """Fit the baselines that are not `frozen`, by robust least squares.

        `noise` is relative, with one value for each tick of the sample.

        A series that ought to be `alike` its peers gets an offset and a gain of its own only if its
        difference from them is beyond chance.
        """
        # Fit a few subsystems at a time, so that the arrays stay in the processor's cache. Series
        # that ought to be `alike` depend on one another, so they are fitted all at once.
        step = len(frozen) if np.any(alike) else max(1, _SERIES_AT_ONCE // frozen.shape[1])
        for start in range(0, len(frozen), step):
            part = slice(start, start + step)
            own = type(self)(**{name: array[..., part, :] for name, array in vars(self).items()})
            own._fit(frozen[part], scales, noise[:, part], alike[part])

    def _fit(self, frozen: Bools, scales: Scales, noise: Floats, alike: Bools) -> None:
        fixed_gain = scales.fixed_gain
        kept = (self.tick == self.tick).sum(axis=0)
        newest = (self.tick > quantile(self.tick, 1 - _NEWEST_SHARE)) & (kept >= 2 * FEWEST_TICKS)
        x = np.where(newest, np.nan, self.reference.astype(np.float64))
        difference = self.observed - x
        centre = median(x)
        x -= centre
        # The first guess at the slope joins the medians of the lower and the upper half.
        low, high = (np.where(half, [x, difference], np.nan) for half in (x < 0, x > 0))
        slope = (median(high[1]) - median(low[1])) / (median(high[0]) - median(low[0]))
        # If the fleet has spent only a few ticks at another level, the medians of the halves miss
        # them. Those ticks may show a ratio, so the ratio is tried as a second guess.
        guesses = np.nan_to_num([slope, np.where(self.ratio > 0, self.ratio - 1, slope)])
        errors = np.nansum(np.abs(difference - median(difference) - guesses[:, None] * x), axis=1)
        slope = np.where(errors[1] < errors[0], guesses[1], guesses[0])
        level = median(difference - slope * x)
        for _ in range(2):
            error = (difference - level - slope * x) / noise
            deviation = MAD_TO_DEVIATION * median(np.abs(error)) + 1e-100
            weight = (1 - np.minimum(1, (error / (_OUTLIER * deviation)) ** 2)) ** 2 / noise**2
            total = np.nansum(weight, axis=0)
            mean_x, middle = (np.nansum(weight * v, axis=0) / total for v in (x, difference))
            spread = np.nansum(weight * (x - mean_x) ** 2, axis=0)
            doubt = total * (_GAIN_NEEDS * deviation) ** 2
            slope = np.nansum(weight * (x - mean_x) * difference, axis=0) / spread
            belief = np.nan_to_num(spread**2 / (spread**2 + doubt**2))
            slope = np.nan_to_num(slope * belief)
            slope = np.where(fixed_gain, 0, slope.clip(_GAINS[0] - 1, _GAINS[1] - 1))
            level = middle - slope * mean_x
        if np.any(alike):
            error = self.scatter(noise) / np.sqrt((difference == difference).sum(axis=0))
            level = np.where(scales.counted, mean(difference), level)
            belief_in_level = 1 / (1 + (_GAIN_NEEDS * error * median(noise) / level) ** 4)
            belief_in_level = np.where(alike, belief_in_level, 1)
            level, slope = level * belief_in_level, slope * belief_in_level
        fitted = (kept >= FEWEST_TICKS) & ~frozen & np.isfinite(level)
        np.copyto(self.offset, level - slope * centre, where=fitted)
        np.copyto(self.gain, 1 + slope, where=fitted)
        # The difference can be a ratio only if it is smaller than the fleet's own level.
        doubtful = (np.abs(level) < centre) & ~fixed_gain & (belief < _BELIEVED)
        np.copyto(self.ratio, np.where(doubtful, 1 + level / centre, np.nan), where=fitted)
