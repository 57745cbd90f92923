"""From each row's loss and residuals to each subsystem's departure from the fleet, and its limit.

A limit allows for three things: the sampling noise of autocorrelated rows, the ordinary
differences between the fleet's members, and a floor below which no operator would care.
"""

from dataclasses import dataclass

import numpy as np

from cpsmon.analysis.data.dataset import Bools, Floats, Ints
from cpsmon.analysis.data.pool import Pool
from cpsmon.analysis.relation.peer_model import Expectation
from cpsmon.analysis.relation.periods import UNMATCHED
from cpsmon.analysis.relation.statistics import variance_of_mean

STANDARD_ERRORS = 4.5
SPREADS = 3.5
# The newest part of a window shows a fresh fault first; the whole shows a slight one.
HORIZONS = (0.25, 0.5, 1.0)
_FEWEST_ROWS = 20
_MOST_OWN_NOISE = 3.0  # times the peers' variance
_TINY = 1e-300
_CORROBORATION = 0.6  # the score that like periods must reach before older rows may count


@dataclass(frozen=True)
class Contrast:
    """Arrays have one row a subsystem and one column a measure: the loss, then the residuals."""

    value: Floats
    limit: Floats  # infinite where there are too few rows to say
    score: Floats
    ongoing: Bools
    horizon: Floats  # the newest share of the window that gave the value


@dataclass(frozen=True)
class Means:
    """Each subsystem's mean of each measure over one horizon; NaN where it has too few rows."""

    mean: Floats
    variance: Floats


class Departures:
    """Every row's measures, less what the reference showed in the same period."""

    def __init__(
        self, pool: Pool, periods: Ints, expectation: Expectation, reference: Bools
    ) -> None:
        self._windows, self._expectation, self._reference = pool.windows, expectation, reference
        measures = expectation.measures
        slot, slots = periods - UNMATCHED, periods.max() - UNMATCHED + 1
        counted = reference[pool.owner] & (periods != UNMATCHED)
        cell = slot * len(pool) + pool.owner
        rows = np.bincount(cell, counted, slots * len(pool)).reshape(slots, len(pool))
        in_period = rows.sum(axis=1)
        self.matched: Bools = in_period[slot] - rows[slot, pool.owner] >= 3
        sums = np.column_stack([np.bincount(slot, m * counted, slots) for m in measures.T])
        usual = (sums / np.maximum(in_period, 1)[:, None])[slot]
        usual[~self.matched] = sums.sum(axis=0) / max(in_period.sum(), 1)
        self.rows: Floats = measures - usual

    def means(self, horizon: float, like_periods_only: bool = True) -> Means:
        mean, variance, scatter = np.full((3, len(self._windows), self.rows.shape[1]), np.nan)
        counts, sluggishness = np.ones((2, len(self._windows), 1))
        for index, window in enumerate(self._windows):
            rows = np.arange(window.start, window.stop)
            rows = rows[self.matched[window]] if like_periods_only else rows
            rows = rows[len(rows) - int(horizon * len(rows)) :]
            if len(rows) >= _FEWEST_ROWS / horizon:
                own, expected = self.rows[rows], self._expectation.expected[rows]
                mean[index], variance[index] = own.mean(axis=0), variance_of_mean(own)
                scatter[index], counts[index] = own.var(axis=0) + _TINY, len(rows)
                inflated = len(rows) * variance_of_mean(expected).sum() + _TINY
                sluggishness[index] = inflated / (expected.var(axis=0).sum() + _TINY)
        peers = self._reference & ~np.isnan(mean[:, 0])
        if np.count_nonzero(peers) < 2:
            return Means(np.full_like(mean, np.nan), variance)

        # Taking off the period's mean has shrunk the peers' noise, and added to the others'.
        variance *= (peers.sum() / (peers.sum() + np.where(peers, -1, 1)))[:, None]
        # A fault widens a subsystem's own scatter, which would hide it. So its own estimate is
        # taken halfway to its peers', and exceeds theirs by much only if its inputs move more
        # slowly. It never falls below theirs: 20 blocks can look calm by chance.
        usual = np.median((variance * counts)[peers], axis=0)
        variance *= np.sqrt(np.minimum(1, np.median(scatter[peers], axis=0) / scatter))
        slower = np.maximum(1, sluggishness / np.median(sluggishness[peers]))
        variance = variance.clip(usual / counts, _MOST_OWN_NOISE * slower * usual / counts)
        # A model that has learned from few rows shifts all that it scores.
        return Means(mean, variance + 1.5 * usual / self._expectation.training_rows)


