"""Camps in the consistency matrix: subsystems that agree among themselves, and less with others.

A model of all the peers errs alike for two equal camps, so only their rules tell them apart.
"""

import numpy as np

from cpsmon.analysis.data.dataset import Bools, Floats
from cpsmon.analysis.evidence import FEWEST_SUBSYSTEMS

_LEAST_GAP = 0.01


def rule_camps(consistency: Floats) -> Bools | None:
    """One of two camps, if every pair within a camp agrees more than every pair across them.

    >>> side = np.arange(7) < 3
    >>> sorted(np.bincount(rule_camps(np.where(side[:, None] == side, 0.95, 0.9))).tolist())
    [3, 4]
    >>> rule_camps(np.full((7, 7), 0.95))
    """
    count = len(consistency)
    if count < 2 * FEWEST_SUBSYSTEMS:
        return None
    pairs = ~np.eye(count, dtype=bool)
    centred = np.where(pairs, consistency - consistency[pairs].mean(), 0)
    centred -= centred.mean(axis=0)
    centred -= centred.mean(axis=1, keepdims=True)
    side: Bools = np.linalg.eigh(centred).eigenvectors[:, -1] > 0
    if min(side.sum(), (~side).sum()) < FEWEST_SUBSYSTEMS:
        return None
    together = side[:, None] == side
    gap = consistency[together & pairs].min() - consistency[~together].max()
    return side if gap >= _LEAST_GAP else None
