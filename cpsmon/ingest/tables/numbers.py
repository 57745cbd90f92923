"""Numbers as spreadsheets write them: decimal commas, grouped thousands, a unit in every cell.

A cell such as `1,234` is read as its column, or else its file, shows that it must be. Where nothing
shows it, that is an error.
"""

import logging
import math
import re
from collections.abc import Collection
from typing import Any

from cpsmon.analysis.data.values import reading
from cpsmon.errors import InputError
from cpsmon.ingest.tables.table import Table

_log = logging.getLogger(__name__)

_GAPS = " '\u2019\u00a0\u202f"
_OTHER = {".": ",", ",": "."}
_NUMBER = {
    mark: re.compile(
        rf"[-+\u2212]?(?=[{mark}]?\d)([1-9]\d{{0,2}}([{other}{_GAPS}]\d{{3}})+|\d*)"
        rf"([{mark}]\d*)?([eE][-+]?\d+)?"
    )
    for mark, other in _OTHER.items()
}
_TO_PYTHON = {
    mark: str.maketrans(f"{mark}\u2212", ".-", other + _GAPS) for mark, other in _OTHER.items()
}
_FULL_WIDTH = {ord(character) + 0xFEE0: character for character in "+,-.0123456789"}
_WITH_UNIT = re.compile(r"([-+\u2212]?[\d.,]{1,40})(\s[^\d\s]\S*|\s?[%°][CF]?)")


def read_numbers(table: Table, decimal: str | None, used: Collection[str]) -> None:
    """Turn the cells of every column into numbers, booleans, trimmed text or None.

    Only a `used` column can be ambiguous enough to stop the reading.
    """
    columns = {name: _without_unit(cells) for name, cells in table.columns.items()}
    evidence = {name: _evidence(cells) for name, cells in columns.items()}
    shown = {mark for mark, _ in evidence.values() if mark}
    for name, cells in columns.items():
        mark, doubtful = evidence[name]
        mark = decimal or mark or (next(iter(shown)) if len(shown) == 1 else None)
        if mark is None and doubtful is not None and name in used:
            cell = cells[doubtful]
            if "," in cell or "," in shown or table.delimiter == ";":
                raise InputError(
                    f"{table.where(doubtful)}: {cell!r} in column {name!r} may have a decimal mark "
                    "or grouped thousands; say which with --decimal comma or --decimal point"
                )
        table.columns[name] = _convert(cells, mark or ".")


def _without_unit(cells: list[Any]) -> list[Any]:
    bare, units = [], set()
    for cell in cells:
        found = _WITH_UNIT.fullmatch(cell.strip()) if isinstance(cell, str) else None
        if found:
            units.add(found[2].strip())
        elif (value := reading(cell)) == value:
            return cells
        bare.append(found[1] if found else None)
    return bare if len(units) == 1 else cells


def _evidence(cells: list[Any]) -> tuple[str | None, int | None]:
    """The decimal mark that some cell proves, or else the first row that reads both ways."""
    doubtful = None
    for row, cell in enumerate(cells):
        if isinstance(cell, str) and ("." in cell or "," in cell):
            marks = [mark for mark, number in _NUMBER.items() if number.fullmatch(cell.strip())]
            if len(marks) == 1:
                return marks[0], None
            if marks and doubtful is None:
                doubtful = row
    return None, doubtful


def _convert(cells: list[Any], mark: str) -> list[Any]:
    try:
        if mark == "." and "_" not in "".join(cells):  # the usual column, at float()'s speed
            numbers = [float(cell) if cell else math.nan for cell in cells]
            return [number if math.isfinite(number) else None for number in numbers]
    except (TypeError, ValueError):
        pass
    read = {cell: _read_text(cell, mark) for cell in set(cells) if isinstance(cell, str)}
    return [read[cell] if isinstance(cell, str) else _read_typed(cell) for cell in cells]


def _read_text(cell: str, mark: str) -> Any:
    text = cell.strip().translate(_FULL_WIDTH)
    if text.endswith("-") and ("." in text or "," in text):  # as SAP writes it; 1- may be a grade
        text = f"-{text[:-1]}"
    for candidate in (mark, _OTHER[mark]):
        if _NUMBER[candidate].fullmatch(text):
            return _read_typed(float(text.translate(_TO_PYTHON[candidate])))
    value = reading(cell)
    return value if value == value else None


def _read_typed(cell: Any) -> Any:
    if isinstance(cell, bool):
        return reading(cell)
    return float(cell) if cell is not None and math.isfinite(cell) else None


def numeric_columns(table: Table, names: Collection[str]) -> dict[str, list[int]]:
    """Those of `names` that hold more numbers than text, each with the rows where it has text."""
    found = {}
    for name in names:
        cells = table.columns[name]
        texts = [row for row, cell in enumerate(cells) if type(cell) is str]
        if len(cells) - cells.count(None) > 2 * len(texts):
            found[name] = texts
    return found


def warn_of_text(table: Table, names: Collection[str]) -> None:
    for name, rows in numeric_columns(table, names).items():
        if rows:
            _log.warning(
                "%s: %r in column %r is not a number, and counts as missing (%d such in all); "
                "if the column holds categories, name it in --categorical",
                *(table.where(rows[0]), table.columns[name][rows[0]][:40], name, len(rows)),
            )
