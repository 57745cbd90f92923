"""How each column of a comparison is measured."""

from dataclasses import dataclass, fields

import numpy as np

from cpsmon.analysis.data.dataset import Bools, Floats

_NOISE_AT_REST = 0.15  # of a proportional signal's noise at its usual high


@dataclass(frozen=True, kw_only=True)
class Scales:
    """Arrays have one entry a column."""

    watched: Bools
    fixed_gain: Bools  # the gain stays 1, as a ratio between subsystems would mean nothing
    counted: Bools  # it counts rare events, such as wrong labels, which a median would not see
    proportional: Bools  # its departures, and its noise, grow with its level
    low: Floats  # the fleet's usual range
    high: Floats
    floor: Floats  # the smallest departure that anybody would care about

    def of_signals(self, block: slice) -> "Scales":
        return Scales(**{each.name: getattr(self, each.name)[block] for each in fields(Scales)})

    def noise(self, level: Floats) -> Floats:
        """The noise at this level, relative to that at the usual high."""
        relative = (np.abs(level) / self.high + _NOISE_AT_REST) / (1 + _NOISE_AT_REST)
        return np.where(self.proportional, relative, 1.0)
