"""Rows in one array of numbers, so that a row is parsed once and a cycle only copies memory.

Invariants: every row has the same width. It starts with its header, and has one cell for each of
the table's fields. A cell holds a reading, NaN for none, or the code of a text.
"""

from array import array
from collections.abc import Sequence
from dataclasses import dataclass, replace
from math import nan
from typing import NamedTuple, Self

import numpy as np

from cpsmon.analysis.data.dataset import Bools, Floats, Ints, Schema
from cpsmon.analysis.data.values import LARGEST_READING, reading
from cpsmon.analysis.peers.arrays import Array
from cpsmon.engine.data.columns import Column, Values

HEADER = TIME, ID, DIGEST = range(3)

# Text number n is the cell (n + 1) * _TEXT, which is exact and far beyond any reading.
_TEXT = 2.0**900
# A sender that makes up new field names must not widen every row without end.
_SPARE_FIELDS = 64


class Work(NamedTuple):
    """The signal that shows whether a subsystem is at work."""

    signal: str
    idle_below: float


@dataclass(frozen=True, eq=False)
class Rows:
    """A copy of a table that can cross a process boundary, or be stored."""

    cells: Array
    fields: tuple[str, ...]
    texts: tuple[str, ...]

    @classmethod
    def joined(cls, parts: Sequence[Self]) -> Self:
        fields = tuple(dict.fromkeys(field for part in parts for field in part.fields))
        place = {field: len(HEADER) + index for index, field in enumerate(fields)}
        cells, start = np.full((sum(map(len, parts)), len(HEADER) + len(fields)), nan), 0
        codes: dict[str, float] = {}
        for part in parts:
            own = part.cells
            if (is_text := own >= _TEXT).any():
                new = [codes.setdefault(text, (len(codes) + 1) * _TEXT) for text in part.texts]
                own = own.copy()
                own[is_text] = np.take(new, (own[is_text] / _TEXT).astype(np.intp) - 1)
            cells[start : start + len(own), [*HEADER, *map(place.__getitem__, part.fields)]] = own
            start += len(own)
        return cls(cells, fields, tuple(codes))

    def __len__(self) -> int:
        return len(self.cells)

    @property
    def time(self) -> Floats:
        return self.cells[:, TIME]

    @property
    def ids(self) -> Ints:
        return self.cells[:, ID].astype(np.intp)

    def usual_interval(self) -> float:
        """Seconds between rows. Rows that came in batches share their time evenly."""
        gaps = np.diff(self.time)
        usual = float(np.median(gaps)) if len(gaps) else 0.0
        return usual or max(float(gaps.sum()) / max(len(self), 1), 1e-3)

    def take(self, rows: Ints | Bools | slice) -> Self:
        return replace(self, cells=self.cells[rows])

    def is_at_work(self, work: Work | None) -> Bools:
        if work is None:
            return np.ones(len(self), dtype=bool)
        return ~(np.abs(self.column(work.signal).numbers) <= work.idle_below)

    def at_work(self, work: Work | None) -> Self:
        return self.take(self.is_at_work(work))

    def features(self, schema: Schema) -> Floats:
        """Encode the features by `schema`. An unknown category becomes a missing value."""
        x = np.empty((len(self), len(schema.features)))
        for index, feature in enumerate(schema.features):
            column = self.column(feature.name)
            x[:, index] = column.coded(feature.categories) if feature.categories else column.numbers
        return x

    def outcomes(self, signal: str, classes: Sequence[str]) -> Floats:
        """Return the signal's numbers, or its indices in `classes` with -1 for an unknown class."""
        if classes:
            return self.column(signal, booleans_as_text=True).coded(classes, unknown=-1)
        return self.column(signal).numbers

    def counts(self) -> dict[str, int]:
        """In how many rows each field has a value."""
        present = np.count_nonzero(~np.isnan(self.cells[:, len(HEADER) :]), axis=0)
        return dict(zip(self.fields, present.tolist(), strict=True))

    def column(self, field: str, booleans_as_text: bool = False) -> Column:
        if field not in self.fields:
            return Column(np.full(len(self), nan))
        cells = self.cells[:, len(HEADER) + self.fields.index(field)]
        is_text = cells >= _TEXT
        if not is_text.any():
            return Column(cells.copy())
        codes, position = np.unique(cells[is_text], return_inverse=True)
        texts = Column.read([self.texts[int(code / _TEXT) - 1] for code in codes], booleans_as_text)
        numbers, text_codes = cells.copy(), np.full(len(cells), -1)
        numbers[is_text] = texts.numbers[position]
        if texts.text_codes is None:
            return Column(numbers)
        text_codes[is_text] = texts.text_codes[position]
        return Column(numbers, texts.texts, text_codes)


