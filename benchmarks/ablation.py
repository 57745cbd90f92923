"""Take each special case of the relation check out in turn, and list the tests that then fail.

Where no test fails, two cases of the drift benchmark are run without it. A special case whose
removal changes neither should be deleted. Each edit is made in a copy of the code.
"""

import os
import re
import shutil
import subprocess
import sys
import tempfile
from pathlib import Path

ROOT = Path(__file__).parents[1]
ONE_THREAD = {"OMP_NUM_THREADS": "1", "OPENBLAS_NUM_THREADS": "1"}
TESTS = ["tests/detection/test_relation.py", "tests/engine"]
BENCHMARK = """
from statistics import median
from benchmarks.drift.trial import make_run
for case in ("flaky label", "three of ten"):
    scores = [make_run(case, seed).score() for seed in range(20)]
    delays = [delay for score in scores for delay in score.delays]
    hits, false = [delay for delay in delays if delay], sum(s.false_alerts for s in scores)
    print(f"{case}: {len(hits)}/{len(delays)}, {median(hits):.0f}, {false} false.", end=" ")
"""

# What it does; the file; its text; and that text without it.
CASES = [
    (
        "Rows beyond the peers' range are not judged",
        *("analysis/relation/peer_model.py", "(features <= NEAR) |", "(features >= 0) |"),
    ),
    (
        "Wild features beside an ordinary signal are judged",
        *("analysis/relation/peer_model.py", "_WILD = 1.0", "_WILD = 1e99"),
    ),
    (
        "A backlog is scored by halves",
        *("analysis/relation/learning.py", "(lesson.middles and model.network)", "False"),
    ),
    (
        "Suspects do not teach",
        *("engine/cycle/peer_models.py", "if name not in doubtful]", "]"),
    ),
    (
        "A camp that has moved does not teach",
        *("engine/cycle/peer_models.py", "drifting | snapshot.unblamed", "drifting"),
    ),
    (
        "Suspects are no reference",
        *("engine/detectors/judge.py", "if self.alike and self.tracker.test.scales", "if False"),
    ),
    (
        "All get the fleet's noise",
        *("analysis/peers/limits.py", "(1 if alike else _MOST_OWN_NOISE)", "_MOST_OWN_NOISE"),
    ),
    (
        "A longer scale's limit is no wider",
        *("analysis/peers/sequential.py", "if alike and power", "if False"),
    ),
    (
        "Limits widen while the model is wrong for all",
        *("analysis/peers/sequential.py", "np.fmax(1, noisier)", "1"),
    ),
    (
        "A camp is flagged by its mean of events",
        *("analysis/peers/tracker.py", "means = counted *", "means = 0 *"),
    ),
    (
        "A standing fault must double",
        *("engine/detectors/relation.py", "(is_loss or abs(size) < abs(known))", "False"),
    ),
    (
        "A low loss is no fault",
        *("engine/detectors/relation.py", "is_loss and size < 0", "False"),
    ),
]


def without_it(file: str, text: str, without: str) -> str:
    with tempfile.TemporaryDirectory() as folder:
        for part in ("cpsmon", "benchmarks", "tests"):
            shutil.copytree(ROOT / part, Path(folder, part))
        shutil.copy(ROOT / "pyproject.toml", folder)
        path = Path(folder, "cpsmon", file)
        if (source := path.read_text()).count(text) != 1:
            raise SystemExit(f"{file} has changed, and no longer holds {text!r} once")
        path.write_text(source.replace(text, without))
        command = [sys.executable, "-m", "pytest", "-x", "-q", "--tb=no", "-rf", *TESTS]
        printed = subprocess.run(command, cwd=folder, capture_output=True, text=True).stdout
        if failed := re.search(r"^FAILED \S+::(\w+)", printed, re.MULTILINE):
            return failed[1]
        command = [sys.executable, "-c", BENCHMARK]
        return subprocess.check_output(command, cwd=folder, text=True, env=os.environ | ONE_THREAD)


if __name__ == "__main__":
    for name, *edit in CASES:
        if all(word in name for word in sys.argv[1:]):
            print(f"| {name} | {without_it(*edit)} |", flush=True)
