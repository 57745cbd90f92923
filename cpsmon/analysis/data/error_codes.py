"""Error codes, such as -9999 or 65535, which a logger writes in place of a reading."""

import numpy as np

from cpsmon.analysis.data.dataset import Bools, Floats, Ints, usual_range

_RANGES_AWAY = 10
_OCCASIONAL = 0.1  # of a subsystem's rows
_WELL_KNOWN = np.array(
    [-(2**31), -99999, -32768, -9999, -999, 9999, 32767, 65535, 99999, 2**31 - 1, 2**32 - 1]
)
_SIZES_AWAY = 4


def well_known_codes(readings: Floats, usual_size: Floats) -> Bools:
    """Those that are far larger than their column's other readings, and than its `usual_size`.

    >>> readings = np.array([[-9999, 9999], [20, 9000]])
    >>> well_known_codes(readings, np.array([np.nan, np.nan])).tolist()
    [[True, False], [False, False]]
    """
    found: Bools = (readings[..., None] == _WELL_KNOWN).any(axis=-1)
    if found.any():
        size = np.fmax(usual_size, np.fmax.reduce(np.abs(np.where(found, np.nan, readings))))
        found &= ~(np.abs(readings) < _SIZES_AWAY * size)
    return found


def without_error_codes(target: Floats, owner: Ints) -> tuple[Floats, list[float]]:
    """The target with an occasional far-off value made missing, and those of them that recur.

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
