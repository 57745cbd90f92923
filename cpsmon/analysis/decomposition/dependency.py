"""Related dependency (the paper's equations 6 to 8), and the split of the features by it."""

from itertools import combinations

import numpy as np
from sklearn.metrics import mutual_info_score

from cpsmon.analysis.data.dataset import Dataset, Floats
from cpsmon.analysis.decomposition.discrete import codes_of


def pair_dependencies(table: Dataset) -> Floats:
    """For each pair of features, the share of rows whose decision those two settle."""
    columns = codes_of(table).T + 1
    matrix = np.zeros((len(columns), len(columns)))
    for first, second in combinations(range(len(columns)), 2):
        block = columns[first] * (columns[second].max() + 1) + columns[second]
        some_decision = np.zeros(block.max() + 1, dtype=np.intp)
        some_decision[block] = table.y
        mixed = np.bincount(block, table.y != some_decision[block]) > 0
        matrix[first, second] = matrix[second, first] = np.mean(~mixed[block])
    return matrix


def related_dependency(table: Dataset) -> Floats:
    related: Floats = pair_dependencies(table).mean(axis=1).round(12)  # so that ties are ties
    return related


def least_related(table: Dataset, related: Floats) -> list[int]:
    """B2: the lower half of the features.

    On noisy data no pair settles any row, and all tie at 0. The paper leaves ties open; here the
    feature that says less about the decision is folded.
    """
    information = np.round([mutual_info_score(table.y, column) for column in codes_of(table).T], 12)
    ranked = np.lexsort((-information, -related))
    return sorted(ranked[(len(related) + 1) // 2 :].tolist())
