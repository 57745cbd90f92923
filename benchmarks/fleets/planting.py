"""Faults planted in a table at seeded places."""

from dataclasses import dataclass

import numpy as np
import pandas as pd

SHAPES = ("step", "ramp", "gain", "dropout", "intermittent")


@dataclass(frozen=True)
class Fault:
    shape: str
    unit: str
    signals: tuple[str, ...]  # the first, and its near-copies
    size: float  # a share for a gain; otherwise in the first signal's unit
    onset: pd.Timestamp
    end: pd.Timestamp


def planted(table: pd.DataFrame, faults: list[Fault], rng: np.random.Generator) -> pd.DataFrame:
    """A ramp reaches twice its size. An intermittent fault has three times its size, in a third
    of 30 equal parts of its time. A dropout reads zero for the first tenth of its time."""
    table = table.copy()
    for fault in faults:
        rows = (table.unit == fault.unit) & table.timestamp.between(fault.onset, fault.end)
        progress = np.linspace(0, 1, rows.sum(), endpoint=False)
        burst = np.append(True, rng.random(29) < 1 / 3)[(30 * progress).astype(int)]
        strength = {"ramp": 2 * progress, "intermittent": 3 * burst}.get(fault.shape, 1)
        for signal in fault.signals:
            values = table.loc[rows, signal]
            if fault.shape == "dropout":
                table.loc[rows, signal] = values * (progress >= 0.1)
            elif fault.shape == "gain":
                table.loc[rows, signal] = values * (1 + fault.size)
            else:  # a reading at rest stays there, and none changes its sign
                moved = (values + fault.size * strength).where(values != 0, 0)
                table.loc[rows, signal] = moved.where((moved > 0) | (values < 0), 0)
    return table


def places(
    table: pd.DataFrame, rng: np.random.Generator, count: int, ticks: int, spared: tuple[str, ...]
) -> list[tuple[str, pd.Timestamp, pd.Timestamp]]:
    """Units and periods of `ticks`, after the first eighth of the table.

    In a large fleet each fault has its own unit. In a small one they follow one another.
    """
    times = table.timestamp.drop_duplicates().sort_values().to_numpy()
    units = rng.permutation(sorted(set(table.unit) - set(spared)))
    first, last = len(times) // 8, len(times) - ticks - 1
    if len(units) >= 2 * count:
        starts = rng.integers(first, last, count)
    else:
        slot = (last + ticks - first) // count
        starts = (
            first + slot * np.arange(count) + rng.integers(0, max(1, slot - 1.5 * ticks), count)
        )
    return [
        (str(units[n % len(units)]), times[start], times[start + ticks])
        for n, start in enumerate(starts)
    ]
