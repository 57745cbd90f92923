"""Older measures of how alike two rule sets are. They count rows; consistency weighs volumes."""

from collections.abc import Sequence
from itertools import combinations_with_replacement

import numpy as np

from cpsmon.analysis.data.dataset import Dataset, Floats, Ints
from cpsmon.analysis.rules.rule_sets import UNCOVERED, RuleSet, cover


def row_measures(rule_sets: Sequence[RuleSet], data: Dataset) -> tuple[Floats, Floats]:
    """For every pair, the consistency paper's equation 1, and the share of equal predictions.

    A row that a rule set leaves uncovered counts against it in both.
    """
    coverings = [cover(rule_set, data.x, data.schema) for rule_set in rule_sets]
    decided = [
        np.array([*(rule.decision for rule in rule_set.rules), ""])[covering]
        for rule_set, covering in zip(rule_sets, coverings, strict=True)
    ]
    similarity, agreement = np.zeros((2, len(rule_sets), len(rule_sets)))
    for a, b in combinations_with_replacement(range(len(rule_sets)), 2):
        same = (decided[a] == decided[b]) & (coverings[a] != UNCOVERED)
        pairs = np.array([coverings[a][same], coverings[b][same]])
        pairs, shared = np.unique(pairs, axis=1, return_counts=True)
        matched = _best_matches(pairs[0], shared) + _best_matches(pairs[1], shared)
        similarity[a, b] = similarity[b, a] = matched / (2 * len(data))
        agreement[a, b] = agreement[b, a] = same.mean()
    return similarity, agreement


def _best_matches(rule: Ints, shared: Ints) -> int:
    """The rows that each rule shares with its best match in the other set, summed."""
    best = np.zeros(rule.max(initial=0) + 1, dtype=np.intp)
    np.maximum.at(best, rule, shared)
    return int(best.sum())
