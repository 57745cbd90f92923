"""Limits, taken from what the same statistic did in the fleet's own past.

Real departures resemble their neighbours, follow the day and come in bursts, so no formula for
independent noise holds. Measuring them allows for all of that at once. The past is kept as a few
epochs, and every summary is a median, so that one subsystem or one bad month sets no limit.
"""

import math
from dataclasses import dataclass
from typing import Self

import numpy as np

from cpsmon.analysis.data.dataset import Bools, Floats
from cpsmon.analysis.peers.arrays import Array, Shape, median, quantile, unknown

EPOCHS = 6

_YEAR = 365 * 86400.0
# The number of chances for a false alarm is multiplied by this, because real noise has heavier
# tails than normal noise, and overlapping windows give it more chances.
_MARGIN = 3.0
FEWEST_DEVIATIONS = 3.0
# The noise is taken as at least this share of a typical epoch's peak, which widens the limits of
# signals that come in bursts.
_SHARE_OF_THE_PEAK = 0.35
# A signal comes in bursts if its typical peak exceeds this many deviations, which is twice what
# normal noise would reach.
_BURSTY = 8.0
_MOST_OWN_NOISE = 3.0  # times the fleet's; a subsystem that is noisier still is at fault
_MEAN_TO_DEVIATION = 1.2533  # for normal noise


def deviations(window_seconds: float, signals: int) -> float:
    """The multiple of the noise that one subsystem's windows pass far less than once a year.

    The more windows and signals there are, the more chances noise gets.

    >>> round(deviations(8 * 86400, signals=1), 1), round(deviations(8, signals=10), 1)
    (3.1, 6.1)
    """
    chances = _MARGIN * max(signals, 1) * _YEAR / window_seconds
    return max(FEWEST_DEVIATIONS, math.sqrt(2 * math.log(max(chances, 1))))


@dataclass
class Record:
    """The sizes that a statistic has had, by epoch. The last epoch is the present one."""

    peak: Array
    total: Array
    count: Array

    @classmethod
    def empty(cls, shape: Shape) -> Self:
        zeros = (np.zeros((EPOCHS, *shape), dtype=np.float32) for _ in range(2))
        return cls(unknown(EPOCHS, *shape), *zeros)

    def add(self, size: Floats, counted: Bools) -> None:
        np.fmax(self.peak[-1], size, out=self.peak[-1], where=counted)
        np.add(self.total[-1], size, out=self.total[-1], where=counted)
        self.count[-1] += counted

    def next_epoch(self, merge: int | None) -> None:
        """Start an epoch. To make room, merge epoch `merge` into the next, or drop the oldest."""
        if merge is not None:
            self.peak[merge + 1] = np.fmax(self.peak[merge], self.peak[merge + 1])
            self.total[merge + 1] += self.total[merge]
            self.count[merge + 1] += self.count[merge]
        for sizes, nothing in ((self.peak, np.nan), (self.total, 0), (self.count, 0)):
            sizes[merge or 0 : -1] = sizes[(merge or 0) + 1 :]
            sizes[-1] = nothing

    def looks(self) -> Floats:
        """Per signal, how often a typical subsystem's statistic has been recorded."""
        count = self.count.sum(axis=0)
        return np.nan_to_num(median(np.where(count > 0, count, np.nan)))

    def deviation(self, alike: bool) -> tuple[Floats, Bools]:
        """Each series' noise, and per signal whether that comes in bursts.

        Subsystems that ought to be `alike` all get the fleet's noise, so that a fault which is not
        flagged yet cannot widen its own limit.
        """
        own = median(self.total / self.count)
        usual = median(own)
        own = np.fmax(own, usual).clip(max=(1 if alike else _MOST_OWN_NOISE) * usual)
        peak = quantile(self.peak.reshape(-1, self.peak.shape[-1]), 0.5)
        noise = np.maximum(_MEAN_TO_DEVIATION * own, _SHARE_OF_THE_PEAK * peak)
        return noise, peak > _BURSTY * _MEAN_TO_DEVIATION * usual
