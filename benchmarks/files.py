"""Time and peak memory of `cpsmon replay` on a file of five million readings, and on a tenth."""

import argparse
import os
import subprocess
import sys
import tempfile
from concurrent.futures import ProcessPoolExecutor
from pathlib import Path

import numpy as np
import pandas as pd

SUBSYSTEMS, SIGNALS = 100, 10
FLAGS = {
    "tidy": ["--subsystem", "unit", "--time", "time"],
    "wide": ["--columns", "{subsystem}.{field}"],
    "long": ["--field", "tag", "--value", "value", "--columns", "{subsystem}.{field}"],
}


def write(path: Path, shape: str, readings: int) -> None:
    rng, ticks = np.random.default_rng(0), readings // (SUBSYSTEMS * SIGNALS)
    common = 100 + np.cumsum(rng.normal(0, 0.3, (ticks, 1, SIGNALS)), axis=0)
    values = (common + rng.normal(size=(ticks, SUBSYSTEMS, SIGNALS))).round(4)
    times = pd.date_range("2026-01-01", periods=ticks, freq="10min", name="time").astype(str)
    units, signals = [f"unit{n}" for n in range(SUBSYSTEMS)], [f"s{n}" for n in range(SIGNALS)]
    if shape == "tidy":
        index = pd.MultiIndex.from_product([times, units], names=["time", "unit"])
        pd.DataFrame(values.reshape(-1, SIGNALS), index, signals).to_csv(path)
        return
    tags = pd.Index([f"{unit}.{signal}" for unit in units for signal in signals], name="tag")
    table = pd.DataFrame(values.reshape(ticks, -1), times, tags)
    (table if shape == "wide" else table.stack().rename("value")).to_csv(path)


def replayed(path: Path, shape: str) -> tuple[float, float]:
    """CPU seconds, and peak MiB."""
    command = [sys.executable, "-m", "cpsmon", "replay", str(path), *FLAGS[shape]]
    process = subprocess.Popen(command, stdout=subprocess.DEVNULL)
    _, status, usage = os.wait4(process.pid, 0)
    if status:
        raise SystemExit("the replay failed")
    return usage.ru_utime + usage.ru_stime, usage.ru_maxrss / 1024


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("shapes", nargs="*", default=list(FLAGS))
    parser.add_argument("--readings", type=int, default=5_000_000)
    args = parser.parse_args()
    print("| Shape | Peak MiB | CPU s | Over that of a tenth |\n|---|---:|---:|---:|")
    with tempfile.TemporaryDirectory() as folder, ProcessPoolExecutor(1) as apart:
        for shape in args.shapes:
            path, results = Path(folder, "table.csv"), []
            for readings in (args.readings // 10, args.readings):
                # In another process, since a child starts with the peak of its parent.
                apart.submit(write, path, shape, readings).result()
                results.append(replayed(path, shape))
            (tenth, _), (seconds, peak) = results
            print(f"| {shape} | {peak:,.0f} | {seconds:.0f} | {seconds / tenth:.1f} |", flush=True)


if __name__ == "__main__":
    main()
