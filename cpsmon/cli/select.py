"""`cpsmon select`: which learner suits a table, and how many rows a window needs."""

import json
from argparse import ArgumentParser, ArgumentTypeError, Namespace
from importlib.util import find_spec
from pathlib import Path

from cpsmon.analysis.data.dataset import Dataset
from cpsmon.analysis.data.samples import split
from cpsmon.analysis.rules import selection
from cpsmon.analysis.rules.learners import LEARNERS, MOST_ROWS
from cpsmon.analysis.rules.selection import Runs
from cpsmon.cli.learning import (
    check_learnable,
    learner_names,
    note,
    text_table,
    with_binned_target,
    with_progress,
)
from cpsmon.cli.table_options import add_file_arguments, load_dataset
from cpsmon.errors import InputError
from cpsmon.outputs import terminal

_SAMPLE = 10_000  # rows, unless a window size needs more
_MOST_RUNS = 500
_BAR = 12  # characters for 1.0
_HEADINGS = ("accuracy", "spread", "consistency", "rules")


def add_arguments(parser: ArgumentParser) -> None:
    parser.add_argument("table", metavar="TABLE", type=Path)
    parser.add_argument(
        "--learners",
        metavar="A,B",
        type=learner_names,
        action="extend",
        help=f"from {', '.join(LEARNERS)} (default: all but dp_tree; for --window-sizes, cart)",
    )
    parser.add_argument(
        "--window-sizes",
        metavar="N,M",
        nargs="?",
        const=[],
        type=_sizes,
        help="try these numbers of rows (default: six that suit the table)",
    )
    parser.add_argument(
        "--runs", metavar="N", type=int, default=10, help="trees each (default: 10)"
    )
    parser.add_argument(
        "--plot", metavar="FILE", type=Path, help="draw the window sizes to a PNG, SVG or PDF file"
    )
    parser.add_argument("--json", action="store_true", help="print the result as JSON")
    add_file_arguments(parser)


def _sizes(text: str) -> list[int]:
    sizes = [size.strip() for size in text.split(",")]
    if not all(size.isdecimal() and int(size) >= 2 for size in sizes):
        raise ArgumentTypeError(
            f"needs numbers of rows from 2 up, as in 250,500,1000; got {text!r}"
        )
    return sorted(set(map(int, sizes)))


def run(args: Namespace) -> None:
    if not 2 <= args.runs <= _MOST_RUNS:
        raise InputError(f"--runs takes 2 to {_MOST_RUNS}")
    if args.plot:
        if args.window_sizes is None or args.plot.suffix.lower() not in (".png", ".svg", ".pdf"):
            raise InputError("--plot needs --window-sizes, and a file ending in .png, .svg or .pdf")
        if find_spec("matplotlib") is None:
            raise InputError("--plot needs matplotlib: pip install 'cpsmon[plot]'")
    data = with_binned_target(load_dataset(args.table, args))
    check_learnable(data)
    if len(data) < selection.FEWEST_ROWS or len(data.schema.classes) < 2:
        raise InputError(
            f"select needs {selection.FEWEST_ROWS} rows with a target and two classes; "
            f"{args.table} has {len(data)} and {len(data.schema.classes)}"
        )
    wanted = max(_SAMPLE, 3 * max(args.window_sizes or [0]))
    if len(data) > wanted:
        note(f"using a sample of {wanted:,} of the {len(data):,} rows")
        data, _ = split(data, wanted / len(data), 0)
    (_choose_learner if args.window_sizes is None else _choose_window)(data, args)


def _choose_learner(data: Dataset, args: Namespace) -> None:
    names = dict.fromkeys(args.learners or (name for name in LEARNERS if name not in MOST_ROWS))
    results = {
        name: selection.repeated_runs(data, LEARNERS[name], args.runs)
        for name in with_progress(list(names), "Learners")
    }
    chosen, level = selection.recommend(results)
    if args.json:
        learners = {name: _as_object(runs) for name, runs in results.items()}
        print(json.dumps({"learners": learners, "most_accurate": level, "recommended": chosen}))
        return
    rows = [[name, *_figures(runs)] for name, runs in results.items()]
    reason = (
        f"{', '.join(level)} are about as accurate, and it is the most consistent of them"
        if len(level) > 1
        else "it is the most accurate"
    )
    terminal.console().print(
        text_table(["learner", *_HEADINGS], rows),
        f"\n{args.runs} runs of {results[chosen].rows:,} rows each.",
        f"Recommended: {chosen}; {reason}.",
        sep="\n",
    )


def _choose_window(data: Dataset, args: Namespace) -> None:
    sizes = args.window_sizes or selection.usual_window_sizes(data)
    curves = {
        name: selection.by_window_size(data, LEARNERS[name], sizes, args.runs)
        for name in with_progress(list(dict.fromkeys(args.learners or ["cart"])), "Learners")
    }
    enough = {name: selection.sufficient_window(curve) for name, curve in curves.items()}
    if args.json:
        objects = {name: list(map(_as_object, curve)) for name, curve in curves.items()}
        print(json.dumps({"window_sizes": objects, "sufficient_window": enough}))
    else:
        _print_curves(curves, enough, selection.training_rows(data))
    if args.plot:
        _plot(curves, args.plot)


def _print_curves(curves: dict[str, list[Runs]], enough: dict[str, int], available: int) -> None:
    console = terminal.console()
    for name, curve in curves.items():
        rows = []
        for runs in curve:
            accuracy, spread, consistency, rules = _figures(runs)
            accuracy, consistency = (
                accuracy + _bar(runs.accuracy),
                consistency + _bar(runs.consistency),
            )
            shared = f"{runs.rows / available:.0%}"
            rows.append([f"{runs.rows:,}", accuracy, spread, consistency, rules, shared])
        advice = (
            f"{enough[name]:,} rows are within {selection.NEGLIGIBLE_ACCURACY} of the best accuracy"
            if enough[name] < curve[-1].rows
            else f"no window below {enough[name]:,} rows is as accurate; more rows may do better"
        )
        console.print(text_table(["rows", *_HEADINGS, "shared"], rows), f"{name}: {advice}.\n")
    console.print(
        "Two runs have the shared part of their rows in common, which raises consistency."
    )


def _bar(value: float) -> str:
    return " " + ("#" * round(_BAR * value)).ljust(_BAR, ".")


def _figures(runs: Runs) -> list[str]:
    shares = (runs.accuracy, runs.spread, runs.consistency)
    return [*(f"{share:.3f}" for share in shares), f"{runs.rules:.0f}"]


def _as_object(runs: Runs) -> dict[str, float]:
    return {key: round(getattr(runs, key), 6) for key in ("rows", *_HEADINGS)}


def _plot(curves: dict[str, list[Runs]], path: Path) -> None:
    from matplotlib.figure import Figure

    figure = Figure(figsize=(9, 3.6), layout="constrained")
    for axes, title in zip(figure.subplots(1, 2), ("accuracy", "consistency"), strict=True):
        for name, curve in curves.items():
            values = [r.accuracies if title == "accuracy" else r.consistencies for r in curve]
            means, spreads = [v.mean() for v in values], [v.std() for v in values]
            axes.errorbar(
                [r.rows for r in curve], means, spreads, marker="o", capsize=3, label=name
            )
        axes.set(xlabel="rows in the window", ylabel=f"{title}, mean and standard deviation")
        axes.legend()
    try:
        figure.savefig(path)
    except OSError as error:
        raise InputError(f"cannot write {path}: {error.strerror}") from None
