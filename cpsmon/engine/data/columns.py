"""From rows as dictionaries to columns of readings."""

from array import array
from collections import Counter
from collections.abc import Iterable, Mapping, Sequence
from dataclasses import dataclass
from operator import itemgetter
from typing import Any, Self

import numpy as np

from cpsmon.analysis.data.dataset import Floats, Ints, Schema
from cpsmon.analysis.data.values import LARGEST_READING, label, reading

Values = Mapping[str, Any]

_SWITCH = {"true": 1.0, "false": 0.0}


@dataclass(frozen=True)
class Column:
    """One field's readings. Each is a number, a text, or missing."""

    numbers: Floats  # NaN where the reading is text or missing
    texts: tuple[str, ...] = ()
    text_codes: Ints | None = None  # indices into `texts`, or -1

    def __post_init__(self) -> None:
        # Tiny numbers become zero. Their squares would vanish, and leave a spread of zero to divide
        # by.
        self.numbers[np.abs(self.numbers) < 1 / LARGEST_READING] = 0

    @classmethod
    def read(cls, values: Sequence[Any], booleans_as_text: bool = False) -> Self:
        if not (booleans_as_text and bool in set(map(type, values))):
            try:
                numbers = np.frombuffer(array("d", values))
                return cls(np.where(np.abs(numbers) < LARGEST_READING, numbers, np.nan))
            except (TypeError, OverflowError):
                pass
        numbers = np.array([value if type(value) is float else np.nan for value in values])
        numbers[~(np.abs(numbers) < LARGEST_READING)] = np.nan
        others = np.flatnonzero(numbers != numbers)
        distinct: dict[Any, int] = {}
        position = [distinct.setdefault(values[n], len(distinct)) for n in others.tolist()]
        readings = [reading(value) for value in distinct]
        if not booleans_as_text:
            readings = [_SWITCH.get(r, r) if isinstance(r, str) else r for r in readings]
        texts: dict[str, int] = {}
        codes = [texts.setdefault(r, len(texts)) if isinstance(r, str) else -1 for r in readings]
        numbers[others] = np.take([np.nan if isinstance(r, str) else r for r in readings], position)
        if not texts:
            return cls(numbers)
        text_codes = np.full(len(values), -1)
        text_codes[others] = np.take(codes, position)
        return cls(numbers, tuple(texts), text_codes)

    def counts(self) -> tuple[int, int]:
        """How many readings are numbers, and how many are text."""
        texts = 0 if self.text_codes is None else np.count_nonzero(self.text_codes >= 0)
        return int(np.count_nonzero(~np.isnan(self.numbers))), int(texts)

    def labels(self) -> Counter[str]:
        """How often each reading occurs, by its name as a class or category."""
        names, codes = self._named()
        counts = np.bincount(codes + 1, minlength=len(names) + 1)[1:]
        return Counter(dict(zip(names, counts.tolist(), strict=True)))

    def coded(self, categories: Sequence[str], unknown: float = np.nan) -> Floats:
        """Each reading's index in `categories`."""
        index = {name: code for code, name in enumerate(categories)}
        names, codes = self._named()
        coded: Floats = np.array([*(index.get(name, unknown) for name in names), np.nan])[codes]
        return coded

    def _named(self) -> tuple[list[str], Ints]:
        present = ~np.isnan(self.numbers)
        distinct, position = np.unique(self.numbers[present], return_inverse=True)
        codes = np.full(len(present), -1) if self.text_codes is None else self.text_codes.copy()
        codes[present] = len(self.texts) + position
        return [*self.texts, *(str(label(number)) for number in distinct.tolist())], codes


def transpose(rows: Sequence[Values], names: Sequence[str]) -> Iterable[Sequence[Any]]:
    """The values of each field in `names`, with None where a row lacks it."""
    if len(names) > 1:
        try:
            return zip(*map(itemgetter(*names), rows), strict=True)
        except KeyError:
            pass
    return ([row.get(name) for row in rows] for name in names)


def encode_rows(rows: Sequence[Values], schema: Schema) -> Floats:
    """Encode the rows' features by `schema`. An unknown category becomes a missing value."""
    x = np.empty((len(rows), len(schema.features)))
    for index, values in enumerate(transpose(rows, schema.names)):
        column, categories = Column.read(values), schema.features[index].categories
        x[:, index] = column.numbers if categories is None else column.coded(categories)
    return x
