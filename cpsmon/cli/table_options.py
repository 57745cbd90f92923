"""The flags of every command that reads a table, and the reading itself."""

import shlex
from argparse import ArgumentParser, ArgumentTypeError, Namespace
from collections.abc import Iterable
from dataclasses import replace
from pathlib import Path
from typing import IO

import pandas as pd
from rich.console import Console
from rich.progress import Progress

from cpsmon.analysis.data.dataset import Dataset
from cpsmon.cli.arguments import explained
from cpsmon.config.fleet import FleetConfig
from cpsmon.config.patterns import FIELD, SUBSYSTEM, TextPattern
from cpsmon.config.source import KEY, zone_named
from cpsmon.errors import InputError
from cpsmon.ingest.tables.advice import NeedsFlags
from cpsmon.ingest.tables.columns import Roles, read_columns
from cpsmon.ingest.tables.dates import DATE_STYLES
from cpsmon.ingest.tables.files import FileOptions, read_table
from cpsmon.ingest.tables.recording import Recording, Shape, read_recording
from cpsmon.ingest.tables.table import Cells
from cpsmon.ingest.tables.text import plainly

_DECIMAL_MARKS = {"point": ".", "comma": ","}


def add_file_arguments(parser: ArgumentParser) -> None:
    columns = parser.add_argument_group("columns")
    columns.add_argument("--target", metavar="COL", type=_name, help="the column to predict")
    for flag, meaning in {
        "--features": "learn from these columns only",
        "--ignore": "do not learn from these columns",
        "--categorical": "columns whose numbers are codes",
    }.items():
        columns.add_argument(flag, metavar="A,B", type=names, action="extend", help=meaning)
    doubts = parser.add_argument_group("where a file is ambiguous")
    doubts.add_argument("--encoding", metavar="NAME", help="such as cp1252 (default: utf-8)")
    doubts.add_argument("--decimal", choices=_DECIMAL_MARKS, help="the decimal mark")
    doubts.add_argument("--sheet", metavar="NAME", help="the sheet of a workbook")


def add_recording_arguments(parser: ArgumentParser) -> None:
    parser.add_argument(
        "files", metavar="FILE", nargs="+", type=Path, help="CSV, TSV, JSON Lines, Parquet or xlsx"
    )
    subsystems = parser.add_mutually_exclusive_group()
    subsystems.add_argument(
        "--subsystem", metavar="COL", type=_name, help="the column that names the subsystem"
    )
    subsystems.add_argument(
        "--split", metavar="N", type=int, help="deal the rows into N stratified subsystems"
    )
    parser.add_argument(
        "--time",
        metavar="COL",
        type=_name,
        help="the column with the row's time, or two: date,time",
    )
    shapes = parser.add_argument_group("other shapes than a row for each subsystem and time")
    shapes.add_argument(
        "--columns",
        metavar="PATTERN",
        type=explained(_pattern),
        help="splits each column's title, or each tag, as in '{subsystem}_{field}'",
    )
    shapes.add_argument("--field", metavar="COL", type=_name, help="the tags of a long table")
    shapes.add_argument("--value", metavar="COL", type=_name, help="its readings")
    shapes.add_argument(
        "--file-names",
        metavar="PATTERN",
        type=explained(_pattern),
        help="finds the subsystem in each file's name, as in '{subsystem}_*'",
    )
    shapes.add_argument(
        "--join",
        metavar="FILE",
        type=Path,
        action="append",
        help="adds this table's columns by time, such as the weather",
    )
    parser.add_argument("--dates", choices=DATE_STYLES, help="how to read ambiguous times")
    parser.add_argument(
        "--timezone", metavar="ZONE", help="the zone of times that name none (default: UTC)"
    )
    parser.add_argument("--config", metavar="FILE", type=Path, help="the configuration file")
    parser.add_argument("--fleet", metavar="NAME", help="the fleet, if there are several")
    add_file_arguments(parser)


def _name(text: str) -> str:
    if not text.strip():
        raise ArgumentTypeError("needs the name of a column")
    return text.strip()


def _pattern(text: str) -> str:
    if not {SUBSYSTEM, FIELD}.intersection(TextPattern(text).placeholders):
        raise ValueError(f"a pattern needs {SUBSYSTEM} or {FIELD}")
    return text


def names(text: str) -> list[str]:
    return [name.strip() for name in text.split(",") if name.strip()]


