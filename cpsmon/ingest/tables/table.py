"""A table as its file has it, and the search for its header among the rows above the data."""

import logging
import re
import unicodedata
from collections import Counter
from collections.abc import Iterable, Sequence
from dataclasses import dataclass, field
from itertools import zip_longest
from pathlib import Path
from typing import Any

from cpsmon.errors import InputError, suggestion

HEADER_WITHIN = 100  # rows from the top

_log = logging.getLogger(__name__)
_RULE = re.compile(r"[-=_*\s]*")


@dataclass
class Table:
    path: Path
    columns: dict[str, list[Any]]  # each cell is text, a number, a boolean or None
    lines: list[int]  # where each row stands in the file
    delimiter: str = ""

    _spelled: set[str] = field(default_factory=set, init=False)

    def where(self, row: int) -> str:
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
            raise InputError(f"{self.path} has no column {name!r}{hint}")

    def skip(self, rows: Iterable[int], why: str) -> None:
        """Leave rows out, and say so."""
        if skipped := set(rows):
            more = f", and {len(skipped) - 1:,} more" if len(skipped) > 1 else ""
            told = f"{self.where(min(skipped))}: skipped a row {why}{more}"
            _log.warning("%s", told, extra={"skipped": len(skipped)})
            for cells in (self.lines, *self.columns.values()):
                cells[:] = [cell for row, cell in enumerate(cells) if row not in skipped]


def plain(name: str) -> str:
    """A column's name without the differences that come from typing it.

    >>> plain(" Motor Temp") == plain("motor_temp")
    True
    """
    return re.sub(r"[\s_]", "", unicodedata.normalize("NFKC", name).casefold())


def _filled(row: Sequence[Any]) -> int:
    return sum(cell is not None and str(cell).strip() != "" for cell in row)


def header_naming(name: str | None, grid: Sequence[Sequence[Any]]) -> int | None:
    """The first row that holds `name` and is wide enough not to be a note above the table."""
    top = grid[:HEADER_WITHIN]
    widest = max(map(_filled, top), default=0)
    for index, row in enumerate(top):
        wide = _filled(row) >= max(2, min(widest, 3), widest / 2)
        if name and wide and plain(name) in (plain(_title(cell)) for cell in row):
            return index
    return None


def table_from(
    path: Path, grid: list[list[Any]], lines: list[int], known: str | None, delimiter: str = ""
) -> Table:
    """The table in a sheet of cells, without titles above it and empty rows or notes within it."""
    start = header_naming(known, grid)
    if start is None:
        widths = [_filled(row[1:]) for row in grid[:HEADER_WITHIN]]  # a row number has no title
        start = widths.index(max(widths)) if widths else 0
    titles = [_title(cell) for cell in grid[start]] if grid else []
    kept = [index for index in range(start + 1, len(grid)) if not _is_filler(grid[index], titles)]
    for index in kept:
        if len(grid[index]) > len(titles) and _filled(grid[index][len(titles) :]):
            raise InputError(
                f"{path}, line {lines[index]}: {len(grid[index])} cells under a header of "
                f"{len(titles)}; quote each cell that holds {delimiter!r}"
            )
    for title, count in Counter(filter(None, titles)).items():
        if count > 1:
            raise InputError(f"{path}, line {lines[start]}: two columns are named {title!r}")
    cells = zip_longest(titles, *(grid[index] for index in kept))
    columns = {}
    for number, (title, *column) in enumerate(cells, 1):
        if title:
            columns[title] = column
        elif _filled(column):
            _log.warning("%s: left out column %d, which has no name", path, number)
    return Table(path, columns, [lines[index] for index in kept], delimiter)


def _title(cell: Any) -> str:
    if isinstance(cell, float) and cell.is_integer():
        cell = int(cell)
    return "" if cell is None else str(cell).strip()


def _is_filler(row: Sequence[Any], titles: list[str]) -> bool:
    """Whether the row is empty, a ruled line or a comment."""
    first = str(row[0]) if row else ""
    if first.startswith("#") and (len(row) < len(titles) or _filled(row) == 1):
        return True
    return not first[-1:].isalnum() and all(_RULE.fullmatch(str(cell)) for cell in row)
