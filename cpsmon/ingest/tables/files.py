"""From a file to its table. The name's ending gives the format; a reader loads when it is used."""

import csv
import io
from collections import Counter
from collections.abc import Iterator
from itertools import chain, islice
from pathlib import Path
from typing import Any

import numpy as np
import pandas as pd

from cpsmon.config.limits import Limits
from cpsmon.errors import InputError, Rejected, suggestion
from cpsmon.ingest.json_text import flatten, parse_json
from cpsmon.ingest.tables import text
from cpsmon.ingest.tables.grids import Line, table_from
from cpsmon.ingest.tables.header import HEADER_WITHIN, header_naming
from cpsmon.ingest.tables.options import FileOptions
from cpsmon.ingest.tables.packed_text import TEXT
from cpsmon.ingest.tables.table import Cells, Table, as_cell

_DELIMITERS = "\t;|,"  # the comma last, since it also stands inside numbers
_RECORDS_AT_ONCE = 20_000


def read_table(path: Path, options: FileOptions, known: str | None = None) -> Table:
    """`known` is the name of one column, by which the header and the sheet are recognised."""
    lines = text.read_lines(path, options.encoding, options.opener)
    match text.unzipped(path).suffix.lower():
        case ".parquet" | ".pq":
            from cpsmon.ingest.tables.parquet import read_parquet_table

            table = read_parquet_table(path)
        case ".xlsx" | ".xlsm" | ".xls" | ".ods":
            table = _read_workbook(path, text.read_bytes(path), options.sheet, known)
        case ".jsonl" | ".ndjson" | ".json":
            table = _read_json(path, _records(path, lines, options.encoding))
        case _:
            top = list(islice(lines, HEADER_WITHIN))
            delimiter = _delimiter(top, known)
            table = table_from(path, _split(path, chain(top, lines), delimiter), known, delimiter)
    if not table:
        raise InputError(f"{path} has no rows")
    return table


def _split(path: Path, lines: Iterator[str], delimiter: str) -> Iterator[Line]:
    # A space after a closing quote is harmless, but a quote left open would swallow rows.
    trimmed = (line.rstrip(" \r\n") + "\n" for line in lines)
    reader = csv.reader(trimmed, delimiter=delimiter, skipinitialspace=True, strict=True)
    number = 1
    try:
        for row in reader:
            yield number, row
            number = reader.line_num + 1
    except csv.Error as error:
        raise InputError(f"{path}, line {number}: {error}; check its quotes") from None


def _delimiter(lines: list[str], known: str | None) -> str:
    """The delimiter with which a header names `known`, or else the first that splits most lines."""
    top = [line[: csv.field_size_limit()] for line in lines if line.strip()]
    grids = {
        delimiter: [
            next(csv.reader([line], delimiter=delimiter, skipinitialspace=True)) for line in top
        ]
        for delimiter in _DELIMITERS
    }
    for delimiter, grid in grids.items():
        if header_naming(known, grid) is not None:
            return delimiter
    for delimiter, grid in grids.items():
        if grid and Counter(map(len, grid)).most_common(1)[0][0] > 1:
            return delimiter
    return ","


def _records(
    path: Path, lines: Iterator[str], encoding: str | None
) -> Iterator[tuple[int, dict[str, Any]]]:
    """The records of JSON Lines, or of one array of objects, each with the number of its line."""
    limits, is_first = Limits(message_bytes=4 * text.MOST_AT_ONCE), True
    for number, line in enumerate(lines, 1):
        if not line.strip():
            continue
        whole, is_first = is_first and line.lstrip().startswith("["), False
        content = text.read_text(path, encoding) if whole else line
        try:
            document = parse_json(content.encode(errors="replace"), limits)
            for record in document if isinstance(document, list) else [document]:
                if not isinstance(record, dict):
                    raise Rejected("not_a_row", "a row must be a JSON object")
                yield number, {name: as_cell(value) for name, value in flatten(record).items()}
        except Rejected as error:
            raise InputError(f"{path}, line {number}: {error}") from None
        if whole:
            return


def _read_json(path: Path, records: Iterator[tuple[int, dict[str, Any]]]) -> Table:
    parts, lines = [pd.DataFrame()], [np.zeros(0, dtype=int)]
    while some := list(islice(records, _RECORDS_AT_ONCE)):
        part = pd.DataFrame([record for _, record in some], dtype=object)
        parts.append(pd.DataFrame({name: _packed(cells) for name, cells in part.items()}))
        lines.append(np.array([line for line, _ in some]))
    whole = pd.concat(parts[1:] or parts, ignore_index=True)
    return Table(path, {str(name): cells for name, cells in whole.items()}, np.concatenate(lines))


def _packed(cells: Cells) -> Cells:
    kind = pd.api.types.infer_dtype(cells)
    return cells.astype(TEXT if kind == "string" else float if kind == "floating" else object)


def _read_workbook(path: Path, content: bytes, sheet: str | None, known: str | None) -> Table:
    from python_calamine import CalamineError, CalamineWorkbook

    try:
        book = CalamineWorkbook.from_filelike(io.BytesIO(content))
        if sheet is not None and sheet not in book.sheet_names:
            raise InputError(f"{path} has no sheet {sheet!r}{suggestion(sheet, book.sheet_names)}")
        grids = {
            name: grid
            for name in (book.sheet_names if sheet is None else [sheet])
            if (grid := book.get_sheet_by_name(name).to_python(skip_empty_area=False))
        }
    except CalamineError as error:
        raise InputError(f"{path} is not a readable workbook: {error}") from None
    fitting = [name for name in grids if header_naming(known, grids[name]) is not None] or [*grids]
    if len(fitting) > 1:
        raise InputError(f"{path} has the sheets {', '.join(fitting)}; choose one with --sheet")
    rows = (list(map(as_cell, row)) for name in fitting for row in grids[name])
    return table_from(path, enumerate(rows, 1), known)
