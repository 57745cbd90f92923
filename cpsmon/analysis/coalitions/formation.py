"""Coalitions of tables with like inputs, by Pawlak's conflict analysis.

Each table takes a stance of -1, 0 or 1 on each feature. Two tables are allies if they differ on
fewer than half, and a coalition is a maximal set of mutual allies.

Invariant: every table is in at least one coalition.
"""

from collections.abc import Sequence
from dataclasses import dataclass, field
from itertools import islice

import numpy as np

from cpsmon.analysis.coalitions.sampling import variance_of_mean
from cpsmon.analysis.data.dataset import Bools, Floats, Ints, Schema

MOST_COALITIONS = 32
NOISE_FLOOR = 4.0  # standard errors

_LARGEST_GRAPH = 1000  # distinct stances; the graph of allies grows with the square of this


@dataclass(frozen=True)
class Coalitions:
    members: tuple[tuple[int, ...], ...]  # indices of tables, largest coalition first
    # True if not all coalitions are listed, but only enough of them to cover every table.
    cut: bool
    stances: Ints = field(compare=False)  # by table and feature


def form_coalitions(
    tables: Sequence[Floats],
    schema: Schema,
    noise_floor: float = 0.0,
    limit: int = MOST_COALITIONS,
) -> Coalitions:
    """The tables' coalitions. A `noise_floor` of 0 is the published rule."""
    # Tables with equal stances are in the same coalitions, which keeps the graph small.
    taken = stances(tables, schema, noise_floor)
    distinct, kind = np.unique(taken, axis=0, return_inverse=True)
    cliques, cut = _cliques(distinct, np.bincount(kind.ravel()), limit)
    members = [tuple(np.flatnonzero(np.isin(kind, clique)).tolist()) for clique in cliques]
    members.sort(key=lambda tables: (-len(tables), tables))
    return Coalitions(tuple(members), cut, taken)


def _cliques(distinct: Ints, sizes: Ints, limit: int) -> tuple[list[list[int]], bool]:
    """Sets of mutual allies among the `distinct` stances, and whether some were left out."""
    if len(distinct) > _LARGEST_GRAPH:
        return _disjoint_cliques(distinct, sizes), True
    allied = conflicts(distinct) < 0.5
    if allied.all():
        return [list(range(len(distinct)))], False
    import networkx as nx  # it is slow to load, and a fleet without conflicts does not need it

    graph = nx.from_numpy_array(allied & ~np.eye(len(distinct), dtype=bool), edge_attr=None)
    cliques = list(islice(nx.find_cliques(graph), limit + 1))
    return (cliques, False) if len(cliques) <= limit else (_covering_cliques(allied, sizes), True)


def stances(tables: Sequence[Floats], schema: Schema, noise_floor: float = 0.0) -> Ints:
    """One row a table and one column a feature. A table that lacks a feature is neutral on it."""
    result = np.zeros((len(tables), len(schema.features)), dtype=np.intp)
    means, errors = column_means([table[:, schema.numeric] for table in tables])
    for column, feature in enumerate(np.flatnonzero(schema.numeric)):
        known = ~np.isnan(means[:, column])
        if known.any():
            noise = noise_floor * errors[known, column] if noise_floor else None
            result[known, feature] = _numeric_stances(means[known, column], noise)
    for feature in np.flatnonzero(~schema.numeric):
        codes = np.arange(len(schema.features[feature].categories or ()))
        columns = [table[~np.isnan(table[:, feature]), feature] for table in tables]
        known = np.array([len(column) > 0 for column in columns])
        if known.any():
            shares, errors_ = column_means([(c[:, None] == codes) * 1.0 for c in columns if len(c)])
            error = float(np.median(np.linalg.norm(errors_, axis=1)))
            noise_radius = noise_floor * error if noise_floor else 0.0
            result[known, feature] = _categorical_stances(shares, noise_radius)
    return result


def conflicts(stance_rows: Ints) -> Floats:
    """For each pair of tables, the share of features on which their stances differ."""
    taken = np.hstack([stance_rows == stance for stance in (-1, 0, 1)]).astype(float)
    features = stance_rows.shape[1]
    share: Floats = (features - taken @ taken.T) / max(features, 1)
    return share


