"""The roles of a table's columns, and the reading of each as its role demands."""

import logging
from collections.abc import Iterable
from dataclasses import dataclass
from pathlib import Path
from typing import Any

from cpsmon.errors import InputError, suggestion
from cpsmon.ingest.names import name_from
from cpsmon.ingest.tables.dates import read_times
from cpsmon.ingest.tables.files import FileOptions, read_table
from cpsmon.ingest.tables.numbers import numeric_columns, read_numbers, warn_of_text
from cpsmon.ingest.tables.spellings import unify_spellings
from cpsmon.ingest.tables.table import Table

_log = logging.getLogger(__name__)
_TOTALS = ("total", "totals", "grand total", "sum")


@dataclass(frozen=True)
class Roles:
    target: str | None
    subsystem: str | None = None
    time: str | None = None
    features: tuple[str, ...] | None = None
    ignore: tuple[str, ...] = ()
    categorical: tuple[str, ...] = ()
    # Names that come from a configuration, which may describe more than one file holds.
    optional: frozenset[str] = frozenset()
    watch: tuple[str, ...] = ()  # names, without any globs

    @property
    def landmark(self) -> str | None:
        """A column by which the header is recognised."""
        return self.target or self.subsystem or self.time

    def features_among(self, columns: Iterable[str]) -> list[str]:
        others = {self.target, self.subsystem, self.time, *self.ignore}
        return [name for name in self.features or columns if name not in others]


def read_columns(
    path: Path, roles: Roles, options: FileOptions, spellings: Iterable[str] = ()
) -> Table:
    """The table with names as text, times as seconds, and every other cell as a reading.

    A column is spelled as `roles`, or else `spellings`, spell it.
    """
    single = [name for name in (roles.target, roles.subsystem, roles.time) if name is not None]
    if len(set(single)) < len(single) or roles.target in (*(roles.features or ()), *roles.ignore):
        raise InputError(
            "the target, the subsystem and the time need a column each, "
            "and the target cannot be a feature or ignored"
        )
    table = read_table(path, options, roles.landmark)
    for name in (*single, *(roles.features or ()), *roles.ignore, *roles.categorical, *roles.watch):
        if name not in roles.optional:
            table.require(name)
        elif not table.adopt(name):
            _log.warning("%s has no column %r%s", path, name, suggestion(name, table.columns))
    for name in spellings:
        table.adopt(name)
    features = roles.features_among(table.columns)
    if not (features or roles.target):
        raise InputError(f"{path} has no column of readings")
    features += [name for name in roles.watch if name in table.columns and name not in features]
    _skip_total(table)
    _read_readings(table, roles, features, options.decimal)
    if roles.subsystem is not None:
        names = [name_from(cell) for cell in table.columns[roles.subsystem]]
        _keep_where_present(table, roles.subsystem, names)
    if roles.time is not None:
        _keep_where_present(table, roles.time, read_times(table, roles.time, options))
    unify_spellings(table, [*filter(None, [roles.target]), *features])
    warn_of_text(table, [name for name in features if name not in roles.categorical])
    if roles.target and all(cell is None for cell in table.columns[roles.target]):
        _log.warning("%s: no row has a value for the target %r", path, roles.target)
    return table


def _read_readings(table: Table, roles: Roles, features: list[str], decimal: str | None) -> None:
    as_written = {name: table.columns.pop(name) for name in (roles.subsystem, roles.time) if name}
    read_numbers(table, decimal, {roles.target or "", *features})
    table.columns |= as_written
    # A row of units, or the header again where two files were joined, has words for all numbers.
    texts = numeric_columns(table, features)
    titled = roles.landmark or next(iter(texts), None)
    worded = [
        row
        for row in {row for rows in texts.values() for row in rows}
        if all(type(table.columns[name][row]) is not float for name in texts)
        and (row == 0 or (titled and table.columns[titled][row] == titled))
    ]
    # One word among one column's numbers may be a failed reading, unless it names no subsystem.
    if len(texts) < 2:
        names = as_written.get(roles.subsystem or roles.time or "")
        worded = [row for row in worded if names and names[row] in ("", None, *as_written)]
    table.skip(worded, "of titles or units")


def _skip_total(table: Table) -> None:
    for cells in table.columns.values():
        if str(cells[-1]).strip(" :").lower() in _TOTALS and cells.count(cells[-1]) == 1:
            table.skip([len(cells) - 1], "of totals")
            return


def _keep_where_present(table: Table, name: str, cells: list[Any]) -> None:
    absent = [row for row, cell in enumerate(cells) if cell is None]
    if len(absent) == len(cells):
        raise InputError(f"{table.path}: column {name!r} holds nothing usable")
    table.columns[name] = cells
    table.skip(absent, f"with no usable {name!r}")
