"""A second look at a suspect whose inputs are unlike its peers'.

Where a subsystem works far from the others, the peer model's own errors look like a fault. So
each of its rows is set against the peers' rows nearest to it, which share those errors, and rows
beyond anything that the peers have seen are left out.
"""

from functools import cached_property

import numpy as np

from cpsmon.analysis.data.dataset import Bools, Floats, Ints, at_most, usual_range
from cpsmon.analysis.data.pool import Pool
from cpsmon.analysis.relation.contrast import STANDARD_ERRORS
from cpsmon.analysis.relation.inputs import Inputs
from cpsmon.analysis.relation.peer_model import Expectation
from cpsmon.analysis.relation.statistics import variance_of_mean

_UNLIKE = 0.15  # distance between histograms
_BY_CHANCE = 2.2  # over the root of the rows, the most that like histograms lie apart
_MORE_GAPS = 0.02  # share of missing readings beyond the peers'
_NEIGHBOURS = 5
_MOST_OWN_ROWS = 500
_MOST_PEER_ROWS = 4000
_FEWEST_ROWS = 20
_MARGIN = 0.03  # of the peers' range, beyond which a reading is out of their experience
_UNMOVED = 0.3  # of the move that the peers' model expects
_IRRELEVANT = 0.01  # share of the predictions' variance that a feature may move and not matter


class LikeInputs:
    def __init__(
        self, pool: Pool, inputs: Inputs, expectation: Expectation, departures: Floats, seed: int
    ) -> None:
        self._pool, self._inputs, self._expectation = pool, inputs, expectation
        self._departures, self._seed = departures, seed

    def contrast(self, own: Ints, peers: Ints, stuck: Bools) -> Floats | None:
        """Per measure, the departure of rows `own` from like rows among `peers`, and its limit.

        None if the inputs are alike as they are, or not to be believed. A `stuck` sensor says
        nothing of where the subsystem works, so it is not matched.
        """
        x = self._pool.data.x
        peers = at_most(peers, _MOST_PEER_ROWS, self._seed)
        usual_gaps = np.isnan(x[peers]).mean(axis=0)
        by_chance = 3 * np.sqrt(usual_gaps * (1 - usual_gaps) / len(own))
        gappy = np.isnan(x[own]).mean(axis=0) > usual_gaps + by_chance + _MORE_GAPS
        distance = self._inputs.distance_between(own, peers)
        unlike = (distance > max(_UNLIKE, _BY_CHANCE / np.sqrt(len(own)))) & ~stuck & ~gappy
        if not (unlike | gappy).any():
            return None
        within = self._within_experience(own, peers, unlike & (self._relevance > _IRRELEVANT))
        if self._only_the_readings_moved(own[~within], peers):
            return None
        own = at_most(own[within], _MOST_OWN_ROWS, self._seed)
        if min(len(own), len(peers)) < _FEWEST_ROWS:
            return np.array([[0.0], [np.inf]]).repeat(self._departures.shape[1], axis=1)

        weight = np.sqrt(self._relevance) * np.where(unlike, 3.0, 1.0) * ~(stuck | gappy)
        nearest = peers[_nearest(self._points(own, weight), self._points(peers, weight))].ravel()
        mine, theirs = self._departures[own], self._departures[nearest]
        if gappy.any():  # the neighbours must do without the same readings
            lacking = (np.isnan(x[own]) & gappy).repeat(_NEIGHBOURS, axis=0)
            masked = np.where(lacking, np.nan, x[nearest])
            measures = self._expectation.measure(
                nearest, self._expectation.predict(nearest, masked)
            )
            theirs += measures - self._expectation.measures[nearest]
        # Rows that crowd around a few neighbours are only as much evidence as those few.
        crowding = ((np.bincount(nearest) / len(nearest)) ** 2).sum()
        scatter = np.maximum((mine**2).mean(axis=0), (theirs**2).mean(axis=0))
        error = np.sqrt(variance_of_mean(mine) + crowding * scatter)
        return np.array([mine.mean(axis=0) - theirs.mean(axis=0), STANDARD_ERRORS * error])

    def _only_the_readings_moved(self, beyond: Ints, peers: Ints) -> bool:
        """Whether readings beyond the peers' range left the target where the peers have it.

        A true move that far would have moved the target too. A wrong unit or offset does not.
        """
        if len(beyond) < _FEWEST_ROWS:
            return False
        moved, due = (
            np.linalg.norm(values[beyond].mean(axis=0) - values[peers].mean(axis=0))
            for values in (self._expectation.observed, self._expectation.expected)
        )
        return bool(moved < _UNMOVED * due)

    def _within_experience(self, own: Ints, peers: Ints, features: Bools) -> Bools:
        x, numeric = self._pool.data.x, self._pool.data.schema.numeric
        low, high = usual_range(x[peers], 0.001)
        margin = _MARGIN * (high - low)
        beyond = (x[own] < low - margin) | (x[own] > high + margin)
        for feature in np.flatnonzero(features & ~numeric):
            beyond[:, feature] = ~np.isin(x[own, feature], x[peers, feature])
        return ~np.asarray(beyond[:, features].any(axis=1))

    def _points(self, rows: Ints, weight: Floats) -> Floats:
        """Rows as points: numbers in units of their usual range, and an axis a category."""
        schema = self._pool.data.schema
        low, high = self._range
        scaled = (self._pool.data.x[rows] - low) / np.where(high > low, high - low, 1)
        scaled = np.nan_to_num(scaled.clip(-0.5, 1.5), nan=0.5)
        axes = schema.indicators(np.where(schema.numeric, scaled, self._pool.data.x[rows]))
        points: Floats = (
            axes * weight[[schema.position[f.name] for f, _ in schema.indicator_columns]]
        )
        return points

    @cached_property
    def _sample(self) -> Floats:
        return self._pool.data.x[at_most(np.arange(len(self._pool.data)), 300, self._seed)]

    @cached_property
    def _range(self) -> tuple[Floats, Floats]:
        return usual_range(self._sample)

    @cached_property
    def _relevance(self) -> Floats:
        """Per feature, how far the predictions move when it is shuffled, against their variance."""
        rows, features = self._sample.shape
        variants = np.repeat(self._sample[None], features + 1, axis=0)
        shuffled = np.random.default_rng(self._seed).permutation(self._sample)
        for feature in range(features):
            variants[feature, :, feature] = shuffled[:, feature]
        any_row = np.zeros((features + 1) * rows, dtype=np.intp)
        predicted = self._expectation.predict(any_row, variants.reshape(-1, features))
        predicted = predicted.reshape(features + 1, rows, -1)
        moved = ((predicted[:-1] - predicted[-1]) ** 2).mean(axis=1).sum(axis=1)
        relevance: Floats = moved / (2 * predicted[-1].var(axis=0).sum() + 1e-300)
        return relevance


def _nearest(own: Floats, peers: Floats) -> Ints:
    distances = (peers**2).sum(axis=1) - 2 * own @ peers.T
    # Categories tie often, and without a random choice among ties the same few rows always win.
    distances += np.random.default_rng(0).random(distances.shape, dtype=np.float32) * 1e-9
    return np.argpartition(distances, _NEIGHBOURS, axis=1)[:, :_NEIGHBOURS]
