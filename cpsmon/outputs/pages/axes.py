"""The axes of drawings. Positions are percentages of a drawing's width or height."""

from collections.abc import Iterable
from dataclasses import dataclass
from datetime import datetime, timedelta, tzinfo
from functools import cached_property
from itertools import count, takewhile
from math import ceil, floor, log10
from typing import NamedTuple

from dateutil.relativedelta import relativedelta

from cpsmon.engine.history.periods import Period
from cpsmon.engine.report import Moment, seconds_of

_MOST_TICKS = 6
_DAY = 86400
_MONTH = 30 * _DAY
_STEPS = (
    *(n * unit for unit in (1, 60) for n in (1, 2, 5, 10, 15, 30)),
    *(3600 * n for n in (1, 2, 3, 6, 12)),
    *(_DAY * n for n in (1, 2, 4, 7, 14)),
    *(_MONTH * n for n in (1, 2, 3, 6, 12, 24, 120)),
)


class Tick(NamedTuple):
    at: float
    label: str


class Span(NamedTuple):
    x: float
    width: float


@dataclass(frozen=True)
class Calendar:
    """How a fleet's times are written."""

    zone: tzinfo
    timed: bool  # if not, times are the positions of rows
    interval: float  # seconds between ticks

    def __call__(self, when: Moment | float) -> str:
        seconds = seconds_of(when) if isinstance(when, str) else when
        if not self.timed:
            return f"row {seconds:,.0f}"
        local = datetime.fromtimestamp(seconds, self.zone)
        if self.interval >= _DAY and not (local.hour or local.minute):
            return f"{local:%Y-%m-%d}"
        return local.strftime("%Y-%m-%d %H:%M" + ":%S" * (self.interval < 60))


@dataclass(frozen=True)
class TimeAxis:
    """Equal widths are equal times, so an outage is as wide as it was long."""

    period: Period
    calendar: Calendar

    def x(self, time: float) -> float:
        return round(100 * min(max((time - self.period.since) / self.period.length, 0), 1), 2)

    def span(self, start: float, end: float) -> Span | None:
        """Never too narrow to see."""
        if end < self.period.since or start > self.period.until:
            return None
        width = max(round(self.x(end) - self.x(start), 2), 0.3)
        return Span(min(self.x(start), 100 - width), width)

    @cached_property
    def ticks(self) -> list[Tick]:
        """None is so near an end that its label would stick out."""
        since, until = self.period
        if self.calendar.timed:
            found = [Tick(self.x(time), label) for time, label in self._dates()]
        else:
            found = [Tick(self.x(row), f"{row:,.0f}") for row in round_values(since, until)]
        return [tick for tick in found if 4 < tick.at < 96]

    def _dates(self) -> Iterable[tuple[float, str]]:
        since, until = self.period
        step = next((s for s in _STEPS if self.period.length <= _MOST_TICKS * s), _STEPS[-1])
        first = datetime.fromtimestamp(since, self.calendar.zone).replace(second=0, microsecond=0)
        first = first.replace(minute=0, hour=0) if step >= 60 else first
        if step >= _MONTH:
            first = first.replace(month=1, day=1)
            dates = (first + relativedelta(months=n * step // _MONTH) for n in count())
        else:
            dates = (first + timedelta(seconds=n * step) for n in count())
        for date in takewhile(lambda date: date.timestamp() <= until, dates):
            if step >= _MONTH:
                label = f"{date:%b %Y}"
            elif step >= _DAY or not (date.hour or date.minute or date.second):
                label = f"{date.day} {date:%b}"
            else:
                label = date.strftime("%H:%M" + ":%S" * (step < 60))
            yield date.timestamp(), label


class ValueAxis:
    def __init__(self, low: float, high: float) -> None:
        self._values = round_values(low, high)
        self.low, self.high = self._values[0], self._values[-1]

    def y(self, value: float) -> float:
        return round(100 * min(max((self.high - value) / (self.high - self.low), 0), 1), 1)

    @property
    def ticks(self) -> list[Tick]:
        largest = max(abs(self.low), abs(self.high))
        unit, mark = next(((u, m) for u, m in _MARKS if largest >= 10 * u), (1, ""))
        return [Tick(self.y(v), f"{v / unit:.7g}{mark * bool(v)}") for v in self._values]


_MARKS = ((1e9, "G"), (1e6, "M"), (1e3, "k"))


def round_values(low: float, high: float) -> list[float]:
    """Round values that enclose the range.

    >>> round_values(0.43, 0.71), round_values(0.1, 37), round_values(0, 0)
    ([0.4, 0.5, 0.6, 0.7, 0.8], [0.0, 10.0, 20.0, 30.0, 40.0], [0.0, 0.2])
    """
    width = max(high - low, 1e-5 * abs(high)) or 1
    power = 10.0 ** floor(log10(width / 5))
    step = next(n * power for n in (1, 2, 5, 10) if width <= 5 * n * power)
    first = floor(round(low / step, 6))
    last = max(ceil(round(high / step, 6)), first + 1)
    return [float(f"{index * step:.12g}") for index in range(first, last + 1)]
