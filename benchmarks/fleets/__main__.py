"""Print what cpsmon finds in each fleet, and how it does against the pandas baseline.

Seeds from 1000 up were used for tuning. The reported ones start at 100.
"""

import os

os.environ["OMP_NUM_THREADS"] = os.environ["OPENBLAS_NUM_THREADS"] = "1"

import argparse
from concurrent.futures import ProcessPoolExecutor

from benchmarks.fleets.contest import contest
from benchmarks.fleets.targets import TARGETS


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("fleets", nargs="*", default=list(TARGETS), help="default: all")
    parser.add_argument("--seed", type=int, default=100)
    parser.add_argument("--only", choices=["targets", "contest"])
    parser.add_argument("--misses", action="store_true", help="list the faults that were missed")
    args = parser.parse_args()
    with ProcessPoolExecutor() as pool:
        checked = [] if args.only == "contest" else args.fleets
        checks = [(name, pool.submit(TARGETS[name], args.seed)) for name in checked]
        contested = [] if args.only == "targets" else args.fleets
        contests = [pool.submit(contest, name, args.seed) for name in contested]
        for name, check in checks:
            for line in check.result():
                print(f"| `{name}` | {' | '.join(line)} |", flush=True)
        for result in (future.result() for future in contests):
            missed = result.pop("missed")
            print("|", " | ".join(f"{key}: {value}" for key, value in result.items()), "|")
            print(
                *(f"    {fault}\n" for fault in missed if args.misses), sep="", end="", flush=True
            )


if __name__ == "__main__":
    main()
