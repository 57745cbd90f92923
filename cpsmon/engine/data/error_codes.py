"""Error codes, such as -9999 or 65535, which a device sends in place of a reading.

They are taken out as a row arrives, so that no detector and no model sees one. The store keeps the
row as it was sent.
"""

from collections.abc import Mapping
from itertools import islice
from math import inf

import numpy as np

from cpsmon.analysis.data.dataset import usual_range
from cpsmon.analysis.data.values import label, reading
from cpsmon.config.fleet import FleetConfig
from cpsmon.config.signals import SignalConfig
from cpsmon.engine.data.columns import Values
from cpsmon.engine.data.subsystems import Subsystem

# This object replaces an error code in a row. It reads as missing, and `is CODE` tells it from any
# other missing value.
CODE = float("nan")

# Well-known codes are the extreme values of 16-, 32- and 64-bit registers, which a gateway may have
# scaled, and runs of nines.
_REGISTERS = (-(2**15), 2**15 - 1, 2**15, 2**16 - 1, -(2**31), 2**31 - 1, 2**31, 2**32 - 1)
_NUMBERS = (
    *(code / 10**digits for code in _REGISTERS for digits in range(3 if abs(code) < 1e5 else 4)),
    *(-(2**63), 2**63 - 1, 2.0**63, 2**64 - 1, 2.0**64),
    *(-999, -9999, -99999, -999999, 9999, 99999, 999999, -999.9, -9999.9, 999.9, 9999.9),
    -127,  # a DS18B20 thermometer that does not answer
)
_WELL_KNOWN = frozenset({*_NUMBERS, *map(label, _NUMBERS), *(str(float(n)) for n in _NUMBERS)})

# A value is a real reading if the signal's usual range comes within this share of its size.
_NEAR = 0.2
_SUBSYSTEMS_ASKED = 8
_ROWS_BETWEEN_LOOKS = 200  # rows before a signal's usual range is measured again
_MOST_NAMES = 10_000  # of fields whose settings are remembered


class ErrorCodes:
    def __init__(
        self, config: FleetConfig, subsystems: Mapping[str, Subsystem], seen: dict[str, float]
    ) -> None:
        """The first well-known code that is found in each signal is recorded in `seen`."""
        self._config, self._subsystems, self._seen = config, subsystems, seen
        self._declared = any(entry.missing or entry.valid for entry in config.signals.values())
        self._settings: dict[str, SignalConfig] = {}
        # By signal, this holds the row count at which its range was measured, its low and its high.
        self._ranges: dict[str, tuple[int, float, float]] = {}
        self._rows = 0

    def without(self, values: Values, subsystem: str) -> Values:
        self._rows += 1
        if self._declared:
            values = {n: CODE if self._of(n).rejects(v) else v for n, v in values.items()}
        if _WELL_KNOWN.isdisjoint(values.values()):
            return values
        return {
            name: CODE if value in _WELL_KNOWN and self._is_code(name, value, subsystem) else value
            for name, value in values.items()
        }

    def _of(self, name: str) -> SignalConfig:
        if name not in self._settings:
            if len(self._settings) >= _MOST_NAMES:
                self._settings.clear()
            self._settings[name] = self._config.signal(name)
        return self._settings[name]

    def _is_code(self, name: str, value: object, subsystem: str) -> bool:
        config, code = self._config, float(reading(value))
        is_a_class = (name, "class") == (config.target, config.target_type)
        if is_a_class or name in (*config.categorical, *config.ignore) or self._of(name).valid:
            return False
        if self._ranges.get(name, (-inf,))[0] + _ROWS_BETWEEN_LOOKS < self._rows:
            if len(self._ranges) >= _MOST_NAMES:
                self._ranges.clear()
            self._ranges[name] = self._rows, *self._real_range(name, subsystem)
        _, low, high = self._ranges[name]
        if low - _NEAR * abs(code) <= code <= high + _NEAR * abs(code):
            return False
        if len(self._seen) < _MOST_NAMES:
            self._seen.setdefault(name, code)
        return True

    def _real_range(self, name: str, subsystem: str) -> tuple[float, float]:
        """Return the signal's usual range in a few windows, or NaN if they hold no reading."""
        asked = self._subsystems.keys() & {subsystem, *islice(self._subsystems, _SUBSYSTEMS_ASKED)}
        tables = (self._subsystems[each].window.table for each in asked)
        readings = [np.array([np.nan]), *(table.column(name).numbers for table in tables)]
        [low], [high] = usual_range(np.concatenate(readings)[:, None])
        return low, high
