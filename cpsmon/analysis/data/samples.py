"""Seeded, stratified parts of a dataset. Unlike scikit-learn's, they allow a class of one row."""

from collections.abc import Iterator

import numpy as np

from cpsmon.analysis.data.dataset import Dataset, Ints


def stratified_order(y: Ints, seed: int) -> Ints:
    """The rows shuffled within each class, so that dealing them in turn stratifies them."""
    shuffled = np.random.default_rng(seed).permutation(len(y))
    return shuffled[np.argsort(y[shuffled], kind="stable")]


def split(data: Dataset, share: float, seed: int) -> tuple[Dataset, Dataset]:
    """That share of the rows, at least one, and the rest."""
    count = min(len(data), max(1, round(share * len(data))))
    evenly = ((np.arange(count) + 0.5) * len(data) / count).astype(np.intp)
    chosen = np.zeros(len(data), dtype=bool)
    chosen[stratified_order(data.y, seed)[evenly]] = True
    return data.take(chosen), data.take(~chosen)


def folds(data: Dataset, count: int, seed: int) -> Iterator[tuple[Dataset, Dataset]]:
    """Training and test rows for cross-validation; none for a table of one row."""
    fold = np.argsort(stratified_order(data.y, seed)) % count
    for index in range(min(count, len(data)) if len(data) > 1 else 0):
        yield data.take(fold != index), data.take(fold == index)
