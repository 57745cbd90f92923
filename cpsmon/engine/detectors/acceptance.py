"""Accepting a departure: what a subsystem does now becomes its baseline.

Invariant: all that an acceptance overwrites is returned, so that it can be undone.
"""

from collections.abc import Collection, Iterator
from dataclasses import fields

import numpy as np

from cpsmon.analysis.evidence import HOLD
from cpsmon.analysis.peers.arrays import Array
from cpsmon.analysis.peers.baselines import FEWEST_TICKS
from cpsmon.analysis.peers.history import EXPECTED, HOURS, OBSERVED
from cpsmon.analysis.peers.sequential import WINDOW
from cpsmon.analysis.peers.tracker import CALM_TO_END, Series
from cpsmon.engine.detectors.judge import Judge

Former = dict[str, dict[str, Array]]  # by column, and then by the name of an array

_NEWEST_BLOCKS = 32  # blocks that seed the new baseline; they span about 64 ticks


def accept(judge: Judge, subsystem: str, signals: Collection[str] | None) -> Former:
    """Accept a subsystem's departures in `signals`, and return the state that was overwritten.

    If `signals` is None, every departing signal is accepted, even one that is not flagged yet.
    """
    if subsystem not in judge.layout.row or not judge.tracker.test.scales:
        return {}
    row, former = judge.layout.row[subsystem], {}
    episodes, standing = judge.tracker.episodes, judge.standing
    changed = episodes.flagged[row] | (judge.tracker.test.strength()[row] >= HOLD)
    for column, name in enumerate(judge.layout.signals):
        if signals is not None and judge.signal_of(column) not in signals:
            continue
        series = row, column
        if changed[column] or standing.flagged[series]:
            former[name] = {key: array[..., row, column].copy() for key, array in _arrays(judge)}
            judge.marks.accepted[series], standing.flagged[series] = True, False
        if changed[column]:
            _rebase(judge, series)
        # A series whose size is known is never flagged for a standing difference again.
        standing.size[series] = standing.size[series] or 1
    return former


def undo(judge: Judge, subsystem: str, former: Former) -> None:
    """Restore the state from before an acceptance, so that the evidence returns with its onset."""
    for name, saved in former.items():
        if subsystem in judge.layout.row and name in judge.layout.column:
            row, column = judge.layout.series(subsystem, name)
            for key, array in _arrays(judge):
                array[..., row, column] = saved.get(key, array[..., row, column])
            # The last ticks look calm only because they were measured from the accepted baseline.
            # Skip the count at which the episode's end would be estimated.
            judge.tracker.episodes.calm[row, column] = CALM_TO_END + 1


def accepted_signals(judge: Judge) -> Iterator[tuple[str, str]]:
    for row, column in np.argwhere(judge.marks.accepted).tolist():
        yield judge.layout.subsystems[row], judge.signal_of(column)


def _rebase(judge: Judge, series: Series) -> None:
    """Refit a series' baseline to its newest past, so that a further change is seen at once."""
    tracker, baselines, episodes = judge.tracker, judge.baselines, judge.tracker.episodes
    past, since = tracker.history.past(series[0]), tracker.history.ticks - WINDOW
    if episodes.flagged[series]:
        worsened = (episodes.told_at[series] - WINDOW // 2) * bool(episodes.grade[series])
        since = max(episodes.first_tick[series], worsened)
        # Record the accepted fault, so that its repair is taken for a recovery and not for a new
        # fault in the other direction.
        judge.standing.faulty_level[series] += episodes.size[series]
    sums = past.sums[..., series[1]]
    blocks = np.flatnonzero((sums[:, HOURS] > 0) & (past.first_tick >= since))[:_NEWEST_BLOCKS]
    blocks = np.resize(blocks, max(len(blocks), FEWEST_TICKS) if len(blocks) else 0)
    observed, expected = sums[blocks][:, [OBSERVED, EXPECTED]].T / sums[blocks, HOURS]
    reference = (expected - baselines.offset[series]) / baselines.gain[series]
    baselines.start_again(series)
    baselines.offered[series] = len(blocks)
    samples = baselines.observed, baselines.reference, baselines.tick
    for sample, seed in zip(samples, (observed, reference, past.first_tick[blocks]), strict=True):
        sample[: len(blocks), *series] = seed
    episodes.flagged[series], episodes.ended[series] = False, past.time[0]
    tracker.test.forget(series)
    judge.fitted_at = 0


def _arrays(judge: Judge) -> Iterator[tuple[str, Array]]:
    for part in (judge.baselines, judge.tracker.episodes, judge.standing, judge.marks):
        for each in fields(part):
            yield f"{type(part).__name__}.{each.name}", getattr(part, each.name)
