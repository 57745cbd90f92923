"""What an ensemble has seen, and how far off its estimates tend to be."""

from dataclasses import dataclass
from typing import Self

import numpy as np

from cpsmon.analysis.data.dataset import Bools, Floats, Ints, Schema, usual_range

COVERAGE = 0.9  # the share of true values that an estimate's range should hold

_MARGIN = 0.1  # of a feature's range; a reading this far beyond it is no surprise
# A reading more than this many usual ranges outside the usual range is a spike. It does not count
# as experience, since a single such reading teaches the ensemble nothing.
_SPIKE = 2.0
_HELD_OUT_BLOCKS, _ONE_IN = 40, 8
_MOST_BINS, _ROWS_A_BIN = 5, 60


@dataclass(frozen=True)
class Experience:
    """The readings of each numeric feature that an ensemble can speak for."""

    low: Floats
    high: Floats

    @classmethod
    def of(cls, x: Floats, schema: Schema) -> Self:
        low, high = usual_range(x)
        reach = np.where(high > low, _SPIKE * (high - low), np.inf)
        usual = np.where((x >= low - reach) & (x <= high + reach), x, np.nan)
        low, high = np.fmin.reduce(usual), np.fmax.reduce(usual)
        margin = np.where(schema.numeric, _MARGIN * (high - low), np.inf)
        return cls(low - margin, high + margin)

    def outside(self, x: Floats) -> Bools:
        beyond: Bools = (x < self.low) | (x > self.high)
        return beyond


@dataclass(frozen=True)
class Ranges:
    """Quantiles of the errors on unseen rows, by the estimate's size, since errors grow with it."""

    edges: Floats
    errors: Floats  # for each bin, the lower and the upper quantile

    @classmethod
    def of(cls, estimates: Floats, truth: Floats) -> Self:
        bins = int(np.clip(len(truth) // _ROWS_A_BIN, 1, _MOST_BINS))
        edges = np.unique(np.quantile(estimates, np.arange(1, bins) / bins, method="lower"))
        edges = edges[edges < estimates.max()]
        which, tail = np.searchsorted(edges, estimates), (1 - COVERAGE) / 2
        errors = [
            np.quantile((truth - estimates)[which == each], [tail, 1 - tail], method="weibull")
            for each in range(len(edges) + 1)
        ]
        return cls(edges, np.array(errors).clip([-np.inf, 0], [0, np.inf]))

    def around(self, estimate: float) -> tuple[float, float]:
        below, above = self.errors[np.searchsorted(self.edges, estimate)].tolist()
        return estimate + below, estimate + above


def held_out(rows: Ints) -> Ints:
    """Choose an eighth of `rows` to measure errors on.

    They come in blocks, because training on a row's neighbours would make its error look too small.
    """
    block = np.arange(len(rows)) * _HELD_OUT_BLOCKS // len(rows)
    chosen: Ints = rows[block % _ONE_IN == _ONE_IN // 2]
    return chosen
