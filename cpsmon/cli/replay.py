"""`cpsmon replay`: what the daemon would have said about a recording."""

import os
import sys
import time
from argparse import ArgumentParser, Namespace
from collections import Counter
from collections.abc import Iterable, Iterator
from contextlib import contextmanager
from pathlib import Path
from typing import get_args

import orjson
from rich.console import Console
from rich.progress import Progress
from threadpoolctl import threadpool_limits

from cpsmon.cli.arguments import explained
from cpsmon.cli.table_options import add_recording_arguments, load_recording, names
from cpsmon.config.base import Span, parse_rows_or_span
from cpsmon.config.fleet import FleetConfig, Sensitivity, TargetType
from cpsmon.config.limits import Limits
from cpsmon.config.loader import choose_fleet, load_config, validated
from cpsmon.engine.report import Incident, Rank
from cpsmon.engine.wording import duration, listing
from cpsmon.errors import InputError
from cpsmon.ingest.tables.recording import Recording
from cpsmon.outputs import terminal
from cpsmon.outputs.files import TABLE_ENDINGS, write_table
from cpsmon.outputs.pages.replay_report import ReplayReport
from cpsmon.replay import Cycle, Replay, usual_cadence


def add_arguments(parser: ArgumentParser) -> None:
    add_recording_arguments(parser)
    parser.add_argument(
        "--watch",
        metavar="A,B|all",
        type=names,
        action="extend",
        help="the signals to judge (default: the target if there is one, else all)",
    )
    parser.add_argument("--target-type", choices=get_args(TargetType), help="default: auto")
    parser.add_argument(
        "--window",
        metavar="N|SPAN",
        type=explained(parse_rows_or_span),
        help="rows a subsystem, or a span such as 7d (default: 1000)",
    )
    parser.add_argument(
        "--every",
        metavar="N|SPAN",
        type=explained(parse_rows_or_span),
        help="new rows a subsystem, or time, between cycles (default: to suit the recording)",
    )
    parser.add_argument("--sensitivity", choices=get_args(Sensitivity), help="default: normal")
    parser.add_argument("--json", action="store_true", help="print one JSON object a line")
    parser.add_argument(
        "--report", metavar="FILE.html", type=Path, help="also write the result as one web page"
    )
    for flag in ("incidents", "ranking"):
        parser.add_argument(
            f"--{flag}", metavar="FILE", type=Path, help=f"also write the {flag}, as .csv or .json"
        )


def run(args: Namespace) -> None:
    _check_outputs(args)
    name, configured, limits = "replay", None, Limits()
    if args.config:
        config = load_config(args.config)
        (name, configured), limits = choose_fleet(config, args.fleet), config.limits
    recording = load_recording(args, configured)
    fleet = _settings(args, configured, recording)
    longest = max(Counter(row.subsystem for row in recording.rows).values())
    every = args.every or usual_cadence(fleet, longest)
    if not recording.timed and Span in (type(every), type(fleet.window)):
        raise InputError("a span needs the rows' times; name their column with --time")

    replay = Replay(name, fleet, limits, every, time.time(), recording.timed)
    page = ReplayReport()
    errors = Console(stderr=True)
    # The bar would garble JSON on a terminal, and has no place in a log.
    hidden = not errors.is_terminal or (args.json and sys.stdout.isatty())
    progress = Progress(
        console=errors, transient=True, disable=hidden, redirect_stdout=sys.stdout.isatty()
    )
    with progress, threadpool_limits(1):  # the models are small, and more threads only spin
        cycles = _warned(replay.run(progress.track(recording.rows, description="Replaying")))
        (_print_json if args.json else _print_text)(page.record(cycles) if args.report else cycles)
    incidents, ranking = replay.incidents(), replay.fleet.monitor.ranking()
    if not args.json and replay.rejected.total() < len(recording.rows):
        terminal.console().print(terminal.findings(replay.fleet.report, ranking, incidents))
    for reason, count in replay.rejected.items():
        print(
            f"cpsmon: {count} rows rejected as {reason}: {replay.examples[reason]}", file=sys.stderr
        )
    if replay.rejected.total() == len(recording.rows):
        raise InputError("no row could be used")
    if args.report:
        settings = {
            "Recording": listing([file.name for file in args.files]),
            "Window": _in_words(fleet.window),
            "A cycle every": _in_words(every),
            "Sensitivity": fleet.sensitivity,
        }
        with _writing("report", args.report):
            args.report.write_text(page.html(replay.rejected, settings), "utf-8", "replace")
    for flag, records, kind in (("incidents", incidents, Incident), ("ranking", ranking, Rank)):
        if path := getattr(args, flag):
            with _writing(flag, path):
                write_table(path, records, kind)


