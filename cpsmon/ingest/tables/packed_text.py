"""A column of text for pandas that takes about as much memory as the file it came from.

Without pyarrow, pandas keeps each cell as a Python string, which costs some 60 bytes more than its
characters. Here all cells share one long string, and each cell is the place of its text in that.
"""

from collections.abc import Iterable, Sequence
from typing import Any, Self

import numpy as np
import pandas as pd
from numpy.typing import NDArray
from pandas.api.extensions import ExtensionArray, ExtensionDtype, take
from pandas.api.indexers import check_array_indexer

# A span is one integer: where a cell's text starts, followed by 31 bits for its length.
_LENGTH_BITS = 31
_MISSING = -1
_CELLS_AT_ONCE = 100_000


class PackedTextDtype(ExtensionDtype):
    name = "packed text"
    type = str

    @classmethod
    def construct_array_type(cls) -> Any:
        return PackedText


TEXT = PackedTextDtype()


class PackedText(ExtensionArray):
    """The methods are those that pandas asks of an extension array.

    >>> cells = pd.Series(["on", None, "", "on"], dtype=TEXT)
    >>> pd.concat([cells[1:], cells[:1]]).tolist()
    [nan, '', 'on', 'on']
    """

    def __init__(self, text: str, spans: NDArray[np.int64]) -> None:
        self._text, self._spans = text, spans

    @classmethod
    def _from_sequence(cls, scalars: Any, *, dtype: Any = None, copy: bool = False) -> Self:
        codes, texts = _distinct(scalars)
        lengths = np.fromiter(map(len, texts), np.int64, len(texts))
        spans = (np.cumsum(lengths) - lengths) << _LENGTH_BITS | lengths
        return cls("".join(texts), np.append(spans, _MISSING)[codes[:-1]])

    @classmethod
    def _concat_same_type(cls, to_concat: Sequence[Self]) -> Self:
        spans = np.concatenate([part._spans for part in to_concat])
        row = start = 0
        for part in to_concat:
            own = spans[row : row + len(part)]
            own[own != _MISSING] += start << _LENGTH_BITS
            row, start = row + len(part), start + len(part._text)
        return cls("".join(part._text for part in to_concat), spans)

    @property
    def dtype(self) -> PackedTextDtype:
        return TEXT

    @property
    def nbytes(self) -> int:
        return len(self._text) + self._spans.nbytes

    def __len__(self) -> int:
        return len(self._spans)

    def __getitem__(self, key: Any) -> Any:
        if pd.api.types.is_integer(key):
            return np.asarray(self[[key]])[0]
        return type(self)(self._text, self._spans[check_array_indexer(self._spans, key)])

    def __array__(self, dtype: Any = None, copy: bool | None = None) -> NDArray[Any]:
        codes, texts = self.stored()
        return np.asarray(np.array([*texts, np.nan], dtype=object)[codes], dtype)

    def __iter__(self) -> Any:
        return iter(np.asarray(self))

    def stored(self) -> tuple[NDArray[np.intp], list[str]]:
        """Each cell's place among the stored texts, or -1 if it is missing; and those texts.

        A text may be among them several times, since parts that were packed apart each have a copy.
        """
        present, codes = self._spans != _MISSING, np.full(len(self), -1)
        codes[present], spans = pd.factorize(self._spans[present])
        starts, lengths = np.divmod(spans, 1 << _LENGTH_BITS)
        text, bounds = self._text, zip(starts.tolist(), (starts + lengths).tolist(), strict=True)
        return codes, [text[start:end] for start, end in bounds]

    def coded(self) -> tuple[NDArray[np.intp], list[str]]:
        """Like `stored`, but with each text only once."""
        codes, texts = self.stored()
        merged, texts = _distinct(texts)
        return merged[codes], texts

    def factorize(self, use_na_sentinel: bool = True) -> tuple[Any, Any]:
        codes, texts = self.coded()
        if use_na_sentinel or not self.isna().any():
            return codes, self._from_sequence(texts)
        return np.where(codes < 0, len(texts), codes), self._from_sequence([*texts, None])

    def unique(self) -> Any:
        return self.factorize(use_na_sentinel=False)[1]

    def isin(self, values: Any) -> NDArray[np.bool_]:
        found = np.zeros(len(self), dtype=bool)
        for start in range(0, len(self), _CELLS_AT_ONCE):
            some = slice(start, start + _CELLS_AT_ONCE)
            found[some] = pd.Index(np.asarray(self[some]), dtype=object).isin(values)
        return found

    def isna(self) -> NDArray[np.bool_]:
        return np.asarray(self._spans == _MISSING)

    def take(self, indexer: Any, *, allow_fill: bool = False, fill_value: Any = None) -> Self:
        spans = take(self._spans, indexer, allow_fill=allow_fill, fill_value=_MISSING)
        return type(self)(self._text, np.asarray(spans))

    def copy(self) -> Self:
        return type(self)(self._text, self._spans.copy())


def _distinct(cells: Iterable[str | None]) -> tuple[NDArray[np.intp], list[str]]:
    """Like `pd.factorize`, but the codes end with one more -1, which a code of -1 then selects.

    The added None also keeps pandas from comparing strings only up to their first NUL character.
    """
    codes, texts = pd.factorize(np.array([*cells, None], dtype=object))
    return codes, texts.tolist()
