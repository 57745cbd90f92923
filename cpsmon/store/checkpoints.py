"""When the state of the detectors of ticks is written to the store.

That state is large, so it is not written at every tick. After a crash, the stored rows bring the
last checkpoint up to date, which gives the same state again.

Invariants: a row leaves the store only when the last checkpoint has judged it. Whatever the
detectors announce is committed together with a checkpoint, so nothing is announced twice.
"""

from time import monotonic

from pydantic import TypeAdapter

from cpsmon.engine.comparison import ComparisonState
from cpsmon.engine.fleet import Fleet
from cpsmon.store.store import Store

_KEY = "ticks"
_STATE = TypeAdapter(ComparisonState)
_MOST_TICKS_BETWEEN = 500
_SHORTEST_GAP = 5.0  # seconds between checkpoints that only serve to free rows


def last_checkpoint(saved: dict[str, bytes]) -> ComparisonState:
    return _STATE.validate_json(saved.get(_KEY, b"{}"))


class Checkpoints:
    def __init__(self, fleet: Fleet, store: Store, scope: str) -> None:
        self._fleet, self._store, self._scope = fleet, store, scope
        self._held: list[int] = []  # rows that have left their window
        self._note_what_is_judged()

    def stage(self, news: bool) -> None:
        """Hand the store the rows that it can let go of, and a checkpoint if one is due."""
        state, evicted = self._fleet.monitor.comparison.state, self._fleet.subsystems.evicted
        ticks = state.cadence.ticks - self._ticks
        frees_rows = self._held and ticks and monotonic() - self._written >= _SHORTEST_GAP
        if news or frees_rows or ticks >= _MOST_TICKS_BETWEEN:
            self._store.put(self._scope, _KEY, _STATE.dump_json(state))
            self._note_what_is_judged()
            evicted += self._held
            self._held = []
        for row in evicted:
            judged = row <= self._last_id and row not in self._waiting
            (self._store.journal.evicted if judged else self._held).append(row)
        evicted.clear()

    def keep_the_held(self) -> None:
        self._held = []

    def _note_what_is_judged(self) -> None:
        comparison, self._written = self._fleet.monitor.comparison, monotonic()
        self._ticks, self._last_id = comparison.state.cadence.ticks, self._store.journal.last_id
        self._waiting = {row.number for row in comparison.cutter.waiting}
