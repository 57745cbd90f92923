"""From a Parquet file to its table. The fields of a struct become columns with dotted names."""

import os
from collections import defaultdict
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path
from typing import Any

import numpy as np
import pandas as pd
from arro3.core import (
    Array,
    DataType,
    RecordBatch,
    dictionary_dictionary,
    dictionary_indices,
    struct_field,
)
from arro3.io import read_parquet
from numpy.typing import NDArray

from cpsmon.analysis.data.dataset import Floats
from cpsmon.errors import InputError
from cpsmon.ingest.tables import text
from cpsmon.ingest.tables.table import Cells, Table, as_cell

_MOST_CELLS = 200_000_000
_ROWS_AT_ONCE = 65_536
_UNNAMED_INDEX = "__index_level_"  # how pandas names an index that had no name
_STANDARD_ERROR = 2


def read_parquet_table(path: Path) -> Table:
    content = text.read_bytes(path, text.MOST_STREAMED)
    parts: dict[str, list[Array]] = defaultdict(list)
    rows = 0
    with _failures_explained(path):
        for batch in read_parquet(content, batch_size=_ROWS_AT_ONCE):
            rows += batch.num_rows
            for name, column in _columns_of(batch, path).items():
                parts[name].append(column)
            if rows * len(parts) > _MOST_CELLS:
                raise text.too_large(path, f"{_MOST_CELLS:,} cells")
        columns = {name.strip(): _cells(parts.pop(name)) for name in list(parts)}
    return Table(path, columns, np.arange(1, rows + 1))


@contextmanager
def _failures_explained(path: Path) -> Iterator[None]:
    """The reader raises a plain Exception for some damage, and has a Rust panic for the rest.

    A panic is no Exception, and prints a backtrace past `sys.stderr`, so that is hidden meanwhile.
    """
    shown = os.dup(_STANDARD_ERROR)
    try:
        with Path(os.devnull).open("wb") as nowhere:
            os.dup2(nowhere.fileno(), _STANDARD_ERROR)
        yield
    except (InputError, KeyboardInterrupt, SystemExit, MemoryError):
        raise
    except BaseException as error:
        cause = str(error).rpartition("`Err` value: ")[2]
        raise InputError(f"{path} is not a readable Parquet file: {cause}") from None
    finally:
        os.dup2(shown, _STANDARD_ERROR)
        os.close(shown)


def _columns_of(batch: RecordBatch, path: Path) -> dict[str, Array]:
    columns: dict[str, Array] = {}
    for title, column in zip(batch.column_names, batch.columns, strict=True):
        for name, values in _flattened(title, column):
            if name in columns:
                raise InputError(f"{path}: two columns are named {name!r}")
            if not name.startswith(_UNNAMED_INDEX):
                columns[name] = values
    return columns


def _flattened(title: str, column: Array) -> Iterator[tuple[str, Array]]:
    if not DataType.is_struct(column.type):
        yield title, column
        return
    for place, field in enumerate(column.type.fields):
        values = struct_field(column, place)
        if column.null_count and not field.nullable:  # it holds a zero where its struct is null
            rows = [None if whole is None else row for row, whole in enumerate(column.to_pylist())]
            values = values.take(Array(rows, DataType.int32()))
        yield f"{title}.{field.name}", values


def _cells(parts: list[Array]) -> Cells:
    joined = np.concatenate(list(map(_values, parts)))
    return pd.Series(joined, dtype=joined.dtype, copy=False)


def _values(column: Array) -> NDArray[Any]:
    kind = column.type
    if DataType.is_float32(kind):  # through text, so that 0.1 stays 0.1
        return _floats(column.cast(DataType.string()).cast(DataType.float64()))
    if DataType.is_floating(kind):
        return _floats(column.cast(DataType.float64()))
    if DataType.is_nested(kind) or DataType.is_duration(kind):
        return np.full(len(column), np.nan)
    if DataType.is_boolean(kind):
        column = column.cast(DataType.string())
    if not DataType.is_dictionary(kind):  # so that each distinct value becomes an object only once
        column = column.cast(DataType.dictionary(DataType.int32(), column.type))
    cells = np.array([*map(as_cell, dictionary_dictionary(column).to_pylist()), None], dtype=object)
    return np.asarray(cells[np.nan_to_num(_floats(dictionary_indices(column)), nan=-1).astype(int)])


def _floats(column: Array) -> Floats:
    """A null becomes NaN. The reader's own conversion refuses a column with nulls."""
    return np.asarray(column.to_pylist() if column.null_count else column.to_numpy(), dtype=float)
