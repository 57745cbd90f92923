"""Sensors that have stuck or vanished while the peers' keep reporting."""

from typing import NamedTuple

import numpy as np

from cpsmon.analysis.data.dataset import Bools, Floats, Ints, usual_range
from cpsmon.analysis.data.pool import Pool
from cpsmon.analysis.evidence import SHORTEST_RUN, SensorFault

_TIMES_THE_USUAL_RUN = 3
_CALM = 0.15  # of the fleet's standard deviation
_NEAR_REST = 0.02  # of the fleet's range


class _Runs(NamedTuple):
    """Per subsystem and feature."""

    newest: Floats  # rows
    earlier: Floats  # the longest before it
    newest_seconds: Floats
    earlier_seconds: Floats
    whole: Floats  # 1 where the newest run is all that the window holds

    @property
    def usual(self) -> Floats:
        """Per feature, a typical subsystem's longest run."""
        rows: Floats = np.median(np.maximum(self.newest, self.earlier), axis=0)
        return rows

    @property
    def unusual(self) -> Bools:
        """In time as well as in rows: a night is more rows to a subsystem that sends faster."""
        seconds = np.median(np.maximum(self.newest_seconds, self.earlier_seconds), axis=0)
        long = self.newest >= _TIMES_THE_USUAL_RUN * np.maximum(self.usual, self.earlier)
        result: Bools = long & (self.newest_seconds >= _TIMES_THE_USUAL_RUN * seconds)
        return result


def sensor_faults(pool: Pool, known: list[dict[str, SensorFault]]) -> list[dict[str, SensorFault]]:
    """Per subsystem, the features whose newest readings are all the same, or all missing.

    Sensors rest: it is night, or a pump is off. So the run must be far longer than those the
    subsystem and its peers usually show. A run that fills the window shows only that the
    subsystem differs, so it is a fault only if `known` already or if the peers' readings
    change on most rows; a sensor that was never there has not vanished.
    """
    per_window = [_runs(pool.data.x[window], pool.time[window]) for window in pool.windows]
    same, gaps = (_Runs(*runs) for runs in np.moveaxis(np.array(per_window), 0, 2))
    shortest = np.minimum(SHORTEST_RUN, pool.sizes[:, None] / 2)
    vanished = gaps.unusual & (gaps.whole == 0)
    stuck = same.unusual & (same.newest >= shortest) & _is_measured(pool)
    stuck &= (same.whole == 0) | (same.usual < 0.02 * pool.sizes[:, None])
    for index in np.flatnonzero(stuck.any(axis=1)).tolist():
        stuck[index] &= not _has_stopped(pool, index, stuck[index], same.newest[index])

    faults: list[dict[str, SensorFault]] = [{} for _ in known]
    kinds: dict[SensorFault, tuple[Bools, Bools]] = {
        "stuck": (stuck, same.newest >= shortest),
        "vanished": (vanished, gaps.newest >= shortest),
    }
    for feature, name in enumerate(pool.data.schema.names):
        for kind, (new, lasting) in kinds.items():
            for index in np.flatnonzero(lasting[:, feature]).tolist():
                if new[index, feature] or known[index].get(name) == kind:
                    faults[index][name] = kind
    return faults


def _runs(x: Floats, time: Floats) -> Floats:
    """The fields of `_Runs` for equal readings, which a gap does not end, and then for gaps."""
    row, missing = np.arange(len(x))[:, None], np.isnan(x)
    latest = np.take_along_axis(x, np.maximum.accumulate(row * ~missing, axis=0), axis=0)
    changed = np.vstack([np.ones((1, x.shape[1]), dtype=bool), latest[1:] != latest[:-1]])
    gap_begins = np.vstack([changed[:1], ~missing[1:] | ~missing[:-1]])
    return np.array([_lengths(changed, ~missing, time), _lengths(gap_begins, missing, time)])


def _lengths(begins: Bools, counted: Bools, time: Floats) -> list[Floats | Ints]:
    start = np.maximum.accumulate(np.arange(len(time))[:, None] * begins, axis=0)
    total = np.cumsum(counted, axis=0)
    rows: Ints = total - np.take_along_axis(total - counted, start, axis=0)
    seconds = (time[:, None] - time[start]) * counted
    before = start < start[-1]
    return [
        rows[-1],
        (rows * before).max(axis=0),
        (seconds * ~before).max(axis=0),
        (seconds * before).max(axis=0),
        (start[-1] == 0) * 1.0,
    ]


def _has_stopped(pool: Pool, index: int, stuck: Bools, run: Floats) -> bool:
    """Whether the subsystem is switched off: its target is calm, and it or a sensor lies at rest.

    A logger that has frozen is calm too, but wherever it happened to be.
    """
    end = pool.windows[index].stop
    rows = slice(end - max(1, int(run[stuck].min()) // 2), end)  # after it has run down
    columns = pool.data.x[:, stuck]
    if pool.quantity is None:
        calm = np.ptp(pool.data.y[rows]) == 0
    else:
        calm = pool.quantity[rows].std() <= _CALM * pool.quantity.std()
        columns = np.column_stack([columns, pool.quantity])
    low, high = usual_range(columns[:: max(1, len(columns) // 2000)])
    level = usual_range(columns[rows], 0.5)[0]  # the median
    near = _NEAR_REST * (high - low)
    return bool(calm and ((np.abs(level) <= near) | (level <= low + near)).any())


def _is_measured(pool: Pool) -> Bools:
    """Only a measurement can stick. A mode or a switch may stay as it is."""
    sample = pool.data.x[:: max(1, len(pool.data) // 2000)]
    return pool.data.schema.numeric & [len(np.unique(column)) > 8 for column in sample.T]
