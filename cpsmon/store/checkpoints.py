"""When the state of the detectors of ticks is written to the store.

That state is large, so it is not written at every tick. After a crash, the stored rows bring the
last checkpoint up to date, which gives the same state again.

Invariants: a row leaves the store only when the last checkpoint has judged it. An operator's order
is committed together with a checkpoint. The detectors' news is too, except in a large fleet. There
`Monitor.catch_up` judges the ticks since the checkpoint again, without announcing them twice.
"""

from math import prod
from time import monotonic

from cpsmon.engine.comparison import ComparisonState
from cpsmon.engine.fleet import Fleet
from cpsmon.store.documents import Document
from cpsmon.store.store import Store

# These two bound the work and the memory of a restart.
_MOST_TICKS_BETWEEN, _MOST_ROWS_BETWEEN = 500, 200_000
_SHORTEST_GAP = 5.0  # seconds between checkpoints that only serve to free rows
# A series has about 8 KiB of state, so this holds the writing to about 50 MB a tick.
_SERIES_A_TICK = 6000


class Checkpoints:
    def __init__(self, fleet: Fleet, store: Store, document: Document[ComparisonState]) -> None:
        """Create this after the fleet has its stored rows, and before it judges any of them."""
        self._fleet, self._store, self._document = fleet, store, document
        self._held: list[int] = []  # rows that have left their window, but await a checkpoint
        self._note_what_is_judged()

    def stage(self) -> None:
        """Hand the store the rows that it can let go of, and a checkpoint if one is due."""
        evicted = self._fleet.subsystems.evicted
        if self._is_due():
            self._document.stage(self._fleet.monitor.comparison.state)
            self._note_what_is_judged()
            evicted += self._held
            self._held = []
        for row in evicted:
            judged = row <= self._last_id and row not in self._waiting
            (self._store.journal.evicted if judged else self._held).append(row)
        evicted.clear()

    def keep_the_held(self) -> None:
        """Cancel the deletion of the held rows, because the windows are about to be refilled."""
        self._held = []

    def _is_due(self) -> bool:
        monitor = self._fleet.monitor
        if monitor.needs_a_checkpoint:
            return True
        state = monitor.comparison.state
        ticks = state.cadence.ticks - self._ticks
        if (
            ticks * len(state.layout.subsystems) >= _MOST_ROWS_BETWEEN
            or ticks >= _MOST_TICKS_BETWEEN
        ):
            return True
        affordable = ticks >= prod(state.layout.shape) // _SERIES_A_TICK
        frees_rows = self._held and ticks and monotonic() - self._written >= _SHORTEST_GAP
        return affordable and bool(monitor.has_news or frees_rows)

    def _note_what_is_judged(self) -> None:
        comparison, self._written = self._fleet.monitor.comparison, monotonic()
        self._ticks, self._last_id = comparison.state.cadence.ticks, self._store.journal.last_id
        self._waiting = {row.number for row in comparison.cutter.waiting}
