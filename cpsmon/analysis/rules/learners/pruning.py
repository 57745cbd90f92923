"""Cutting a scikit-learn tree back to the subtree of least cost."""

from typing import Any

import numpy as np

from cpsmon.analysis.data.dataset import Bools, Dataset, Floats
from cpsmon.analysis.rules.rule_sets import RuleSet
from cpsmon.analysis.rules.trees import rules_of

# Trees are limited, because comparing two rule sets costs the product of their sizes.
MOST_GROWN_LEAVES = 2000


def node_errors(tree: Any, data: Dataset) -> Floats:
    """How many rows of `data` each node would get wrong as a leaf."""
    visits = tree.decision_path(data.schema.indicators(data.x)).tocoo()
    decided = tree.classes_[tree.tree_.value[:, 0].argmax(axis=1)]
    wrong = decided[visits.col] != data.y[visits.row]
    return np.bincount(visits.col[wrong], minlength=len(decided)).astype(np.float64)


def cheapest_cuts(tree: Any, costs: Floats, tally: Floats) -> tuple[Bools, Floats]:
    """Where to cut so that the leaves' `costs` are least, and the sum of `tally` over those leaves.

    `costs` has one row for each node, and one column for each way of pricing the nodes.
    """
    left, right = tree.tree_.children_left, tree.tree_.children_right
    least, tallies = costs.copy(), np.repeat(tally[:, None], costs.shape[1], axis=1)
    cut = np.ones(costs.shape, dtype=bool)
    for node in np.flatnonzero(left >= 0)[::-1]:  # children are numbered after their parent
        below = least[left[node]] + least[right[node]]
        cut[node] = costs[node] <= below
        least[node] = np.minimum(costs[node], below)
        tallies[node] = np.where(cut[node], tally[node], tallies[left[node]] + tallies[right[node]])
    return cut, tallies[0]


def pruned_rules(tree: Any, data: Dataset, costs: Floats) -> RuleSet:
    cut, _ = cheapest_cuts(tree, costs[:, None], costs)
    classes = [data.schema.classes[code] for code in tree.classes_]
    return rules_of(tree, data.schema.indicator_columns, classes, set(np.flatnonzero(cut).tolist()))
