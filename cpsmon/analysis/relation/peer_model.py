"""Peer models: what the other subsystems would have done with each row's inputs.

Invariant: no row is predicted by a model that has seen any row of its subsystem.
"""

from typing import Any

import numpy as np
from sklearn.dummy import DummyClassifier
from sklearn.ensemble import HistGradientBoostingClassifier, HistGradientBoostingRegressor

from cpsmon.analysis.data.dataset import Bools, Floats, Ints
from cpsmon.analysis.data.pool import Pool
from cpsmon.analysis.relation.periods import UNMATCHED

MOST_TRAINING_ROWS = 5000
_LEAST_PROBABILITY = 0.01  # bounds what one surprising row can add to a mean loss
_LEAST_SHIFT = 0.03  # of all rows for a class, or of the scale of a numeric target
_LEAST_LOSS = 0.05
_ROWS_AT_ONCE = 20_000


PeerModel = tuple[Any, Ints]  # an estimator, and the features that it takes


class Expectation:
    """Every row of the pool as the subsystems in `reference` would have had it.

    `observed`, `expected` and `residual` have a column a class, or one for a numeric target.
    """

    def __init__(self, pool: Pool, periods: Ints, reference: Bools, folds: int, seed: int) -> None:
        self._numeric = pool.quantity is not None
        if pool.quantity is None:
            self.observed: Floats = np.eye(len(pool.data.schema.classes))[pool.data.y]
        else:
            self.observed = pool.quantity[:, None]
        fold = _folds(pool, reference, folds)
        training = _training_rows(periods, np.where(reference, fold, -1)[pool.owner], seed)
        self._models = [_fit(pool, self.observed, rows, seed) for rows in training]
        self.training_rows = min(map(len, training))
        self._fold = fold[pool.owner]

        everything = np.arange(len(pool.data))
        self.expected = expected = self.predict(everything, pool.data.x)
        self.residual: Floats = self.observed - expected
        # Of the mean for a yield, which is near zero at night; of the swing for a mains voltage.
        scale = min(np.abs(self.observed).mean(), 3 * self.observed.std())
        scale = max(scale, pool.least_scale, 1e-300)
        self._largest_residual = max(np.quantile(np.abs(self.residual), 0.995), scale)
        self.measures = self.measure(everything, expected)
        # The least departure in each measure that is worth an alert.
        self.floors = np.full(
            self.measures.shape[1], _LEAST_SHIFT * (scale if self._numeric else 1)
        )
        usual_error = self.measures[:, 0].mean()
        self.floors[0] = max(self.floors[0], usual_error / 3) if self._numeric else _LEAST_LOSS

    def predict(self, rows: Ints, x: Floats) -> Floats:
        """What the models that score `rows` expect for the inputs `x`, one a row."""
        expected = np.zeros((len(rows), self.observed.shape[1]))
        for fold, (estimator, features) in enumerate(self._models):
            scored = np.flatnonzero(self._fold[rows] == fold)
            for part in (
                np.array_split(scored, len(scored) // _ROWS_AT_ONCE + 1) if len(scored) else ()
            ):
                inputs = x[np.ix_(part, features)]
                if self._numeric:
                    expected[part, 0] = estimator.predict(inputs)
                else:
                    expected[np.ix_(part, estimator.classes_)] = estimator.predict_proba(inputs)
        return expected

    def measure(self, rows: Ints, expected: Floats) -> Floats:
        """Per row, the loss and then the residuals. Of two classes only the second has one."""
        residual = self.observed[rows] - expected
        if self._numeric:
            residual = residual.clip(-self._largest_residual, self._largest_residual)
            return np.hstack([np.abs(residual), residual])
        # The log loss less what the model itself expects: hard inputs are no subsystem's fault.
        loss = (residual * -np.log(np.maximum(expected, _LEAST_PROBABILITY))).sum(axis=1)
        return np.column_stack([loss, residual[:, 1:] if residual.shape[1] == 2 else residual])


def _folds(pool: Pool, reference: Bools, count: int) -> Ints:
    """Each subsystem's fold. Subsystems that report at like rates are spread over the folds."""
    first_row = pool.time[[window.start for window in pool.windows]]
    last_row = pool.time[[window.stop - 1 for window in pool.windows]]
    duration = np.round(np.log2(last_row - first_row + 1e-9))
    fold = np.empty(len(pool), dtype=np.intp)
    fold[np.lexsort((duration, ~reference))] = np.arange(len(pool)) % count
    return fold


def _training_rows(periods: Ints, fold_of_row: Ints, seed: int) -> list[Ints]:
    """Per fold, a sample of the other folds' rows, with as many from each period as the rest have.

    Otherwise, while the whole fleet changes, one model would know more of the past than another.
    """
    shuffled = np.random.default_rng(seed).permutation(len(periods))
    shuffled = shuffled[fold_of_row[shuffled] >= 0]
    offered = [shuffled[fold_of_row[shuffled] != fold] for fold in range(fold_of_row.max() + 1)]
    slot = periods - UNMATCHED
    quota = np.min([np.bincount(slot[rows], minlength=slot.max() + 1) for rows in offered], axis=0)
    quota[0] = 0
    if quota.sum() < min(*map(len, offered), MOST_TRAINING_ROWS) / 5:  # they report in turns
        return [np.sort(rows[:MOST_TRAINING_ROWS]) for rows in offered]
    quota = np.ceil(quota * min(1, MOST_TRAINING_ROWS / quota.sum()))
    training = []
    for rows in offered:
        by_period = rows[np.argsort(slot[rows], kind="stable")]
        rank = np.arange(len(by_period)) - np.searchsorted(slot[by_period], slot[by_period])
        training.append(np.sort(by_period[rank < quota[slot[by_period]]]))
    return training


def _fit(pool: Pool, observed: Floats, rows: Ints, seed: int) -> PeerModel:
    x, y = pool.data.x[rows], pool.data.y[rows]
    features = np.flatnonzero(~np.isnan(x).all(axis=0))
    settings: dict[str, Any] = {
        "learning_rate": 0.25,
        "max_leaf_nodes": int(np.clip(len(rows) // 130, 6, 15)),
        "min_samples_leaf": int(np.clip(len(rows) // 40, 3, 20)),
        "l2_regularization": 2.0,
        "max_bins": 63,
        "early_stopping": False,
        "categorical_features": ~pool.data.schema.numeric[features],
        "random_state": seed,
    }
    classes = len(np.unique(y))
    if not len(features):
        x, features = np.zeros_like(x), np.zeros(1, dtype=np.intp)
        settings["categorical_features"] = None
    if pool.quantity is not None:
        settings |= {"max_bins": 255, "max_iter": 40}
        estimator = HistGradientBoostingRegressor(**settings)
        return estimator.fit(x[:, features], observed[rows, 0]), features
    if classes == 1:
        return DummyClassifier().fit(x[:, features], y), features
    if classes == 2:  # as good a fit as 50 smaller steps
        settings |= {"max_iter": 30, "learning_rate": 0.4}
    else:  # each round grows one tree a class, so many classes get fewer rounds
        settings["max_iter"] = max(12, 100 // classes)
    return HistGradientBoostingClassifier(**settings).fit(x[:, features], y), features
