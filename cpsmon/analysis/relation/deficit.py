"""The consistency deficit: how far a subsystem's mean consistency lies below the fleet's."""

from collections.abc import Sequence
from dataclasses import replace

import numpy as np

from cpsmon.analysis.data.dataset import Bools, Floats
from cpsmon.analysis.evidence import Measurement
from cpsmon.analysis.relation.statistics import robust_spread

_SMALLEST_DEFICIT = 0.05
_SPREADS = 5.0
_CORROBORATION = 0.7  # the peer check's score that lets a deficit count in full


def band(means: Floats) -> tuple[float, float]:
    """The fleet's median consistency, and the deficit that counts as evidence."""
    return float(np.median(means)), max(_SMALLEST_DEFICIT, _SPREADS * float(robust_spread(means)))


def corroborated(deficit: Measurement, peer_check: Sequence[Measurement]) -> Measurement:
    """The deficit, scored no higher than the peer check can bear out.

    Trees are unstable: now and then a healthy one splits differently at the root, and its boxes
    share little with anyone's. Its rows then still look like its peers', which a fault's do not.
    """
    support = max((evidence.score for evidence in peer_check), default=0.0)
    return replace(deficit, score=min(deficit.score, support / _CORROBORATION))


def deficits(means: Floats, reference: Bools) -> list[Measurement]:
    median, limit = band(means[reference])
    return [
        Measurement("consistency", deficit, limit, max(deficit, 0) / limit)
        for deficit in (median - means).tolist()
    ]
