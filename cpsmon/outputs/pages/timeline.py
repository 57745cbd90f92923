"""A fleet's history as shapes. Positions are percentages of the drawing's width or height.

Invariant: however many cycles share a column, it shows the worst of them, so the drawing's size is
bounded and a short fault stays visible.
"""

from bisect import bisect_left
from collections.abc import Callable, Iterator, Sequence
from dataclasses import dataclass
from itertools import groupby, pairwise
from math import ceil, floor
from typing import NamedTuple

from cpsmon.engine.report import State
from cpsmon.outputs.pages.standing import WORST_FIRST
from cpsmon.outputs.views import Moment

MOST_COLUMNS = 240

_LABEL_HEIGHT = 8.0

Range = tuple[float, float] | None  # the lowest and highest value in a column


class Span(NamedTuple):
    x: float
    width: float


class Run(NamedTuple):
    state: State
    span: Span
    first: Moment
    last: Moment


class Line(NamedTuple):
    name: str
    path: str
    label_y: float


@dataclass(frozen=True)
class Chart:
    ticks: list[tuple[float, float]]  # a value and its height
    others: str  # the outline of all subsystems that have no line of their own
    limit: str
    lines: list[Line]


class Timeline:
    def __init__(self, history: Sequence[Moment]) -> None:
        self.history = history
        count = min(len(history), MOST_COLUMNS)
        edges = [len(history) * column // max(count, 1) for column in range(count + 1)]
        self._columns = [range(start, stop) for start, stop in pairwise(edges)]
        self._last_cycles = [history[column[-1]].cycle for column in self._columns]
        # The list of subsystems seldom changes, so most moments share their table of positions.
        self._positions: list[dict[str, int]] = []
        for names, moments in groupby(history, lambda moment: moment.subsystems):
            positions = {name: index for index, name in enumerate(names)}
            self._positions += [positions for _ in moments]

    def runs(self, name: str) -> Iterator[Run]:
        ranks = [
            WORST_FIRST.index(moment.states[positions[name]]) if name in positions else _ABSENT
            for moment, positions in zip(self.history, self._positions, strict=True)
        ]
        start = 0
        for rank, same in groupby(min(ranks[c.start : c.stop]) for c in self._columns):
            stop = start + len(list(same))
            if rank != _ABSENT:
                cycles = range(self._columns[start].start, self._columns[stop - 1].stop)
                moments = [self.history[index] for index in cycles if ranks[index] == rank]
                yield Run(WORST_FIRST[rank], self._span(start, stop), moments[0], moments[-1])
            start = stop

    def span(self, first_cycle: int, end_cycle: int | None) -> Span | None:
        """Where an alert lies, unless it ended before the history begins."""
        last = self._last_cycles
        if not last or (end_cycle is not None and end_cycle <= self.history[0].cycle):
            return None
        stop = len(last) if end_cycle is None else bisect_left(last, end_cycle - 1) + 1
        return self._span(bisect_left(last, first_cycle), stop)

    def scores(self, names: Sequence[str], flag: float) -> Chart | None:
        return self._chart(names, lambda moment: moment.scores, lambda _: flag, worst=1)

    def consistencies(self, names: Sequence[str]) -> Chart | None:
        return self._chart(names, lambda m: m.consistencies, lambda m: m.lower_limit, worst=0)

    def _span(self, start: int, stop: int) -> Span:
        width = 100 / len(self._columns)
        return Span(round(start * width, 2), round((stop - start) * width, 2))

    def _chart(
        self,
        names: Sequence[str],
        values_of: Callable[[Moment], Sequence[float | None]],
        limit_of: Callable[[Moment], float | None],
        worst: int,
    ) -> Chart | None:
        """`worst` picks the end of a column's range that a line follows."""

        def ranges(pick: Callable[[Moment, dict[str, int]], Sequence[float | None]]) -> list[Range]:
            found = (
                [v for i in c for v in pick(self.history[i], self._positions[i]) if v is not None]
                for c in self._columns
            )
            return [(min(values), max(values)) if values else None for values in found]

        def own(name: str) -> list[Range]:
            return ranges(lambda m, at: [values_of(m)[at[name]]] if name in at else [])

        lines = {name: line for name in names if any(line := own(name))}
        others = ranges(
            lambda m, _: [
                v for n, v in zip(m.subsystems, values_of(m), strict=True) if n not in lines
            ]
        )
        limit = ranges(lambda moment, _: [limit_of(moment)])
        if not lines and not any(others):
            return None
        ends = [end for line in (others, limit, *lines.values()) for r in line for end in r or ()]
        ticks = _ticks(min(ends), max(ends))

        def height(value: float) -> float:
            return round(100 * (ticks[-1] - value) / (ticks[-1] - ticks[0]), 1)

        def path(line: list[Range], end: int) -> str:
            return "".join(f"M{_points(piece, end, height)}" for piece in _pieces(line))

        outline = "".join(
            f"M{_points(piece, 0, height)} {_points(piece[::-1], 1, height)}Z"
            for piece in _pieces(others)
        )
        last = {n: height(next(r for r in reversed(line) if r)[worst]) for n, line in lines.items()}
        labels = _apart(last)
        return Chart(
            ticks=[(tick, height(tick)) for tick in ticks],
            others=outline,
            limit=path(limit, 0),
            lines=[Line(name, path(line, worst), labels[name]) for name, line in lines.items()],
        )


_ABSENT = len(WORST_FIRST)

_Piece = list[tuple[float, tuple[float, float]]]


def _pieces(line: list[Range]) -> Iterator[_Piece]:
    """The unbroken stretches, each drawn out to the edges of its columns."""
    width = 100 / len(line)
    for _, stretch in groupby(enumerate(line), lambda item: item[1] is None):
        if piece := [((column + 0.5) * width, ends) for column, ends in stretch if ends]:
            (left, first), (right, last) = piece[0], piece[-1]
            yield [(left - width / 2, first), *piece, (right + width / 2, last)]


def _points(piece: _Piece, end: int, height: Callable[[float], float]) -> str:
    return " ".join(f"{abs(x):.1f},{height(ends[end])}" for x, ends in piece)


def _ticks(low: float, high: float) -> list[float]:
    """Round values that enclose the range.

    >>> _ticks(0.43, 0.71), _ticks(0.1, 37), _ticks(1, 1)
    ([0.4, 0.5, 0.6, 0.7, 0.8], [0.0, 10.0, 20.0, 30.0, 40.0], [1.0, 1.05])
    """
    step = 0.05
    while (high - low) / step > 5:
        step *= 2.5 if f"{step:e}"[0] == "2" else 2
    first = floor(round(low / step, 6))
    last = max(ceil(round(high / step, 6)), first + 1)
    return [round(index * step, 2) for index in range(first, last + 1)]


def _apart(heights: dict[str, float]) -> dict[str, float]:
    """Labels, moved so that none covers another or hangs below the drawing."""
    placed, lowest = {}, -_LABEL_HEIGHT
    for below, name in zip(
        range(len(heights))[::-1], sorted(heights, key=heights.__getitem__), strict=True
    ):
        lowest = min(max(heights[name], lowest + _LABEL_HEIGHT), 100 - below * _LABEL_HEIGHT)
        placed[name] = lowest
    return placed
