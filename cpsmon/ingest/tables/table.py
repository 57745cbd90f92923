"""A table as its file has it. Columns are packed, so that millions of cells fit into memory."""

import logging
import re
import unicodedata
from collections.abc import Callable, Iterable, Iterator
from dataclasses import dataclass, field
from datetime import date, time
from decimal import Decimal
from pathlib import Path
from typing import TYPE_CHECKING, Any, TypeAlias

import numpy as np
import pandas as pd

from cpsmon.analysis.data.dataset import Ints
from cpsmon.analysis.data.values import reading
from cpsmon.errors import InputError, suggestion
from cpsmon.ingest.tables.packed_text import PackedText

if TYPE_CHECKING:
    Cells: TypeAlias = pd.Series[Any]
else:
    Cells = pd.Series

_log = logging.getLogger(__name__)
_CELLS_AT_ONCE = 100_000
_FIRST_LOOK = 100  # cells


class NoSuchColumn(InputError):
    pass


@dataclass
class Table:
    path: Path
    # Each cell is text, a number or missing. A column's index holds the numbers of its rows.
    columns: dict[str, Cells]
    lines: Ints  # where each row stands in the file
    delimiter: str = ""
    units: dict[str, str] = field(default_factory=dict)  # of columns whose cells named one

    _spelled: set[str] = field(default_factory=set, init=False)

    def __len__(self) -> int:
        return max(map(len, self.columns.values()), default=0)

    def where(self, row: Any) -> str:
        return f"{self.path}, line {self.lines[row]}"

    def adopt(self, name: str) -> bool:
        """Spell the column that `name` means as `name`. False if there is no such column."""
        if name not in self.columns:
            alike = [other for other in self.columns if plain(other) == plain(name)]
            if len(alike) != 1 or alike[0] in self._spelled:
                return False
            self.columns = {
                name if other == alike[0] else other: cells for other, cells in self.columns.items()
            }
        self._spelled.add(name)
        return True

    def require(self, name: str) -> None:
        if not self.adopt(name):
            listed = ", ".join(list(self.columns)[:30])
            hint = suggestion(name, self.columns) or f"; its columns are {listed}"
            raise NoSuchColumn(f"{self.path} has no column {name!r}{hint}")

    def skip(self, rows: Iterable[int], why: str) -> None:
        """Leave rows out, and say so."""
        if skipped := sorted(set(rows)):
            more = f", and {len(skipped) - 1:,} more" if len(skipped) > 1 else ""
            told = f"{self.where(skipped[0])}: skipped a row {why}{more}"
            _log.warning("%s", told, extra={"skipped": len(skipped)})
            for name, cells in self.columns.items():
                self.columns[name] = cells[~cells.index.isin(skipped)]


def plain(name: str) -> str:
    """A column's name without the differences that come from typing it.

    >>> plain(" Motor Temp") == plain("motor_temp") == plain("# motor temp")
    True
    """
    return re.sub(r"^#(?=\s)|[\s_]", "", unicodedata.normalize("NFKC", name).casefold())


def as_cell(value: object) -> Any:
    """A value from a format that has types, as text, a number or None."""
    if isinstance(value, bool):
        return reading(value)
    if isinstance(value, str | int | float):
        return value
    if isinstance(value, date | time):
        return value.isoformat()
    return float(value) if isinstance(value, Decimal) else None


def slices(cells: Cells) -> Iterator[Cells]:
    """The column in parts that are small enough to hold as Python objects."""
    for start in range(0, len(cells) or 1, _CELLS_AT_ONCE):
        yield cells.iloc[start : start + _CELLS_AT_ONCE]


def _coded(cells: Cells) -> tuple[Ints, list[Any]]:
    """Each cell's place among the distinct values, or -1 if it is missing; and those values."""
    if isinstance(cells.array, PackedText):
        return cells.array.coded()
    codes, values = pd.factorize(cells)
    return codes, values.tolist()


def distinct(cells: Cells) -> Iterator[Any]:
    """The cells that are not missing, in their order and with few repeats."""
    # Most callers have their answer after a few cells, so those come before a slice is unpacked.
    yield from (first := _coded(cells.iloc[:_FIRST_LOOK])[1])
    for number, part in enumerate(slices(cells)):
        yield from _coded(part)[1][0 if number else len(first) :]


def each(cells: Cells, read: Callable[[Any], Any]) -> Cells:
    """`read` of every cell that is not missing. Floats and None are packed as floats."""
    parts = []
    for part in slices(cells):
        codes, values = _coded(part)
        found = [*map(read, values), None]
        numeric = {*map(type, found)} <= {float, type(None)}
        parts.append(np.array(found, dtype=float if numeric else object)[codes])
    joined = np.concatenate(parts)
    return pd.Series(joined, cells.index, dtype=joined.dtype, copy=False)


def is_text(cells: Cells) -> Cells:
    if cells.dtype.kind == "f":
        return pd.Series(False, cells.index)
    return each(cells, lambda cell: float(type(cell) is str)) == 1


def first_row(cells: Cells, cell: Any) -> Any:
    return cells.isin([cell]).idxmax()
