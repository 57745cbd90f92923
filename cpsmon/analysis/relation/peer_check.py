"""The peer check: does a subsystem do what its peers would do with the same inputs?

Drifters spoil the reference that they are measured against. So suspects are set aside, always
fewer than half, and everyone is measured again against the rest.

Invariant: the result depends on the windows alone, and on no earlier cycle.
"""

from dataclasses import dataclass, replace

import numpy as np

from cpsmon.analysis.data.dataset import Bools, Floats, Ints
from cpsmon.analysis.data.pool import Pool
from cpsmon.analysis.evidence import Measurement
from cpsmon.analysis.relation.camps import (
    err_alike,
    far_beyond_a_camp,
    possible_camp,
    smallest_camp,
)
from cpsmon.analysis.relation.contrast import HORIZONS, Contrast, Departures, Yardstick
from cpsmon.analysis.relation.inputs import Inputs
from cpsmon.analysis.relation.like_inputs import LikeInputs
from cpsmon.analysis.relation.peer_model import Expectation
from cpsmon.analysis.relation.periods import like_periods

_SUSPICIOUS = 0.7  # the score that sets a subsystem aside
_WORTH_A_SECOND_LOOK = 0.45
_MOST_REFITS = 2
_SMALL_FLEET = 8
_NEWEST = 0.1  # of a window: the rows that tell whether a disturbance has ended
_NEGLIGIBLE = 0.02  # so small a share of the fleet cannot spoil a model


@dataclass(frozen=True)
class Split:
    camp: Bools  # the side that was measured against the other
    score: float


@dataclass(frozen=True)
class Look:
    """One measurement of everyone against one reference."""

    reference: Bools
    expectation: Expectation
    departures: Departures
    contrast: Contrast
    suspicion: Floats  # the score against a yardstick that is quicker to set outliers aside

    @property
    def score(self) -> Floats:
        score: Floats = self.contrast.score.max(axis=1)
        return score


