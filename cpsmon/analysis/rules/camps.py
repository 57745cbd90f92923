"""Camps in the consistency matrix: subsystems that agree among themselves, and less with others.

A model fitted to all the peers errs equally for two camps of equal size, so only the camps' rules
tell them apart.
"""

import numpy as np

from cpsmon.analysis.data.dataset import Bools, Floats
from cpsmon.analysis.evidence import FEWEST_SUBSYSTEMS

_LEAST_GAP = 0.015  # equal to the smallest consistency deficit that counts as evidence
_APART = 5.0  # the least gap, in standard deviations of the pairs' consistency


def rule_camps(consistency: Floats) -> Bools | None:
    """One of two camps, if pairs within a camp agree clearly more than pairs across them.

    >>> side = np.arange(7) < 3
    >>> sorted(np.bincount(rule_camps(np.where(side[:, None] == side, 0.95, 0.9))).tolist())
    [3, 4]
    >>> rule_camps(np.full((7, 7), 0.95))
    """
    count = len(consistency)
    if count < 2 * FEWEST_SUBSYSTEMS:
        return None
    pairs = ~np.eye(count, dtype=bool)
    # A subsystem that agrees less with everybody is no camp, so each one's own level is taken out.
    centred = np.where(pairs, consistency - consistency[pairs].mean(), 0)
    own = centred.sum(axis=0) / (count - 2)
    centred = (centred - own - own[:, None]) * pairs
    side: Bools = np.linalg.eigh(centred).eigenvectors[:, -1] > 0
    if min(side.sum(), (~side).sum()) < FEWEST_SUBSYSTEMS:
        return None
    together = side[:, None] == side
    within, across = centred[together & pairs], centred[~together]
    scatter = np.concatenate([within - within.mean(), across - across.mean()]).std()
    return side if within.mean() - across.mean() >= max(_LEAST_GAP, _APART * scatter) else None
