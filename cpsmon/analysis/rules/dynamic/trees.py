"""Binary trees from the graph of subtables, and multi-pruning.

A subtable has one split per feature, its best by Gini impurity; the restricted form keeps only the
best few features. Subtables that different paths reach are solved once.

Invariant: for every number of leaves, the front holds a tree with the fewest errors of all the
trees in the graph. The full graph is exponential, so it branches, breadth first, only until its
subtables hold `MOST_BRANCHING_ROWS` rows in all. Later subtables keep their one best split.
"""

from collections.abc import Iterator
from typing import NamedTuple

import numpy as np

from cpsmon.analysis.data.dataset import Bools, Dataset, Ints
from cpsmon.analysis.data.samples import split
from cpsmon.analysis.rules.learners import MOST_ROWS
from cpsmon.analysis.rules.rule_sets import Condition, Rule, RuleSet, predict
from cpsmon.errors import InputError

RESTRICTED = 3  # the features that the restricted form keeps for each subtable
MOST_COLUMNS = 200  # numeric features and categories
MOST_BRANCHING_ROWS = 30_000

_MOST_LEAVES = 200
_THRESHOLDS = 15  # for each numeric feature


class Point(NamedTuple):
    """A tree: a leaf, or a test with the subtrees for the rows that pass and that fail it."""

    leaves: int
    errors: int
    decision: int
    test: int = -1
    subtrees: tuple["Point", ...] = ()


def multi_pruned(data: Dataset, seed: int, breadth: int | None = None) -> RuleSet:
    """Of the Pareto-optimal trees on 70% of the rows, the one that errs least on the others."""
    columns = len(data.schema.indicator_columns)
    if len(data) > MOST_ROWS["dp_tree"] or columns > MOST_COLUMNS:
        raise InputError(
            f"dp_tree takes at most {MOST_ROWS['dp_tree']:,} rows and {MOST_COLUMNS} numeric "
            f"features and categories, not {len(data):,} and {columns:,}"
        )
    growing, held = split(data, 0.7, seed)
    return min(
        (rules for _, rules in pareto_trees(growing, breadth)),
        key=lambda rules: np.count_nonzero(predict(rules, held.x, held.schema) != held.y),
    )


def pareto_trees(data: Dataset, breadth: int | None = None) -> Iterator[tuple[int, RuleSet]]:
    """Yield the trees that err less than every smaller one, smallest first, with their errors."""
    graph = _Graph(data)
    for point in graph.front(breadth):
        yield point.errors, RuleSet(tuple(graph.rules(point, ())))


class _Graph:
    def __init__(self, data: Dataset) -> None:
        self._data, self._tests = data, list(_tests(data))
        passed = [yes.holds(data.x, data.schema) for yes, _ in self._tests]
        self._passes: Bools = np.array(passed, dtype=bool).reshape(-1, len(data)).T.copy()
        self._feature = [yes.feature for yes, _ in self._tests]
        self._members = np.eye(len(data.schema.classes), dtype=np.float32)[data.y]

    def front(self, breadth: int | None) -> list[Point]:
        subtables = [np.arange(len(self._data))]
        number = {subtables[0].tobytes(): 0}
        edges: list[list[tuple[int, ...]]] = []  # per subtable: a test and its two subtables
        held = 0
        for rows in subtables:  # the list grows as it is walked
            edges.append([])
            for test in self._best_tests(rows, breadth if held < MOST_BRANCHING_ROWS else 1):
                passes, children = self._passes[rows, test], []
                for part in (rows[passes], rows[~passes]):
                    children.append(number.setdefault(part.tobytes(), len(subtables)))
                    if children[-1] == len(subtables):
                        subtables.append(part)
                        held += len(part)
                edges[-1].append((test, *children))

        fronts: dict[int, list[Point]] = {}
        for index in sorted(range(len(subtables)), key=lambda i: len(subtables[i])):
            counts = np.bincount(self._data.y[subtables[index]])
            decision = int(counts.argmax())
            best = {1: Point(1, len(subtables[index]) - int(counts[decision]), decision)}
            for test, passing, failing in edges[index]:
                for first in fronts[passing]:
                    for second in fronts[failing]:
                        leaves, errors = first.leaves + second.leaves, first.errors + second.errors
                        if leaves not in best or errors < best[leaves].errors:
                            best[leaves] = Point(leaves, errors, decision, test, (first, second))
            front = fronts[index] = [best[1]]
            for leaves in sorted(best):
                if leaves <= _MOST_LEAVES and best[leaves].errors < front[-1].errors:
                    front.append(best[leaves])
        return fronts[0]

    def rules(self, point: Point, path: tuple[Condition, ...]) -> Iterator[Rule]:
        if not point.subtrees:
            yield Rule(path, self._data.schema.classes[point.decision])
            return
        for condition, subtree in zip(self._tests[point.test], point.subtrees, strict=True):
            yield from self.rules(subtree, (*path, condition))

    def _best_tests(self, rows: Ints, breadth: int | None) -> list[int]:
        """The best test of each of the best features. A subtable of one class has none."""
        members = self._members[rows]
        total = members.sum(axis=0)
        if total.max() == len(rows):
            return []
        passed = members.T @ self._passes[rows]
        size = passed.sum(axis=0)
        parting = np.flatnonzero((size > 0) & (size < len(rows)))
        passed, size = passed[:, parting], size[parting]
        failed = total[:, None] - passed
        purity = (passed**2).sum(axis=0) / size + (failed**2).sum(axis=0) / (len(rows) - size)
        best: dict[str, int] = {}
        for test in parting[np.argsort(-purity, kind="stable")].tolist():
            best.setdefault(self._feature[test], test)
            if len(best) == breadth:
                break
        return list(best.values())


def _tests(data: Dataset) -> Iterator[tuple[Condition, Condition]]:
    """Each possible test with its negation. A missing value meets the negation."""
    for feature, column in zip(data.schema.features, data.x.T, strict=True):
        name, readings = feature.name, column[~np.isnan(column)]
        if feature.categories is not None:
            for category in feature.categories:
                others = tuple(other for other in feature.categories if other != category)
                yield Condition(name, "in", (category,)), Condition(name, "in", others, True)
            continue
        if len(np.unique(readings)) > _THRESHOLDS + 1:
            shares = np.arange(1, _THRESHOLDS + 1) / (_THRESHOLDS + 1)
            readings = np.quantile(readings, shares, method="lower")
        for value in np.unique(readings).tolist():
            yield Condition(name, "<=", value), Condition(name, ">", value, True)
