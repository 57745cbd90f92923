"""When a departure began, and when it ended.

Both follow Page (1954): the change lies where the cumulative sum of the departure less half its
size peaks. Blocks come newest first. A departure is taken as positive, and one block can add no
more than the size, so that a spike cannot move the answer.
"""

import numpy as np

from cpsmon.analysis.data.dataset import Floats


def blocks_since_onset(ticks: Floats, sums: Floats, size: float) -> int:
    """How many of the newest blocks the departure has lasted.

    >>> blocks_since_onset(np.ones(8), np.array([5, 4, 0, 6, 5, 0, 1, 90.0]), size=5)
    5
    """
    return 1 + int(np.cumsum(_surplus(ticks, sums, size)).argmax())


def blocks_since_end(ticks: Floats, sums: Floats, size: float) -> int:
    """How many of the newest blocks have passed since the departure ended.

    >>> blocks_since_end(np.ones(6), np.array([0, 1, 0, 5, 4, 6.0]), size=5)
    3
    """
    surplus = _surplus(ticks, sums, size)
    # Blocks without readings, such as a night, count towards the time since the end.
    return len(surplus) - int(np.append(0, np.cumsum(surplus))[::-1].argmin())


def _surplus(ticks: Floats, sums: Floats, size: float) -> Floats:
    surplus: Floats = sums.clip(0, size * ticks) - ticks * size / 2
    return surplus
