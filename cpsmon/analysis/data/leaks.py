"""Features that give the target away, so that a tree learns nothing else."""

import numpy as np

from cpsmon.analysis.data.dataset import Dataset

_FEWEST_ROWS_OF_OTHER_CLASSES = 30


def leaking_features(data: Dataset) -> list[str]:
    """The features that alone determine the class, up to a rare exception."""
    leaks = []
    for feature, column in zip(data.schema.features, data.x.T, strict=True):
        present = ~np.isnan(column)
        y = data.y[present]
        counts = np.bincount(y, minlength=len(data.schema.classes))
        others = len(y) - counts.max()
        if others < _FEWEST_ROWS_OF_OTHER_CLASSES or len(y) < len(data) / 2:
            continue
        values, value = np.unique(column[present], return_inverse=True)
        table = np.zeros((len(values), len(counts)), dtype=int)
        np.add.at(table, (value, y), 1)
        exceptions = len(y) - table.max(axis=1).sum()
        if feature.categories is None:  # each class may take two ranges of the feature
            changes = np.count_nonzero(np.diff(table.argmax(axis=1)))
            exceptions += max(0, changes - 2 * np.count_nonzero(counts))
        if exceptions <= 0.01 * others:
            leaks.append(feature.name)
    return leaks
