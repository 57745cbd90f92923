"""Losses of power, planted in a real wind farm, with `--target power_kw`."""

import os

os.environ["OMP_NUM_THREADS"] = os.environ["OPENBLAS_NUM_THREADS"] = "1"

import argparse
from concurrent.futures import ProcessPoolExecutor
from statistics import median

import numpy as np
import pandas as pd

from benchmarks.fleets import monitors
from benchmarks.fleets.cases import real
from benchmarks.fleets.contest import told_by_cpsmon
from benchmarks.fleets.planting import Fault, places, planted

LOSSES, FAULTS, TICKS = (0.1, 0.05), 7, 20 * 144


def days_to_find(loss: float, seed: int) -> list[float]:
    table, rng = real("wind_2014"), np.random.default_rng(seed)
    faults = [
        Fault("gain", unit, ("power_kw",), -loss, onset, end)
        for unit, onset, end in places(table, rng, FAULTS, TICKS, ())
    ]
    result = monitors.cpsmon(planted(table, faults, rng), target="power_kw")
    told = [(told_by_cpsmon(result, fault), fault) for fault in faults]
    return [(time - f.onset) / pd.Timedelta(days=1) if time else np.inf for time, f in told]


def untouched() -> list[str]:
    alerts = monitors.cpsmon(real("wind_2014"), target="power_kw").announcements()
    return [f"{alert.time[:10]} {alert.summary}" for alert in alerts]


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("seeds", nargs="*", type=int, default=[0, 1])
    seeds = parser.parse_args().seeds
    with ProcessPoolExecutor() as pool:
        runs = {loss: [pool.submit(days_to_find, loss, seed) for seed in seeds] for loss in LOSSES}
        natural = pool.submit(untouched)
        for loss, futures in runs.items():
            days = sorted(round(day, 1) for future in futures for day in future.result())
            print(f"{loss:.0%} less power: a median of {median(days):.1f} days, of {days}")
        print(f"{len(natural.result())} announcements untouched:", *natural.result(), sep="\n")


if __name__ == "__main__":
    main()