class PeerCheck:
    def __init__(self, pool: Pool, inputs: Inputs, voters: Bools, stuck: Bools, seed: int) -> None:
        """`voters` may serve as the reference. `stuck` marks sensors, per subsystem and feature."""
        self._pool, self._inputs, self._voters = pool, inputs, voters
        self._stuck, self._seed = stuck, seed
        self._periods = like_periods(pool)

    def run(self) -> tuple[Look, Split | None]:
        look, voters = self._look(self._voters, self._voters), int(self._voters.sum())
        if 3 < voters <= _SMALL_FLEET and self._suspects(look.suspicion).any():
            # A drifter skews the model of all but its own fold, whose other members then look
            # odd too. A small fleet cannot set them all aside, so each gets a fold of its own.
            look = self._look(self._voters, self._voters, folds=voters)
        for refit in range(_MOST_REFITS):
            reference = self._voters & ~self._suspects(look.suspicion)
            newly_suspect = look.reference & ~reference
            if newly_suspect.mean() < _NEGLIGIBLE or (
                refit and look.suspicion[newly_suspect].max() < 1
            ):
                break
            look = self._look(reference, self._voters)
        split = self._split(look)
        if split is None or split.score < 1:
            camp = possible_camp(self._pool, look.departures.rows, self._voters)
            if camp is not None and (camp & look.reference).any():
                # Either side may be the less predictable one, which shows only against the other.
                for side in (self._voters & ~camp, camp):
                    one_sided = self._look(side, side)
                    found = self._split(one_sided)
                    if found and found.score >= _SUSPICIOUS and one_sided.score[side].max() < 1:
                        return one_sided, found
        return look, split

    def evidence(self, look: Look, subsystem: int) -> list[Measurement]:
        """The loss and the strongest residual; nothing if there are too few rows to compare."""
        found = look.contrast
        classes = self._pool.data.schema.classes
        residual = 1 + int(found.score[subsystem, 1:].argmax())
        # Of two classes only the second has a column, as the first one's would mirror it.
        decision = (
            None if self._pool.quantity is not None else classes[residual - 1 + (len(classes) == 2)]
        )
        return [
            Measurement(
                "residual" if column else "loss",
                float(found.value[subsystem, column]),
                float(found.limit[subsystem, column]),
                float(found.score[subsystem, column]),
                bool(found.ongoing[subsystem, column]) and not self._ended(look, subsystem, column),
                decision if column else None,
            )
            for column in (0, residual)
            if np.isfinite(found.limit[subsystem, column])
        ]

    def recent_rows(self, look: Look, subsystem: int) -> Ints:
        """The rows that set the subsystem apart."""
        window = self._pool.windows[subsystem]
        horizon = look.contrast.horizon[subsystem, look.contrast.score[subsystem].argmax()]
        return np.arange(window.stop - int(horizon * self._pool.sizes[subsystem]), window.stop)

    def peer_rows(self, look: Look, subsystem: int) -> Ints:
        return np.flatnonzero(look.reference[self._pool.owner] & (self._pool.owner != subsystem))

    def _ended(self, look: Look, subsystem: int, column: int) -> bool:
        """Whether the very newest rows clearly show less than half of the departure."""
        rows = look.departures.rows[self._pool.windows[subsystem], column]
        newest = rows[-max(10, int(_NEWEST * len(rows))) :]
        value = look.contrast.value[subsystem, column]
        at_best = np.sign(value) * newest.mean() + 2 * newest.std() / np.sqrt(len(newest))
        return bool(at_best < abs(value) / 2)

    def _look(self, reference: Bools, population: Bools, folds: int = 2) -> Look:
        """Models learn from `reference`, and limits come from the spread within `population`."""
        folds = 3 if np.count_nonzero(reference) == 3 else folds
        expectation = Expectation(self._pool, self._periods, reference, folds, self._seed)
        departures = Departures(self._pool, self._periods, expectation, reference)
        horizons = [departures.means(horizon) for horizon in HORIZONS]
        whole = departures.means(1.0, like_periods_only=False)
        found, eager = (
            Yardstick(population, expectation.floors, outlying).contrast(horizons, whole)
            for outlying in (1.0, _SUSPICIOUS)
        )
        look = Look(reference, expectation, departures, found, eager.score.max(axis=1))
        allowed = self._allow_for_inputs(look)
        # Whoever the second look has cleared stays in the reference, where its like need it.
        cleared = allowed.score.max(axis=1) < look.score
        suspicion = np.where(cleared, allowed.score.max(axis=1), look.suspicion)
        return replace(look, contrast=allowed, suspicion=suspicion)

    def _allow_for_inputs(self, look: Look) -> Contrast:
        """Lower each suspect's scores to what holds against like inputs."""
        like = LikeInputs(
            self._pool, self._inputs, look.expectation, look.departures.rows, self._seed
        )
        found = look.contrast
        value, limit, score = found.value.copy(), found.limit.copy(), found.score.copy()
        for index in np.flatnonzero(look.score > _WORTH_A_SECOND_LOOK).tolist():
            own, peers = self.recent_rows(look, index), self.peer_rows(look, index)
            if (second := like.contrast(own, peers, self._stuck[index])) is None:
                continue
            looks, window = [second], self._pool.windows[index]
            if len(own) < self._pool.sizes[index] and look.score[index] >= 1:
                # This look is the less precise, so a lasting fault may need all the rows.
                whole = like.contrast(
                    np.arange(window.start, window.stop), peers, self._stuck[index]
                )
                looks += [] if whole is None else [whole]
            values, limits = np.array(looks).swapaxes(0, 1)
            limits = np.maximum(limits, look.expectation.floors)
            scores = np.maximum(0, values * np.sign(value[index])) / limits
            best = scores.argmax(axis=0), np.arange(scores.shape[1])
            lower = (scores[best] < score[index]) | np.isinf(limits[best])
            for lowered, like_inputs in ((value, values), (limit, limits), (score, scores)):
                lowered[index, lower] = like_inputs[best][lower]
        return replace(found, value=value, limit=limit, score=score)

    def _suspects(self, score: Floats) -> Bools:
        score = np.where(self._voters, score, 0)
        worst = np.argsort(-score, kind="stable")[: (np.count_nonzero(self._voters) - 1) // 2]
        suspects: Bools = np.isin(np.arange(len(score)), worst) & (score > _SUSPICIOUS)
        return suspects

    def _split(self, look: Look) -> Split | None:
        """A split, if so many stand apart from the reference that they are no small minority."""
        score = np.where(self._voters & ~look.reference, look.score, 0)
        fewest = smallest_camp(int(self._voters.sum()))
        if np.sort(score)[-fewest] >= _WORTH_A_SECOND_LOOK:
            apart = score >= _WORTH_A_SECOND_LOOK
            score[far_beyond_a_camp(self._pool, look.departures.rows, apart, fewest)] = 0
        weakest = float(np.sort(score)[-fewest])
        if weakest < _WORTH_A_SECOND_LOOK:
            return None
        camp = score >= min(weakest, _SUSPICIOUS)
        return Split(camp, weakest) if err_alike(self._pool, look.departures.rows, camp) else None
