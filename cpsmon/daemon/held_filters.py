"""The topic filters that the broker holds for the daemon's lasting session.

A filter may have been dropped from the configuration by mistake. It is kept for a grace period, so
that its messages still arrive, and wait in the store for the fleet to come back.
"""

import time

import orjson

from cpsmon.config.patterns import split_share
from cpsmon.daemon.core import Core
from cpsmon.engine.data.grace import GRACE
from cpsmon.ingest.mqtt.filters import overlap

_SCOPE = "mqtt"
_SECONDS_BETWEEN_LOOKS = 60.0


class HeldFilters:
    def __init__(self, core: Core) -> None:
        self._core = core
        with core.lock:
            saved = core.store.state(_SCOPE)
        self._held = frozenset[str](orjson.loads(saved.get("filters", b"[]")))
        self._unwanted_since: dict[str, float] = orjson.loads(saved.get("unwanted", b"{}"))
        self._wanted = self._stale = frozenset[str]()
        self._next_look = 0.0

    def wanted_and_stale(self) -> tuple[frozenset[str], frozenset[str]]:
        wanted = self._core.filters
        if wanted != self._wanted or time.monotonic() >= self._next_look:
            self._wanted, self._next_look = wanted, time.monotonic() + _SECONDS_BETWEEN_LOOKS
            self._hold(self._held | wanted)
        return self._wanted, self._stale

    def unsubscribed(self, filters: frozenset[str]) -> None:
        self._hold(self._held - filters)

    def _hold(self, held: frozenset[str]) -> None:
        now = self._core.clock.now()
        since = {name: self._unwanted_since.get(name, now) for name in sorted(held - self._wanted)}
        kept = set(self._wanted)
        for name in since:
            # Two kinds of filter get no grace. One that overlaps a kept filter would make the
            # broker send messages twice, and a shared subscription would take messages from the
            # other members of its group.
            harmless = not split_share(name)[0] and not any(overlap(name, each) for each in kept)
            if harmless and now - since[name] < GRACE:
                kept.add(name)
        self._stale = held - kept
        if (held, since) != (self._held, self._unwanted_since):
            self._held, self._unwanted_since = held, since
            with self._core.changing():
                self._core.store.put(_SCOPE, "filters", orjson.dumps(sorted(held)))
                self._core.store.put(_SCOPE, "unwanted", orjson.dumps(since))
