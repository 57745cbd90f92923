"""The CPU of `cpsmon replay` on a solar plant, against a pandas script, as whole processes."""

import resource
import subprocess
import sys
import tempfile
from pathlib import Path
from statistics import median

from benchmarks.fleets.simulated import solar_plant

ROUNDS = 5

PANDAS = """
import sys
import pandas as pd

table = pd.read_csv(sys.argv[1], parse_dates=["timestamp"])
for signal in table.columns.drop(["timestamp", "unit"]):
    wide = table.pivot(index="timestamp", columns="unit", values=signal)
    distance = wide.sub(wide.median(axis=1), axis=0).rolling(96, min_periods=24).median()
    print(signal, distance.abs().max().nlargest(3))
"""


def cpu_seconds(*arguments: str) -> float:
    def spent() -> float:
        return sum(resource.getrusage(resource.RUSAGE_CHILDREN)[:2])

    before = spent()
    subprocess.run([sys.executable, *arguments], check=True, capture_output=True)
    return spent() - before


def main() -> None:
    print("| Plant | pandas, CPU s | cpsmon, CPU s | Ratio |\n|---|---:|---:|---:|")
    with tempfile.TemporaryDirectory() as folder:
        path = str(Path(folder, "plant.csv"))
        replay = ("-m", "cpsmon", "replay", path, "--subsystem", "unit", "--time", "timestamp")
        for title, bad in [("Two weak inverters", False), ("Frequent trips", True)]:
            solar_plant(100, bad).table.to_csv(path, index=False)
            pairs = [(cpu_seconds("-c", PANDAS, path), cpu_seconds(*replay)) for _ in range(ROUNDS)]
            script, own = map(median, zip(*pairs, strict=True))
            print(f"| {title} | {script:.2f} | {own:.2f} | {own / script:.1f} |")


if __name__ == "__main__":
    main()
