"""Cutting rows into ticks: stretches of time in which a typical subsystem sends one row.

Invariants: where a tick is cut depends on the rows' times alone. When it is cut depends on their
arrival: a tick waits for every subsystem that is still sending. So a recording gives the same
ticks whether it is replayed, published at full speed or sent in one batch a subsystem.
"""

from collections.abc import Iterator
from dataclasses import dataclass, field
from heapq import heapify, heappop, heappush
from itertools import pairwise
from math import inf
from statistics import median
from typing import NamedTuple

from cpsmon.engine.data.clocks import SKEW, Clocks
from cpsmon.engine.data.columns import Values

# A subsystem's interval is the median of this many gaps, so an outage among them does not count.
_GAPS_KEPT = 7
_MOST_WAITING = 250_000  # rows, beyond which a tick waits for nobody
_APART = 1e-6  # seconds between rows that have no time, and arrived together
# The next three waits are measured by the busy clock, which runs only while rows arrive. So a pause
# of the whole fleet does not use up the wait for any subsystem.
_SHORTEST_WAIT = 5.0
_GAPS_TO_WAIT = 3.0
_LONGEST_CATCHING_UP = 60.0  # after that, a lagging subsystem is taken to have a slow clock
_SHORTEST_PAUSE = 10.0  # real seconds


class Waiting(NamedTuple):
    time: float
    number: int  # in order of arrival; the row's id in the store, if it has one
    subsystem: str
    values: Values


@dataclass
class Cadence:
    """What the ticks so far say about those to come. The store keeps this."""

    cut_until: float | None = None  # rows from before this are too late for their tick
    interval: float | None = None
    last: dict[str, float] = field(default_factory=dict)  # each subsystem's newest time in a tick
    gaps: dict[str, list[float]] = field(default_factory=dict)
    intervals: dict[str, float] = field(default_factory=dict)
    ticks: int = 0
    clocks: Clocks = field(default_factory=Clocks)


@dataclass(slots=True)
class _Sender:
    newest: float
    arrived: float = -inf  # by the real clock
    heard: float = 0.0  # by the busy clock, which runs only while rows arrive
    gap: float = 4 * _SHORTEST_WAIT  # between its deliveries, by the busy clock
    batched: bool = False
    rows: int = 0
    rows_at_last_look: int = 0  # the value of `rows` when its clock was last checked
    behind_since: float = inf  # when it fell behind the others, by the busy clock