def column_means(tables: Sequence[Floats]) -> tuple[Floats, Floats]:
    """Each table's column means and their standard errors; NaN for an empty column."""
    means, errors = np.full((2, len(tables), tables[0].shape[1]), np.nan)
    for index, table in enumerate(tables):
        present = ~np.isnan(table)
        counts = present.sum(axis=0)
        np.divide(np.nansum(table, axis=0), counts, out=means[index], where=counts > 0)
        variance = variance_of_mean(np.where(present, table - means[index], 0.0))
        errors[index] = np.sqrt(variance) * len(table) / np.maximum(counts, 1)
    return means, errors


def _numeric_stances(means: Floats, noise: Floats | None) -> Ints:
    limit = means.std()
    if noise is not None:
        # Tables that only noise separates take their stance together.
        ordered, middle = np.sort(means), np.median(means)
        first = np.searchsorted(ordered, means - noise)
        end = np.searchsorted(ordered, means + noise, side="right")
        sums = np.concatenate([[0], np.cumsum(ordered - middle)])
        means = middle + (sums[end] - sums[first]) / (end - first)
        # Two equal camps lie exactly one standard deviation from the mean. The limit is a little
        # lower than that, or noise would decide their stances.
        limit = np.maximum(0.9 * means.std(), noise)
    deviation = means - means.mean()
    rounding = 1e-12 * np.abs(means).max()
    stance: Ints = np.where(np.abs(deviation) > limit + rounding, np.sign(deviation), 0).astype(int)
    return stance


def _categorical_stances(shares: Floats, noise_radius: float) -> Ints:
    """Three groups by k-means, ranked by their share of the first category."""
    centres, group = np.unique(shares, axis=0, return_inverse=True)
    if len(centres) > 3:
        from sklearn.cluster import KMeans  # slow to load, and only categories need it

        clusters = KMeans(3, n_init=5, random_state=0).fit(shares)
        centres, group = clusters.cluster_centers_, clusters.labels_
    stance = np.empty(len(centres), dtype=np.intp)
    stance[np.lexsort(centres.T[::-1])[::-1]] = (
        [1, 0, -1][: len(centres)] if len(centres) > 1 else 0
    )
    # A group that only noise separates from a larger one takes that one's stance.
    by_size = np.argsort(-np.bincount(group.ravel(), minlength=len(centres)), kind="stable")
    for rank, smaller in enumerate(by_size):
        for larger in by_size[:rank]:
            if np.linalg.norm(centres[smaller] - centres[larger]) < noise_radius:
                stance[smaller] = stance[larger]
                break
    result: Ints = stance[group.ravel()]
    return result


def _covering_cliques(allied: Bools, sizes: Ints) -> list[list[int]]:
    """Large maximal cliques that cover every node, grown greedily from uncovered ones."""
    order = np.argsort(-(allied @ sizes), kind="stable")
    uncovered = np.ones(len(allied), dtype=bool)
    cliques = []
    while uncovered.any():
        clique, possible = [], np.ones(len(allied), dtype=bool)
        for node in (*order[uncovered[order]], *order[~uncovered[order]]):
            if possible[node]:
                clique.append(int(node))
                possible &= allied[node]
        uncovered[clique] = False
        cliques.append(clique)
    return cliques


def _disjoint_cliques(distinct: Ints, sizes: Ints) -> list[list[int]]:
    """Cliques that hold each node once, grown greedily from the commonest and mildest stances."""
    left, cliques = np.lexsort((np.count_nonzero(distinct, axis=1), -sizes)), []
    while len(left):
        clique, possible = [], left
        while len(possible):
            clique.append(int(possible[0]))
            differences = np.count_nonzero(distinct[possible[1:]] != distinct[possible[0]], axis=1)
            possible = possible[1:][2 * differences < distinct.shape[1]]
        cliques.append(clique)
        left = left[~np.isin(left, clique)]
    return cliques
