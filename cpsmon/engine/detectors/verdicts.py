"""From flags to verdicts: slow to accuse, and slower to forget.

Looking at the same rows again is no new evidence, so every step is counted in rows, not cycles.
"""

from dataclasses import dataclass
from typing import Literal

from cpsmon.analysis.evidence import Levels

_ROWS_TO_CONFIRM = 0.1  # of a window
_ROWS_TO_RESOLVE = 0.5


@dataclass(frozen=True)
class Verdict:
    state: Literal["ok", "suspect", "drifting"] = "ok"
    # The count of labelled rows when the score began to lean, or when a drifter last calmed down.
    since: int | None = None


def next_verdict(
    verdict: Verdict,
    score: float | None,
    *,
    ongoing: bool,
    idle: bool,
    levels: Levels,
    labelled: int,
    rows: int,
) -> Verdict:
    """An alert needs a flag that the newest rows bear out (`ongoing`), after an earlier cycle
    whose score already leaned that way. `labelled` is a running count of the window's rows."""
    if score is None:
        return Verdict("drifting") if verdict.state == "drifting" else verdict
    since = labelled if verdict.since is None else min(verdict.since, labelled)
    calm = score < levels.hold
    if verdict.state == "drifting":
        if idle or not calm:  # standing still clears nobody
            return Verdict("drifting")
        resolved = labelled - since >= _ROWS_TO_RESOLVE * rows
        return Verdict() if resolved else Verdict("drifting", since)
    if score < levels.flag:
        return Verdict("ok", None if calm else since)
    confirmed = ongoing and labelled - since >= _ROWS_TO_CONFIRM * rows
    return Verdict("drifting") if confirmed else Verdict("suspect", since)
