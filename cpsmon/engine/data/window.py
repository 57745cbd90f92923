"""A subsystem's recent labelled rows.

Invariants: records are in time order, with ties in order of arrival. A row is kept as the JSON
that the store holds, behind a small header: the process that reads MQTT then does no work per
field, and a change of features in the configuration changes no window. Rows from a clock that
ran ahead neither move a span nor keep later, rightly dated rows out.
"""

import struct
from bisect import bisect_left, bisect_right
from collections import deque

from cpsmon.config.base import Span
from cpsmon.config.fleet import FEWEST_WINDOW_ROWS, MOST_WINDOW_ROWS
from cpsmon.errors import Rejected

HEADER = struct.Struct("dq")  # the row's time and its id in the store
WARM_ROWS = 200

_NEVER = float("-inf")
_STRAY_ROWS = 10  # this few rows, far ahead of the rest, do not move a span
_CLOCK_SKEW = 10.0  # seconds by which a sender's clock may be ahead and still be right
_MOST_TIES_SEARCHED = 1000  # for a duplicate; a clock that has stopped gives every row one time


def time_of(record: bytes) -> float:
    time: float = HEADER.unpack_from(record)[0]
    return time


class Window:
    def __init__(self, size: int | Span, evicted: list[int]) -> None:
        """The ids of rows that leave the window are appended to `evicted`."""
        self.records: deque[bytes] = deque()
        self._evicted = evicted
        self._newest = self._now = _NEVER
        self._end = _NEVER  # of the span: the newest time that is believed
        self._span, self._overflowed = 0.0, False
        self.resize(size)

    def __len__(self) -> int:
        return len(self.records)

    @property
    def warm_rows(self) -> int:
        """The rows that it needs for a verdict."""
        if self._span and self.records:
            covered = self._end - time_of(self.records[0])
            # Full, to within a row's interval. Rows that come unevenly may never cover as much.
            if self._overflowed or covered * (1 + 1.5 / len(self)) >= self._span:
                return min(WARM_ROWS, max(len(self), FEWEST_WINDOW_ROWS))
        return min(WARM_ROWS, self._most_rows)

    def resize(self, size: int | Span) -> None:
        span = size.seconds if isinstance(size, Span) else 0.0
        self._span, self._overflowed = span, self._overflowed and span <= self._span
        self._most_rows = MOST_WINDOW_ROWS if isinstance(size, Span) else size
        if self._span:
            self._trim_to_span()
        else:
            self._end = _NEVER
        while len(self.records) > self._most_rows:
            self._evict(self.records.popleft())

    def add(self, time: float, row_id: int, values: bytes, now: float, stamped: bool) -> None:
        """Take a row. One that is `stamped` with its own time is refused if it is here already."""
        record, records = HEADER.pack(time, row_id) + values, self.records
        self._now = now
        if time > self._newest or (time == self._newest and not stamped):
            if self._end == self._newest and time - self._end <= self._span / 4:
                self._end = time
            records.append(record)
            self._newest = time
        else:
            self._insert(time, record, stamped)
        if len(records) > self._most_rows:
            self._evicted.append(HEADER.unpack_from(records.popleft())[1])
        if self._span:
            self._trim_to_span()

    def clear(self) -> None:
        while self.records:
            self._evict(self.records.popleft())
        self._newest = self._end = _NEVER
        self._overflowed = False

    def _insert(self, time: float, record: bytes, stamped: bool) -> None:
        records = self.records
        place = len(records) if time == self._newest else bisect_right(records, time, key=time_of)
        if stamped:
            values, earliest = record[HEADER.size :], max(0, place - _MOST_TIES_SEARCHED)
            for index in range(bisect_left(records, time, earliest, place, key=time_of), place):
                if records[index].endswith(values):
                    raise Rejected("duplicate", "the window already holds this row")
        full = len(records) >= self._most_rows
        if self._is_set_right(time, self._end):
            self._end = time
        if full and self._is_set_right(time, self._newest):
            self._evict(records.pop())
        elif (full and place == 0) or time <= self._end - self._span:
            raise Rejected("late", "the row is older than all that its window still holds")
        records.insert(place, record)
        self._newest = time_of(records[-1])

    def _is_set_right(self, time: float, earlier_row: float) -> bool:
        """Whether the sender's clock ran ahead at the earlier row, and is now much nearer ours."""
        return earlier_row - self._now > max(_CLOCK_SKEW, 2 * abs(time - self._now))

    def _trim_to_span(self) -> None:
        """The span follows the rows over a gap only once many lie beyond it, and their time has
        come. A window that has no end yet has nothing to lose, and need not wait for that."""
        records = self.records
        if self._end < self._newest:
            for index in range(bisect_right(records, self._end, key=time_of), len(records)):
                time = time_of(records[index])
                ahead = time > self._now + _CLOCK_SKEW and self._end != _NEVER
                few = len(records) - index <= _STRAY_ROWS
                if time - self._end > self._span / 4 and (few or ahead):
                    break
                self._end = time
        while records and time_of(records[0]) <= self._end - self._span:
            self._evict(records.popleft())
            self._overflowed = True

    def _evict(self, record: bytes) -> None:
        self._evicted.append(HEADER.unpack_from(record)[1])
