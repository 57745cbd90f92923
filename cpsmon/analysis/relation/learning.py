"""Fitting a peer model.

One model serves the whole fleet, so its errors and its refits touch all subsystems alike, and
cancel when they are compared. A network follows a smooth relation more closely than trees do, and
costs a few microseconds a row.
"""

import warnings
from dataclasses import dataclass, replace
from functools import cached_property

import numpy as np
from sklearn.exceptions import ConvergenceWarning
from sklearn.neural_network import MLPClassifier, MLPRegressor

from cpsmon.analysis.data.dataset import Bools, Floats, Ints, Schema, usual_range
from cpsmon.analysis.peers.arrays import median
from cpsmon.analysis.relation.peer_model import (
    NEAR,
    Coding,
    Halves,
    Network,
    PeerModel,
    prediction_errors,
)

_LAYERS, _STEPS = (32, 16), 150
# Weight decay. A class label carries less information than a number, so it overfits sooner.
_DECAY_FOR_CLASSES, _DECAY_FOR_A_NUMBER = 4.0, 0.1
_HELD_OUT = 0.15  # the error is measured on this share of each subsystem's rows, the newest
_TEMPERATURES = np.geomspace(1, 4, 9)
_EXAMPLES = 16
_UNUSED = 1e100  # an input is divided by its spread, so this spread switches the input off
_NEEDED = 0.2  # a feature is needed if leaving it out adds more than this share to the error


@dataclass(frozen=True)
class Lesson:
    """The rows that a model learns from. Teachers are the subsystems that sent them.

    Each teacher's rows are consecutive and in time order.
    """

    signal: str
    schema: Schema
    teachers: tuple[str, ...]
    x: Floats
    y: Floats  # a number, or a class's index
    owner: Ints
    ids: Ints
    rows: int  # how many rows there were before these were sampled from them
    middles: dict[str, int] | None  # as in `Halves`, if the rows have yet to be scored
    useful_below: float = np.inf  # the network is dropped unless its median error is below this
    usual: tuple[float, float] = (np.inf, -np.inf)


def fit_peer_model(lesson: Lesson, seed: int) -> PeerModel:
    ends = np.searchsorted(lesson.owner, lesson.owner, side="right")
    held_out = ends - np.arange(len(ends)) <= _HELD_OUT * np.bincount(lesson.owner)[lesson.owner]
    fit = _Fit(lesson, _coding(lesson), ~held_out, seed)
    if not lesson.schema.classes and fit.needed.any() and not fit.needed.all():
        # Try again without the features that are not needed. Slow ones, such as the day's
        # temperature, would let the network learn the past by heart.
        unused = np.repeat(~fit.needed, [len(f.categories or [0]) for f in lesson.schema.features])
        fewer = replace(fit.coding, spread=np.where(unused, _UNUSED, fit.coding.spread))
        simpler = _Fit(lesson, fewer, ~held_out, seed)
        fit = simpler if simpler.errors.mean() <= (1 + _NEEDED) * fit.errors.mean() else fit
    coding, examples = fit.coding, lesson.x[fit.shared]
    model = PeerModel(
        signal=lesson.signal,
        coding=coding,
        network=fit.network if np.median(fit.errors) < lesson.useful_below else None,
        needed=fit.needed,
        examples=examples[np.linspace(0, len(examples) - 1, _EXAMPLES).astype(np.intp)],
        error=float(fit.errors.mean()),
        usual=(min(lesson.usual[0], coding.low[-1]), max(lesson.usual[1], coding.high[-1])),
        teachers=lesson.teachers,
        rows=lesson.rows,
        newest_row=int(lesson.ids.max()),
    )
    if not (lesson.middles and model.network):
        return model
    later = lesson.ids > np.array([lesson.middles[name] for name in lesson.teachers])[lesson.owner]
    early, late = (_Fit(lesson, coding, seen, seed).network for seen in (later, ~later))
    return replace(model, halves=Halves(lesson.middles, early, late))


