"""The monitors that users would pick otherwise, each at a range of settings.

Each returns its alerts, as (subsystem, time), by setting. The report then takes the setting that
finds most within the false alerts that cpsmon is allowed.
"""

import os
import pickle
import subprocess
from collections.abc import Iterable
from functools import cache
from pathlib import Path

import numpy as np
import pandas as pd
from river.drift import ADWIN
from scipy.stats import ks_2samp
from sklearn.ensemble import HistGradientBoostingClassifier, HistGradientBoostingRegressor

from benchmarks.drift.fleets import EVERY, TARGET, WINDOW, Fleet

Alerts = list[tuple[str, float]]
Scores = list[tuple[float, dict[str, float]]]  # at each time, by subsystem

_KS_LEVELS = (3, 4, 5, 7, 10, 15, 20, 30, 45, 70, 100)  # as powers of a tenth, for a whole window
_ADWIN_DELTAS = (2e-3, 1e-5, 1e-8, 1e-12, 1e-17, 1e-25)
_NANNYML_DEVIATIONS = (2, 2.5, 3, 3.5, 4, 4.5, 5, 6, 8)


def over_the_limit(scores: Scores, limit: float, in_a_row: int) -> Alerts:
    """An alert at that many flags in a row, and again only after a look without one."""
    alerts, runs = [], {}
    for time, own in scores:
        for name, score in own.items():
            runs[name] = (runs.get(name, 0) + 1) * (score >= limit)
            alerts += [(name, time)] * bool(runs[name] == in_a_row)
    return alerts


def _at_each_limit(scores: Scores, limits: Iterable[float], told: str) -> dict[str, Alerts]:
    return {
        told.format(limit) + ", twice in a row" * (n - 1): over_the_limit(scores, limit, n)
        for limit in limits
        for n in (1, 2)
    }


def kolmogorov_smirnov(fleet: Fleet, cycles: list[float]) -> dict[str, Alerts]:
    """Each column of a window, the target included, against the same column of its peers'."""
    table, scores = _coded(fleet.table), []
    for time in cycles:
        windows = table[table.time < time].groupby("subsystem").tail(WINDOW)
        values, own = windows.drop(columns=["subsystem", "time"]).to_numpy(), {}
        for name, rows in windows.groupby("subsystem").indices.items():
            peers = np.arange(0, len(values), len(values) // 3000 + 1)
            if len(rows) >= 200 and len(peers := np.setdiff1d(peers, rows)):
                p = ks_2samp(values[rows], values[peers], method="asymp").pvalue
                own[str(name)] = -np.log10(p.min() * len(p) + 1e-300)
        scores.append((time, own))
    return _at_each_limit(scores, _KS_LEVELS, "p below 1e-{}")


def peer_errors(fleet: Fleet) -> pd.DataFrame:
    """Every row's error under a model of the other half of the fleet's healthy
    first windows. cpsmon is told of no such healthy period."""
    table = _coded(fleet.table)
    x, y = table.drop(columns=["subsystem", "time", TARGET]).to_numpy(), table[TARGET].to_numpy()
    numeric = pd.api.types.is_numeric_dtype(fleet.table[TARGET])
    odd = table.subsystem.astype(int).to_numpy() % 2 == 1
    predicted = np.empty(len(y))
    for scored in (odd, ~odd):
        known = np.flatnonzero(~scored & (table.time < WINDOW))[-5000:]
        learner = HistGradientBoostingRegressor if numeric else HistGradientBoostingClassifier
        model = learner(max_iter=50, learning_rate=0.25, max_leaf_nodes=15, l2_regularization=2)
        predicted[scored] = model.fit(x[known], y[known]).predict(x[scored])
    error = np.abs(y - predicted) if numeric else y != predicted
    return table[["subsystem", "time"]].assign(error=error * 1.0)


def adwin(errors: pd.DataFrame) -> dict[str, Alerts]:
    """River's ADWIN on each subsystem's stream of errors."""
    found: dict[str, Alerts] = {f"delta {delta:g}": [] for delta in _ADWIN_DELTAS}
    for name, rows in errors.groupby("subsystem"):
        stream = list(zip(rows.time.tolist(), rows.error.tolist(), strict=True))
        for delta, alerts in zip(_ADWIN_DELTAS, found.values(), strict=True):
            detector, before = ADWIN(delta), len(alerts)
            for time, error in stream:
                detector.update(error)
                if detector.drift_detected:
                    alerts.append((str(name), time))
            if len(alerts) == before:  # a stricter setting finds nothing either
                break
    return found


def nannyml(errors: pd.DataFrame) -> dict[str, Alerts]:
    """NannyML's performance monitor, with the fleet's first windows as its reference."""
    worker = _nannyml_process()
    pickle.dump((errors.to_dict("list"), WINDOW, EVERY), worker.stdin)
    worker.stdin.flush()
    scores = [(time, {name: z}) for name, time, z in pickle.load(worker.stdout)]
    return _at_each_limit(scores, _NANNYML_DEVIATIONS, "{} deviations")


@cache
def _nannyml_process() -> subprocess.Popen[bytes]:
    """It pins old libraries, so it runs in an environment of its own."""
    return subprocess.Popen(
        [os.environ["NANNYML_PYTHON"], "-I", Path(__file__).with_name("nannyml_worker.py")],
        stdin=subprocess.PIPE,
        stdout=subprocess.PIPE,
        env=os.environ | {"NML_DISABLE_USAGE_LOGGING": "1"},
    )


def _coded(table: pd.DataFrame) -> pd.DataFrame:
    text = table.drop(columns="subsystem").select_dtypes(exclude="number").columns
    return table.assign(**{name: pd.factorize(table[name], sort=True)[0] for name in text})
