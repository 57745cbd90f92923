"""Rows in one array of numbers, so that a row is parsed once and a cycle only copies memory.

Invariants: every row has the same width. It starts with its header, and has one cell for each of
the table's fields. A cell holds a reading, NaN for none, or the code of a text.
"""

from array import array
from dataclasses import dataclass
from math import nan

import numpy as np

from cpsmon.analysis.data.dataset import Bools, Floats
from cpsmon.analysis.data.values import LARGEST_READING, reading
from cpsmon.engine.data.columns import Column, Values

HEADER = TIME, ID, DIGEST = range(3)

# Text number n is the cell (n + 1) * _TEXT, which is exact and far beyond any reading.
_TEXT = 2.0**900
# A sender that makes up new field names must not widen every row without end.
_SPARE_FIELDS = 64


@dataclass(frozen=True)
class Rows:
    """A copy of a table that can cross a process boundary."""

    cells: Floats
    fields: tuple[str, ...]
    texts: tuple[str, ...]

    def __len__(self) -> int:
        return len(self.cells)

    @property
    def time(self) -> Floats:
        return self.cells[:, TIME]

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
        self._first = 0  # the rows before this one have been dropped, and await `_compact`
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

    def drop_first(self) -> None:
        self._first += 1
        self._note_a_drop()

    def drop(self, row: int) -> None:
        start = (self._first + row) * self._width
        del self._cells[start : start + self._width]
        self._note_a_drop()

    def rows(self) -> Rows:
        return Rows(self._copy(), self.fields, tuple(self._codes))

    def _note_a_drop(self) -> None:
        self.length -= 1
        self._dropped += 1
        if self._dropped > 16 + self.length // 4:
            self._compact()
            self._dropped = 0

    def _cell(self, value: object) -> float:
        if value is None:
            return nan
        if type(value) is str and (code := self._codes.get(value)):
            return code
        read = reading(value)
        if isinstance(read, float):
            return read
        return self._codes.setdefault(read, (len(self._codes) + 1) * _TEXT)

    def _copy(self) -> Floats:
        return np.frombuffer(self._cells).reshape(-1, self._width)[self._first :].copy()

    def _replace(self, cells: Floats) -> None:
        self._cells, self._first, self._width = array("d", cells.tobytes()), 0, cells.shape[1]

    def _widen(self, values: Values) -> None:
        self._widest_row = max(self._widest_row, len(values))
        room = max(0, 2 * self._widest_row + _SPARE_FIELDS - len(self._fields))
        if new := [field for field in values if field not in self._fields][:room]:
            self._fields |= dict.fromkeys(new)
            self._replace(np.pad(self._copy(), ((0, 0), (0, len(new))), constant_values=nan))

    def _compact(self) -> None:
        """Free the dropped rows, and the fields and texts that only they had."""
        cells = self._copy()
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
