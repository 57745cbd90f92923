"""The regions in which a subsystem departs furthest from its peers.

Every region of up to two conditions is tried. A greedy tree would miss a departure that shows
only where two features meet, as it does for swapped sensors.
"""

from collections.abc import Iterator, Sequence

import numpy as np

from cpsmon.analysis.data.dataset import Bools, Floats, Schema, usual_range
from cpsmon.analysis.evidence import Outcome
from cpsmon.analysis.relation.peer_model import PeerModel
from cpsmon.analysis.rules.outcomes import outcome
from cpsmon.analysis.rules.rule_sets import Condition, describe, legible

MOST_REGIONS = 3
_STANDARD_ERRORS = 3.5  # so many regions are tried that a smaller departure may be chance
_WORTH_A_CONDITION = 8.0  # squared standard errors that one more condition must add
_CUTS = 7  # of each feature
_FEWEST_ROWS = 10


def departing_regions(
    model: PeerModel, x: Floats, predicted: Floats, y: Floats, features: Sequence[int]
) -> list[Outcome]:
    """The regions of `features` in which the subsystem departs most, the strongest first.

    The peers' figure in each region is what the model predicts for the subsystem's own rows there.
    """
    schema, residual = model.coding.schema, _observed(predicted, y) - predicted
    conditions = list(_conditions(x, schema, features))
    met = np.array([np.ones(len(y), dtype=bool), *(c.holds(x, schema) for c in conditions)])
    columns = [1] if residual.shape[1] == 2 else np.argsort(-(residual**2).sum(axis=0))[:3].tolist()

    regions: list[Outcome] = []
    unexplained = np.ones(len(y), dtype=bool)
    while len(regions) < MOST_REGIONS:
        found = [(*_strongest(met, residual[:, c], unexplained), c) for c in columns]
        strength, pair, column = max(found)
        if strength < (_STANDARD_ERRORS + 0.5 * len(regions)) ** 2:
            break
        where = describe(conditions[index - 1] for index in pair if index)
        inside = met[list(pair)].all(axis=0)
        regions.append(_outcome(model, where, predicted[inside], y[inside], column))
        unexplained &= ~inside
    return regions


def overall(model: PeerModel, predicted: Floats, y: Floats) -> Outcome:
    """All the rows as one region, for the class that the subsystem has most in excess."""
    column = int((_observed(predicted, y) - predicted).sum(axis=0).argmax())
    return _outcome(model, describe([]), predicted, y, column)


def _observed(predicted: Floats, y: Floats) -> Floats:
    width = predicted.shape[1]
    return y[:, None] if width == 1 else (y[:, None] == np.arange(width)) * 1.0


def _outcome(model: PeerModel, where: str, predicted: Floats, y: Floats, column: int) -> Outcome:
    classes = model.coding.schema.classes
    mine, theirs = (float(each[:, column].mean()) for each in (_observed(predicted, y), predicted))
    return outcome(where, len(y), model.signal, classes[column] if classes else None, mine, theirs)


def _conditions(x: Floats, schema: Schema, features: Sequence[int]) -> Iterator[Condition]:
    for feature, column in ((schema.features[index], x[:, index]) for index in features):
        values = column[~np.isnan(column)]
        if feature.categories:
            counts = np.bincount(values.astype(np.intp), minlength=len(feature.categories))
            for code in np.argsort(-counts, kind="stable")[: 2 * _CUTS]:
                yield Condition(feature.name, "in", (feature.categories[code],))
        elif len(values):
            shares = np.arange(1, _CUTS + 1) / (_CUTS + 1)
            # The cuts are rounded as they will be shown, so that the figures match the text.
            quantiles = np.quantile(values, shares, method="lower")
            [low], [high] = usual_range(values[:, None])
            for cut in sorted({legible(quantile, high - low) for quantile in quantiles}):
                yield Condition(feature.name, "<=", cut)
                yield Condition(feature.name, ">", cut)


def _strongest(met: Bools, residual: Floats, among: Bools) -> tuple[float, tuple[int, int]]:
    """Find the region that departs most clearly.

    Returns its departure in standard errors, squared, and its two conditions as rows of `met`. Row
    0 is the condition that always holds.
    """
    inside = met[:, among].astype(np.float32)
    standard = (residual[among] / (np.sqrt((residual**2).mean()) + 1e-300)).astype(np.float32)
    rows = inside @ inside.T
    strength = ((inside * standard) @ inside.T) ** 2 / np.maximum(rows, 1)
    strength[rows < max(_FEWEST_ROWS, len(residual) / 20)] = 0
    conditioned = np.arange(len(met)) > 0
    merit = strength - _WORTH_A_CONDITION * (1.0 * conditioned[:, None] + conditioned)
    first, second = divmod(int(merit.argmax()), len(met))
    return float(strength[first, second]), (first, second)
