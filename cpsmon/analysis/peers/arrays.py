"""Statistics that ignore missing readings, and what all arrays of state have in common."""

import zlib
from base64 import b64decode, b64encode
from collections.abc import Sequence
from dataclasses import fields
from typing import Annotated, Any, Protocol, Self, TypeVar

import numpy as np
from numpy.typing import NDArray
from pydantic import PlainSerializer, PlainValidator, SerializationInfo, ValidationInfo

from cpsmon.analysis.data.dataset import Bools, Floats, Ints

Shape = tuple[int, int]  # subsystems, signals

# For normal noise, the standard deviation over the median absolute deviation.
MAD_TO_DEVIATION = 1.4826

# `(count + these) // 2` gives four places in a sorted column: the two middle places of a column
# with one value fewer, each followed by the place after it.
_AROUND_THE_MIDDLE = np.array([[-2], [0], [-1], [1]])
_SERIES_A_BLOCK = 4000
_LARGEST_IN_JSON = 2**18  # bytes of an array


def _to_json(array: NDArray[Any], info: SerializationInfo) -> tuple[str, Sequence[int], str | int]:
    if info.context is None or array.nbytes <= _LARGEST_IN_JSON:
        return array.dtype.str, array.shape, b64encode(zlib.compress(array.tobytes(), 1)).decode()
    large = info.context["large"]
    large.append(np.ascontiguousarray(array).data.cast("B"))
    return array.dtype.str, array.shape, len(large) - 1


def _from_json(stored: Any, info: ValidationInfo) -> NDArray[Any]:
    dtype, shape, content = stored
    try:
        is_apart = isinstance(content, int) and info.context is not None
        raw = (
            (info.context or {})["large"].pop(content)
            if is_apart
            else zlib.decompress(b64decode(content))
        )
    except (zlib.error, KeyError) as error:
        raise ValueError(f"an array is unreadable: {error!r}") from None
    return np.frombuffer(raw, dtype).reshape(shape).copy()


# An array that pydantic can write to the store, and read back bit for bit. Given the context
# {"large": ...}, the bytes of a large array go into that list, and the JSON holds only their index.
Array = Annotated[NDArray[Any], PlainValidator(_from_json), PlainSerializer(_to_json)]


def unknown(*shape: int) -> NDArray[np.float32]:
    return np.full(shape, np.nan, dtype=np.float32)


class PerSeries(Protocol):
    """A dataclass whose arrays of two or more axes end in the subsystem and the signal."""

    @classmethod
    def empty(cls, shape: Shape) -> Self: ...


State = TypeVar("State", bound=PerSeries)


def rearranged(state: State, subsystems: Ints, signals: Ints) -> State:
    """Return the state rearranged for a new list of subsystems and signals.

    Each entry of `subsystems` and `signals` is its former position, or -1 to start afresh.
    """
    fresh = state.empty((len(subsystems), len(signals)))
    rows, columns = np.flatnonzero(subsystems >= 0), np.flatnonzero(signals >= 0)
    for field in fields(state):  # type: ignore[arg-type]
        value = getattr(state, field.name)
        if isinstance(value, np.ndarray) and value.ndim >= 2:
            kept = value[..., subsystems[rows, None], signals[columns]]
            getattr(fresh, field.name)[..., rows[:, None], columns] = kept
        elif isinstance(value, list):
            setattr(fresh, field.name, [rearranged(part, subsystems, signals) for part in value])
        elif hasattr(value, "empty"):
            setattr(fresh, field.name, rearranged(value, subsystems, signals))
        else:
            setattr(fresh, field.name, value)
    return fresh


