"""Whether a subsystem's rows still bring their target."""

from cpsmon.analysis.evidence import SHORTEST_RUN

_TIMES_THE_USUAL_GAP = 10


class TargetFlow:
    __slots__ = ("_first", "_gap", "_last", "count")

    def __init__(self) -> None:
        self.count = 0  # a restart sets this back to the rows in the window
        self._first = self._last = 0
        # While the target is lacking, this holds the fleet's count of targets at the start of the
        # gap and now.
        self._gap: tuple[int, int] | None = None

    def arrived(self, row_number: int) -> None:
        if not self.count:
            self._first = row_number
        self.count += 1
        self._last, self._gap = row_number, None

    def lacked(self, fleets_count: int) -> None:
        self._gap = (self._gap[0] if self._gap else fleets_count, fleets_count)

    def has_vanished(self, rows_seen: int, peers: int, known: bool) -> bool:
        """Tell whether the subsystem's target is overdue while its peers keep sending theirs.

        The peers' targets are counted so that a burst of rows that are sent only for their
        predictions raises no alert: few targets arrive during a burst. That test is skipped if the
        target is already `known` to have vanished.
        """
        usual = (self._last - self._first) / max(self.count, 1)
        overdue = rows_seen - self._last >= max(SHORTEST_RUN, _TIMES_THE_USUAL_GAP * usual)
        of_peers = self._gap[1] - self._gap[0] if self._gap else 0
        return overdue and (known or of_peers >= SHORTEST_RUN * max(peers, 1))
