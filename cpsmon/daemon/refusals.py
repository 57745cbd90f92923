"""One fleet's rejections: their counts, their log lines, and subsystems that never get a row in."""

import logging
from collections import Counter

from cpsmon.engine.fleet import Fleet
from cpsmon.engine.wording import listing
from cpsmon.errors import Rejected

log = logging.getLogger(__name__)

_SECONDS_BETWEEN_LOGS = 60.0  # for each reason of rejection
_HARMLESS = ("duplicate", "retained")
_ROWS_TO_BE_MISSED = 36  # refused rows before a subsystem is reported; a stray name sends fewer
_MOST_STRANGERS = 1000


class Refusals:
    def __init__(self, fleet: Fleet) -> None:
        self._fleet = fleet
        self._next_log: dict[str, float] = {}
        # Strangers are subsystems that have no window, and so can raise no alert of silence. Their
        # refused rows are counted here instead.
        self._strangers: Counter[str] = Counter()
        self._last_of_a_stranger: str | None = None

    def count(self, rejection: Rejected, topic: str, now: float) -> None:
        reason, counts = rejection.reason, self._fleet.rejected
        counts[reason] += 1
        if now >= self._next_log.get(reason, 0):
            self._next_log[reason] = now + _SECONDS_BETWEEN_LOGS
            log.log(
                logging.INFO if reason in _HARMLESS else logging.WARNING,
                "%s: rejected as %s%s (%d so far): %.300s",
                self._fleet.name,
                reason,
                f" on {topic[:200]}" if topic else "",
                counts[reason],
                rejection,
            )

    def note_a_row(self, subsystem: str, rejection: Rejected) -> None:
        strangers = self._strangers
        is_new = subsystem not in self._fleet.subsystems.by_name
        if is_new and (subsystem in strangers or len(strangers) < _MOST_STRANGERS):
            strangers[subsystem] += 1
            self._last_of_a_stranger = f"{rejection.reason} ({rejection!s:.200})"

    def take_news(self) -> tuple[bool, str | None]:
        """Return whether there is news of shut-out subsystems, and the problem to announce.

        It is news when a stranger is refused again while some are shut out, or when the last of
        them has been admitted. The problem is None if none is shut out.
        """
        admitted = self._strangers.keys() & self._fleet.subsystems.by_name.keys()
        were_shut_out = [self._strangers.pop(name) >= _ROWS_TO_BE_MISSED for name in admitted]
        reason, self._last_of_a_stranger = self._last_of_a_stranger, None
        names = [name for name, rows in self._strangers.items() if rows >= _ROWS_TO_BE_MISSED]
        if not names:
            return any(were_shut_out), None
        told = f"cannot watch {listing(names)}: every row is refused, the last one as {reason}"
        return reason is not None, told
