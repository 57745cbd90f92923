"""Whether a subsystem is at work or idle, going by the size of a numeric target.

A short window may hold nothing but night. Such rows clear no drifter, and the few percent that
matter by day are then a difference in standby power that nobody wants to hear of.
"""

from dataclasses import dataclass, field

import numpy as np

from cpsmon.analysis.data.dataset import Bools
from cpsmon.analysis.data.pool import Pool

_IDLE = 0.2  # of the usual size
_HALF_LIFE = 86400.0


@dataclass(frozen=True)
class UsualSizes:
    """Each subsystem's highest mean size of the target, fading with time. The store keeps this."""

    sizes: dict[str, float] = field(default_factory=dict)
    time: float = 0.0


@dataclass(frozen=True)
class Activity:
    usual: UsualSizes
    idle: Bools
    least_scale: float  # for the peer check's floor


def activity(pool: Pool, names: list[str], before: UsualSizes) -> Activity:
    if pool.quantity is None:
        return Activity(UsualSizes(), np.zeros(len(pool), dtype=bool), 0.0)
    size = np.bincount(pool.owner, np.abs(pool.quantity)) / pool.sizes
    now = float(np.median(pool.time[np.cumsum(pool.sizes) - 1]))
    fade = 0.5 ** (max(0.0, now - before.time) / _HALF_LIFE)
    usual = np.maximum(size, [fade * before.sizes.get(name, 0.0) for name in names])
    fleets = float(np.median(usual))
    return Activity(
        UsualSizes(dict(zip(names, usual.tolist(), strict=True)), now),
        # A fault may have raised its own usual size, which must not delay the all-clear.
        idle=size < _IDLE * np.minimum(usual, fleets),
        least_scale=_IDLE * fleets if np.median(size) < _IDLE * fleets else 0.0,
    )
