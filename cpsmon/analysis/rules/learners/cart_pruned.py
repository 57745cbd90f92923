"""CART with cost-complexity pruning (Breiman, Friedman, Olshen and Stone, 1984)."""

from typing import Any

import numpy as np
from sklearn.tree import DecisionTreeClassifier

from cpsmon.analysis.data.dataset import Dataset
from cpsmon.analysis.data.samples import folds
from cpsmon.analysis.rules.learners.pruning import (
    MOST_GROWN_LEAVES,
    cheapest_cuts,
    node_errors,
    pruned_rules,
)
from cpsmon.analysis.rules.rule_sets import RuleSet

_FOLDS = 5


def cart_pruned(data: Dataset, seed: int) -> RuleSet:
    """Prune by a price for each leaf, in misclassified rows, that cross-validation chooses.

    scikit-learn's own pruning prices impurity instead, and grows the tree anew for each price.
    """
    prices = np.geomspace(len(data), 0.25, 60)  # highest first, so that a tie gives the small tree
    errors = np.zeros(len(prices))
    for train, test in folds(data, _FOLDS, seed):
        tree = _grown(train, seed)
        costs = node_errors(tree, train)[:, None] + prices * len(train) / len(data)
        errors += cheapest_cuts(tree, costs, node_errors(tree, test))[1]
    tree = _grown(data, seed)
    return pruned_rules(tree, data, node_errors(tree, data) + prices[errors.argmin()])


def _grown(data: Dataset, seed: int) -> Any:
    tree = DecisionTreeClassifier(
        min_samples_leaf=2, max_leaf_nodes=MOST_GROWN_LEAVES, random_state=seed
    )
    return tree.fit(data.schema.indicators(data.x), data.y)
