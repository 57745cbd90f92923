"""Core spaces: the box that each rule occupies within one common table of observations.

For each numeric feature, a side that the rule bounds stops at the outermost observation that the
rule covers, and an open side at the outermost observation of the rule's class. Both then move out
by half the feature's smallest step. For a categorical feature the side is a set of categories.
Lengths are in units of the class's own extent, so that hundreds of features cannot underflow.
"""

from dataclasses import dataclass

import numpy as np

from cpsmon.analysis.data.dataset import Bools, Dataset, Floats, Ints
from cpsmon.analysis.rules.rule_sets import UNCOVERED, RuleSet, cover, decisions


@dataclass(frozen=True)
class Boxes:
    """The core spaces of one class's rules. Arrays have one row a box."""

    low: Floats
    high: Floats
    # Per categorical feature, the categories in each box, weighted so that the dot product of
    # two rows is the length that they share.
    categories: tuple[Floats, ...]

    @property
    def volume(self) -> float:
        volumes = (self.high - self.low).prod(axis=1)
        for members in self.categories:
            volumes *= (members**2).sum(axis=1)
        return float(volumes.sum())


@dataclass(frozen=True)
class CoreSpaces:
    boxes: dict[str, Boxes]  # by class, for the classes that have any
    # Each class has one bit for each observation, set if the rules assign that class to it.
    rows: dict[str, np.typing.NDArray[np.uint8]]


class Observations:
    """The common table, with the extents that every rule set's boxes share."""

    def __init__(self, data: Dataset) -> None:
        self.data = data
        self._by_column = np.asfortranarray(data.x)
        steps = np.array([_smallest_step(column) for column in data.x.T])
        varies = steps > 0
        self._numeric = np.flatnonzero(varies & data.schema.numeric)
        self._categorical = np.flatnonzero(varies & ~data.schema.numeric).tolist()
        self._half_step = steps[self._numeric] / 2
        self._numbers = data.x[:, self._numeric]

        classes = len(data.schema.classes)
        low, high = _extents(self._numbers, data.y, classes)
        # A class with no reading of a feature is taken to span the feature's whole range.
        self._class_low = np.where(np.isnan(low), np.fmin.reduce(low), low)
        self._class_high = np.where(np.isnan(high), np.fmax.reduce(high), high)
        self._class_categories = [self._categories(f, data.y, classes) for f in self._categorical]
        for seen in self._class_categories:
            seen[~seen.any(axis=1)] = True
        self._observed = set(np.unique(data.y).tolist())

    def cover(self, rule_set: RuleSet) -> Ints:
        return cover(rule_set, self._by_column, self.data.schema)

    def core_spaces(self, rule_set: RuleSet, covering: Ints | None = None) -> CoreSpaces:
        """The rule set's boxes. Pass `covering` if `cover` has already been called for it."""
        covering = self.cover(rule_set) if covering is None else covering
        count = len(rule_set)
        decided = decisions(rule_set, self.data.schema)
        bounded_below, bounded_above = self._bounded_sides(rule_set)
        covered_low, covered_high = _extents(self._numbers, covering, count)
        covered_categories = [self._categories(f, covering, count) for f in self._categorical]
        covers_any = np.bincount(covering[covering != UNCOVERED], minlength=count) > 0
        row_class = np.append(decided, UNCOVERED)[covering]

        boxes, rows = {}, {}
        for code in np.unique(decided[covers_any]).tolist():
            rules = np.flatnonzero((decided == code) & covers_any)
            name = rule_set.rules[rules[0]].decision
            rows[name] = np.packbits(row_class == code)
            if code not in self._observed:
                continue
            start, end = self._class_low[code], self._class_high[code]
            known = ~np.isnan(covered_low[rules])
            low = np.where(
                bounded_below[rules][:, self._numeric] & known, covered_low[rules], start
            )
            high = np.where(
                bounded_above[rules][:, self._numeric] & known, covered_high[rules], end
            )
            kept = (low <= high).all(axis=1)
            members = []
            for feature, covered, of_class in zip(
                self._categorical, covered_categories, self._class_categories, strict=True
            ):
                tested = bounded_below[rules, feature] & covered[rules].any(axis=1)
                side = np.where(tested[:, None], covered[rules], of_class[code])
                members.append(side[kept] / np.sqrt(of_class[code].sum()))
            if kept.any():
                extent = end - start + 2 * self._half_step
                boxes[name] = Boxes(
                    (low[kept] - start - self._half_step) / extent,
                    (high[kept] - start + self._half_step) / extent,
                    tuple(members),
                )
        return CoreSpaces(boxes, rows)

    def _bounded_sides(self, rule_set: RuleSet) -> tuple[Bools, Bools]:
        """Per rule and feature, whether the lower and the upper side are tested."""
        position = self.data.schema.position
        sides = np.zeros((2, len(rule_set), len(position)), dtype=bool)
        for index, rule in enumerate(rule_set.rules):
            for condition in rule.conditions:
                sides[int(condition.operator[0] == "<"), index, position[condition.feature]] = True
        return sides[0], sides[1]

    def _categories(self, feature: int, group: Ints, groups: int) -> Bools:
        column = self.data.x[:, feature]
        rows = ~np.isnan(column) & (group != UNCOVERED)
        seen = np.zeros((groups, len(self.data.schema.features[feature].categories or ())), bool)
        seen[group[rows], column[rows].astype(np.intp)] = True
        return seen


def _smallest_step(column: Floats) -> float:
    steps = np.diff(np.unique(column[~np.isnan(column)]))
    return float(steps.min()) if len(steps) else 0.0


def _extents(x: Floats, group: Ints, groups: int) -> tuple[Floats, Floats]:
    """Each group's least and greatest value per column, or NaN where it has none."""
    order = np.argsort(group)
    order = order[group[order] != UNCOVERED]
    low, high = np.full((2, groups, x.shape[1]), np.nan)
    if len(order) and x.shape[1]:
        present, starts = np.unique(group[order], return_index=True)
        ordered = x[order]
        low[present] = np.fmin.reduceat(ordered, starts)
        high[present] = np.fmax.reduceat(ordered, starts)
    return low, high
