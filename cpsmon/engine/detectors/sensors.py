"""Sensors that have stuck or vanished while the peers' keep reporting.

Sensors rest: it is night, or a valve is shut. So a run of equal or missing readings counts only if
it is far longer than any that the series or a typical peer has had. A signal that most of the fleet
has stopped sending, as when a field is renamed, is one finding about the whole fleet.
"""

from dataclasses import dataclass, field
from itertools import compress
from typing import ClassVar, Self

import numpy as np

from cpsmon.analysis.data.dataset import Bools, Ints
from cpsmon.analysis.evidence import SHORTEST_RUN, SensorFault
from cpsmon.analysis.peers.arrays import Array, Shape, median
from cpsmon.engine import wording
from cpsmon.engine.data.panel import Layout, Tick
from cpsmon.engine.detectors.base import TickDetector
from cpsmon.engine.incidents.evidence import Evidence
from cpsmon.errors import suggestion

_TIMES_THE_LONGEST = 3
_LONGER_THAN_A_NIGHT = 20.0  # hours

_FAULTS: tuple[SensorFault, ...] = ("stuck", "vanished")


@dataclass
class Runs:
    """Arrays of runs are by fault, subsystem and signal."""

    last: Array  # the series' last reading
    seen: Array  # whether the series has ever had a value
    length: Array  # readings in the present run
    hours: Array
    began: Array
    longest: Array  # hours of the earlier runs that were no fault
    faulty: Array
    rested: Array  # whether the subsystem was at rest at its last value, or has sent codes since

    @classmethod
    def empty(cls, shape: Shape) -> Self:
        runs = (len(_FAULTS), *shape)
        flags = np.zeros(shape, dtype=bool), np.zeros(runs, dtype=bool)
        length, hours, began, longest = np.zeros((4, *runs))
        return cls(
            np.full(shape, np.nan),
            flags[0],
            length,
            hours,
            began,
            longest,
            flags[1],
            flags[0].copy(),
        )


@dataclass(frozen=True)
class Lost:
    signal: str
    began: float
    hint: str  # names a field that may have taken its place


