"""Classes for a numeric target: fleet-wide bins that stay put while they fit the data."""

from itertools import pairwise

import numpy as np

from cpsmon.analysis.data.dataset import Floats, Ints
from cpsmon.analysis.data.digits import short_number

BINS = 4
_TOLERATED_SHIFT = 0.15  # edges are kept until this share of all rows has moved across one of them


def fitting_edges(values: Floats, previous: tuple[float, ...]) -> tuple[float, ...]:
    """`previous` if it still divides `values` about as new edges would, or else new edges.

    >>> fitting_edges(np.arange(101.0), ())
    (25.0, 50.0, 75.0)
    >>> fitting_edges(np.arange(5.0, 106.0), (25.0, 50.0, 75.0))
    (25.0, 50.0, 75.0)
    """
    ordered = np.sort(values)
    fresh = _edges(ordered)
    if len(previous) == len(fresh):
        moved = np.searchsorted(ordered, fresh, "right") - np.searchsorted(
            ordered, previous, "right"
        )
        if np.abs(moved).max(initial=0) <= _TOLERATED_SHIFT * len(ordered):
            return previous
    return fresh


def bin_of(values: Floats, edges: tuple[float, ...]) -> Ints:
    return np.searchsorted(edges, values, side="left")


def bin_names(edges: tuple[float, ...]) -> tuple[str, ...]:
    """
    >>> bin_names((0.0, 2.5))
    ('up to 0', '0 to 2.5', 'above 2.5')
    """
    if not edges:
        return ("any",)
    digits = next(n for n in range(3, 18) if len({short_number(e, n) for e in edges}) == len(edges))
    names = [short_number(edge, digits) for edge in edges]
    return (f"up to {names[0]}", *(f"{a} to {b}" for a, b in pairwise(names)), f"above {names[-1]}")


def _edges(ordered: Floats) -> tuple[float, ...]:
    # An idle value, such as zero at night, gets one bin; the rest share the others evenly.
    idle = int(np.searchsorted(ordered, ordered[0], "right"))
    first = max(1 / BINS, (idle - 1) / max(len(ordered) - 1, 1))
    shares = np.linspace(first, 1, BINS)[:-1]
    edges = np.unique(np.quantile(ordered, shares, method="nearest"))
    if edges[0] == ordered[-1]:  # nearly every row has the highest value
        edges = ordered[ordered < ordered[-1]][-1:]
    return tuple(edges[edges < ordered[-1]].tolist())
