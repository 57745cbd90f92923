"""The tables G and H, by colouring the incompatibility graph of B2's blocks.

Invariant: H after G returns the decision of every row of the consistent table.
"""

from collections import defaultdict
from collections.abc import Sequence
from dataclasses import dataclass
from itertools import combinations, product

import networkx as nx
import numpy as np

from cpsmon.analysis.data.dataset import Dataset, Feature, Floats, Ints, Schema
from cpsmon.analysis.decomposition.discrete import blocks, codes_of, consistent
from cpsmon.errors import InputError

MOST_ROWS = 50_000
MOST_FEATURES = 200
MOST_CLASHES = 2_000_000  # pairs of rows that agree on B1 and differ in their decision

_MOST_BLOCKS_BY_SATURATION = 300  # that colouring is the best, but takes cubic time in networkx


@dataclass(frozen=True)
class Decomposition:
    b1: list[int]
    b2: list[int]
    g: Dataset  # a row for each block of B2; its classes are the values of the signal
    h: Dataset  # B1 and then the signal
    incompatible: list[tuple[int, int]]  # pairs of rows of `g`
    compression: float  # the bits of G and H over those of the table

    def for_g(self, table: Dataset) -> Dataset:
        return Dataset(self.g.schema, table.x[:, self.b2], table.y)

    def for_h(self, table: Dataset, signal: Ints) -> Dataset:
        return Dataset(self.h.schema, np.column_stack([table.x[:, self.b1], signal]), table.y)


def check_size(data: Dataset) -> None:
    if len(data) > MOST_ROWS or not 2 <= len(data.schema.features) <= MOST_FEATURES:
        raise InputError(
            f"decomposition takes 2 to {MOST_FEATURES} features and at most {MOST_ROWS:,} rows, "
            f"not {len(data.schema.features):,} and {len(data):,}"
        )


def decompose(table: Dataset, b2: Sequence[int]) -> Decomposition:
    """Fold the features `b2` of a consistent table into one signal."""
    features, codes, b2 = table.schema.features, codes_of(table), list(b2)
    b1 = [index for index in range(len(features)) if index not in b2]
    block, first = blocks(codes[:, b2])
    pairs = _incompatible(blocks(codes[:, b1])[0], block, table.y)
    colour = _colouring(len(first), pairs)
    values = tuple(map(str, range(colour.max() + 1)))
    g = Dataset(Schema(tuple(features[i] for i in b2), values), table.x[first][:, b2], colour)

    name = "signal"
    while name in table.schema.position:
        name += "_"
    schema = Schema((*(features[i] for i in b1), Feature(name, values)), table.schema.classes)
    x: Floats = np.column_stack([table.x[:, b1], colour[block]])
    h, _ = consistent(Dataset(schema, x, table.y))
    whole = bits(table)
    return Decomposition(b1, b2, g, h, pairs, (bits(g) + bits(h)) / whole if whole else 1.0)


def bits(table: Dataset) -> int:
    """The paper's size: the rows times the whole bits that each column's values need."""
    columns = (*codes_of(table).T, table.y)
    return len(table) * sum((len(np.unique(column)) - 1).bit_length() for column in columns)


def _incompatible(context: Ints, block: Ints, y: Ints) -> list[tuple[int, int]]:
    """The blocks of B2 that lead to different decisions for the same values of B1."""
    groups: dict[int, dict[int, list[int]]] = defaultdict(lambda: defaultdict(list))
    for b1_block, decision, b2_block in np.column_stack([context, y, block]).tolist():
        groups[b1_block][decision].append(b2_block)
    sides = [pair for group in groups.values() for pair in combinations(group.values(), 2)]
    if sum(len(one) * len(other) for one, other in sides) > MOST_CLASHES:
        raise InputError(
            f"more than {MOST_CLASHES:,} pairs of rows differ only in folded features and their "
            "decision; fold fewer features, or use fewer rows"
        )
    return sorted({(min(pair), max(pair)) for one, other in sides for pair in product(one, other)})


def _colouring(count: int, pairs: list[tuple[int, int]]) -> Ints:
    """Few colours, though not always the fewest. A block that clashes with none gets the first."""
    graph = nx.Graph(pairs)
    small = len(graph) <= _MOST_BLOCKS_BY_SATURATION
    colours = nx.greedy_color(graph, "saturation_largest_first" if small else "largest_first")
    return np.array([colours.get(block, 0) for block in range(count)], dtype=np.intp)