def load_dataset(
    path: Path, args: Namespace, spellings: Iterable[str] = (), categorical: Iterable[str] = ()
) -> Dataset:
    """A column that differs from one of `spellings` only in case or spaces takes that spelling."""
    from cpsmon.analysis.data.frames import dataset_from

    roles = _roles(args, None)
    if roles.target is None:
        raise InputError("name the column to predict with --target")
    options = FileOptions(args.encoding, _DECIMAL_MARKS.get(args.decimal), sheet=args.sheet)
    table = read_table(path, options, roles.landmark)
    read_columns(table, roles, options, spellings)
    columns = {name: _listed(cells) for name, cells in table.columns.items()}
    features = pd.DataFrame({name: columns[name] for name in roles.features_among(columns)})
    if features.columns.empty:
        raise InputError(f"{path} has no column left to learn from")
    return dataset_from(features, columns[roles.target], {*roles.categorical, *categorical})


def _listed(cells: Cells) -> list[object]:
    return [cell if cell == cell else None for cell in cells.tolist()]


def load_recording(args: Namespace, fleet: FleetConfig | None) -> Recording:
    """Flags override the fleet's configuration."""
    try:
        zone = zone_named(args.timezone or (fleet.timezone if fleet else "UTC"))
    except ValueError as error:
        raise InputError(f"--timezone: {error}") from None
    shape = Shape(
        args.columns, args.field, args.value, args.file_names, args.split, args.join or ()
    )
    if args.value and not (args.field or args.columns):
        raise InputError("--value needs --field, the column that names each reading's signal")
    subsystem, named_otherwise = (
        args.subsystem,
        args.split is not None or args.columns or args.file_names,
    )
    if fleet and fleet.subsystem != KEY and len(args.files) == 1 and not named_otherwise:
        subsystem = subsystem or fleet.subsystem
    roles = _roles(args, fleet, subsystem, args.time or (fleet.time if fleet else None))
    if (args.columns or args.field) and not args.time:  # the fleet's names are those of messages
        roles = replace(roles, time=None)
    console = Console(stderr=True)
    with Progress(console=console, transient=True, disable=not console.is_terminal) as progress:

        def with_a_bar(path: Path) -> IO[bytes]:
            for task in progress.task_ids:
                progress.remove_task(task)
            return progress.open(path, "rb", description="Reading")

        marks, opener = (
            _DECIMAL_MARKS.get(args.decimal),
            plainly if progress.disable else with_a_bar,
        )
        options = FileOptions(args.encoding, marks, args.dates, zone, args.sheet, opener)
        try:
            return read_recording(args.files, roles, options, shape)
        except NeedsFlags as needed:
            raise InputError(f"{needed}. To read that, run:\n  {_command(args, needed)}") from None


def _command(args: Namespace, needed: NeedsFlags) -> str:
    """The one that was typed, with the flags that it needs."""
    words, typed = ["cpsmon"], iter(getattr(args, "typed", ()))
    for word in typed:
        if word in needed.flags:
            next(typed, None)
        elif word.partition("=")[0] not in needed.flags:
            words.append(word)
    for flag, value in needed.flags.items():
        if value is not None:
            words += [f"{flag}={value}"] if value.startswith("-") else [flag, value]
    return shlex.join(words)


def _roles(
    args: Namespace,
    fleet: FleetConfig | None,
    subsystem: str | None = None,
    time: str | None = None,
) -> Roles:
    target = args.target or (fleet.target if fleet else None)
    features, ignore, categorical = (
        tuple(dict.fromkeys(getattr(args, key) or getattr(fleet, key, None) or ()))
        for key in ("features", "ignore", "categorical")
    )
    if not args.features:  # the flags may have given a configured column another role
        features = tuple(name for name in features if name != target)
    if not args.ignore:
        ignore = tuple(name for name in ignore if name not in (target, *(args.features or ())))
    needed = {target, subsystem, time, *features, *(args.ignore or ()), *(args.categorical or ())}
    optional = frozenset(name for name in ignore + categorical if name not in needed)
    watch = [name for name in getattr(args, "watch", None) or () if not set(name) & set("*?[")]
    watch = [] if watch == ["all"] else watch
    if not args.ignore:
        ignore = tuple(name for name in ignore if name not in watch)
    return Roles(
        target, subsystem, time, features or None, ignore, categorical, optional, tuple(watch)
    )
