"""From a pandas table to a `Dataset`."""

from collections.abc import Collection, Iterable

import numpy as np
import pandas as pd
from numpy.typing import ArrayLike

from cpsmon.analysis.data.dataset import Dataset, Feature, Floats, Schema
from cpsmon.analysis.data.values import LARGEST_READING, label, natural_order, reading
from cpsmon.errors import InputError, suggestion


def as_frame(table: pd.DataFrame | ArrayLike) -> pd.DataFrame:
    """An array's columns are named x0, x1 and so on, as scikit-learn names them."""
    if isinstance(table, pd.DataFrame):
        return table
    return pd.DataFrame(np.asarray(table)).add_prefix("x")


def dataset_from(
    features: pd.DataFrame, target: Iterable[object], categorical: Collection[str] = ()
) -> Dataset:
    """Encode a table, without the rows that lack a target.

    A feature is categorical if it is named in `categorical`, has pandas' category type, or holds
    more text than numbers. Text among numbers is a missing value.
    """
    values = np.asarray(target)
    if values.ndim > 1:
        raise InputError(f"the target is one value a row, not an array of shape {values.shape}")
    labels = [label(value) for value in values.tolist()]
    if len(labels) != len(features):
        raise InputError(f"the table has {len(features)} rows but {len(labels)} targets")
    classes = _distinct(labels)
    if not classes:
        raise InputError("no row has a target")
    schema = Schema(
        tuple(_feature(str(name), column, categorical) for name, column in features.items()),
        classes,
    )
    codes = _codes(labels, classes)
    labelled = ~np.isnan(codes)
    return Dataset(schema, encode(features, schema)[labelled], codes[labelled].astype(np.intp))


def encode(features: pd.DataFrame, schema: Schema) -> Floats:
    """The table's columns as `schema` codes them. An unknown category is a missing value."""
    columns = {str(name): column for name, column in features.items()}
    x = np.empty((len(features), len(schema.features)))
    for index, feature in enumerate(schema.features):
        if feature.name not in columns:
            hint = suggestion(feature.name, columns)
            raise InputError(f"the table has no column {feature.name!r}{hint}")
        column = columns[feature.name]
        if feature.categories is not None:
            x[:, index] = _codes([label(value) for value in column.tolist()], feature.categories)
        elif pd.api.types.is_numeric_dtype(column):
            x[:, index] = column.to_numpy(dtype=float, na_value=np.nan)
        else:
            readings = map(reading, column.tolist())
            x[:, index] = [np.nan if isinstance(value, str) else value for value in readings]
    x[np.abs(x) >= LARGEST_READING] = np.nan
    return x


def _feature(name: str, column: "pd.Series[float]", categorical: Collection[str]) -> Feature:
    declared = name in categorical or isinstance(column.dtype, pd.CategoricalDtype)
    if not declared:
        if pd.api.types.is_numeric_dtype(column):
            return Feature(name)
        readings = [reading(value) for value in column.tolist()]
        texts = sum(isinstance(value, str) for value in readings)
        numbers = sum(value == value for value in readings) - texts
        if numbers > texts:
            return Feature(name)
    return Feature(name, _distinct(map(label, column.tolist())) or None)


def _distinct(labels: Iterable[str | None]) -> tuple[str, ...]:
    return tuple(sorted({name for name in labels if name is not None}, key=natural_order))


def _codes(labels: Iterable[str | None], names: tuple[str, ...]) -> Floats:
    code: dict[str | None, int] = {name: index for index, name in enumerate(names)}
    return np.array([code.get(name, np.nan) for name in labels], dtype=float)