class _Fit:
    """A network that has learned from the `seen` rows, and is tried on the others."""

    def __init__(self, lesson: Lesson, coding: Coding, seen: Bools, seed: int) -> None:
        self.coding = coding
        # Leave out operating points that only one subsystem has visited. There the model would
        # learn that subsystem's behaviour, faults included, and not the fleet's.
        self.shared = ~(coding.beyond(lesson.x, lesson.y) > NEAR).any(axis=1)
        # If the subsystems mostly work at different points, too few rows would be left: use all.
        self.shared |= self.shared.mean() < 0.5
        known, tried = (r & self.shared if (r & self.shared).any() else r for r in (seen, ~seen))
        self._x, self._y = lesson.x[tried], lesson.y[tried]
        self.network = _fit_network(coding.inputs(lesson.x[known]), lesson.y[known], coding, seed)
        if coding.schema.classes:
            self.network = _calibrated(self.network, coding.inputs(self._x), self._y, coding)
        self.errors = self._errors_without(-1)

    @cached_property
    def needed(self) -> Bools:
        errors = [self._errors_without(feature).mean() for feature in range(self._x.shape[1])]
        result: Bools = np.array(errors) > (1 + _NEEDED) * self.errors.mean()
        return result

    def _errors_without(self, feature: int) -> Floats:
        x = np.where(np.arange(self._x.shape[1]) == feature, np.nan, self._x)
        predicted = self.coding.outputs(self.network(self.coding.inputs(x)))
        return prediction_errors(predicted, self._y, bool(self.coding.schema.classes))


def _coding(lesson: Lesson) -> Coding:
    schema, rows = lesson.schema, np.column_stack([lesson.x, lesson.y])
    ranges = np.array([usual_range(rows[lesson.owner == each]) for each in np.unique(lesson.owner)])
    lows, highs = np.sort(ranges[:, 0], axis=0), np.sort(-ranges[:, 1], axis=0)
    second = min(1, len(ranges) - 1)
    low, high = np.nan_to_num(lows[second]), np.nan_to_num(-highs[second])
    low, high = np.minimum(low, high), np.maximum(low, high)
    for index, feature in enumerate(schema.features):
        # A categorical feature's range covers all its codes, so that none is clipped.
        if feature.categories:
            low[index], high[index] = 0, len(feature.categories)
    columns = schema.indicators(lesson.x.clip(low[:-1], high[:-1])).astype(float)
    columns = np.where(columns == columns, columns, np.nan_to_num(median(columns)))
    numeric = [category is None for _, category in schema.indicator_columns]
    spread = np.where(numeric, columns.std(axis=0), 0.5)
    # Rounding noise of a constant must not be blown up into an input.
    moves = spread > 1e-6 * np.abs(columns).max(axis=0)
    return Coding(schema, low, high, columns.mean(axis=0), np.where(moves, spread, _UNUSED))


def _fit_network(inputs: Floats, y: Floats, coding: Coding, seed: int) -> Network:
    classes = len(coding.schema.classes)
    shown = np.unique(y).astype(np.intp) if classes else np.arange(1)
    varies = np.ptp(y) > 0
    output = np.zeros(
        (1 + (_LAYERS[-1] if varies else inputs.shape[1]), max(classes, 1)), np.float32
    )
    # Classes that no row has keep this bias, which makes their probability all but zero.
    output[-1] = -30 * bool(classes)
    output[-1, shown] = 0
    if not varies:
        return Network((), output)
    low, span = coding.low[-1], coding.high[-1] - coding.low[-1] + 1e-100
    learner = (MLPClassifier if classes else MLPRegressor)(
        hidden_layer_sizes=_LAYERS,
        activation="tanh",
        solver="lbfgs",
        alpha=_DECAY_FOR_CLASSES if classes else _DECAY_FOR_A_NUMBER,
        max_iter=_STEPS,
        random_state=seed,
    )
    wanted = y.astype(np.intp) if classes else (4 * ((y - low) / span - 0.5)).clip(-4, 4)
    with warnings.catch_warnings():
        # The number of steps is a time budget, so stopping before convergence is expected.
        warnings.simplefilter("ignore", ConvergenceWarning)
        warnings.filterwarnings("ignore", "The number of unique classes")
        learner.fit(inputs.astype(np.float32), wanted if classes else wanted.astype(np.float32))
    *hidden, last = map(np.vstack, zip(learner.coefs_, learner.intercepts_, strict=True))
    output[:, shown[-last.shape[1] :]] = last  # of two classes, only the second has weights
    return Network(tuple(layer.astype(np.float32) for layer in hidden), output)


def _calibrated(network: Network, inputs: Floats, y: Floats, coding: Coding) -> Network:
    """Soften the probabilities to suit these unseen rows, so that confident misses are rare."""
    raw = network(inputs)
    losses = [prediction_errors(coding.outputs(raw / t), y, True).sum() for t in _TEMPERATURES]
    # Among temperatures that fit about as well as the best, take the least confident one.
    temperature = _TEMPERATURES[np.array(losses) <= min(losses) + 1].max()
    return replace(network, output=(network.output / temperature).astype(np.float32))
