"""What the commands that learn from a whole table share."""

import sys
from argparse import ArgumentTypeError
from collections.abc import Iterable, Sequence
from dataclasses import replace

import numpy as np
from rich.console import Console
from rich.progress import track
from rich.table import Table

from cpsmon.analysis.data.bins import bin_names, bin_of, fitting_edges
from cpsmon.analysis.data.dataset import Dataset
from cpsmon.analysis.data.leaks import leaking_features
from cpsmon.analysis.data.values import reading
from cpsmon.analysis.rules.learners import LEARNERS
from cpsmon.errors import InputError, suggestion
from cpsmon.outputs.terminal import plain

MOST_NUMBERED_CLASSES = 20
MOST_CATEGORIES = 200


def learner_names(text: str) -> list[str]:
    names = [name.strip().lower() for name in text.split(",") if name.strip()]
    for name in names or [""]:
        if name not in LEARNERS:
            hint = suggestion(name, LEARNERS)
            raise ArgumentTypeError(f"no learner {name!r}; choose from {', '.join(LEARNERS)}{hint}")
    return names


def note(text: str) -> None:
    print(f"cpsmon: {plain(text)}", file=sys.stderr)


def with_progress(names: Sequence[str], title: str) -> Iterable[str]:
    console = Console(stderr=True)
    return track(names, title, console=console, transient=True, disable=not console.is_terminal)


def with_binned_target(data: Dataset) -> Dataset:
    """A target of many numbers is a quantity, and gets the bins that the daemon would give it."""
    values = [reading(name) for name in data.schema.classes]
    if len(values) <= MOST_NUMBERED_CLASSES or any(isinstance(value, str) for value in values):
        return data
    quantity = np.array(values, dtype=float)[data.y]
    edges = fitting_edges(quantity, ())
    note(f"the target is taken as a number, in the bins {', '.join(bin_names(edges))}")
    return Dataset(replace(data.schema, classes=bin_names(edges)), data.x, bin_of(quantity, edges))


def check_learnable(data: Dataset) -> None:
    """Refuse or warn of columns that would spoil the rules.

    Names or times would give each row a rule of its own. A feature that gives the target away
    would be the only one that any rule uses.
    """
    if len(data.schema.classes) > MOST_CATEGORIES:
        raise InputError(
            f"the target has {len(data.schema.classes):,} classes; the most is {MOST_CATEGORIES}"
        )
    for feature in data.schema.features:
        if (count := len(feature.categories or ())) > MOST_CATEGORIES:
            raise InputError(
                f"{feature.name!r} has {count:,} categories, and the most is {MOST_CATEGORIES}; "
                "leave it out with --ignore"
            )
    for name in leaking_features(data):
        note(f"{name!r} alone gives the target away; leave it out with --ignore")


def text_table(headings: Sequence[str], rows: Iterable[Sequence[str]]) -> Table:
    """Names in the first column and figures in the others."""
    table = Table(box=None, pad_edge=False, header_style="bold")
    for index, heading in enumerate(headings):
        table.add_column(plain(heading), justify="right" if index else "left", overflow="fold")
    for row in rows:
        table.add_row(*map(plain, row))
    return table
