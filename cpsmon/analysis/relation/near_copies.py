"""Near-copies: signals that measure nearly the same thing, such as DC and AC power.

A fault moves both, so one of them would explain away any fault of the other. Correlation alone
cannot tell a near-copy from a cause with a tight effect, such as sunshine on power. So two signals
count as near-copies only if they correlate more tightly than separate instruments usually do, or
if they correlate tightly and their names share a word.
"""

import re
from collections.abc import Sequence

import numpy as np

from cpsmon.analysis.data.dataset import Bools, Floats
from cpsmon.analysis.peers.arrays import correlations, quantile

# At these two correlations, one signal is a linear function of the other to within 3% and 20% of
# its spread.
_COPY = 0.9995
_COPY_WITH_A_LIKE_NAME = 0.98
_IN_MANY_NAMES = {"avg", "mean", "min", "max", "value"}


def near_copies(rows: Floats, names: Sequence[str]) -> Bools:
    """For each pair of columns, whether one is a near-copy of the other.

    >>> sun, air, noise = np.random.default_rng(0).uniform(size=(3, 100))
    >>> power = sun + noise / 10
    >>> rows = np.column_stack([power, 0.97 * power, power + air / 10, sun])
    >>> near_copies(rows, ["ac_power", "amps", "dc_power", "sun"])[0].tolist()
    [True, True, True, False]
    """
    tightness = np.abs(tamed_correlations(rows))
    copies: Bools = (tightness >= _COPY) | np.eye(len(names), dtype=bool)
    for first, second in np.argwhere(tightness >= _COPY_WITH_A_LIKE_NAME).tolist():
        copies[first, second] |= bool(words(names[first]) & words(names[second]) - _IN_MANY_NAMES)
    return copies


def tamed_correlations(rows: Floats) -> Floats:
    """Correlate the columns with their extremes clipped, so that spikes hide no correlation."""
    return correlations(rows.clip(quantile(rows, 0.01), quantile(rows, 0.99)))


def words(name: str) -> set[str]:
    """
    >>> sorted(words("Amb_WindSpeed.Avg2"))
    ['amb', 'avg', 'speed', 'wind']
    """
    return {word.lower() for word in re.findall(r"[A-Z]+(?![a-z])|[A-Z]?[a-z]+", name)}
