"""What folding costs on unseen rows: one classifier on all features, against H after G.

Invariant: G, H and the classifiers are built from the training rows alone.
"""

from collections.abc import Callable, Sequence
from dataclasses import dataclass
from functools import partial

import numpy as np

from cpsmon.analysis.data.dataset import Dataset, Floats, Ints
from cpsmon.analysis.data.samples import folds
from cpsmon.analysis.decomposition.discrete import codes_of, consistent
from cpsmon.analysis.decomposition.tables import decompose
from cpsmon.analysis.rules.dynamic.shortest_rules import ShortestRules
from cpsmon.analysis.rules.dynamic.trees import multi_pruned
from cpsmon.analysis.rules.learners import LEARNERS, Learner
from cpsmon.analysis.rules.rule_sets import predict

# From training rows, test rows and a seed, to the test rows' classes.
Classifier = Callable[[Dataset, Dataset, int], Ints]


def _by_tree(learner: Learner, train: Dataset, test: Dataset, seed: int) -> Ints:
    return predict(learner(train, seed), test.x, train.schema)


def _by_rules(train: Dataset, test: Dataset, seed: int) -> Ints:
    return ShortestRules.fit(codes_of(train), train.y).predict(codes_of(test))


CLASSIFIERS: dict[str, Classifier] = {
    "cart": partial(_by_tree, LEARNERS["cart"]),
    "dp_rules": _by_rules,
    "dp_tree_unrestricted": partial(_by_tree, multi_pruned),
    "dp_tree": partial(_by_tree, LEARNERS["dp_tree"]),
}


@dataclass(frozen=True)
class Accuracies:
    """One value a fold."""

    whole: Floats
    decomposed: Floats


def held_out(data: Dataset, b2: Sequence[int], classify: Classifier, repeats: int) -> Accuracies:
    """Two-fold cross-validation, repeated, on a discrete table of at least two rows."""
    whole, decomposed = [], []
    for seed in range(repeats):
        for rows, test in folds(data, 2, seed):
            train, _ = consistent(rows)
            whole.append(np.mean(classify(train, test, seed) == test.y))
            parts = decompose(train, b2)
            signal = classify(parts.g, parts.for_g(test), seed)
            decomposed.append(np.mean(classify(parts.h, parts.for_h(test, signal), seed) == test.y))
    return Accuracies(np.array(whole), np.array(decomposed))
