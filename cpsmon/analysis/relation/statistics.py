"""Estimates that hold for autocorrelated rows and for fleets with outliers."""

import numpy as np

from cpsmon.analysis.data.dataset import Floats

BLOCKS = 20


def variance_of_mean(rows: Floats) -> Floats:
    """The sampling variance of each column's mean, from consecutive blocks of `rows`.

    Sensor rows resemble their neighbours, so the textbook variance, which is the floor here,
    would be far too small.
    """
    blocks = min(BLOCKS, len(rows))
    if blocks < 2:
        return np.full(rows.shape[1:], np.inf)
    edges = np.arange(blocks + 1) * len(rows) // blocks
    means = np.add.reduceat(rows, edges[:-1]) / np.diff(edges)[:, None]
    variance: Floats = np.maximum(means.var(axis=0, ddof=1) / blocks, rows.var(axis=0) / len(rows))
    return variance


def robust_spread(values: Floats) -> Floats:
    """Each column's standard deviation, as its median absolute deviation implies it."""
    spread: Floats = 1.4826 * np.median(np.abs(values - np.median(values, axis=0)), axis=0)
    return spread
