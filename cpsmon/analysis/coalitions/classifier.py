"""The coalition ensemble as a scikit-learn classifier."""

from typing import Any, Self

import numpy as np
import pandas as pd
from numpy.typing import ArrayLike, NDArray
from sklearn.base import BaseEstimator, ClassifierMixin
from sklearn.utils import check_random_state
from sklearn.utils.multiclass import check_classification_targets
from sklearn.utils.validation import (
    check_consistent_length,
    check_is_fitted,
    column_or_1d,
    validate_data,
)

from cpsmon.analysis.coalitions.ensemble import EnsembleKind, Votes, fit_ensemble
from cpsmon.analysis.coalitions.formation import form_coalitions
from cpsmon.analysis.data.dataset import Floats
from cpsmon.analysis.data.frames import as_frame, dataset_from, encode
from cpsmon.errors import InputError


class CoalitionClassifier(ClassifierMixin, BaseEstimator):  # type: ignore[misc]
    """One model per Pawlak coalition of the subsystems in `groups`, and their vote.

    A DataFrame may hold text and missing values. After `fit`, `coalitions_` lists the coalitions.

    >>> from sklearn.datasets import load_iris
    >>> X, y = load_iris(return_X_y=True)
    >>> model = CoalitionClassifier(random_state=0).fit(X, y, groups=np.arange(150) % 5)
    >>> model.predict(X[:1]), model.predict_sets(X[:1])
    (array([0]), [{0}])
    """

    def __init__(
        self,
        *,
        ensemble: EnsembleKind = "forest",
        noise_floor: float = 0.0,
        random_state: int | np.random.RandomState | None = None,
    ) -> None:
        self.ensemble = ensemble
        self.noise_floor = noise_floor
        self.random_state = random_state

    def fit(self, X: ArrayLike, y: ArrayLike, groups: ArrayLike | None = None) -> Self:
        """`groups` names each row's subsystem. Without it, all rows are from one."""
        if not isinstance(self.noise_floor, int | float | np.number) or not self.noise_floor >= 0:
            raise InputError(f"noise_floor is a number from 0 up, not {self.noise_floor!r}")
        frame = self._frame(X, reset=True)
        if frame.empty:
            raise InputError(f"X needs rows and columns, but has the shape {frame.shape}")
        y = validate_data(self, y=y, reset=False) if y is None else column_or_1d(y, warn=True)
        if np.any(pd.isna(y)):
            raise InputError("y has missing values (NaN); leave those rows out")
        check_classification_targets(y)
        groups = np.zeros(len(frame), dtype=int) if groups is None else np.asarray(groups)
        if groups.ndim != 1 or pd.isna(groups).any():
            raise InputError("groups needs the name of a subsystem for every row")
        check_consistent_length(frame, y, groups)
        self.classes_, codes = np.unique(y, return_inverse=True)
        names, owner = np.unique(groups, return_inverse=True)

        data = dataset_from(frame, codes)
        tables = [data.x[owner == index] for index in range(len(names))]
        members = form_coalitions(tables, data.schema, self.noise_floor).members
        self.coalitions_ = [names[list(coalition)].tolist() for coalition in members]
        rows = [np.flatnonzero(np.isin(owner, coalition)) for coalition in members]
        seed = int(check_random_state(self.random_state).randint(2**31 - 1))
        self.ensemble_ = fit_ensemble(data, rows, self.ensemble, seed)
        return self

    def predict(self, X: ArrayLike) -> NDArray[Any]:
        """One class a row. A tie goes to the first of `classes_`; `predict_sets` keeps it."""
        winners = self.predict_proba(X).argmax(axis=1)
        decided: NDArray[Any] = self.classes_[winners]
        return decided

    def predict_proba(self, X: ArrayLike) -> Floats:
        """Each class's share of the votes."""
        votes = self._vote(X).votes
        shares: Floats = votes / votes.sum(axis=1, keepdims=True)
        return shares

    def predict_sets(self, X: ArrayLike) -> list[set[Any]]:
        """For each row, all the classes with the most votes."""
        return [set(self.classes_[row].tolist()) for row in self._vote(X).decisions]

    def __sklearn_tags__(self) -> Any:
        tags = super().__sklearn_tags__()
        tags.input_tags.allow_nan = True
        return tags

    def _vote(self, X: ArrayLike) -> Votes:
        check_is_fitted(self)
        return self.ensemble_.vote(encode(self._frame(X, reset=False), self.ensemble_.schema))

    def _frame(self, X: ArrayLike, reset: bool) -> pd.DataFrame:
        """Check `X`, and rename its columns by position once scikit-learn has checked them."""
        is_frame = isinstance(X, pd.DataFrame)
        checked = validate_data(
            self, X, reset=reset, skip_check_array=is_frame, ensure_all_finite="allow-nan"
        )
        frame = as_frame(checked)
        return frame.set_axis([f"x{index}" for index in range(frame.shape[1])], axis="columns")
