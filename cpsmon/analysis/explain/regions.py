"""The regions in which a subsystem departs furthest from its peers.

Every region of up to two conditions is tried. A greedy tree would miss a departure that shows
only where two features meet, as it does for swapped sensors.
"""

from collections.abc import Iterator

import numpy as np

from cpsmon.analysis.data.dataset import Bools, Floats, Ints, Schema, usual_range
from cpsmon.analysis.data.pool import Pool
from cpsmon.analysis.evidence import Outcome
from cpsmon.analysis.relation.peer_model import Expectation
from cpsmon.analysis.rules.outcomes import outcome
from cpsmon.analysis.rules.rule_sets import Condition, describe, legible

MOST_REGIONS = 3
_STANDARD_ERRORS = 3.5  # among so many regions, less than this is chance
_WORTH_A_CONDITION = 8.0  # squared standard errors that one more condition must add
_MOST_CONDITIONS = 400
_MOST_ROWS = 2000
_FEWEST_ROWS = 10


def departing_regions(
    pool: Pool, expectation: Expectation, own: Ints, peers: Ints, target: str
) -> list[Outcome]:
    """The peers' figure is for the subsystem's own inputs: it is the peer model's prediction,
    corrected by that model's error on the peers in the region."""
    schema, own = pool.data.schema, own[-_MOST_ROWS:]
    x, residual = pool.data.x[own], expectation.residual[own]
    conditions = list(_conditions(x, schema))
    met = np.array([np.ones(len(own), dtype=bool), *(c.holds(x, schema) for c in conditions)])
    columns = [1] if residual.shape[1] == 2 else np.argsort(-(residual**2).sum(axis=0))[:3].tolist()

    regions: list[Outcome] = []
    unexplained = np.ones(len(own), dtype=bool)
    while len(regions) < MOST_REGIONS:
        found = [(*_strongest(met, residual[:, c], unexplained), c) for c in columns]
        strength, pair, column = max(found)
        if strength < (_STANDARD_ERRORS + 0.5 * len(regions)) ** 2:
            break
        chosen = [conditions[index - 1] for index in pair if index]
        inside, others = met[list(pair)].all(axis=0), peers
        for condition in chosen:
            others = others[condition.holds(pool.data.x[others], schema)]
        bias = expectation.residual[others, column].mean() if len(others) >= 20 else 0.0
        mine = float(expectation.observed[own[inside], column].mean())
        theirs = float(mine - residual[inside, column].mean() + bias)
        decision = schema.classes[column] if pool.quantity is None else None
        theirs = min(max(theirs, 0.0), 1.0) if decision else theirs
        regions.append(outcome(describe(chosen), int(inside.sum()), target, decision, mine, theirs))
        unexplained &= ~inside
    return regions


def _conditions(x: Floats, schema: Schema) -> Iterator[Condition]:
    cuts = int(np.clip(_MOST_CONDITIONS // (2 * len(schema.features)), 1, 7))
    for feature, column in zip(schema.features, x.T, strict=True):
        values = column[~np.isnan(column)]
        if feature.categories:
            counts = np.bincount(values.astype(np.intp), minlength=len(feature.categories))
            for code in np.argsort(-counts, kind="stable")[: 2 * cuts]:
                yield Condition(feature.name, "in", (feature.categories[code],))
        elif len(values):
            shares = np.arange(1, cuts + 1) / (cuts + 1)
            # Rounded as they will be shown, so that the figures hold for the text.
            quantiles = np.quantile(values, shares, method="lower")
            [low], [high] = usual_range(values[:, None])
            for cut in sorted({legible(quantile, high - low) for quantile in quantiles}):
                yield Condition(feature.name, "<=", cut)
                yield Condition(feature.name, ">", cut)


def _strongest(met: Bools, residual: Floats, among: Bools) -> tuple[float, tuple[int, int]]:
    """The squared standard errors of the best region, and its two rows of `met`; 0 is "always"."""
    inside = met[:, among].astype(np.float32)
    standard = (residual[among] / (np.sqrt((residual**2).mean()) + 1e-300)).astype(np.float32)
    rows = inside @ inside.T
    strength = ((inside * standard) @ inside.T) ** 2 / np.maximum(rows, 1)
    strength[rows < max(_FEWEST_ROWS, len(residual) / 20)] = 0
    conditioned = np.arange(len(met)) > 0
    merit = strength - _WORTH_A_CONDITION * (1.0 * conditioned[:, None] + conditioned)
    first, second = divmod(int(merit.argmax()), len(met))
    return float(strength[first, second]), (first, second)