@contextmanager
def _writing(flag: str, path: Path) -> Iterator[None]:
    try:
        yield
    except OSError as error:
        raise InputError(f"--{flag}: cannot write {path}: {error.strerror}") from None
    print(f"cpsmon: wrote {path}", file=sys.stderr)


def _check_outputs(args: Namespace) -> None:
    """Before the replay, which can be long. A slip must not overwrite the recording."""
    taken = {file.resolve() for file in args.files}
    outputs = {"report": (".html", ".htm"), "incidents": TABLE_ENDINGS, "ranking": TABLE_ENDINGS}
    for flag, endings in outputs.items():
        if (path := getattr(args, flag)) is None:
            continue
        if path.suffix.lower() not in endings:
            wanted = ".html" if flag == "report" else " or ".join(endings)
            raise InputError(f"--{flag}: the name must end in {wanted}, and {path} does not")
        if not path.parent.is_dir():
            raise InputError(f"--{flag}: there is no folder {path.parent}")
        if path.is_dir() or not os.access(path if path.exists() else path.parent, os.W_OK):
            raise InputError(f"--{flag}: cannot write {path}")
        if path.resolve() in taken:
            raise InputError(f"--{flag}: this command already reads or writes {path}")
        taken.add(path.resolve())


def _in_words(length: int | Span) -> str:
    return duration(length.seconds) if isinstance(length, Span) else f"{length} rows a subsystem"


def _settings(args: Namespace, configured: FleetConfig | None, recording: Recording) -> FleetConfig:
    """The configured fleet's settings, with the flags over them."""
    settings = (
        {key: getattr(configured, key) for key in configured.model_fields_set}
        if configured
        else {"topic": "replay/{subsystem}"}
    )
    settings |= {
        key: getattr(recording, key) for key in ("target", "features", "ignore", "categorical")
    }
    flags = {key: getattr(args, key) for key in ("target_type", "window", "sensitivity")}
    flags["watch"] = "all" if args.watch == ["all"] else args.watch
    return validated(FleetConfig, settings | {k: v for k, v in flags.items() if v}, "replay")


def _warned(cycles: Iterable[Cycle]) -> Iterable[Cycle]:
    told: set[str] = set()
    for report, alerts in cycles:
        for warning in report.warnings:
            if warning not in told:
                told.add(warning)
                print(f"cpsmon: warning: {warning}", file=sys.stderr)
        yield report, alerts


def _print_json(cycles: Iterable[Cycle]) -> None:
    for report, alerts in cycles:
        for item in (report, *alerts):
            print(orjson.dumps(item).decode(), flush=True)


def _print_text(cycles: Iterable[Cycle]) -> None:
    out, last, fired = terminal.console(), None, Counter[str]()
    for last, alerts in cycles:  # noqa: B007 (the last report is printed below)
        for alert in alerts:
            out.print(terminal.alert_lines(alert))
            fired[alert.kind] += alert.change == "opened"
    if last is not None:
        summary = ", ".join(f"{count} {kind}" for kind, count in fired.items()) or "none"
        out.print(
            f"{chr(10) if fired else ''}Cycles: {last.cycle}. Alerts: {summary}. The last cycle:"
        )
        out.print(terminal.fleet_table(last))
