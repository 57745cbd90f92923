"""For each row, the shortest rule of its own values that covers no row of another class.

Among the shortest, the one that covers most rows is kept. These rules overlap, so they cannot form
a `RuleSet`, and vote instead.
"""

from dataclasses import dataclass
from typing import Self

import numpy as np

from cpsmon.analysis.data.dataset import Bools, Ints
from cpsmon.errors import InputError

MOST_ROWS = 5000
MOST_SUBTABLES = 2_000_000  # over all rows

Equalities = tuple[tuple[int, int], ...]  # features and their values


@dataclass(frozen=True)
class ShortestRules:
    rules: dict[Equalities, tuple[int, int]]  # each rule's class, and the rows that it covers
    class_rows: Ints

    @classmethod
    def fit(cls, codes: Ints, y: Ints) -> Self:
        """Rows with equal `codes` must have equal classes."""
        if len(y) > MOST_ROWS:
            raise InputError(f"dp_rules takes at most {MOST_ROWS:,} distinct rows, not {len(y):,}")
        rules, allowance = {}, MOST_SUBTABLES // 10
        for row, values in enumerate(codes):
            # Each row adds an equal share to the allowance, so that a hopeless table is refused on
            # its first rows.
            allowance += MOST_SUBTABLES * 9 // (10 * len(y))
            features, covered, visited = shortest_rule(codes, y, row, allowance)
            rules[tuple((f, int(values[f])) for f in features)] = int(y[row]), covered
            allowance -= visited
        return cls(rules, np.bincount(y))

    def predict(self, codes: Ints) -> Ints:
        """Each rule that matches has a vote per row it covered. The commonest class breaks ties."""
        votes = np.tile(self.class_rows / (self.class_rows.sum() + 1), (len(codes), 1))
        for equalities, (decision, covered) in self.rules.items():
            features, values = [f for f, _ in equalities], [v for _, v in equalities]
            votes[(codes[:, features] == values).all(axis=1), decision] += covered
        decided: Ints = votes.argmax(axis=1)
        return decided


def shortest_rule(
    codes: Ints, y: Ints, row: int, allowance: int = MOST_SUBTABLES
) -> tuple[list[int], int, int]:
    """The features of the row's rule, the rows that it covers, and the subtables visited.

    Subtables are sets of rows, held as bits, and are visited in order of the rule's length. A rule
    must exclude every rival, which is a row of another class. So it is enough to branch on the few
    features in which the nearest remaining rival differs from the row.
    """
    agrees = codes == codes[row]
    order = np.argsort(agrees.sum(axis=1))  # the nearest row is the highest bit
    agrees = agrees[order]
    rivals, sharing = _bits(y[order] != y[row]), [_bits(column) for column in agrees.T]
    level: dict[int, tuple[int, ...]] = {(1 << len(y)) - 1: ()}
    parting: dict[int, list[int]] = {}
    visited = 0
    while not (pure := [rows for rows in level if not rows & rivals]):
        following = {}
        for rows, features in level.items():
            nearest = (rows & rivals).bit_length() - 1
            if nearest not in parting:
                parting[nearest] = np.flatnonzero(~agrees[nearest]).tolist()
            if not parting[nearest]:
                raise InputError("dp_rules needs a table in which equal rows have equal classes")
            for feature in parting[nearest]:
                following[rows & sharing[feature]] = (*features, feature)
            visited += len(parting[nearest])
            if visited > allowance:
                raise InputError(f"dp_rules would search more than {MOST_SUBTABLES:,} subtables")
        level = following
    widest = max(pure, key=int.bit_count)
    return sorted(level[widest]), widest.bit_count(), visited


def _bits(chosen: Bools) -> int:
    return int.from_bytes(np.packbits(chosen, bitorder="little").tobytes(), "little")
