"""Public tables in, Markdown tables out."""

import os
from collections.abc import Iterable, Sequence
from pathlib import Path

import pandas as pd

from cpsmon.analysis.data.dataset import Dataset
from cpsmon.analysis.data.frames import dataset_from


def data_path(name: str) -> Path:
    return Path(os.environ["CPSMON_DATA"]) / name


def frame(name: str) -> pd.DataFrame:
    return pd.read_csv(data_path(f"tables/{name}.csv"))


def dataset(table: pd.DataFrame, categorical: bool = False) -> Dataset:
    """The target is the last column."""
    return dataset_from(table.iloc[:, :-1], table.iloc[:, -1], list(table) if categorical else ())


def show(title: str, headings: Sequence[str], rows: Iterable[Sequence[object]]) -> None:
    print(f"\n### {title}\n\n| {' | '.join(headings)} |\n|{'---|' * len(headings)}", flush=True)
    for row in rows:
        cells = (f"{cell:.3f}" if isinstance(cell, float) else str(cell) for cell in row)
        print(f"| {' | '.join(cells)} |", flush=True)


def beside(ours: float, published: float, digits: int = 2) -> str:
    return f"{ours:.{digits}f} ({published:.{digits}f})"