class TickCutter:
    def __init__(self, cadence: Cadence) -> None:
        self.cadence = cadence
        self.waiting: list[Waiting] = []  # a heap
        # While this is false, the time until the next row does not count as a pause of the fleet.
        self.listening = True
        self._senders: dict[str, _Sender] = {}
        self._arrived, self._pause, self._busy, self._joined = -inf, 0.0, 0.0, 0.0
        self._untimed = ("", -inf)
        self._late_in_a_row = 0
        self._awaited: _Sender | None = None
        self._usual_gap = 0.0

    def add(self, name: str, time: float | None, number: int, values: Values, now: float) -> None:
        if now > self._arrived:
            if self._senders:
                self._busy += min(now - self._arrived, 1.0)
                self._pause = max((now - self._arrived) * self.listening, 0.99 * self._pause)
            self._arrived, self.listening = now, True
        if time is None:
            time = max(now, self._untimed[1] + _APART * (name != self._untimed[0]))
            self._untimed = name, time
        elif self.cadence.clocks.offsets:
            time -= self.cadence.clocks.correction(name)
        if (sender := self._senders.get(name)) is None:
            sender = self._senders[name] = _Sender(time, heard=self._busy)
            self._joined = self._busy
        sender.batched = now == sender.arrived
        if not sender.batched:
            sender.gap = max(self._busy - sender.heard, sender.gap / 2)
        sender.newest, sender.arrived, sender.heard = time, now, self._busy
        sender.rows += 1

        cadence = self.cadence
        if cadence.cut_until is not None and time < cadence.cut_until:
            self._late_in_a_row += 1
            if self._late_in_a_row < 100 + 10 * len(self._senders) or not self._all_are_late():
                return
            cadence.cut_until = None  # the fleet's clock has been set back
            cadence.last.clear()
        self._late_in_a_row = 0
        heappush(self.waiting, Waiting(time, number, name, values))

    def forget(self, name: str) -> None:
        self.waiting = [row for row in self.waiting if row.subsystem != name]
        heapify(self.waiting)
        for known in (self._senders, self.cadence.last, self.cadence.gaps, self.cadence.intervals):
            known.pop(name, None)
        self.cadence.clocks.forget(name)
        self._awaited = None

    def cut(self, now: float, wall_time: float, everything: bool) -> Iterator[list[Waiting]]:
        """Yield the complete ticks, each with its rows in time order.

        `everything` says that no more rows will come, so no tick waits.
        """
        cadence, complete = self.cadence, -inf
        pause = now - self._arrived
        paused = pause > max(_SHORTEST_PAUSE, _GAPS_TO_WAIT * self._pause)
        while self.waiting:
            forced = everything or len(self.waiting) > _MOST_WAITING
            if cadence.interval is None:
                if not (forced or paused or self._has_settled()):
                    return
                cadence.interval = self._first_interval() or (1.0 if forced else None)
                if cadence.interval is None:
                    return
            end = self.waiting[0].time + cadence.interval
            if end > complete and not forced:
                if paused:
                    complete = median(sender.newest for sender in self._senders.values())
                    complete += cadence.interval * (pause > cadence.interval)
                else:
                    complete = self._complete_until(end, wall_time)
                if end > complete:
                    return
            yield self._take(end, cadence.interval)
            if cadence.ticks % _GAPS_KEPT == 0 and not forced:
                self._look_at_the_clocks(wall_time, cadence.interval)

    def _look_at_the_clocks(self, wall_time: float, interval: float) -> None:
        clocks, until = self.cadence.clocks, self.cadence.cut_until or -inf
        usual = median(sender.newest for sender in self._senders.values())
        for name, sender in self._senders.items():
            if sender.rows == sender.rows_at_last_look:
                continue
            sender.rows_at_last_look, before = sender.rows, clocks.correction(name)
            dated = sender.newest + before
            lead = dated - usual
            # A lead need not mean a wrong clock. A subsystem also leads if the fleet uploads
            # batches in turns, or if its peers are late.
            if lead > 0:
                innocent = dated <= wall_time + SKEW and (
                    sender.batched or wall_time - dated < lead
                )
            else:
                innocent = dated >= until
            own = max(interval, self.cadence.intervals.get(name, 0))
            clocks.look(name, 0 if innocent else lead, own)
            if more := clocks.correction(name) - before:
                sender.newest -= more
                self.cadence.last.pop(name, None)
                self._move_waiting_rows(name, -more, until)

    def _move_waiting_rows(self, name: str, seconds: float, until: float) -> None:
        moved = (r._replace(time=r.time + seconds * (r.subsystem == name)) for r in self.waiting)
        self.waiting = [row for row in moved if row.time >= until]
        heapify(self.waiting)

    def _all_are_late(self) -> bool:
        until = self.cadence.cut_until or 0.0
        return median(sender.newest for sender in self._senders.values()) < until

    def _has_settled(self) -> bool:
        """Whether no more subsystems are joining, and most have shown their interval."""
        if self._busy - self._joined < _SHORTEST_WAIT:
            return False
        rows = [sender.rows for sender in self._senders.values()]
        return median(rows) > _GAPS_KEPT or sum(rows) > 10 * _GAPS_KEPT * len(rows)

    def _first_interval(self) -> float | None:
        times: dict[str, list[float]] = {}
        for row in sorted(self.waiting):
            own = times.setdefault(row.subsystem, [row.time])
            if len(own) <= _GAPS_KEPT and row.time > own[-1]:
                own.append(row.time)
        gaps = [median(b - a for a, b in pairwise(own)) for own in times.values() if len(own) > 1]
        return median(gaps) if gaps else None

    def _complete_until(self, end: float, wall_time: float) -> float:
        """Return the time that every awaited subsystem has reached.

        If that is before `end`, any time before `end` may be returned instead.
        """
        # The subsystem that last held up a tick usually still does, which saves looking at the
        # rest.
        if (last := self._awaited) and last.newest < end and self._is_awaited(last):
            return last.newest
        senders = self._senders.values()
        self._usual_gap = median(sender.gap for sender in senders)
        usual = median(sender.newest for sender in senders)
        for sender in senders:
            behind = sender.newest < usual - _GAPS_TO_WAIT * (self.cadence.interval or 0)
            sender.behind_since = min(sender.behind_since, self._busy) if behind else inf
        awaited = filter(self._is_awaited, senders)
        self._awaited = min(awaited, key=lambda sender: sender.newest, default=None)
        # A lone clock that runs ahead must not take the ticks with it, and leave all others late.
        believed = max(wall_time + SKEW, usual)
        return min(self._awaited.newest, believed) if self._awaited else -inf

    def _is_awaited(self, sender: _Sender) -> bool:
        """Tell whether a tick should wait for this subsystem.

        A subsystem that sends seldom is awaited longer than the others only if it sends in batches.
        """
        gap = sender.gap if sender.batched else self._usual_gap
        until = self.cadence.cut_until
        in_time = until is None or sender.newest >= until - (self.cadence.interval or 0)
        wait = max(_SHORTEST_WAIT, _GAPS_TO_WAIT * gap)
        catching_up = self._busy - sender.behind_since <= max(_LONGEST_CATCHING_UP, wait)
        return in_time and catching_up and self._busy - sender.heard <= wait

    def _take(self, end: float, interval: float) -> list[Waiting]:
        rows = [heappop(self.waiting)]
        while self.waiting and self.waiting[0].time < end:
            rows.append(heappop(self.waiting))
        # Cut at the widest gap in the second half, so that rows which are sent at nearly the
        # same time stay together, and each subsystem comes once when their clocks differ.
        if rows[-1].time > end - interval / 2:
            times = [*(row.time for row in rows), end]
            gaps = [(b - a) * (b > end - interval / 2) for a, b in pairwise(times)]
            kept = 1 + gaps.index(max(gaps))
            for row in rows[kept:]:
                heappush(self.waiting, row)
            rows, end = rows[:kept], times[kept]
        self._note(rows, (rows[-1].time + end) / 2)
        return rows

    def _note(self, rows: list[Waiting], until: float) -> None:
        cadence = self.cadence
        cadence.cut_until, cadence.ticks = until, cadence.ticks + 1
        for time, _, name, _ in rows:
            if (gap := time - cadence.last.get(name, time)) > 0:
                cadence.gaps.setdefault(name, []).append(gap)
            cadence.last[name] = time
        if cadence.ticks % _GAPS_KEPT == 0 and cadence.gaps:
            for name, gaps in cadence.gaps.items():
                del gaps[:-_GAPS_KEPT]
                cadence.intervals[name] = median(gaps)
            cadence.interval = median(cadence.intervals.values())
