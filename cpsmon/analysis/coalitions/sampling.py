"""The sampling error of a mean, for rows that resemble their neighbours."""

import numpy as np

from cpsmon.analysis.data.dataset import Floats

BLOCKS = 20


def variance_of_mean(rows: Floats) -> Floats:
    """The sampling variance of each column's mean, from consecutive blocks of `rows`.

    Sensor rows resemble their neighbours, so the textbook variance would be far too small. It
    serves only as a lower bound.
    """
    blocks = min(BLOCKS, len(rows))
    if blocks < 2:
        return np.full(rows.shape[1:], np.inf)
    edges = np.arange(blocks + 1) * len(rows) // blocks
    means = np.add.reduceat(rows, edges[:-1]) / np.diff(edges)[:, None]
    variance: Floats = np.maximum(means.var(axis=0, ddof=1) / blocks, rows.var(axis=0) / len(rows))
    return variance
