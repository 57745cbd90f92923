"""`cpsmon decompose`: the sensors that could be folded into one signal, and what that costs."""

import json
from argparse import ArgumentParser, Namespace
from pathlib import Path
from typing import Any

from cpsmon.analysis.data.dataset import Dataset
from cpsmon.analysis.decomposition.dependency import least_related, related_dependency
from cpsmon.analysis.decomposition.discrete import codes_of, consistent, discretise
from cpsmon.analysis.decomposition.evaluation import CLASSIFIERS, held_out
from cpsmon.analysis.decomposition.tables import check_size, decompose
from cpsmon.cli.learning import check_learnable, text_table, with_binned_target, with_progress
from cpsmon.cli.table_options import add_file_arguments, load_dataset
from cpsmon.errors import InputError, suggestion
from cpsmon.outputs import terminal

_SHOWN = 12  # rows of G and H, and incompatible pairs
_MOST_REPEATS = 100


def add_arguments(parser: ArgumentParser) -> None:
    parser.add_argument("table", metavar="TABLE", type=Path)
    parser.add_argument(
        "--fold", metavar="A,B", help="the features to fold (default: the least related half)"
    )
    parser.add_argument(
        "--repeats",
        metavar="N",
        type=int,
        default=1,
        help="of the two-fold cross-validation; 0 skips it (default: 1)",
    )
    parser.add_argument("--json", action="store_true", help="print everything, with all of G and H")
    add_file_arguments(parser)


def run(args: Namespace) -> None:
    if not 0 <= args.repeats <= _MOST_REPEATS:
        raise InputError(f"--repeats takes 0 to {_MOST_REPEATS}")
    fold = None if args.fold is None else [n.strip() for n in args.fold.split(",") if n.strip()]
    data = with_binned_target(load_dataset(args.table, args, fold or ()))
    check_size(data)
    check_learnable(data)
    result = _analyse(data, args.target, fold, args.repeats if len(data) > 1 else 0)
    if args.json:
        print(json.dumps(result))
    else:
        _show(result)


def _analyse(data: Dataset, target: str, fold: list[str] | None, repeats: int) -> dict[str, Any]:
    names, discrete = data.schema.names, discretise(data)
    table, overruled = consistent(discrete.data)
    related = related_dependency(table)
    b2 = least_related(table, related) if fold is None else _chosen(fold, names)
    parts = decompose(table, b2)
    signal = parts.h.schema.names[-1]
    labels = {**discrete.labels, signal: parts.g.schema.classes}
    accuracy, refused = {}, {}
    for name in with_progress(list(CLASSIFIERS) if repeats else [], "Held-out accuracy"):
        try:
            found = held_out(discrete.data, parts.b2, CLASSIFIERS[name], repeats)
            accuracy[name] = {key: round(v.mean(), 6) for key, v in vars(found).items()}
        except InputError as error:
            refused[name] = str(error)
    return {
        "b1": [names[index] for index in parts.b1],
        "b2": [names[index] for index in parts.b2],
        "related_dependency": dict(zip(names, related.round(6).tolist(), strict=True)),
        "binned": {name: labels[name] for name in discrete.binned},
        "rows": len(data),
        "distinct_rows": len(table),
        "overruled_rows": overruled,
        "incompatible": parts.incompatible,
        "colours": len(parts.g.schema.classes),
        "compression": round(parts.compression, 6),
        "g": _as_object(parts.g, labels, signal),
        "h": _as_object(parts.h, labels, target),
        "accuracy": accuracy,
        "refused": refused,
    }


def _chosen(fold: list[str], names: list[str]) -> list[int]:
    for name in fold:
        if name not in names:
            raise InputError(f"--fold: {name!r} is not a feature{suggestion(name, names)}")
    if not 0 < len(set(fold)) < len(names):
        raise InputError("--fold needs at least one feature, and must leave at least one")
    return sorted({names.index(name) for name in fold})


def _as_object(table: Dataset, labels: dict[str, tuple[str, ...]], last: str) -> dict[str, Any]:
    columns = [(*labels[name], None) for name in table.schema.names]  # -1 is a missing value
    rows = [
        [
            *(column[code] for column, code in zip(columns, row, strict=True)),
            table.schema.classes[y],
        ]
        for row, y in zip(codes_of(table).tolist(), table.y.tolist(), strict=True)
    ]
    return {"columns": [*table.schema.names, last], "rows": rows}


def _show(result: dict[str, Any]) -> None:
    console = terminal.console()

    def say(text: str) -> None:
        console.print(terminal.plain(text))

    say(f"Fold into one signal of {result['colours']} value(s) (B2): {', '.join(result['b2'])}")
    say(f"Keep (B1): {', '.join(result['b1'])}")
    say(f"Compression: G and H take {result['compression']:.3f} times the table's bits.")
    say(
        f"Of {result['rows']:,} rows, {result['distinct_rows']:,} are distinct; "
        f"{result['overruled_rows']:,} gave way to the commonest decision of equal rows."
    )
    if result["binned"]:
        say(f"Binned: {', '.join(result['binned'])}")

    if result["accuracy"]:
        rows = [
            [
                name,
                f"{a['whole']:.3f}",
                f"{a['decomposed']:.3f}",
                f"{a['decomposed'] - a['whole']:+.3f}",
            ]
            for name, a in result["accuracy"].items()
        ]
        console.print("", text_table(["Held-out accuracy", "whole", "decomposed", "change"], rows))
    for name, reason in result["refused"].items():
        say(f"{name} was left out: {reason}")

    related = result["related_dependency"].items()
    ranked = sorted(related, key=lambda item: (-item[1], item[0] in result["b2"]))
    rows = [[name, f"{r:.3f}", "B1" if name in result["b1"] else "B2"] for name, r in ranked]
    console.print("", text_table(["Feature", "related dependency", "set"], rows))
    if not any(result["related_dependency"].values()):
        say("No two features settle any row, so mutual information with the target ranks them.")
    console.print()

    pairs = result["incompatible"]
    listed = "".join(f" K{a + 1}-K{b + 1}" for a, b in pairs[:_SHOWN])
    more = " ..." if len(pairs) > _SHOWN else ""
    say(
        f"{len(pairs):,} pairs of G's rows are incompatible, so their signals differ.{listed}{more}"
    )
    for key, prefix in (("g", "K"), ("h", "")):
        columns, cells = result[key]["columns"], result[key]["rows"]
        rows = [
            [f"{prefix}{number}", *(cell or "missing" for cell in row)]
            for number, row in enumerate(cells[:_SHOWN], 1)
        ]
        console.print("", text_table([key.upper(), *columns], rows))
        if len(cells) > _SHOWN:
            say(f"... {len(cells):,} rows in all, which --json lists")
