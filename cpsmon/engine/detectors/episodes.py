"""What a judge has flagged, as evidence."""

from collections.abc import Collection

import numpy as np

from cpsmon.analysis.peers.tracker import CAMP, Series
from cpsmon.engine import wording
from cpsmon.engine.detectors.judge import CHANGE, STANDING, Judge
from cpsmon.engine.incidents.evidence import Evidence, Size


def drifts(judge: Judge, split: Collection[int]) -> list[tuple[int, Evidence]]:
    """Each flagged series' column and evidence. `split` names the columns that have split."""
    standing, changes = np.argwhere(judge.standing.flagged), judge.tracker.episodes.flagged
    signals = set(map(judge.signal_of, split))
    return [
        *((column, _standing(judge, (row, column))) for row, column in standing.tolist()),
        *(
            (column, _change(judge, (row, column), judge.signal_of(column) in signals))
            for row, column in np.argwhere(changes).tolist()
        ),
    ]


def split_columns(judge: Judge, one_way: Collection[int] = ()) -> list[int]:
    """List the columns in which one camp has moved up and another down.

    For the columns in `one_way`, one camp that has moved is enough.

    Two subsystems may each have a fault of their own, so they count as a camp only if they are half
    of the fleet.
    """
    episodes = judge.tracker.episodes
    lasting = episodes.flagged & ~judge.marks.tolerated[CHANGE]
    moved = np.array([(lasting & (sign * episodes.size > 0)).sum(axis=0) for sign in (1, -1)])
    size = len(judge.layout.subsystems)
    camps = (moved >= max(2, min(3, size / 2), CAMP * size)).sum(axis=0).tolist()
    return [column for column, count in enumerate(camps) if count + (column in one_way) >= 2]


def split(judge: Judge, column: int) -> Evidence:
    episodes, names = judge.tracker.episodes, np.array(judge.layout.subsystems)
    flagged, size = episodes.flagged[:, column], episodes.size[:, column]
    high, low = (flagged & (sign * size > 0) for sign in (1, -1))
    camp, others = (low, high) if low.any() and high.any() else (flagged, ~flagged)
    told = wording.split_summary(names[camp].tolist(), names[others].tolist())
    return Evidence(
        kind="split",
        subsystem=None,
        signal=judge.signal_of(column),
        began=float(np.median(episodes.began[flagged, column])),
        summary=f"{told}, in {judge.signal_of(column)}",
    )


def _change(judge: Judge, series: Series, in_camp: bool) -> Evidence:
    episodes, (row, column) = judge.tracker.episodes, series
    lasts = np.isnan(episodes.ended[series])
    together = episodes.flagged[row] & (episodes.began[row] == episodes.began[series])
    return Evidence(
        kind="drift",
        subsystem=judge.layout.subsystems[row],
        signal=judge.signal_of(column),
        began=float(episodes.began[series]),
        ended=None if lasts else float(episodes.ended[series]),
        began_within=3 * judge.interval,
        size=Size(*(episodes.sums if lasts else episodes.sums_at_end)[:, row, column].tolist()),
        departure=float(episodes.size[series]),
        lately=float(episodes.lately[series]) if episodes.grade[series] and lasts else None,
        score=float(episodes.score[series]),
        grade=int(episodes.grade[series]),
        critical=bool(judge.marks.critical[CHANGE, row, column] or episodes.grade[series]),
        tolerated=bool(judge.marks.tolerated[CHANGE, row, column]),
        in_camp=in_camp,
        moves_with=tuple(map(judge.signal_of, np.flatnonzero(together).tolist())),
    )


def _standing(judge: Judge, series: Series) -> Evidence:
    standing, (row, column) = judge.standing, series
    return Evidence(
        kind="drift",
        subsystem=judge.layout.subsystems[row],
        signal=judge.signal_of(column),
        began=float(standing.began[series]),
        ended=None if np.isnan(standing.ended[series]) else float(standing.ended[series]),
        standing=True,
        size=Size(*standing.sums[:, row, column].tolist()),
        departure=float(standing.size[series]),
        score=float(standing.score[series]),
        weight=float(judge.marks.weight[STANDING, row, column]),
        critical=bool(judge.marks.critical[STANDING, row, column]),
        tolerated=bool(judge.marks.tolerated[STANDING, row, column]),
    )
