"""The features most involved in a subsystem's departure from its peers.

A feature is involved if the departure depends on its value, if it no longer has the effect that
it has for the peers, or if the departure goes away when it trades places with another.
The first two strengths are squared standard errors, so they can be ranked together.
"""

from itertools import combinations

import numpy as np
from numpy.typing import NDArray

from cpsmon.analysis.data.dataset import Bools, Floats, Ints, usual_range
from cpsmon.analysis.data.pool import Pool
from cpsmon.analysis.evidence import Involvement
from cpsmon.analysis.relation.inputs import Inputs
from cpsmon.analysis.relation.peer_model import Expectation

_MOST_FEATURES = 4
_STANDARD_ERRORS = 3.0  # below this it is chance
_MOST_PREDICTIONS = 30_000
_MOST_ROWS = 750
_MOST_SWAPPABLE = 9  # the features of greatest effect
_SWAP_STANDARD_ERRORS = 2.5  # a swap of sound sensors does harm, so chance rarely favours one
_LEAST_MENDED = 0.5  # share of the squared error beyond the peers'
_TINY = 1e-300


def involved_features(
    pool: Pool, inputs: Inputs, expectation: Expectation, own: Ints, peers: Ints, stuck: Bools
) -> tuple[list[Involvement], list[tuple[str, str]]]:
    """The features, most involved first, and any swaps of two that would explain it."""
    recent = own[-_MOST_ROWS:]
    effects = _effects(pool.data.x, expectation, recent)
    strength = np.maximum(
        _dependence(inputs, expectation.measures, own, peers),
        _lost_effect(effects, expectation.residual[recent]),
    )
    swaps = _mending_swaps(pool, expectation, recent, peers, (effects**2).sum(axis=(1, 2)))
    if swaps:  # it accounts for what it does to the other features too
        strength[:] = 0
        # Equal rivals take turns, so that the head of the list stands for both.
        for rank, feature in enumerate([a for a, _ in swaps] + [b for _, b in swaps]):
            strength[feature] = max(strength[feature], 1 - 1e-6 * rank)
    # Nothing varies along a stuck sensor, yet it is the first thing to look at.
    strength[stuck] = 2 * strength.max() + 1
    strongest = np.argsort(-strength, kind="stable")[:_MOST_FEATURES]
    names, shares = pool.data.schema.names, strength / (strength.sum() + _TINY)
    return (
        [Involvement(names[f], round(float(shares[f]), 3)) for f in strongest if shares[f] >= 0.05],
        [(names[first], names[second]) for first, second in swaps],
    )


def _dependence(inputs: Inputs, measures: Floats, own: Ints, peers: Ints) -> Floats:
    """Per feature, how far the measures vary over its bins in a way that the peers' do not."""
    mine, theirs = (measures[rows] - measures[rows].mean(axis=0) for rows in (own, peers))
    noise = (mine**2).mean(axis=0) + _TINY
    strength = np.zeros(len(inputs.bins.T))
    for feature, bins in enumerate(inputs.bins.T):
        rows, own_means = _bin_means(bins[own], mine, inputs.width)
        peer_rows, peer_means = _bin_means(bins[peers], theirs, inputs.width)
        weight = rows * peer_rows / np.maximum(rows + peer_rows, 1)
        squares = weight @ (own_means - peer_means) ** 2
        chi_squared = max(squares[0] / noise[0], squares[1:].sum() / noise[1:].sum())
        freedom = max(1, int(np.count_nonzero(weight)) - 1)
        if chi_squared > freedom + _STANDARD_ERRORS * np.sqrt(2 * freedom):
            strength[feature] = chi_squared - freedom
    return strength


def _effects(x: Floats, expectation: Expectation, own: Ints) -> Floats:
    """Per feature and row, what the reading adds to the peer model's prediction."""
    features, rng = x.shape[1], np.random.default_rng(0)
    shuffles = int(np.clip(_MOST_PREDICTIONS // (features * len(own)), 1, 4))
    rows = np.tile(own, shuffles)
    donors = np.concatenate([rng.permutation(own) for _ in range(shuffles)])
    expected = expectation.expected[own]
    effects = np.empty((features, *expected.shape))
    for feature in range(features):
        shuffled = x[rows]
        shuffled[:, feature] = x[donors, feature]
        without = expectation.predict(rows, shuffled).reshape(shuffles, *expected.shape)
        effects[feature] = expected - without.mean(axis=0)
    return effects


def _lost_effect(effects: Floats, residual: Floats) -> Floats:
    """Per feature, how far the residuals undo its effect."""
    residual = residual - residual.mean(axis=0)
    size = (effects**2).sum(axis=(1, 2)) + _TINY
    lost = -(effects * residual).sum(axis=(1, 2)) / size
    # Mere noise in the target weakens every feature alike.
    strong = np.sort(lost[size >= size.max() / 10])
    shared = strong[(len(strong) - 1) // 3] if len(strong) > 2 else 0.0
    error = np.sqrt(((effects * residual).sum(axis=2) ** 2).sum(axis=1) + _TINY) / size
    standard_errors = np.abs(lost - shared) / error * (size >= size.max() / 100)
    return np.where(standard_errors > _STANDARD_ERRORS, standard_errors**2, 0.0)


def _mending_swaps(
    pool: Pool, expectation: Expectation, own: Ints, peers: Ints, weight: Floats
) -> list[tuple[int, int]]:
    """The pair of features whose exchange lowers the error most, and a rival that does nearly so.

    In a symmetric plant two different swaps can have the same effect, and no data tells which.
    """
    numeric = np.flatnonzero(pool.data.schema.numeric)
    candidates = np.sort(numeric[np.argsort(-weight[numeric], kind="stable")[:_MOST_SWAPPABLE]])
    error = (expectation.residual[own] ** 2).sum(axis=1)
    usual = (expectation.residual[peers] ** 2).sum(axis=1).mean()
    # Each feature's readings, set against the peers' range of every feature.
    low, high = usual_range(pool.data.x[peers[:: len(peers) // 1000 + 1]], 0.1)
    middle = usual_range(pool.data.x[own[len(own) // 2 :]], 0.5)[0][:, None]
    outside = np.maximum(0, np.maximum(low - middle, middle - high)) / (high - low + _TINY**0.5)
    found = []
    for first, second in combinations(candidates.tolist(), 2):
        as_wired = outside[first, first] + outside[second, second]
        if outside[first, second] + outside[second, first] > as_wired:
            continue  # a pressure is no temperature, whatever that would do to the error
        x = pool.data.x[own]
        x[:, [first, second]] = x[:, [second, first]]
        gain = error - ((expectation.observed[own] - expectation.predict(own, x)) ** 2).sum(axis=1)
        for rows in (slice(None), slice(len(own) // 2, None)):  # the oldest may be from before it
            standard_errors = gain[rows].sum() / (gain[rows].std() * len(gain[rows]) ** 0.5 + _TINY)
            if gain[rows].mean() > _LEAST_MENDED * (error[rows].mean() - usual) > 0:
                found.append((standard_errors, (first, second)))
    found.sort(reverse=True)
    if not found or found[0][0] < _SWAP_STANDARD_ERRORS:
        return []
    return list(dict.fromkeys(pair for score, pair in found if score >= found[0][0] / 2))[:2]


def _bin_means(bins: NDArray[np.uint8], values: Floats, width: int) -> tuple[Floats, Floats]:
    rows = np.bincount(bins, minlength=width).astype(np.float64)
    sums = np.column_stack([np.bincount(bins, column, width) for column in values.T])
    return rows, sums / np.maximum(rows, 1)[:, None]
