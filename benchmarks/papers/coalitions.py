"""The coalition paper's Table 9, with the forest beside it. Published values stand in brackets."""

import numpy as np
import pandas as pd
from scipy.stats import wilcoxon

from benchmarks.papers.tables import dataset, frame, show
from cpsmon.analysis.coalitions.ensemble import EnsembleKind, fit_ensemble
from cpsmon.analysis.coalitions.formation import form_coalitions
from cpsmon.analysis.data.dataset import Dataset, Floats, Ints
from cpsmon.analysis.data.samples import split, stratified_order

SEEDS = 10
# acc, acc_ONE and the set size, without coalitions and with them
TABLE_9 = {
    ("vehicle", 3): (0.803, 0.673, 1.268, 0.831, 0.496, 1.409),
    ("vehicle", 5): (0.756, 0.677, 1.094, 0.791, 0.709, 1.173),
    ("vehicle", 7): (0.752, 0.681, 1.114, 0.780, 0.669, 1.228),
    ("vehicle", 9): (0.760, 0.693, 1.098, 0.740, 0.685, 1.075),
    ("vehicle", 11): (0.740, 0.673, 1.087, 0.776, 0.728, 1.051),
    ("satellite", 5): (0.875, 0.839, 1.053, 0.893, 0.820, 1.099),
    ("satellite", 7): (0.870, 0.841, 1.040, 0.888, 0.822, 1.093),
    ("satellite", 9): (0.874, 0.847, 1.035, 0.873, 0.841, 1.045),
    ("satellite", 11): (0.877, 0.850, 1.034, 0.892, 0.857, 1.042),
    ("soybean", 5): (0.858, 0.784, 1.142, 0.868, 0.791, 1.132),
    ("soybean", 7): (0.807, 0.716, 1.135, 0.899, 0.834, 1.074),
    ("soybean", 9): (0.794, 0.703, 1.152, 0.905, 0.875, 1.037),
    ("soybean", 11): (0.787, 0.723, 1.108, 0.878, 0.855, 1.064),
}


def report() -> None:
    splits = {name: _splits(name) for name in ("vehicle", "satellite", "soybean")}
    trials = np.array(
        [[_trial(*splits[name][s], count, s) for s in range(SEEDS)] for name, count in TABLE_9]
    )
    found, published = trials.mean(axis=1), np.array(list(TABLE_9.values()))
    titles = [f"{name}, {count}" for name, count in TABLE_9]
    rows = zip(
        [*titles, "Mean"], [*found, found.mean(0)], [*published, published.mean(0)], strict=True
    )
    show(
        "Table 9: acc / acc_ONE / set size",
        [
            "Table, parts",
            "Trees, no coalitions",
            "Trees, coalitions",
            "Forest, coalitions",
            "Forest, pooled",
        ],
        ([t, _triples(a[:3], b[:3]), _triples(a[3:6], b[3:]), *a[6:]] for t, a, b in rows),
    )
    by_seed = trials[:, :, 6].mean(axis=0)
    print(f"\nThe forest's mean, by seed: {by_seed.min():.3f} to {by_seed.max():.3f}")
    tests = {
        "acc: trees with coalitions, less without": (3, 0),
        "acc_ONE: trees with coalitions, less without": (4, 1),
        "acc_ONE: forest, less trees": (6, 4),
        "acc_ONE: forest with coalitions, less pooled": (6, 7),
    }
    differences = {title: found[:, a] - found[:, b] for title, (a, b) in tests.items()}
    show(
        "Wilcoxon tests over the 13 settings",
        ["Difference", "Mean", "p"],
        ([t, f"{d.mean():+.3f}", f"{wilcoxon(d).pvalue:.4f}"] for t, d in differences.items()),
    )


def _splits(name: str) -> list[tuple[Dataset, Dataset]]:
    if name == "vehicle":
        return [split(dataset(frame(name)), 0.7, seed) for seed in range(SEEDS)]
    train, test = frame(f"{name}_train"), frame(f"{name}_test")
    both = dataset(pd.concat([train, test]), categorical=name == "soybean")
    return [(both.take(slice(len(train))), both.take(slice(len(train), None)))] * SEEDS


def _trial(train: Dataset, test: Dataset, count: int, seed: int) -> list[float]:
    order = stratified_order(train.y, seed)
    tables = [order[start::count] for start in range(count)]
    formed = form_coalitions([train.x[rows] for rows in tables], train.schema)
    unions = [np.concatenate([tables[index] for index in members]) for members in formed.members]

    def measures(groups: list[Ints], kind: EnsembleKind) -> list[float]:
        decisions = fit_ensemble(train, groups, kind, seed).vote(test.x).decisions
        hits, sizes = decisions[np.arange(len(test)), test.y], decisions.sum(axis=1)
        return [hits.mean(), (hits & (sizes == 1)).mean(), sizes.mean()]

    forests = [measures(groups, "forest")[1] for groups in (unions, [order])]
    return [*measures(tables, "trees"), *measures(unions, "trees"), *forests]


def _triples(ours: Floats, published: Floats) -> str:
    return "{:.3f} / {:.3f} / {:.2f} ({:.3f} / {:.3f} / {:.2f})".format(*ours, *published)
