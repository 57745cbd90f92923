"""Inputs unlike the peers': another operating point, which is no fault in itself."""

import numpy as np

from cpsmon.analysis.data.dataset import Bools, Floats
from cpsmon.analysis.data.pool import Pool

# A distance is the share of readings that would have to move for two histograms to match.
_WORTH_SHOWING = 0.25
_BINS = 8  # each bin holds an equal share of the fleet's readings


def unlike_inputs(pool: Pool) -> Bools:
    """Per subsystem and feature, whether its readings stand out from the fleet's."""
    schema = pool.data.schema
    width = 1 + max(_BINS, *(len(f.categories or ()) for f in schema.features))
    distance = np.empty((len(pool), len(schema.features)))
    for feature, column in enumerate(pool.data.x.T):
        missing = np.isnan(column)
        if schema.numeric[feature] and not missing.all():
            column = np.searchsorted(_edges(column[~missing]), column)
        cells = pool.owner * width + np.where(missing, width - 1, column).astype(np.intp)
        counts = np.bincount(cells, minlength=len(pool) * width).reshape(-1, width)
        shares = counts / pool.sizes[:, None]
        distance[:, feature] = 1 - np.minimum(shares, np.median(shares, axis=0)).sum(axis=1)
    result: Bools = distance > np.maximum(_WORTH_SHOWING, 2.5 * np.median(distance, axis=0))
    return result


def _edges(values: Floats) -> Floats:
    sample = values[:: max(1, len(values) // 10_000)]
    return np.unique(np.quantile(sample, np.arange(1, _BINS) / _BINS, method="nearest"))
