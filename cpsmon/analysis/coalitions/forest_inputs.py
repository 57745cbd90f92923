"""What a forest sees: the features without spikes, and the directions that part the classes.

A tree cuts along one feature at a time, and so follows a slanted boundary poorly. Fisher's linear
discriminants, as further features, let it cut along the slant.
"""

from dataclasses import dataclass
from typing import Self

import numpy as np
from numpy.typing import NDArray

from cpsmon.analysis.data.dataset import Dataset, Floats, Schema, usual_range

Singles = NDArray[np.float32]

_MOST_DIRECTIONS = 8
_MOST_COLUMNS = 200  # finding directions costs the cube of this
_SAMPLE = 4000
_RIDGE = 1e-3


@dataclass(frozen=True)
class ForestInputs:
    schema: Schema
    low: Singles
    high: Singles
    centre: Floats
    directions: Floats  # one column for each direction

    @classmethod
    def fit(cls, data: Dataset) -> Self:
        sample = data.take(slice(None, None, 1 + len(data) // _SAMPLE))
        columns = data.schema.indicators(sample.x).astype(float)
        # Spikes are clipped, because most random thresholds would fall between a spike and the
        # other readings, and split nothing useful.
        low, high = usual_range(columns)
        margin = np.where(high > low, 2 * (high - low), np.inf)
        largest = float(np.finfo(np.float32).max) / 2
        low = np.nan_to_num(low - margin, nan=-largest).clip(-largest, largest)
        high = np.nan_to_num(high + margin, nan=largest).clip(-largest, largest)
        columns = columns.clip(low, high)
        centre = np.nansum(columns, axis=0) / (~np.isnan(columns)).sum(axis=0).clip(1)
        members = sample.y[:, None] == np.unique(sample.y)
        directions = _discriminants(np.nan_to_num(columns - centre), members * 1.0)
        return cls(data.schema, low.astype(np.float32), high.astype(np.float32), centre, directions)

    def columns(self, x: Floats) -> Singles:
        plain = np.minimum(np.maximum(self.schema.indicators(x), self.low), self.high)
        centred = plain - self.centre
        centred[np.isnan(centred)] = 0
        slanted = (centred @ self.directions).clip(-1e6, 1e6)  # in standard deviations
        return np.concatenate([plain, slanted], axis=1, dtype=np.float32)


def _discriminants(centred: Floats, members: Floats) -> Floats:
    """Fisher's linear discriminants, one column each.

    Unlike scikit-learn's, they exist for constant columns and for classes of one row.
    """
    rows, width = centred.shape
    count = min(members.shape[1] - 1, width - 1, _MOST_DIRECTIONS)
    if count < 1 or width > _MOST_COLUMNS:
        return np.empty((width, 0))
    spread = centred.std(axis=0)
    scale = np.divide(1, spread, out=np.zeros(width), where=spread > 1e-30)
    standard = centred * scale
    variances, axes = np.linalg.eigh(standard.T @ standard / rows)
    whitening = axes / np.sqrt(variances + _RIDGE)
    class_means = members.T @ standard / np.sqrt(members.sum(axis=0))[:, None]
    widest = np.linalg.svd(class_means @ whitening, full_matrices=False).Vh[:count]
    directions: Floats = scale[:, None] * (whitening @ widest.T)
    return directions
