"""python -m benchmarks.papers [PART...]: print the published figures beside those of cpsmon.

CPSMON_DATA names the folder of public data. J48graft needs Weka (Debian: weka).
"""

import argparse
import os

from threadpoolctl import threadpool_limits

from benchmarks.papers import coalitions, consistency, decomposition, ensemble

PARTS = {
    "consistency": consistency.report,
    "coalitions": coalitions.report,
    "decomposition": decomposition.report,
    "ensemble": ensemble.report,
}


def main() -> None:
    parser = argparse.ArgumentParser(prog="python -m benchmarks.papers", description=__doc__)
    parser.add_argument("parts", metavar="PART", nargs="*", help=f"of {', '.join(PARTS)}")
    parts = parser.parse_args().parts or list(PARTS)
    if not PARTS.keys() >= set(parts):
        parser.error(f"the parts are {', '.join(PARTS)}")
    if parts != ["ensemble"] and not os.environ.get("CPSMON_DATA"):
        parser.error("set CPSMON_DATA to the folder of public data")
    with threadpool_limits(1):
        for part in parts:
            PARTS[part]()


if __name__ == "__main__":
    main()
