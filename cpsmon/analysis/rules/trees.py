"""From a fitted scikit-learn tree to its rule set: one rule a leaf."""

import warnings
from collections.abc import Collection, Iterator, Sequence
from contextlib import contextmanager
from typing import Any

import numpy as np

from cpsmon.analysis.data.dataset import Dataset, Feature
from cpsmon.analysis.rules.rule_sets import Condition, Rule, RuleSet

Columns = Sequence[tuple[Feature, str | None]]

# scikit-learn marks a split on missingness alone with infinity, which JSON cannot hold.
_BEYOND_ANY_READING = float(np.finfo(np.float32).max)


@contextmanager
def classes_may_be_many() -> Iterator[None]:
    """Silence scikit-learn's warning that the target may be numeric.

    It would warn once for each tree that is grown on a small sample of many classes.
    """
    with warnings.catch_warnings():
        warnings.filterwarnings("ignore", "The number of unique classes")
        yield


def rules_of(
    tree: Any, columns: Columns, classes: Sequence[str], leaves: Collection[int] = ()
) -> RuleSet:
    """The rules of a classifier fitted on `columns`, cut off at the nodes in `leaves`."""
    majority = tree.tree_.value[:, 0].argmax(axis=1).tolist()
    paths = leaf_paths(tree, columns, leaves)
    return RuleSet(tuple(Rule(path, classes[majority[node]]) for node, path in paths))


def fit_rules(tree: Any, data: Dataset) -> RuleSet:
    """Fit a scikit-learn tree classifier to `data` and return its rules."""
    tree.fit(data.schema.indicators(data.x), data.y)
    classes = [data.schema.classes[code] for code in tree.classes_]
    return rules_of(tree, data.schema.indicator_columns, classes)


def leaf_paths(
    tree: Any, columns: Columns, leaves: Collection[int] = ()
) -> Iterator[tuple[int, tuple[Condition, ...]]]:
    """Each leaf's node, with the conditions that lead to it, from left to right."""
    nodes = tree.tree_
    left, right = nodes.children_left.tolist(), nodes.children_right.tolist()
    column, missing_left = nodes.feature.tolist(), nodes.missing_go_to_left.tolist()
    thresholds = _thresholds(nodes.threshold)
    pending: list[tuple[int, tuple[Condition, ...]]] = [(0, ())]
    while pending:
        node, path = pending.pop()
        if left[node] < 0 or node in leaves:
            yield node, path
            continue
        feature, category = columns[column[node]]
        if category is None:
            below = Condition(feature.name, "<=", thresholds[node], bool(missing_left[node]))
            above = Condition(feature.name, ">", thresholds[node], not missing_left[node])
        else:
            others = tuple(name for name in feature.categories or () if name != category)
            below = Condition(feature.name, "in", others, or_missing=True)
            above = Condition(feature.name, "in", (category,))
        pending += [(right[node], (*path, above)), (left[node], (*path, below))]


def _thresholds(exact: Any) -> list[float]:
    """Short decimals that split readings as the tree does after it rounds them to float32."""
    rounded = np.minimum(exact, _BEYOND_ANY_READING).astype(np.float32)
    at_or_below = np.where(rounded > exact, np.nextafter(rounded, np.float32(-np.inf)), rounded)
    return [float(str(value)) for value in at_or_below]
