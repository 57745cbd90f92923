"""Error codes in a target that nobody has declared. They show by lying far from its readings."""

import numpy as np

from cpsmon.analysis.data.dataset import Floats, Ints, usual_range

_RANGES_AWAY = 10
_OCCASIONAL = 0.1  # of a subsystem's rows


def without_error_codes(target: Floats, owner: Ints) -> tuple[Floats, list[float]]:
    """The target with occasional far-off values made missing, and the values that recurred.

    A subsystem that sends a code more often has a fault. It keeps its rows, with the code moved
    near enough that it cannot swamp the rest. Zero is a true reading: the machine is off.
    """
    target, codes, rows = target.copy(), [], np.maximum(np.bincount(owner), 1)
    for extreme in (np.fmin, np.fmax):
        code = float(extreme.reduce(target))
        hit = target == code
        share = np.bincount(owner, hit) / rows
        if code == 0 or not hit.any() or np.median(share) > _OCCASIONAL:
            continue
        [low], [high] = usual_range(target[~hit, None])
        if 0 < _RANGES_AWAY * (high - low) < max(low - code, code - high):
            moved = np.clip(code, 2 * low - high, 2 * high - low)
            target[hit] = np.where(share[owner[hit]] > 2 * _OCCASIONAL, moved, np.nan)
            codes += [code] if hit.sum() > 1 else []
    return target, codes
