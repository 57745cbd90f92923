"""The ensemble on simulated grids: coalitions against one pooled model, and what it costs."""

import pickle
import time
from collections.abc import Callable, Iterator, Sequence
from functools import partial

import numpy as np

from benchmarks.papers.tables import show
from cpsmon.analysis.coalitions.ensemble import EnsembleKind, fit_ensemble
from cpsmon.analysis.coalitions.formation import NOISE_FLOOR, form_coalitions
from cpsmon.analysis.data.dataset import Dataset, Feature, Schema
from cpsmon.demo.grid import FEATURES, Physics, Regime, stability

SEEDS = 5
WINDOW, TEST_ROWS = 1000, 400
KINDS: tuple[EnsembleKind, ...] = ("forest", "trees")
FLEET = (
    [Regime(tau=(0.5, 4.0), g=(0.4, 1.0))] * 4
    + [Regime(tau=(6.0, 10.0), g=(0.05, 0.6))] * 4
    + [Regime(tau=(2.0, 6.0), consumption=(-2.0, -1.5), g=(0.2, 0.7))] * 2
)


def report() -> None:
    trials = np.array([_regimes(seed) for seed in range(SEEDS)])
    print(f"\nCoalitions found among three regimes, by seed: {trials[:, -1].tolist()}")
    rows = [
        [
            kind,
            *trials[:, 2 * i : 2 * i + 2].mean(axis=0),
            int((trials[:, 2 * i] > trials[:, 2 * i + 1]).sum()),
        ]
        for i, kind in enumerate(KINDS)
    ]
    show(
        "Distinct regimes: acc_ONE",
        ["Ensemble", "Coalitions", "Pooled", "Seeds that coalitions win"],
        rows,
    )
    headings = [
        "Rows",
        "Coalitions",
        "Ensemble",
        "acc_ONE",
        "Fit, s",
        "µs a row",
        "One row, ms",
        "MB",
    ]
    show("Cost", headings, _costs())


def _rows(regimes: Sequence[Regime], each: int, rng: np.random.Generator) -> Dataset:
    x = np.vstack([regime.draw(rng, each) for regime in regimes])
    schema = Schema(tuple(map(Feature, FEATURES)), ("stable", "unstable"))
    return Dataset(schema, x, (stability(x, Physics()) > 0).astype(np.intp))


def _accuracy(decisions: np.typing.NDArray[np.bool_], test: Dataset) -> float:
    return float(np.mean(decisions[np.arange(len(test)), test.y] & (decisions.sum(axis=1) == 1)))


def _regimes(seed: int) -> list[float]:
    rng = np.random.default_rng(seed)
    train, test = _rows(FLEET, WINDOW, rng), _rows(FLEET, TEST_ROWS, rng)
    windows = np.arange(len(train)).reshape(len(FLEET), WINDOW)
    formed = form_coalitions([train.x[rows] for rows in windows], train.schema, NOISE_FLOOR)
    unions = [windows[list(members)].ravel() for members in formed.members]
    return [
        _accuracy(fit_ensemble(train, groups, kind, seed).vote(test.x).decisions, test)
        for kind in KINDS
        for groups in (unions, [windows.ravel()])
    ] + [len(unions)]


def _costs() -> Iterator[list[object]]:
    rng = np.random.default_rng(0)
    train, test = _rows([Regime()], 20_000, rng), _rows([Regime()], 2000, rng)
    for rows, coalitions in ((2000, 1), (10_000, 1), (20_000, 1), (20_000, 32), (20_000, 300)):
        for kind in KINDS:
            started = time.process_time()
            ensemble = fit_ensemble(train, np.array_split(np.arange(rows), coalitions), kind, 0)
            fitting = time.process_time() - started
            yield [
                f"{rows:,}",
                coalitions,
                kind,
                _accuracy(ensemble.vote(test.x).decisions, test),
                f"{fitting:.2f}",
                f"{_seconds(partial(ensemble.vote, test.x)) / len(test) * 1e6:.1f}",
                f"{_seconds(partial(ensemble.vote, test.x[:1])) * 1e3:.2f}",
                f"{len(pickle.dumps(ensemble)) / 1e6:.1f}",
            ]


def _seconds(call: Callable[[], object], repeats: int = 20) -> float:
    started = time.process_time()
    for _ in range(repeats):
        call()
    return (time.process_time() - started) / repeats
