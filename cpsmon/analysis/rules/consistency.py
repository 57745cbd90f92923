"""The consistency of rule sets: how much of their core spaces they share, class by class.

Invariants: the result is symmetric, lies within 0..1, and is 1 for a rule set against itself.
"""

from collections.abc import Sequence

import numpy as np

from cpsmon.analysis.data.dataset import Dataset, Floats
from cpsmon.analysis.rules.core_spaces import Boxes, CoreSpaces, Observations
from cpsmon.analysis.rules.rule_sets import RuleSet

_CELLS_AT_ONCE = 30_000  # box pairs per step; small enough for the processor's cache


def consistency_matrix(rule_sets: Sequence[RuleSet], data: Dataset) -> Floats:
    """The consistency of every pair of rule sets over `data`."""
    observations = Observations(data)
    return all_pairs([observations.core_spaces(rule_set) for rule_set in rule_sets])


def all_pairs(spaces: Sequence[CoreSpaces]) -> Floats:
    peers = Peers(spaces)
    matrix = np.eye(len(spaces))
    for index, own in enumerate(spaces[1:], 1):
        matrix[index, :index] = matrix[:index, index] = peers.consistency(own, index)
    return matrix


class Peers:
    """Many rule sets' boxes, stacked so that one set meets all of them in a few array steps."""

    def __init__(self, spaces: Sequence[CoreSpaces]) -> None:
        self._spaces = spaces
        classes = sorted({name for space in spaces for name in space.rows})
        self._rows = {name: np.array([_rows(s, name) for s in spaces]) for name in classes}
        self._volumes = {name: np.array([_volume(s, name) for s in spaces]) for name in classes}
        self._stacks = {}
        for name in classes:
            owned = [(i, s.boxes[name]) for i, s in enumerate(spaces) if name in s.boxes]
            if owned:
                owners = np.concatenate([np.full(len(b.low), i) for i, b in owned])
                self._stacks[name] = owners, _stack([boxes for _, boxes in owned])

    def consistency(self, own: CoreSpaces, first: int | None = None) -> Floats:
        """The consistency of `own` with each peer, or with the `first` ones."""
        count = len(self._spaces) if first is None else first
        weighted, weights = np.zeros((2, count))
        for name in sorted(self._rows.keys() | own.rows.keys()):
            weight = _rows(own, name) + self._rows.get(name, np.zeros(count))[:count]
            weights += weight
            if name in own.rows and name in self._rows:
                weighted += weight * self._similarity(own, name, count)
        result: Floats = np.divide(weighted, weights, out=np.ones(count), where=weights > 0)
        return result

    def _similarity(self, own: CoreSpaces, name: str, count: int) -> Floats:
        shared = np.zeros(count)
        if name in own.boxes and name in self._stacks:
            owners, stack = self._stacks[name]
            used = int(np.searchsorted(owners, count))
            shared += np.bincount(owners[:used], _shared(own.boxes[name], stack, used), count)
        volumes = _volume(own, name) + self._volumes[name][:count]
        similarity: Floats = np.divide(2 * shared, volumes, out=np.zeros(count), where=volumes > 0)
        # Where neither rule set has a box for the class, they are compared by the observations that
        # they assign to it.
        for peer in np.flatnonzero((volumes == 0) & (self._rows[name][:count] > 0)).tolist():
            both = np.bitwise_count(own.rows[name] & self._spaces[peer].rows[name]).sum()
            similarity[peer] = 2 * both / (_rows(own, name) + self._rows[name][peer])
        # The boxes of rules that accept missing values can overlap, which could give more than 1.
        return similarity.clip(0, 1)


def _shared(own: Boxes, others: Boxes, count: int) -> Floats:
    """The volume that each of the first `count` other boxes shares with all of `own`."""
    shared = np.empty(count)
    step = max(1, _CELLS_AT_ONCE // len(own.low))
    for start in range(0, count, step):
        part = slice(start, min(start + step, count))
        volumes = np.ones((len(own.low), part.stop - start))
        for feature in range(own.low.shape[1]):
            side = np.minimum(own.high[:, feature, None], others.high[part, feature])
            side -= np.maximum(own.low[:, feature, None], others.low[part, feature])
            volumes *= np.maximum(side, 0, out=side)
        for mine, theirs in zip(own.categories, others.categories, strict=True):
            volumes *= mine @ theirs[part].T
        shared[part] = volumes.sum(axis=0)
    return shared


def _stack(boxes: Sequence[Boxes]) -> Boxes:
    return Boxes(
        np.asfortranarray(np.vstack([b.low for b in boxes])),
        np.asfortranarray(np.vstack([b.high for b in boxes])),
        tuple(map(np.vstack, zip(*(b.categories for b in boxes), strict=True))),
    )


def _rows(space: CoreSpaces, name: str) -> float:
    return float(np.bitwise_count(space.rows[name]).sum()) if name in space.rows else 0.0


def _volume(space: CoreSpaces, name: str) -> float:
    return space.boxes[name].volume if name in space.boxes else 0.0