class Yardstick:
    """Sets limits from the subsystems in `population`, less those that stand clear of the rest.

    One stands clear if its score against the rest reaches `outlying`.
    """

    def __init__(self, population: Bools, floors: Floats, outlying: float = 1.0) -> None:
        self._population, self._floors, self._outlying = population, floors, outlying

    def contrast(self, horizons: list[Means], whole: Means) -> Contrast:
        """Each subsystem over the horizon that sets it furthest apart.

        `whole` includes the rows from before the peers' windows.
        """
        values, limits = np.array([self._departure(means) for means in horizons]).swapaxes(0, 1)
        scores = _scores(values, limits)
        best = np.where(np.isfinite(limits), scores, -1).argmax(axis=0)[None]
        value, limit, score = (np.take_along_axis(a, best, 0)[0] for a in (values, limits, scores))
        horizon = np.array(HORIZONS)[best[0]]

        # A slow subsystem has few rows in like periods. Its older rows count if those few agree.
        old_value, old_limit = self._departure(whole)
        old_score = np.minimum(_scores(old_value, old_limit), scores[-1] / _CORROBORATION)
        older = (old_score > score) & (old_value * values[-1] > 0)
        value, limit = np.where(older, old_value, value), np.where(older, old_limit, limit)
        score, horizon = np.where(older, old_score, score), np.where(older, 1.0, horizon)

        newest = np.take_along_axis(values, np.isfinite(limits).argmax(axis=0)[None], 0)[0]
        return Contrast(value, limit, score, newest * np.sign(value) >= np.abs(value) / 2, horizon)

    def _departure(self, means: Means) -> Floats:
        """Values and limits. Nobody is part of the spread that it is measured against."""
        result = np.array([np.zeros_like(means.mean), np.full_like(means.mean, np.inf)])
        known = np.flatnonzero(~np.isnan(means.mean[:, 0]))
        members = self._population[known]
        if np.count_nonzero(members) < 2:
            return result
        for column, floor in enumerate(self._floors):
            mean, variance = means.mean[known, column], means.variance[known, column]
            sampling = float(np.median(variance[members]))
            mean = mean - np.median(mean[members])
            usual = members.copy()
            usual[members] = self._usual(mean[members], variance[members], sampling, floor)
            count = usual.sum() - usual
            total, squares = (
                (mean[usual] ** power).sum() - usual * mean**power for power in (1, 2)
            )
            result[0, known, column] = mean - total / count
            result[1, known, column] = _limit(count, total, squares, variance, sampling, floor)
        return result

    def _usual(self, mean: Floats, variance: Floats, sampling: float, floor: float) -> Bools:
        """All but the outliers. Each is tested without those further out, which would mask it."""
        order = np.argsort(np.abs(mean), kind="stable")
        mean, count = mean[order], np.arange(1, len(mean))
        total, squares = np.cumsum(mean)[:-1], np.cumsum(mean**2)[:-1]
        limit = _limit(count, total, squares, variance[order][1:], sampling, floor)
        stands_clear = np.abs(mean[1:] - total / count) >= self._outlying * limit
        majority = count[stands_clear & (2 * count > len(mean))].min(initial=len(mean))
        return np.isin(np.arange(len(mean)), order[:majority])


def _limit(
    count: Ints, total: Floats, squares: Floats, variance: Floats, sampling: float, floor: float
) -> Floats:
    """For a mean with this `variance`, against `count` others with this sum and sum of squares."""
    freedom = np.maximum(count - 1, 1)
    scatter = (squares - total**2 / count) / freedom
    # Only the scatter that sampling noise cannot well explain counts as a real difference.
    between = np.maximum(0, scatter - sampling * (1 + np.sqrt(2 / freedom)))
    # The others' centre is an estimate too, and a loose one in a small fleet.
    noise, spread = variance + sampling / count, between * (1 + 1 / count)
    # Two that are left as the reference are each scored by the other, which doubles their gap.
    noise *= np.where(count < 2, 4, 1)
    limit: Floats = np.maximum(floor, np.sqrt(STANDARD_ERRORS**2 * noise + SPREADS**2 * spread))
    return limit


def _scores(values: Floats, limits: Floats) -> Floats:
    scores = np.abs(values) / limits
    scores[..., 0] *= values[..., 0] > 0  # to be unusually predictable is no fault
    return scores
