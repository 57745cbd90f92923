"""Like periods: stretches of time in which enough of the fleet reported to compare its members.

A slow subsystem's window reaches back further than its peers'. If the whole fleet changed in
between, only rows from the same period say anything about the subsystem itself.
"""

import numpy as np

from cpsmon.analysis.data.dataset import Ints
from cpsmon.analysis.data.pool import Pool

UNMATCHED = -1

_PERIODS = 40
_STEPS = 200  # a period is built from these, each with an equal share of the rows
_FEWEST_ROWS_A_SUBSYSTEM = 10


def like_periods(pool: Pool) -> Ints:
    """Each row's period, or UNMATCHED for rows from before a third of the fleet reported."""
    ordered = np.sort(pool.time)
    starts = np.unique(ordered[np.arange(_STEPS) * len(ordered) // _STEPS])
    step = np.searchsorted(starts, pool.time, side="right") - 1
    rows = np.bincount(step * len(pool) + pool.owner, minlength=len(starts) * len(pool))
    rows = rows.reshape(len(starts), len(pool))
    quorum = min(len(pool), max(3, -(-len(pool) // 3)))
    enough_rows = min(len(ordered), max(len(ordered) / _PERIODS, _FEWEST_ROWS_A_SUBSYSTEM * quorum))

    period_of_step = np.full(len(starts), UNMATCHED)
    period, newest, gathered = 0, len(starts), np.zeros(len(pool))
    reach = 0.0
    for oldest in reversed(range(len(starts))):
        gathered += rows[oldest]
        if gathered.sum() >= enough_rows and np.count_nonzero(gathered) >= quorum:
            period_of_step[oldest:newest] = period
            end = starts[newest] if newest < len(starts) else ordered[-1]
            reach = starts[oldest] - (end - starts[oldest])
            period, newest, gathered = period + 1, oldest, np.zeros(len(pool))
    # Subsystems that send in turns leave a remainder that is as near as the rest are to each other.
    period_of_step[(period_of_step == UNMATCHED) & (starts >= reach)] = period - 1
    periods: Ints = period_of_step[step]
    # So is a window that came all at once, just before the others. A slow subsystem's did not.
    matched_span = ordered[-1] - pool.time[periods != UNMATCHED].min(initial=ordered[-1])
    for window in pool.windows:
        if periods[window.stop - 1] == UNMATCHED and np.ptp(pool.time[window]) <= matched_span:
            periods[window] = period - 1
    return periods
