"""The subsystems' trees, and the consistency of their rule sets."""

from collections.abc import Sequence
from concurrent.futures import Executor
from dataclasses import dataclass
from functools import partial
from typing import TypeVar

import numpy as np

from cpsmon.analysis.data.dataset import Bools, Dataset, Floats, Ints, at_most
from cpsmon.analysis.data.pool import Pool
from cpsmon.analysis.evidence import Outcome
from cpsmon.analysis.rules.consistency import all_pairs
from cpsmon.analysis.rules.learners import LEARNERS, MOST_ROWS
from cpsmon.analysis.rules.learners.cart import cart
from cpsmon.analysis.rules.rule_sets import cover
from cpsmon.analysis.rules.shared_splits import SharedSplits
from cpsmon.engine.cycle import tasks
from cpsmon.engine.cycle.snapshot import Snapshot
from cpsmon.engine.cycle.thinning import by_hash

OBSERVATIONS = 4000
MOST_SUBSYSTEMS_IN_ALL_PAIRS = 100
PANEL = 40  # the peers that each subsystem of a larger fleet is compared with
SUBSYSTEMS_A_TASK = 25

_ROWS_FOR_THE_FLEETS_TREE = 10_000
_FLEETS_LEAVES = 500  # at most; finer leaves follow the boundary that a fault moves

Item = TypeVar("Item")


@dataclass(frozen=True)
class Compared:
    panel: Ints  # the peers that everyone is compared with
    matrix: Floats  # each subsystem's consistency with them
    rules: list[tuple[Outcome, ...]]  # each subsystem's widest rules
    with_former: dict[int, float]  # some subsystems' consistency with their own former rules


class Trees:
    def __init__(
        self, snapshot: Snapshot, names: list[str], pool: Pool, trusted: Bools, executor: Executor
    ) -> None:
        self._names, self._pool, self._trusted, self._executor = names, pool, trusted, executor
        self._config, self._seed = snapshot.config, snapshot.seed
        self.observations = self._sample(OBSERVATIONS)

    def compare(self, target: str, former: dict[int, Dataset]) -> Compared:
        """Grow each subsystem's tree, and compare its rules with the panel's.

        `former` holds some subsystems' rows from before an incident or a reset.
        """
        grow = self._on_shared_splits if self._config.trees == "shared" else self._apart
        return grow(target, former)

    def _on_shared_splits(self, target: str, former: dict[int, Dataset]) -> Compared:
        learner, panel = self._config.learner, self._panel()
        rows = self._sample(MOST_ROWS.get(learner, _ROWS_FOR_THE_FLEETS_TREE)).data
        grow = partial(cart, most_leaves=_FLEETS_LEAVES) if learner == "cart" else LEARNERS[learner]
        splits = SharedSplits.of(grow(rows, self._seed), rows)
        learning = [
            self._executor.submit(tasks.decide, windows, self.observations, splits, target)
            for windows in self._windows()
        ]
        own, rules = zip(*(result for batch in learning for result in batch.result()), strict=True)
        decided = np.array(own)
        with_former = {}
        for index, data in former.items():
            before = splits.decide(cover(splits.tree, data.x, data.schema), data.y)
            with_former[index] = splits.consistency(before[None], decided[[index]]).item()
        return Compared(
            panel, splits.consistency(decided, decided[panel]), list(rules), with_former
        )

    def _apart(self, target: str, former: dict[int, Dataset]) -> Compared:
        settings, panel = (
            (self.observations, self._config.learner, target, self._seed),
            self._panel(),
        )
        learning = [self._executor.submit(tasks.learn, part, *settings) for part in self._windows()]
        spaces, rules = zip(*(each for batch in learning for each in batch.result()), strict=True)
        if len(panel) == len(spaces):
            matrix = all_pairs(spaces)
        else:
            peers = [spaces[index] for index in panel]
            parts = [self._executor.submit(tasks.compare, own, peers) for own in _batches(spaces)]
            matrix = np.vstack([part.result() for part in parts])
        earlier = [tasks.Part(data, np.full(len(data), -1), None) for data in former.values()]
        with_former = {
            index: tasks.compare([space], [spaces[index]]).item()
            for index, (space, _) in zip(former, tasks.learn(earlier, *settings), strict=True)
        }
        return Compared(panel, matrix, list(rules), with_former)

    def _panel(self) -> Ints:
        if len(self._names) <= MOST_SUBSYSTEMS_IN_ALL_PAIRS:
            return np.arange(len(self._names))
        trusted = np.flatnonzero(self._trusted).tolist()
        return np.sort(sorted(trusted, key=lambda i: by_hash(self._names[i]))[:PANEL])

    def _windows(self) -> list[list[tasks.Part]]:
        return [list(map(self._part, windows)) for windows in _batches(self._pool.windows)]

    def _sample(self, rows: int) -> tasks.Part:
        return self._part(
            at_most(np.flatnonzero(self._trusted[self._pool.owner]), rows, self._seed)
        )

    def _part(self, rows: Ints | slice) -> tasks.Part:
        quantity = None if self._pool.quantity is None else self._pool.quantity[rows]
        return tasks.Part(self._pool.data.take(rows), self._pool.owner[rows], quantity)


def _batches(items: Sequence[Item]) -> list[Sequence[Item]]:
    return [items[i : i + SUBSYSTEMS_A_TASK] for i in range(0, len(items), SUBSYSTEMS_A_TASK)]
