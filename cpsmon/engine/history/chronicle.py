"""Writing the history: each judged tick becomes a frame."""

from collections.abc import Callable
from math import inf

import numpy as np

from cpsmon.analysis.data.dataset import Floats
from cpsmon.engine.comparison import ComparisonState, Judged
from cpsmon.engine.data.panel import Layout
from cpsmon.engine.detectors.same_time import SameTime
from cpsmon.engine.history.frames import HOURS_IDLE, LEVELS, STATES, Frame
from cpsmon.engine.report import Report

# A report costs more than a tick, so states and scores are noted less often, unless there is news.
_TICKS_BETWEEN_VERDICTS = 16


class Chronicle:
    def __init__(self) -> None:
        self.finished: list[Frame] = []  # since the driver last took them
        self.latest: Frame | None = None  # the last tick by itself
        self._verdicts: Floats = np.empty((HOURS_IDLE, 0))
        self._noted: tuple[Report, Layout] | None = None
        self._due = -inf

    def add(
        self, judged: Judged, state: ComparisonState, last: Report, present: Callable[[], Report]
    ) -> None:
        """Record a judged tick as a frame.

        `last` is the monitor's report, which is replaced whenever there is news. Only then, or
        every few ticks, is `present` called for fresh verdicts.
        """
        tick, layout, noted = judged.tick, state.layout, self._noted
        if noted is None or noted[0] is not last or noted[1] != layout or tick.time >= self._due:
            self._verdicts, self._noted = _verdicts(present(), layout), (last, layout)
            self._due = tick.time + min(_TICKS_BETWEEN_VERDICTS * tick.interval, LEVELS[-1].width)
        idle = tick.hours * tick.idle * (tick.peers_work and not judged.took_turns)
        with np.errstate(all="ignore"):
            series = _series(judged, state.detectors.same_time)
        watched = tick.roles.watched
        frame = Frame(
            level=max([0, *(n for n, level in enumerate(LEVELS) if level.width <= tick.interval)]),
            time=tick.time,
            last=tick.time,
            end=tick.time + tick.interval,
            layout=Layout(layout.subsystems, tuple(np.array(layout.signals)[watched].tolist())),
            series=series[..., watched],
            verdicts=np.vstack([self._verdicts, idle]),
        )
        self.latest = frame
        self.finished += state.recorder.add(frame)


def _verdicts(report: Report, layout: Layout) -> Floats:
    found = np.full((HOURS_IDLE, len(layout.subsystems)), np.nan)
    for name, row in layout.row.items():
        if part := report.subsystems.get(name):
            consistency = None if part.consistency is None else -part.consistency
            found[:, row] = STATES.index(part.state), part.score, consistency
    return found


def _series(judged: Judged, detector: SameTime) -> Floats:
    """Return a tick's quantities for each series, in the order of `frames.OF_A_SERIES`.

    Where a series was not judged, as at night, a typical peer stands in for the expected value.
    """
    tick, values = judged.tick, judged.tick.values
    expected, brief = detector.expected_and_band(tick)
    lasting = brief * detector.narrowing()
    difference = values - np.where(expected == expected, expected, tick.typical)
    read = (values == values) & ~tick.spike
    compared = read & (difference == difference)
    sums = np.where(
        [read, read, compared, compared, *(compared & np.isfinite([brief, lasting]))],
        [read, values, compared, difference, brief, lasting],
        0,
    )
    return np.concatenate([[values, -values], sums, judged.ranked])
