"""Incidents and rankings as CSV or JSON files."""

import csv
from collections.abc import Sequence
from pathlib import Path
from typing import Any

import orjson

from cpsmon.analysis.data.values import reading
from cpsmon.engine.report import table_columns

TABLE_ENDINGS = (".csv", ".json")

_FORMULA_STARTS = ("=", "+", "-", "@")


def write_table(path: Path, records: Sequence[Any], kind: type) -> None:
    """`records` are instances of the dataclass `kind`. The name's ending gives the format."""
    if path.suffix.lower() == ".json":
        path.write_bytes(orjson.dumps(records, option=orjson.OPT_INDENT_2) + b"\n")
        return
    names = table_columns(kind)
    with path.open("w", encoding="utf-8", newline="") as file:
        table = csv.writer(file)
        table.writerow(names)
        table.writerows([cell(getattr(record, name)) for name in names] for record in records)


def cell(value: object) -> object:
    """A value for a CSV file. Text that a spreadsheet would run as a formula gets an apostrophe.

    >>> cell("=SUM(A1)"), cell("-1+2"), cell("-1.5"), cell(-1.5), cell(True), cell(("a", "b"))
    ("'=SUM(A1)", "'-1+2", '-1.5', -1.5, 'true', 'a;b')
    """
    if isinstance(value, bool):
        return reading(value)
    if isinstance(value, tuple):
        value = ";".join(value)
    if not isinstance(value, str):
        return value
    text, read = value.strip(), reading(value)
    is_number = isinstance(read, float) and read == read
    return f"'{text}" if text.lstrip("'").startswith(_FORMULA_STARTS) and not is_number else text
