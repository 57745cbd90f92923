"""Choosing a learner and a window size by consistency: the paper's sections 4.4 and 4.5."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass

import numpy as np
from scipy import stats

from cpsmon.analysis.data.dataset import Dataset, Floats
from cpsmon.analysis.data.samples import split
from cpsmon.analysis.rules.consistency import consistency_matrix
from cpsmon.analysis.rules.learners import Learner
from cpsmon.analysis.rules.rule_sets import predict
from cpsmon.errors import InputError

FEWEST_ROWS = 30
SIGNIFICANCE = 0.05
NEGLIGIBLE_ACCURACY = 0.01

_SHARES = (0.1, 0.2, 0.35, 0.5, 0.75, 0.95)  # of the training part


@dataclass(frozen=True)
class Runs:
    """One learner's trees, each from a different sample of the same size."""

    rows: int
    accuracies: Floats
    consistencies: Floats  # one value for each pair of runs
    rules: float  # the mean number of rules in a tree

    @property
    def accuracy(self) -> float:
        return float(self.accuracies.mean())

    @property
    def spread(self) -> float:
        return float(self.accuracies.std(ddof=1))

    @property
    def consistency(self) -> float:
        return float(self.consistencies.mean())


def repeated_runs(data: Dataset, learner: Learner, runs: int, seed: int = 0) -> Runs:
    """Half of the rows are split 80 to 20 anew for each run; the other half are observations.

    Every learner meets the same splits, so their runs can be compared in pairs.
    """
    working, observations = split(data, 0.5, seed)
    samples = [split(working, 0.8, seed + 1 + run) for run in range(runs)]
    return _run(learner, samples, observations)


def recommend(results: Mapping[str, Runs]) -> tuple[str, list[str]]:
    """The most consistent of the learners that are not significantly less accurate than the best.

    The second result lists all the learners that are not significantly less accurate.
    """
    best = max(results.values(), key=lambda runs: runs.accuracy)
    level = [name for name, runs in results.items() if not _worse(runs, best)]
    return max(level, key=lambda name: results[name].consistency), level


def training_rows(data: Dataset) -> int:
    """The largest window size that `by_window_size` can try."""
    return round(len(data) * 2 / 3)


def usual_window_sizes(data: Dataset) -> list[int]:
    sizes = (int(share * training_rows(data)) for share in _SHARES)
    return sorted({max(10, size - size % 10 ** max(0, len(str(size)) - 2)) for size in sizes})


def by_window_size(data: Dataset, learner: Learner, sizes: Sequence[int], runs: int) -> list[Runs]:
    """Run the learner on windows of each size, drawn from two thirds of the rows.

    The other third tests the trees, and serves as the observations for their consistency.
    """
    if max(sizes) > training_rows(data):
        raise InputError(
            f"a window of {max(sizes):,} rows is more than the table allows: "
            f"{training_rows(data):,}, two thirds of its rows"
        )
    training, test = split(data, 2 / 3, 0)
    results = []
    for size in sizes:
        windows = [split(training, size / len(training), 1 + run)[0] for run in range(runs)]
        results.append(_run(learner, [(window, test) for window in windows], test))
    return results


def sufficient_window(results: Sequence[Runs]) -> int:
    """The fewest rows that come within `NEGLIGIBLE_ACCURACY` of the best accuracy."""
    best = max(runs.accuracy for runs in results)
    return min(runs.rows for runs in results if runs.accuracy >= best - NEGLIGIBLE_ACCURACY)


def _run(learner: Learner, samples: Sequence[tuple[Dataset, Dataset]], observed: Dataset) -> Runs:
    rule_sets = [learner(train, run) for run, (train, _) in enumerate(samples)]
    accuracies = [
        np.mean(predict(rule_set, test.x, test.schema) == test.y)
        for rule_set, (_, test) in zip(rule_sets, samples, strict=True)
    ]
    pairs = consistency_matrix(rule_sets, observed)[np.triu_indices(len(samples), 1)]
    rules = float(np.mean([len(rule_set) for rule_set in rule_sets]))
    return Runs(len(samples[0][0]), np.array(accuracies), pairs, rules)


def _worse(runs: Runs, best: Runs) -> bool:
    """Whether `runs` is significantly less accurate than `best`, by a paired t-test.

    The test does not divide by the spread, which is 0 when every run differs by the same amount.
    """
    behind = best.accuracies - runs.accuracies
    critical = stats.t.ppf(1 - SIGNIFICANCE / 2, len(behind) - 1)
    return bool(behind.mean() > critical * behind.std(ddof=1) / np.sqrt(len(behind)) + 1e-12)
