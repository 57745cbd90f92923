"""The past of every series, in blocks that double in length with their age.

Invariant: a block holds sums, so two blocks merge by addition. Level k holds the newest blocks of
2**k ticks. Memory therefore grows with the logarithm of time.
"""

import math
from dataclasses import dataclass
from typing import Self

import numpy as np

from cpsmon.analysis.data.dataset import Floats, Ints
from cpsmon.analysis.peers.arrays import Array, Shape

# These index the sums of a block. The last three are weighted by hours, and give an incident's
# size.
SUMS = TICKS, DEPARTURE, OBSERVED, EXPECTED, HOURS = range(5)

# Each level keeps this many blocks, so an onset is known to within an eighth of its age.
BLOCKS = 16


@dataclass
class Level:
    sums: Array  # a ring of blocks
    times: Array  # of each block's first tick

    @classmethod
    def empty(cls, shape: Shape) -> Self:
        return cls(np.zeros((BLOCKS, len(SUMS), *shape), dtype=np.float32), np.zeros(BLOCKS))


@dataclass(frozen=True)
class Past:
    """One subsystem's blocks, newest first, with no gap or overlap."""

    sums: Floats  # by block, sum and signal
    first_tick: Floats
    time: Floats

    def mean_difference(self, signal: int, blocks: slice) -> float:
        """Observed less expected over some blocks, or 0 if they have no reading."""
        sums = self.sums[blocks, :, signal].sum(axis=0)
        return float((sums[OBSERVED] - sums[EXPECTED]) / sums[HOURS]) if sums[HOURS] else 0.0


@dataclass
class History:
    levels: list[Level]
    ticks: int = 0

    @classmethod
    def empty(cls, _shape: Shape) -> Self:
        return cls([])

    def add(self, sums: Floats, time: float) -> list[Floats]:
        """Take a tick. Returns the blocks that it completes, from level 0 upwards."""
        self.ticks += 1
        completed: list[Floats] = []
        while True:
            if len(completed) == len(self.levels):
                self.levels.append(Level.empty(sums.shape[1:]))
            level, count = self.levels[len(completed)], self.ticks >> len(completed)
            level.sums[(count - 1) % BLOCKS], level.times[(count - 1) % BLOCKS] = sums, time
            completed.append(sums)
            if count % 2:
                return completed
            before = (count - 2) % BLOCKS
            sums, time = sums + level.sums[before], level.times[before]

    def past(self, subsystem: int) -> Past:
        sums, first_ticks, times, reached = [], [], [], self.ticks
        for power, level in enumerate(self.levels):
            oldest = max(0, (self.ticks >> power) - BLOCKS)
            oldest += oldest % 2  # so that the next level joins on exactly
            blocks = np.arange((reached >> power) - 1, oldest - 1, -1)
            sums.append(level.sums[blocks % BLOCKS, :, subsystem])
            first_ticks.append(blocks << power)
            times.append(level.times[blocks % BLOCKS])
            reached = oldest << power
        return Past(*(np.concatenate(part, dtype=float) for part in (sums, first_ticks, times)))

    def departures(self, subsystems: Ints, most: int) -> Floats:
        """Return the subsystems' mean departures in an even sample of up to `most` blocks.

        The result has a row for each sampled block of a subsystem, and a column a signal.
        """
        shape = len(self.levels), BLOCKS, len(subsystems)
        sample = np.arange(0, math.prod(shape), 1 + math.prod(shape) // most)
        powers, blocks, owners = np.unravel_index(sample, shape)
        parts = (
            level.sums[blocks[powers == power], :, subsystems[owners[powers == power]]]
            for power, level in enumerate(self.levels)
        )
        sums = np.concatenate(list(parts), dtype=float)
        means: Floats = sums[:, DEPARTURE] / sums[:, TICKS]
        return means
