"""From tables to rows, in the order of a replay.

The order does not depend on how a file is sorted: timed rows may stand in any order, and others in
any order that keeps each subsystem's own.
"""

import logging
from collections import Counter
from collections.abc import Sequence
from dataclasses import dataclass
from itertools import groupby
from pathlib import Path

from cpsmon.analysis.data.values import natural_order
from cpsmon.engine.data.rows import Row
from cpsmon.errors import InputError
from cpsmon.ingest.names import name_from
from cpsmon.ingest.tables.columns import Roles, read_columns
from cpsmon.ingest.tables.files import FileOptions, stem
from cpsmon.ingest.tables.table import plain

_log = logging.getLogger(__name__)


@dataclass(frozen=True)
class Recording:
    rows: Sequence[Row]  # in replay order
    timed: bool
    # These are the names in `Row.values`; the time is not among the values.
    target: str | None
    time: str | None
    features: tuple[str, ...] | None
    ignore: tuple[str, ...]
    categorical: tuple[str, ...]


def read_recording(
    paths: Sequence[Path], roles: Roles, options: FileOptions, split: int | None = None
) -> Recording:
    """Without a subsystem column or a `split`, each file is a subsystem."""
    if roles.subsystem is None and split is None:
        _check_stems(paths)
    rows: list[Row] = []
    spellings: dict[str, None] = {}
    for path in paths:
        table = read_columns(path, roles, options, spellings)
        columns, count = table.columns, len(table.lines)
        spellings |= dict.fromkeys(columns)
        own = "" if split else stem(path).strip()
        names = columns.pop(roles.subsystem) if roles.subsystem else [own] * count
        times = columns.pop(roles.time) if roles.time else [None] * count
        values = (
            dict(zip(columns, cells, strict=True)) for cells in zip(*columns.values(), strict=True)
        )
        rows += map(Row, names, times, values)
    _warn_of_lookalikes(rows)
    timed = roles.time is not None
    if split is not None:
        rows = _dealt(in_replay_order(rows, timed), roles.target, split)
    return Recording(
        in_replay_order(rows, timed),
        timed,
        roles.target,
        roles.time,
        roles.features,
        roles.ignore,
        roles.categorical,
    )


def in_replay_order(rows: list[Row], timed: bool) -> list[Row]:
    return _by_time(rows) if timed else _by_position(rows)


def _check_stems(paths: Sequence[Path]) -> None:
    if len(paths) == 1:
        raise InputError(
            "name the subsystems' column with --subsystem, deal the rows out with --split N, "
            "or give one file for each subsystem"
        )
    names = [name_from(stem(path)) for path in paths]
    for path, name in zip(paths, names, strict=True):
        if name is None or names.count(name) > 1:
            raise InputError(f"{path}: each file's name must be that of one subsystem")


def _warn_of_lookalikes(rows: list[Row]) -> None:
    first: dict[str, str] = {}
    for name in _ranks(rows):
        if (other := first.setdefault(plain(name).rstrip("."), name)) != name:
            _log.warning("%a and %a are spelled differently, so are two subsystems", other, name)


def _ranks(rows: list[Row]) -> dict[str, int]:
    names = sorted({row.subsystem for row in rows}, key=natural_order)
    return {name: rank for rank, name in enumerate(names)}


def _by_position(rows: list[Row]) -> list[Row]:
    ranks = _ranks(rows)
    seen: Counter[str] = Counter()
    keys = []
    for row in rows:
        seen[row.subsystem] += 1
        keys.append(seen[row.subsystem] * len(ranks) + ranks[row.subsystem])
    return [rows[index] for index in sorted(range(len(rows)), key=keys.__getitem__)]


def _by_time(rows: list[Row]) -> list[Row]:
    ranks = _ranks(rows)

    def place(row: Row) -> tuple[float | None, int]:
        return row.time, ranks[row.subsystem]

    def content(row: Row) -> str:
        return repr(sorted(row.values.items()))

    ordered = []
    for _, group in groupby(sorted(rows, key=place), key=place):
        tied = list(group)
        ordered += sorted(tied, key=content) if len(tied) > 1 else tied
    return ordered


def _dealt(rows: list[Row], target: str | None, hands: int) -> list[Row]:
    """Rows sorted by target and dealt like cards, which stratifies classes and numbers alike."""
    if not 1 <= hands <= len(rows):
        raise InputError(f"--split must be from 1 to the number of rows, which is {len(rows):,}")

    def stratum(index: int) -> tuple[str, float]:
        value = rows[index].values[target] if target else ""
        return ("", value) if isinstance(value, float) else (str(value), 0)

    dealt = list(rows)
    for turn, index in enumerate(sorted(range(len(rows)), key=stratum)):
        dealt[index] = Row(str(turn % hands + 1), rows[index].time, rows[index].values)
    return dealt