@dataclass
class Sensors(TickDetector):
    name: ClassVar[str] = "sensors"
    runs: Runs = field(default_factory=lambda: Runs.empty((0, 0)))
    # By subsystem and signal: the fault, and when it began.
    faults: dict[str, dict[str, tuple[SensorFault, float | None]]] = field(default_factory=dict)
    lost: list[Lost] = field(default_factory=list)

    def update(self, tick: Tick, /) -> bool:
        runs, readings = self.runs, tick.readings
        # An idle subsystem's sensors have nothing to measure.
        active = ((tick.hours > 0) & ~tick.idle)[:, None]
        if tick.roles.work is not None and not tick.peers_work:
            # At dawn and at dusk, some send their codes for far longer than others.
            active = active & ~(tick.coded & tick.present.any(axis=0))
        runs.seen |= tick.coded
        runs.rested |= tick.coded
        # A gap does not end a run of equal readings.
        grows = np.array([readings == runs.last, ~tick.present & runs.seen]) & active
        ends = np.array([np.abs(readings - runs.last) > 0, tick.present])
        np.copyto(runs.last, readings, where=readings == readings)
        runs.seen |= tick.present
        np.copyto(runs.rested, tick.resting[:, None], where=tick.present)
        np.maximum(runs.longest, runs.hours, out=runs.longest, where=ends & ~runs.faulty)
        np.copyto(runs.began, tick.time, where=grows & (runs.length == 0))
        runs.length = (runs.length + grows * tick.rows[:, None]) * ~ends
        runs.hours = (runs.hours + grows * tick.hours[:, None]) * ~ends

        news = bool(self.faults) and self._clear(ends)
        if self.lost or (runs.length[1] >= SHORTEST_RUN).any():
            news |= self._look_for_lost_signals(tick)
        if (long := (runs.length >= SHORTEST_RUN) & ~runs.faulty).any():
            # Only compared signals other than counters can stick. A switch may rightly stay as it
            # is.
            long[0] &= tick.roles.compared & ~tick.roles.counter
            # A target may come seldom or late, so `Silence` counts its absence in rows.
            long[1] &= tick.coded | [name != tick.config.target for name in self.layout.signals]
            long[1] &= ~np.isin(self.layout.signals, [lost.signal for lost in self.lost])
            longest = np.where(runs.seen, np.maximum(runs.longest, runs.hours), np.nan)
            usual = np.maximum(runs.longest, median(longest.swapaxes(0, 1))[:, None])
            for kind, row, column in np.argwhere(long & (runs.hours >= _TIMES_THE_LONGEST * usual)):
                runs.faulty[kind, row, column] = news = True
                faults = self.faults.setdefault(self.layout.subsystems[row], {})
                began = float(runs.began[kind, row, column])
                faults[self.layout.signals[column]] = _FAULTS[kind], began
        return news

    def evidence(self) -> list[Evidence]:
        lost = (
            Evidence(
                kind="no_data",
                subsystem=None,
                signal=each.signal,
                began=each.began,
                critical=True,
                summary=f"the signal {each.signal} has stopped arriving{each.hint}",
            )
            for each in self.lost
        )
        return [*lost] + [
            Evidence(
                kind="sensor",
                subsystem=name,
                signal=signal,
                began=began,
                summary=wording.sensor_summary(name, self.of(name)),
            )
            for name, faults in self.faults.items()
            for signal, (_, began) in faults.items()
        ]

    def follow(self, layout: Layout, subsystems: Ints, signals: Ints) -> None:
        dropped = self.layout.column.keys() - layout.column.keys()
        super().follow(layout, subsystems, signals)
        self.lost = [lost for lost in self.lost if lost.signal not in dropped]
        for faults in self.faults.values():
            for signal in dropped & faults.keys():
                del faults[signal]

    def of(self, subsystem: str) -> dict[str, SensorFault]:
        faults = self.faults.get(subsystem, {})
        return {signal: faults[signal][0] for signal in sorted(faults)}

    def lost_by(self, subsystem: str) -> list[str]:
        row, column = self.layout.row.get(subsystem), self.layout.column
        missing = () if row is None else self.runs.length[1, row] > 0
        return [lost.signal for lost in self.lost if len(missing) and missing[column[lost.signal]]]

    def _look_for_lost_signals(self, tick: Tick) -> bool:
        """Find the signals that at least half the fleet has lost. Return whether that is news.

        Machines may send fewer fields at rest, so a gap that began at rest must outlast a night.
        """
        runs, names, known = self.runs, self.layout.signals, {e.signal: e for e in self.lost}
        usual = np.fmax(runs.longest[1], median(np.where(runs.seen, runs.longest[1], np.nan)))
        needed = np.maximum(_TIMES_THE_LONGEST * usual, _LONGER_THAN_A_NIGHT * runs.rested)
        gone = (runs.length[1] >= SHORTEST_RUN) & (runs.hours[1] >= needed)
        gone |= (runs.length[1] >= SHORTEST_RUN) & np.isin(names, list(known))
        senders = runs.seen.sum(axis=0)
        needed_by_cpsmon = tick.roles.compared | np.isin(names, [tick.config.target or "", *known])
        lost = needed_by_cpsmon & (2 * gone.sum(axis=0) >= senders) & (gone.sum(axis=0) > 1)
        arriving = list(compress(names, tick.present.any(axis=0) & ~lost))
        self.lost = [
            known.get(names[column])
            or Lost(
                names[column],
                float(np.median(runs.began[1, gone[:, column], column])),
                suggestion(names[column], arriving).replace("did you mean", "is it now sent as"),
            )
            for column in np.flatnonzero(lost).tolist()
        ]
        return known.keys() != {each.signal for each in self.lost}

    def _clear(self, ends: Bools) -> bool:
        self.runs.faulty &= ~ends
        layout, before = self.layout, sum(map(len, self.faults.values()))
        for name in self.faults.keys() & layout.row.keys():
            for signal, (fault, _) in list(self.faults[name].items()):
                kind = _FAULTS.index(fault)
                if signal in layout.column and ends[kind, *layout.series(name, signal)]:
                    del self.faults[name][signal]
            if not self.faults[name]:
                del self.faults[name]
        return sum(map(len, self.faults.values())) < before
