"""Stops: a subsystem is idle while its peers work.

Resting is no stop where it is the fleet's habit, as with pumps that take turns. Only an unusual
number of idle subsystems, or an unusually long rest, counts there.
"""

from dataclasses import dataclass, field
from statistics import median
from typing import ClassVar

import numpy as np

from cpsmon.analysis.data.dataset import Ints
from cpsmon.engine.data.panel import Layout, Tick
from cpsmon.engine.detectors.base import TickDetector
from cpsmon.engine.incidents.evidence import Evidence, Size

_DAY = 86400.0
# A stop must last this many ticks or an hour, so that one lost reading is not a stop.
_SHORTEST = 3
# A fleet has a spare if some subsystem is idle in this share of the ticks.
_NEARLY_ALWAYS = 0.8
_RARELY = 0.1
# A fleet works on call if a typical subsystem rests for more than this share of the time in which
# its peers work.
_HABIT = 0.25
_TIMES_THE_LONGEST = 3


@dataclass
class Stop:
    """One or more stops in close succession."""

    signal: str
    began: float
    size: Size
    ended: float | None = None
    longest: float = 0.0  # the length of the longest earlier stop, in seconds
    grade: int = 0


@dataclass
class Duty:
    """The record of a subsystem that has been idle while its peers worked."""

    idle_ticks: int = 0
    # The next three fields give the ticks, the start and the size of its present rest.
    run: int = 0
    since: float = 0.0
    size: Size = field(default_factory=Size)
    stop: Stop | None = None
    restarted: float | None = None  # when it resumed work after its last stop
    longest_between: float = 0.0  # seconds from one stop to the next


