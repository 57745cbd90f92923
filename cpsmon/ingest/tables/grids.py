"""From a sheet of cells to its table, without titles above it and empty rows or notes within it."""

import logging
import re
from array import array
from collections import Counter, defaultdict
from collections.abc import Iterator, Sequence
from itertools import chain, islice, zip_longest
from pathlib import Path
from typing import Any

import numpy as np
import pandas as pd

from cpsmon.errors import InputError
from cpsmon.ingest.tables.header import ANNOTATIONS, HEADER_WITHIN, filled, find_header, title
from cpsmon.ingest.tables.packed_text import TEXT
from cpsmon.ingest.tables.table import Cells, Table

Line = tuple[int, list[Any]]  # its number in the file, and its cells

_log = logging.getLogger(__name__)
_RULE = re.compile(r"[-=_*\s]*")
_CELLS_AT_ONCE = 30_000
_OF_THE_QUERY = ("result", "table", "_start", "_stop")  # InfluxDB's columns that are no data


def table_from(path: Path, grid: Iterator[Line], known: str | None, delimiter: str = "") -> Table:
    """With a `delimiter`, all cells are text."""
    top = list(islice(grid, HEADER_WITHIN))
    if not top:
        raise InputError(f"{path} has no rows")
    last, titles = find_header([row for _, row in top], known)
    header, lines, nameless = top[last][1], array("i"), set[int]()
    _check_titles(path, top[last][0], titles)
    parts: dict[str, list[Cells]] = defaultdict(list)
    rows: list[list[Any]] = []

    def pack() -> None:
        index = pd.RangeIndex(len(lines) - len(rows), len(lines))
        for number, (name, *cells) in enumerate(zip_longest(titles, *rows), 1):
            if name:
                parts[name].append(pd.Series(cells, index, dtype=TEXT if delimiter else object))
            elif any(map(title, cells)):
                nameless.add(number)
        rows.clear()

    annotated = False
    for line, row in chain(top[last + 1 :], grid):
        if row and row[0] in ANNOTATIONS:
            annotated = True
        elif row == header or _is_filler(row, titles):
            annotated = False
        elif annotated:  # each table of a query has a header of its own
            pack()
            header, titles, annotated = row, list(map(title, row)), False
        elif len(row) > len(titles) and filled(row[len(titles) :]):
            raise InputError(
                f"{path}, line {line}: {len(row)} cells under a header of {len(titles)}; "
                f"quote each cell that holds {delimiter!r}"
            )
        else:
            rows.append(row)
            lines.append(line)
            if len(rows) * len(titles) >= max(_CELLS_AT_ONCE, 500 * len(titles)):
                pack()
    pack()
    for number in sorted(nameless):
        _log.warning("%s: left out column %d, which has no name", path, number)
    unwanted = _OF_THE_QUERY if {"result", "table", "_time"} <= {*parts} else ()
    # Each column's parts are freed as it is joined, so that the table is never held twice.
    columns = {
        name: pd.concat(parts.pop(name)).reindex(pd.RangeIndex(len(lines)))
        for name in list(parts)
        if name not in unwanted
    }
    return Table(path, columns, np.asarray(lines), delimiter)


def _check_titles(path: Path, line: int, titles: list[str]) -> None:
    for name, count in Counter(filter(None, titles)).items():
        if count > 1:
            raise InputError(f"{path}, line {line}: two columns are named {name!r}")


def _is_filler(row: Sequence[Any], titles: list[str]) -> bool:
    """Whether the row is empty, a ruled line or a comment."""
    first = str(row[0]) if row else ""
    if first[:1].isalnum():
        return False
    if first.startswith("#") and (len(row) < len(titles) or filled(row) == 1):
        return True
    return all(_RULE.fullmatch(str(cell)) for cell in row)
