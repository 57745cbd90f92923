"""Decision tables: datasets whose every feature takes a few values.

Invariant: `x` holds indices into `labels`, or NaN. A missing reading is a value like any other.
"""

from dataclasses import dataclass

import numpy as np

from cpsmon.analysis.data.bins import bin_names, bin_of, fitting_edges
from cpsmon.analysis.data.dataset import Dataset, Ints
from cpsmon.analysis.data.values import label

MOST_VALUES = 12  # a numeric feature with more is binned


@dataclass(frozen=True)
class Discrete:
    data: Dataset
    labels: dict[str, tuple[str, ...]]
    binned: list[str]


def discretise(data: Dataset) -> Discrete:
    x, labels, binned = data.x.copy(), {}, []
    for feature, column in zip(data.schema.features, x.T, strict=True):
        known = ~np.isnan(column)
        values, index = np.unique(column[known], return_inverse=True)
        if feature.categories is not None:
            labels[feature.name] = feature.categories
        elif len(values) <= MOST_VALUES:
            labels[feature.name] = tuple(str(label(value)) for value in values.tolist())
            column[known] = index
        else:
            edges = fitting_edges(column[known], ())
            labels[feature.name] = bin_names(edges)
            column[known] = bin_of(column[known], edges)
            binned.append(feature.name)
    return Discrete(Dataset(data.schema, x, data.y), labels, binned)


def codes_of(data: Dataset) -> Ints:
    """`x` as whole numbers, with -1 for a missing value."""
    return np.nan_to_num(data.x, nan=-1).astype(np.intp)


def blocks(codes: Ints) -> tuple[Ints, Ints]:
    """Each row's block of equal rows, numbered as they first appear, and each block's first row."""
    _, first, block = np.unique(codes, axis=0, return_index=True, return_inverse=True)
    return np.argsort(np.argsort(first))[block.ravel()], np.sort(first)


def consistent(data: Dataset) -> tuple[Dataset, int]:
    """The distinct rows, each with its commonest decision, and how many rows that overrules."""
    block, first = blocks(codes_of(data))
    counts = np.zeros((len(first), len(data.schema.classes)), dtype=np.intp)
    np.add.at(counts, (block, data.y), 1)
    decided = counts.argmax(axis=1)
    overruled = int(np.count_nonzero(decided[block] != data.y))
    return Dataset(data.schema, data.x[first], decided), overruled
