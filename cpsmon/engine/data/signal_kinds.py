"""What kind of signal a field is, going by how its readings move.

Invariant: a kind is decided from all readings so far, so an early mistake corrects itself.
"""

import re
from dataclasses import dataclass, field
from typing import Literal

import numpy as np

from cpsmon.analysis.data.dataset import Floats
from cpsmon.analysis.relation.near_copies import words

Kind = Literal["undecided", "level", "angle", "counter", "code", "text"]

NAMED_AS_AN_ID = re.compile(r"(^|[\W_])(?i:id|uid|seq|serial|ts|timestamp)$|[a-z]I[dD]$")

_MOST_CODES = 8  # distinct whole numbers; a measurement soon has more
_FEWEST_MOVES = 4  # ticks in which the readings changed
# A counter must have risen for this many ticks, because a morning's sunshine also only rises.
_MOVES_OF_A_COUNTER = 96
_FALLS_OF_A_COUNTER = 0.1  # falls per rise that are allowed, as real counters get corrected
_RESET = 0.2  # a fall to below this share of the last reading


@dataclass
class Moves:
    """A tally of one field's readings, over all subsystems."""

    kind: Kind = "undecided"
    numbers: int = 0
    texts: int = 0
    ticks_moved: int = 0
    ticks_alike: int = 0  # of those, the ticks in which all subsystems read the same
    rises: int = 0
    falls: int = 0  # not counting resets
    wraps: int = 0  # steps of nearly a full turn
    leaps: int = 0  # steps of about half a turn, which an angle makes no more often than wraps
    low: float | None = None
    high: float | None = None
    distinct: list[float] = field(default_factory=list)  # values seen, until too many for codes

    @property
    def shared(self) -> bool:
        """Whether all subsystems report one sensor, such as the site's weather."""
        return self.ticks_alike > 0.9 * self.ticks_moved

    def add(self, readings: Floats, steps: Floats, texts: int) -> None:
        """Both arrays have a row a tick and a column a subsystem."""
        self.texts += texts
        present = readings[readings == readings]
        if not len(present):
            return
        self.numbers += len(present)
        self.low = float(min(present.min(), np.inf if self.low is None else self.low))
        self.high = float(max(present.max(), -np.inf if self.high is None else self.high))
        if len(self.distinct) <= _MOST_CODES:
            self.distinct = np.union1d(self.distinct, present)[: _MOST_CODES + 1].tolist()
        size = np.abs(steps)
        moved = (size > 0).any(axis=1)
        alike = np.fmin.reduce(readings, axis=1) == np.fmax.reduce(readings, axis=1)
        self.ticks_moved += int(moved.sum())
        self.ticks_alike += int((moved & alike).sum())
        self.rises += int((steps > 0).sum())
        self.falls += int(((steps < 0) & (np.abs(readings) > _RESET * (readings - steps))).sum())
        self.wraps += int(((size > 300) & (readings != 0) & (readings != steps)).sum())
        self.leaps += int(((size > 150) & (size < 210)).sum())

    def decide(self, name: str, measured: bool) -> Kind:
        """Decide the kind. `measured` means that the user calls it a quantity, so it is no code."""
        if self.texts > self.numbers:
            return "text"
        if self.ticks_moved < _FEWEST_MOVES:
            return "undecided"
        if not measured and (NAMED_AS_AN_ID.search(name) or self._has_codes(name)):
            return "code"
        if self._is_an_angle(name):
            return "angle"
        # Once it is a level, a long rise does not make it a counter.
        if self.kind == "level" or self.falls > _FALLS_OF_A_COUNTER * self.rises:
            return "level"
        return "counter" if self.ticks_moved >= _MOVES_OF_A_COUNTER else "undecided"

    def _has_codes(self, name: str) -> bool:
        if not all(value.is_integer() for value in self.distinct):
            return False
        if words(name) & {"code", "status", "state", "mode", "flag", "flags"}:
            return True
        # Readings such as 20, 21 and 22 are a coarse measurement. Codes count from 0 or 1.
        low, high = self.distinct[0], self.distinct[-1]
        coarse = low > 1 and high - low < 2 * len(self.distinct) and len(self.distinct) > 2
        return len(self.distinct) <= _MOST_CODES and not coarse

    def _is_an_angle(self, name: str) -> bool:
        low, high = self.low or 0.0, self.high or 0.0
        if low < -180 or high > 360 or high - low > 360:
            return False
        named = words(name) & {"angle", "azimuth", "dir", "direction", "heading", "yaw"}
        return bool(named) or (high - low > 340 and self.wraps > self.leaps / 2)
