"""What `import cpsmon` offers: the analysis on pandas tables and scikit-learn trees."""

import warnings
from collections.abc import Hashable, Iterable, Mapping, Sequence
from typing import Any, TypeVar

import numpy as np
import pandas as pd
from numpy.typing import ArrayLike

from cpsmon.analysis.coalitions.classifier import CoalitionClassifier
from cpsmon.analysis.coalitions.formation import MOST_COALITIONS, form_coalitions
from cpsmon.analysis.data.dataset import Feature
from cpsmon.analysis.data.frames import as_frame, dataset_from
from cpsmon.analysis.data.values import label
from cpsmon.analysis.rules.consistency import consistency_matrix
from cpsmon.analysis.rules.overlap import refuse_overlap
from cpsmon.analysis.rules.rule_sets import RuleSet, categorical_features, unknown_classes
from cpsmon.analysis.rules.trees import rules_of
from cpsmon.errors import InputError

__all__ = ["CoalitionClassifier", "RuleSet", "coalitions", "consistency", "rule_set"]

Name = TypeVar("Name", bound=Hashable)
Table = pd.DataFrame | ArrayLike


def rule_set(tree: Any, feature_names: Sequence[str] | None = None) -> RuleSet:
    """The rules of a fitted scikit-learn tree classifier, one a leaf.

    Features are named as in the table that it was fitted on, or x0, x1 and so on for an array.

    >>> from sklearn.tree import DecisionTreeClassifier
    >>> print(rule_set(DecisionTreeClassifier().fit([[1], [2], [4]], ["low", "high", "high"])))
    if x0 <= 1.5 then low
    if x0 > 1.5 or missing then high
    """
    if not hasattr(tree, "tree_") or np.ndim(getattr(tree, "classes_", 0)) != 1:
        raise InputError("rule_set needs a fitted scikit-learn tree classifier with one target")
    if feature_names is None:
        feature_names = getattr(tree, "feature_names_in_", None)
    names = (
        as_frame(np.empty((0, tree.n_features_in_))).columns
        if feature_names is None
        else feature_names
    )
    if len(names) != tree.n_features_in_:
        raise InputError(f"the tree has {tree.n_features_in_} features, not {len(names)}")
    columns = [(Feature(str(name)), None) for name in names]
    return rules_of(tree, columns, [str(label(name)) for name in tree.classes_.tolist()])


def consistency(first: RuleSet, second: RuleSet, X: Table, y: Iterable[object]) -> float:
    """How alike two rule sets are over the observations `X` with classes `y`, from 0 to 1.

    >>> from sklearn.datasets import load_iris
    >>> from sklearn.tree import DecisionTreeClassifier
    >>> X, y = load_iris(return_X_y=True, as_frame=True)
    >>> tree = DecisionTreeClassifier(max_depth=2, random_state=0)
    >>> even, odd = (rule_set(tree.fit(X[start::2], y[start::2])) for start in (0, 1))
    >>> consistency(even, even, X, y), round(consistency(even, odd, X, y), 2)
    (1.0, 0.87)
    """
    if not isinstance(first, RuleSet) or not isinstance(second, RuleSet):
        raise InputError("consistency needs two rule sets, from rule_set or RuleSet.from_dict")
    data = dataset_from(as_frame(X), y, categorical_features([first, second]))
    for rules in (first, second):
        refuse_overlap(rules)
        unknown_classes(rules, data.schema)
    return round(float(consistency_matrix([first, second], data)[0, 1]), 12)


def coalitions(
    tables: Mapping[Name, Table], *, noise_floor: float = 0.0, limit: int = MOST_COALITIONS
) -> list[list[Name]]:
    """Pawlak's coalitions among tables of the same features (without the target), largest first.

    With a `noise_floor`, a table is neutral on a feature unless its mean lies that many standard
    errors from the rest. If there are more than `limit` coalitions, a set of large ones that
    covers every table is returned, with a warning.

    >>> coalitions({"a": [[1, 1]], "b": [[1, 2]], "c": [[2, 1]], "d": [[9, 9]]})
    [['a', 'b', 'c'], ['d']]
    """
    if not isinstance(tables, Mapping):
        raise InputError("coalitions needs a dict from each subsystem's name to its table")
    if not noise_floor >= 0 or limit < 1:
        raise InputError("noise_floor cannot be negative, and limit is at least 1")
    names, frames = list(tables), [as_frame(table) for table in tables.values()]
    if not frames or not all(map(len, frames)):
        raise InputError("coalitions needs at least one table, and rows in each")
    pooled = pd.concat(frames)
    data = dataset_from(pooled, np.zeros(len(pooled)))
    parts = np.split(data.x, np.cumsum([len(frame) for frame in frames])[:-1])
    formed = form_coalitions(parts, data.schema, noise_floor, limit)
    if formed.cut:
        warnings.warn(
            f"more than {limit} coalitions; returning a cover of large ones", stacklevel=2
        )
    return [[names[index] for index in members] for members in formed.members]