@dataclass
class Stops(TickDetector):
    name: ClassVar[str] = "stops"
    duties: dict[str, Duty] = field(default_factory=dict)
    ticks_by_idle: list[int] = field(default_factory=list)  # entry n counts ticks with n idle
    longest_rest: float = 0.0  # in seconds, among the rests that were not stops

    def update(self, tick: Tick, /) -> bool:
        work = tick.roles.work
        if work is None or not tick.roles.watched[work]:
            news, self.duties = bool(self.evidence()), {}
            return news
        news = False
        for name, duty in self.duties.items():
            if duty.run or duty.stop:
                row = self.layout.row[name]
                if not tick.idle[row] and tick.present[row, work]:
                    news |= self._works(duty, tick)
        if tick.peers_work:
            idle = np.flatnonzero(tick.idle).tolist()
            self.ticks_by_idle += [0] * (len(idle) + 1 - len(self.ticks_by_idle))
            self.ticks_by_idle[len(idle)] += 1
            if idle:
                news |= self._rest(idle, work, tick)
        return news

    def evidence(self) -> list[Evidence]:
        return [
            Evidence(
                kind="stopped",
                subsystem=name,
                signal=stop.signal,
                began=stop.began,
                ended=stop.ended,
                size=stop.size,
                grade=stop.grade,
                critical=True,
            )
            for name, duty in self.duties.items()
            if (stop := duty.stop)
        ]

    def follow(self, layout: Layout, subsystems: Ints, signals: Ints) -> None:
        super().follow(layout, subsystems, signals)
        kept = {name for name, was in zip(layout.signals, signals, strict=True) if was >= 0}
        self.duties = {n: d for n, d in self.duties.items() if not d.stop or d.stop.signal in kept}

    def takes_turns(self) -> bool:
        """Whether being idle is ordinary in this fleet."""
        handed_over = self.longest_rest > 0 and self._share_with(1) >= _NEARLY_ALWAYS
        return handed_over or self._on_call()

    def _works(self, duty: Duty, tick: Tick) -> bool:
        stop = duty.stop
        if duty.run:
            lasted, duty.run = tick.time - duty.since, 0
            if stop and stop.ended is None:
                stop.ended = duty.restarted = tick.time
                stop.longest = max(stop.longest, lasted)
                return True
            if lasted >= _SHORTEST * tick.interval:
                self.longest_rest = max(self.longest_rest, lasted)
        if stop is None or stop.ended is None:
            return False
        # Trips follow the weather or the shifts, so a few days without one are a recovery.
        calm = max(min(3 * _DAY, 300 * tick.interval), _TIMES_THE_LONGEST * duty.longest_between)
        if tick.time - stop.ended < min(calm, 30 * _DAY):
            return False
        duty.stop = None
        return True

    def _rest(self, idle: list[int], work: int, tick: Tick) -> bool:
        duties = [self.duties.setdefault(self.layout.subsystems[row], Duty()) for row in idle]
        for row, duty in zip(idle, duties, strict=True):
            if not duty.run:
                duty.since, duty.size = tick.time, Size()
            hours = float(tick.hours[row])
            observed, expected = tick.values[row, work], tick.typical[row, work]
            size = Size(float(observed) * hours, float(expected) * hours, hours)
            duty.run, duty.idle_ticks, duty.size = (
                duty.run + 1,
                duty.idle_ticks + 1,
                duty.size + size,
            )
            if duty.stop and duty.stop.ended is None:
                duty.stop.size += size
        # Those that have rested longest are taken for the spares.
        spares, news = self._spares(len(idle)), False
        for place, duty in enumerate(sorted(duties, key=lambda duty: duty.since)):
            if duty.stop and duty.stop.ended is None:
                news |= self._worsens(duty.stop, tick.time - duty.since)
            elif (duty.run >= _SHORTEST or duty.size.hours >= 1) and (
                place >= spares or self._is_overdue(duty, len(idle), tick)
            ):
                self._stop(duty, self.layout.signals[work], tick)
                news = True
        return news

    def _stop(self, duty: Duty, signal: str, tick: Tick) -> None:
        if duty.restarted is not None:
            between = duty.since - duty.restarted
            if duty.stop or between < min(14 * _DAY, 3000 * tick.interval):
                duty.longest_between = max(duty.longest_between, between)
        if duty.stop:
            duty.stop.ended, duty.stop.size = None, duty.stop.size + duty.size
        else:
            duty.stop = Stop(signal, duty.since, duty.size)

    @staticmethod
    def _worsens(stop: Stop, lasted: float) -> bool:
        """A subsystem that trips often is announced again if it stays down for far longer."""
        if not stop.longest or lasted < max(_DAY, _TIMES_THE_LONGEST * stop.longest):
            return False
        stop.grade, stop.longest = stop.grade + 1, 0.0
        return True

    def _spares(self, idle: int) -> int:
        """How many of the `idle` subsystems the fleet's habit accounts for."""
        usual = max(n for n in range(idle + 1) if self._share_with(n) >= _NEARLY_ALWAYS)
        young = sum(self.ticks_by_idle) < 48
        if (usual and (young or self._share_with(idle) >= _RARELY)) or self._on_call():
            return idle
        return usual

    def _share_with(self, idle: int) -> float:
        return sum(self.ticks_by_idle[idle:]) / max(sum(self.ticks_by_idle), 1)

    def _on_call(self) -> bool:
        rests = [duty.idle_ticks for duty in self.duties.values()]
        rests += [0] * (len(self.layout.subsystems) - len(rests))
        return bool(rests) and median(rests) > _HABIT * sum(self.ticks_by_idle)

    def _is_overdue(self, duty: Duty, idle: int, tick: Tick) -> bool:
        """Whether a rest has lasted too long to be a turn."""
        if self.longest_rest:
            # A subsystem may have to wait while each of the others takes a turn.
            turns = max(_TIMES_THE_LONGEST, idle + 1) if self.takes_turns() else 1
            return tick.time - duty.since > turns * max(self.longest_rest, 100 * tick.interval)
        # No turn has been seen yet. Turns can last up to a week, and the more subsystems are idle,
        # the likelier it is that they take turns, so the longer a rest may last.
        share = idle / len(self.layout.subsystems)
        days, ticks = (0.1, 12) if share <= 1 / 8 else (2.5, 500) if share <= 1 / 4 else (8, 2000)
        return duty.run >= ticks or tick.time - duty.since > days * _DAY