def signal_blocks(shape: Shape) -> list[slice]:
    """Split the signals into slices, since a large fleet needs far less memory slice by slice.

    >>> signal_blocks((20, 12)), len(signal_blocks((10_000, 12)))
    ([slice(0, 200, None)], 12)
    """
    width = max(1, _SERIES_A_BLOCK // max(1, shape[0]))
    return [slice(start, start + width) for start in range(0, shape[1], width)]


def of_signals(arrays: State, block: slice) -> State:
    """A view of a dataclass that holds only arrays by series. Writing to it changes `arrays`."""
    return type(arrays)(**{name: array[..., block] for name, array in vars(arrays).items()})


def quantile(values: NDArray[Any], share: float) -> Floats:
    """Return the quantile along the first axis, ignoring NaN.

    `np.nanquantile` is avoided because it loops over the other axes and warns of all-NaN columns.

    >>> quantile(np.array([[1, np.nan], [2, np.nan], [np.nan, np.nan], [7, np.nan]]), 0.75)
    array([4.5, nan])
    """
    ordered = np.sort(values.reshape(len(values), -1), axis=0)  # NaN sorts last
    place = share * np.maximum((ordered == ordered).sum(axis=0) - 1, 0)
    below, columns = place.astype(np.intp), np.arange(ordered.shape[1])
    low, high = ordered[below, columns], ordered[below + (place > below), columns]
    result: Floats = (low + (place - below) * (high - low)).reshape(values.shape[1:])
    return result


def median(values: NDArray[Any]) -> Floats:
    return quantile(values, 0.5)


def mean(values: NDArray[Any]) -> Floats:
    result: Floats = np.nansum(values, axis=0) / (values == values).sum(axis=0)
    return result


def medians(values: Floats, counted: Bools) -> tuple[Floats, Floats]:
    """Return each signal's median of the `counted` values, and each series' median of the others.

    >>> everyone, others = medians(np.array([[1.0], [2.0], [4.0], [9.0]]), np.array([[True]]))
    >>> everyone.tolist(), others.ravel().tolist()
    ([3.0], [4.0, 4.0, 2.0, 2.0])
    """
    subsystems, signals = values.shape
    own = np.where(counted, values, np.nan)
    ordered = np.empty((subsystems + 2, signals))
    ordered[:subsystems], ordered[subsystems:] = own, np.nan
    ordered.sort(axis=0)
    present = own == own
    # With no values, the index -1 picks NaN, which is the median of nothing.
    middle = ordered[(present.sum(axis=0) + _AROUND_THE_MIDDLE) // 2, np.arange(signals)]
    a, after_a, b, after_b = middle[0], middle[1], middle[2], middle[3]
    everyone = (after_a + b) / 2
    others = (np.where(own > a, a, after_a) + np.where(own > b, b, after_b)) / 2
    return everyone, np.where(present, others, everyone)


def correlations(rows: Floats) -> Floats:
    """Correlate each pair of columns over the rows that have both.

    The result is 0 where a pair shares too few rows, or where one of the two does not vary.
    """
    present = (rows == rows) * 1.0
    centred = np.nan_to_num(rows - median(rows))
    pairs = np.maximum(present.T @ present, 1)
    sums = centred.T @ present
    variance = (centred**2).T @ present - sums**2 / pairs
    product = variance * variance.T
    covariance = centred.T @ centred - sums * sums.T / pairs
    result: Floats = covariance / np.sqrt(np.where((product > 0) & (pairs > 8), product, np.inf))
    return result


def reservoir_slot(count: NDArray[Any], size: int) -> Ints:
    """Return the slot of item number `count` in an even sample of all the items so far.

    A slot of `size` or more means that the item is left out of the sample.

    A hash of the count (SplitMix64) stands in for a random number, so a restart draws the same.
    """
    mixed = count.astype(np.uint64) * np.uint64(0x9E3779B97F4A7C15)
    mixed = (mixed ^ mixed >> np.uint64(30)) * np.uint64(0xBF58476D1CE4E5B9)
    drawn = (mixed >> np.uint64(16)).astype(np.intp) % (count + 1)
    return np.where(count < size, count, drawn)
