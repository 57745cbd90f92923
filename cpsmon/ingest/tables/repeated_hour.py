"""The hour that local time passes twice in autumn. A file's order shows which pass a row is of."""

from collections.abc import Sequence
from datetime import datetime, tzinfo

import numpy as np
import pandas as pd

from cpsmon.analysis.data.dataset import Bools, Floats
from cpsmon.ingest.tables.table import Cells


def repeats_after(zone: tzinfo, time: float) -> float | None:
    """The seconds until the local clock shows the same again, if it does."""
    return datetime.fromtimestamp(time, zone).replace(fold=1).timestamp() - time or None


def with_second_passes(times: Cells, repeats: Cells, series: Sequence[Cells]) -> Cells:
    """Move the rows of the second pass to their true times.

    `times` were read as if every row were of the first pass. `repeats` holds, for each row within
    the repeated hour, the seconds between the two passes.
    """
    if repeats.empty:
        return times
    steps = (times.groupby(list(series)) if series else times).diff()
    step = -1 if (steps < 0).sum() > (steps > 0).sum() else 1  # a file may begin with the newest
    doubtful, times = times[repeats.index].iloc[::step], times.copy()
    keys = [(doubtful // (30 * 86400)), *(column[doubtful.index] for column in series)]
    for _, own in doubtful.groupby(keys):
        rows = own.index[_is_second(own.to_numpy())]
        times[rows] += repeats[rows]
    return times


def _is_second(times: Floats) -> Bools:
    """Which rows are of the second pass: those after the clock steps back.

    In a file sorted by local time it never does. There the later half of equal times are taken.

    >>> _is_second(np.array([0, 30, 5, 35])).tolist(), _is_second(np.array([0, 0, 30, 30])).tolist()
    ([False, False, True, True], [False, True, False, True])
    """
    if len(back := np.flatnonzero(np.diff(times) < 0)) == 1:
        return np.asarray(np.arange(len(times)) > back[0])
    same = pd.Series(times).groupby(times)
    return np.asarray(2 * same.cumcount() >= same.transform("size"))