class Table:
    def __init__(self) -> None:
        self._cells = array("d")
        self._fields: dict[str, None] = {}
        self._codes: dict[str, float] = {}
        self._width = len(HEADER)
        self._first = 0  # the rows before this one have been dropped, and are yet to be freed
        self._dropped = self._widest_row = 0
        self.length = 0

    @property
    def fields(self) -> tuple[str, ...]:
        return tuple(self._fields)

    def header(self, row: int, part: int = TIME) -> float:
        return self._cells[(self._first + row) * self._width + part]

    def insert(self, row: int, header: tuple[float, int, int], values: Values) -> None:
        if not values.keys() <= self._fields.keys():
            self._widen(values)
        cells = [
            value
            if type(value) is float and -LARGEST_READING < value < LARGEST_READING
            else self._cell(value)
            for value in map(values.get, self._fields)
        ]
        start = (self._first + row) * self._width
        self._cells[start:start] = array("d", [*header, *cells])
        self.length += 1

    def drop_first(self) -> tuple[float, int]:
        """Drop the oldest row, and return its time and id."""
        start = self._first * self._width
        time, row_id = self._cells[start + TIME], int(self._cells[start + ID])
        self._first += 1
        self._note_a_drop()
        return time, row_id

    def drop(self, row: int) -> None:
        start = (self._first + row) * self._width
        del self._cells[start : start + self._width]
        self._note_a_drop()

    def rows(self, every: int = 1) -> Rows:
        """All the rows, or an even sample of them that ends with the newest."""
        cells = self._view()[(self.length - 1) % every :: every].copy()
        return Rows(cells, self.fields, tuple(self._codes))

    def column(self, field: str) -> Column:
        return Rows(self._view(), self.fields, tuple(self._codes)).column(field)

    def rows_after(self, row_id: int, until: float) -> Rows:
        """Return the rows after `row_id` in order of arrival, up to the time `until`."""
        cells = self._view()
        new = cells[cells[:, ID] > row_id]
        new = new[np.argsort(new[:, ID])]
        ready = np.logical_and.accumulate(new[:, TIME] < until)
        return Rows(new[ready], self.fields, tuple(self._codes))

    def _note_a_drop(self) -> None:
        self.length -= 1
        self._dropped += 1
        if self._dropped > 16 + self.length:
            self._compact()
            self._dropped = 0
        elif self._first > 16 + self.length // 32:  # this only moves memory, so it can be frequent
            del self._cells[: self._first * self._width]
            self._first = 0

    def _cell(self, value: object) -> float:
        if value is None:
            return nan
        if type(value) is str and (code := self._codes.get(value)):
            return code
        read = reading(value)
        if isinstance(read, float):
            return read
        return self._codes.setdefault(read, (len(self._codes) + 1) * _TEXT)

    def _view(self) -> Floats:
        """The table cannot grow or shrink while this view exists, so do not keep it."""
        return np.frombuffer(self._cells).reshape(-1, self._width)[self._first :]

    def _replace(self, cells: Floats) -> None:
        self._cells, self._first, self._width = array("d", cells.tobytes()), 0, cells.shape[1]

    def _widen(self, values: Values) -> None:
        self._widest_row = max(self._widest_row, len(values))
        room = max(0, 2 * self._widest_row + _SPARE_FIELDS - len(self._fields))
        if new := [field for field in values if field not in self._fields][:room]:
            self._fields |= dict.fromkeys(new)
            self._replace(np.pad(self._view(), ((0, 0), (0, len(new))), constant_values=nan))

    def _compact(self) -> None:
        """Free the dropped rows, and the fields and texts that only they had."""
        cells = self._view()
        used: Bools = np.asarray(~np.isnan(cells).all(axis=0))
        used[: len(HEADER)] = True
        kept = zip(self._fields, used[len(HEADER) :], strict=True)
        self._fields = {field: None for field, is_used in kept if is_used}
        cells = cells[:, used]
        is_text = cells >= _TEXT
        codes, position = np.unique(cells[is_text], return_inverse=True)
        cells[is_text] = (position + 1) * _TEXT
        texts = list(self._codes)
        self._codes = {texts[int(code / _TEXT) - 1]: n * _TEXT for n, code in enumerate(codes, 1)}
        self._replace(cells)
