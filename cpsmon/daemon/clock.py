"""A steady clock that starts from the wall clock's time, and notices when the wall clock jumps."""

import time

_JUMP = 2.0


class Clock:
    def __init__(self, not_before: float = 0.0) -> None:
        """Start at `not_before` if the wall clock is behind it, so that arrivals stay in order."""
        self._offset = max(time.time(), not_before) - time.monotonic()
        self._wall_offset = time.time() - time.monotonic()

    def now(self) -> float:
        return time.monotonic() + self._offset

    def wall_jump(self) -> float:
        """The seconds by which the wall clock has jumped since the last call, or 0."""
        before, self._wall_offset = self._wall_offset, time.time() - time.monotonic()
        jump = self._wall_offset - before
        return jump if abs(jump) > _JUMP else 0.0
