"""Inputs unlike the peers': another operating point, which is no fault in itself."""

import numpy as np

from cpsmon.analysis.data.dataset import Bools, Floats, Ints
from cpsmon.analysis.data.pool import Pool

# A distance is the share of readings that would have to move for two histograms to match.
_WORTH_SHOWING = 0.25
_BINS = 8


class Inputs:
    """The pool's features in bins of equal fleet-wide share. Missing values have the last bin."""

    def __init__(self, pool: Pool) -> None:
        x, schema = pool.data.x, pool.data.schema
        self.width = 1 + max(_BINS, *(len(f.categories or ()) for f in schema.features))
        self.bins = np.empty(x.shape, dtype=np.uint8, order="F")
        self._pool = pool
        for feature, column in enumerate(x.T):
            missing = np.isnan(column)
            if schema.numeric[feature] and not missing.all():
                column = np.searchsorted(_edges(column[~missing]), column)
            self.bins[:, feature] = np.where(missing, self.width - 1, column)

    def unlike(self) -> Bools:
        """Per subsystem and feature, whether its readings stand out from the fleet's."""
        shares = np.array([self._histograms(window) for window in self._pool.windows])
        distance = _distance(shares, np.median(shares, axis=0))
        result: Bools = distance > np.maximum(_WORTH_SHOWING, 2.5 * np.median(distance, axis=0))
        return result

    def distance_between(self, first: Ints, second: Ints) -> Floats:
        return _distance(self._histograms(first), self._histograms(second))

    def _histograms(self, rows: Ints | slice) -> Floats:
        bins = self.bins[rows]
        cells = bins + self.width * np.arange(bins.shape[1])
        counts = np.bincount(cells.ravel(), minlength=self.width * bins.shape[1])
        return counts.reshape(-1, self.width) / len(bins)


def _edges(values: Floats) -> Floats:
    sample = values[:: max(1, len(values) // 10_000)]
    return np.unique(np.quantile(sample, np.arange(1, _BINS) / _BINS, method="nearest"))


def _distance(first: Floats, second: Floats) -> Floats:
    distance: Floats = 1 - np.minimum(first, second).sum(axis=-1)
    return distance
