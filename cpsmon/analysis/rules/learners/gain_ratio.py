"""C4.5's choice of a split: the best gain ratio among the splits of at least average gain."""

from collections.abc import Iterator
from typing import NamedTuple

import numpy as np

from cpsmon.analysis.data.dataset import Dataset, Floats, Ints, Schema
from cpsmon.analysis.rules.rule_sets import Condition

_CELLS_AT_ONCE = 1_000_000
_ROUNDING = 1e-6


class Split(NamedTuple):
    feature: int
    threshold: float | None  # None for a branch per category
    branches: int
    largest: int  # the branch for missing values

    def parts(self, data: Dataset, rows: Ints) -> list[Ints]:
        values = data.x[rows, self.feature]
        branch = values if self.threshold is None else values > self.threshold
        branch = np.where(np.isnan(values), self.largest, branch)
        return [rows[branch == index] for index in range(self.branches)]

    def conditions(self, schema: Schema) -> list[Condition]:
        name, categories = schema.names[self.feature], schema.features[self.feature].categories
        if self.threshold is None:
            tests = [Condition(name, "in", (category,)) for category in categories or ()]
        else:
            tests = [Condition(name, "<=", self.threshold), Condition(name, ">", self.threshold)]
        return [test._replace(or_missing=i == self.largest) for i, test in enumerate(tests)]


class _Candidate(NamedTuple):
    feature: int
    gain: float  # in bits, summed over the rows
    sizes: Ints
    middle: float | None = None  # between the two readings that a numeric split parts


class Splitter:
    def __init__(self, data: Dataset) -> None:
        self._data, self._classes = data, len(data.schema.classes)
        self._fewest = max(2, len(data) // 10_000)  # rows in a branch; bounds the tree's size
        counts = np.arange(len(data) + 1)
        self._n_log_n = counts * np.log2(counts.clip(1))
        self._readings = np.sort(data.x, axis=0)

    def best(self, rows: Ints) -> Split | None:
        if len(rows) < 2 * self._fewest:
            return None
        numeric = np.flatnonzero(self._data.schema.numeric)
        step = max(1, _CELLS_AT_ONCE // (len(rows) * self._classes))
        candidates = list(self._categorical(rows))
        for start in range(0, len(numeric), step):
            candidates += self._numeric(rows, numeric[start : start + step])
        # A feature with a category for nearly every row has a high gain that means nothing.
        usual = [c for c in candidates if len(c.sizes) < 0.3 * len(self._data)] or candidates
        bar = sum(c.gain for c in usual) / max(len(usual), 1) - 1e-3 * len(rows)
        best, best_ratio = None, 0.0
        for candidate in sorted(candidates, key=lambda c: c.feature):
            sizes = np.append(candidate.sizes, len(rows) - candidate.sizes.sum())
            ratio = candidate.gain / float(self._bits(sizes))
            if candidate.gain >= bar and ratio > best_ratio + _ROUNDING:
                best, best_ratio = candidate, ratio
        if best is None:
            return None
        threshold = None
        if best.middle is not None:  # C4.5 names a threshold by a reading from the table
            readings = self._readings[:, best.feature]
            threshold = float(readings[np.searchsorted(readings, best.middle, "right") - 1])
        return Split(best.feature, threshold, len(best.sizes), int(best.sizes.argmax()))

    def _bits(self, counts: Ints) -> Floats:
        """The entropy of the counts along the first axis, times their sum."""
        bits: Floats = self._n_log_n[counts.sum(axis=0)] - self._n_log_n[counts].sum(axis=0)
        return bits

    def _categorical(self, rows: Ints) -> Iterator[_Candidate]:
        for feature in np.flatnonzero(~self._data.schema.numeric).tolist():
            values = self._data.x[rows, feature]
            known, width = (
                ~np.isnan(values),
                len(self._data.schema.features[feature].categories or ()),
            )
            cells = self._data.y[rows][known] * width + values[known].astype(np.intp)
            counts = np.bincount(cells, minlength=self._classes * width).reshape(-1, width)
            sizes = counts.sum(axis=0)
            if np.count_nonzero(sizes >= self._fewest) >= 2:
                gain = self._bits(counts.sum(axis=1)) - self._bits(counts).sum()
                yield _Candidate(feature, float(gain), sizes)

    def _numeric(self, rows: Ints, features: Ints) -> Iterator[_Candidate]:
        x = self._data.x[np.ix_(rows, features)].T
        order = np.argsort(x, axis=1)  # missing values sort last
        x = np.take_along_axis(x, order, axis=1)
        present = ~np.isnan(x)
        members = (self._data.y[rows][order] == np.arange(self._classes)[:, None, None]) & present
        running = members.cumsum(axis=2)
        below, total = running[:, :, :-1], running[:, :, -1:]
        known, size = present.sum(axis=1, keepdims=True), np.arange(1, len(rows))
        fewest = np.maximum(np.minimum(0.1 * known / self._classes, 25), self._fewest)
        allowed = (x[:, :-1] < x[:, 1:]) & (size >= fewest) & (known - size >= fewest)
        gains = self._bits(total) - self._bits(below) - self._bits(total - below)
        gains = np.where(allowed, gains, -np.inf)
        cuts = (gains >= gains.max(axis=1, keepdims=True) - _ROUNDING).argmax(axis=1)
        # Release 8 charges a numeric split the bits that it takes to name its threshold.
        net = gains.max(axis=1) - np.log2(allowed.sum(axis=1).clip(1))
        for index in np.flatnonzero(net > _ROUNDING).tolist():
            cut = cuts[index]
            low, high = x[index, cut : cut + 2]
            middle = min((low + high) / 2, np.nextafter(high, low))
            sizes = np.array([cut + 1, known[index, 0] - cut - 1])
            yield _Candidate(int(features[index]), float(net[index]), sizes, float(middle))
