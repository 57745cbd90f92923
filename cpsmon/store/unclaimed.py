"""Messages that no fleet reads. They are kept for a while, in case the configuration is wrong.

Invariant: every message that is kept is later claimed by a fleet or counted as dropped.
"""

import sqlite3
from collections import Counter
from collections.abc import Callable, Iterator
from itertools import chain
from typing import Literal, NamedTuple

from cpsmon.engine.data.grace import GRACE

MOST_BYTES = 100 * 2**20

_BYTES_BESIDES_THE_TEXT = 100  # so that empty messages fill the space too
_SECONDS_BETWEEN_SWEEPS = 3600.0

Outcome = Literal["kept", "claimed", "dropped"]


class Kept(NamedTuple):
    # The id is a running total of bytes kept, so the messages beyond `MOST_BYTES` are easy to find.
    id: int
    arrival: float
    topic: str
    retained: bool
    payload: bytes


class Unclaimed:
    """Changes gather here until the store writes them in its next commit."""

    def __init__(self, db: sqlite3.Connection) -> None:
        self.counts: Counter[Outcome] = Counter()  # since this process started
        self._db = db
        last_id, self.waiting = db.execute("SELECT max(id), count(*) FROM unclaimed").fetchone()
        self._last_id: int = last_id or 0
        self._new: list[Kept] = []
        self._claimed: set[int] = set()
        self._expired_before: float | None = None
        self._next_sweep, self._dropping = float("-inf"), 0

    @property
    def has_changes(self) -> bool:
        return bool(self._new or self._claimed or self._expired_before)

    def keep(self, topic: str, payload: bytes, retained: bool, now: float) -> None:
        self._last_id += len(topic) + len(payload) + _BYTES_BESIDES_THE_TEXT
        self._new.append(Kept(self._last_id, now, topic, retained, payload))
        self.counts["kept"] += 1
        self.waiting += 1

    def claim(self, is_read: Callable[[str], bool]) -> Iterator[Kept]:
        """Yield the messages whose topic a fleet now reads, oldest first.

        The caller may commit between two of them. Each leaves the store with the next commit.
        """
        stored = self._db.execute("SELECT id, topic FROM unclaimed ORDER BY id")
        ids = [number for number, topic in stored if is_read(topic)]
        new = [message for message in self._new if is_read(message.topic)]
        query = "SELECT * FROM unclaimed WHERE id = ?"
        found = (Kept(*row) for n in ids for row in self._db.execute(query, (n,)).fetchall())
        for message in chain(found, new):
            if message.id not in self._claimed:
                self._claimed.add(message.id)
                self.counts["claimed"] += 1
                self.waiting -= 1
                yield message

    def keep_time(self, now: float) -> None:
        if self.waiting and now >= self._next_sweep:
            self._expired_before, self._next_sweep = now - GRACE, now + _SECONDS_BETWEEN_SWEEPS

    def write(self) -> None:
        """Write the pending changes. Call this within the store's transaction."""
        self._dropping = 0
        if not self.has_changes:
            return
        db, delete = self._db, "DELETE FROM unclaimed WHERE "
        db.executemany("INSERT INTO unclaimed VALUES (?, ?, ?, ?, ?)", self._new)
        db.executemany(delete + "id = ?", ((number,) for number in self._claimed))
        self._dropping = db.execute(delete + "id < ?", (self._last_id - MOST_BYTES,)).rowcount
        if self._expired_before:
            self._dropping += db.execute(delete + "arrival < ?", (self._expired_before,)).rowcount

    def mark_written(self) -> None:
        self.counts["dropped"] += self._dropping
        self.waiting -= self._dropping
        self._new, self._claimed, self._expired_before = [], set(), None
