"""Which fleets read a message. The caller holds the daemon's lock.

Invariant: every message, except those that cpsmon itself published, is handed to a fleet, is
counted as one of a fleet's rejections, or is counted among the unclaimed.
"""

import logging
from collections.abc import Iterator, Mapping
from typing import cast

from paho.mqtt.client import MQTTMessage

from cpsmon.config.root import Config
from cpsmon.daemon.watch import Watch
from cpsmon.engine import wording
from cpsmon.engine.data.grace import GRACE
from cpsmon.errors import Rejected
from cpsmon.ingest.json_text import check_size
from cpsmon.ingest.mqtt.receipts import Receipts, topic_key
from cpsmon.outputs.topics import is_own
from cpsmon.store.unclaimed import Unclaimed

log = logging.getLogger(__name__)

_MOST_ROUTES = 100_000
_LONGEST_ROUTE = 500  # characters of a topic whose route is remembered
_SECONDS_BETWEEN_WARNINGS = 86400.0  # a wide filter may bring other people's messages for ever


class Router:
    """A router serves one configuration, so a reload makes a new router."""

    def __init__(
        self, config: Config, watches: Mapping[str, Watch], receipts: Receipts, unclaimed: Unclaimed
    ) -> None:
        self._config, self._watches = config, list(watches.values())
        self._receipts, self._unclaimed = receipts, unclaimed
        self._routes: dict[str, tuple[int, list[Watch]]] = {}
        self._next_warning = float("-inf")

    def deliver(self, message: MQTTMessage, now: float, wall_time: float) -> None:
        try:
            topic = message.topic
        except UnicodeDecodeError:  # no fleet could ever claim it
            self._unclaimed.counts["dropped"] += 1
            return
        key, watches = self._routes.get(topic) or self._route(topic)
        if not watches and is_own(self._config.mqtt.prefix, topic):
            return
        try:
            # The size is checked before the payload is copied.
            check_size(cast(bytes, message.payload), self._config.limits)
            if self._receipts.is_repeat(message, key):
                raise Rejected("duplicate", "the broker sent it again")
        except Rejected as rejection:
            for watch in watches:
                watch.reject(rejection, topic, now)
            self._unclaimed.counts["dropped"] += not watches
            return
        payload, retained = bytes(message.payload), message.retain
        copy = retained and self._receipts.is_retained_copy(message, key)
        for watch in watches:
            watch.feed(topic, payload, retained, copy, now, wall_time)
        if not watches:
            self._keep(topic, payload, retained, copy, now)

    def claim(self, wall_time: float) -> Iterator[None]:
        """Hand the fleets the kept messages that they now read, and yield after each."""
        for kept in self._unclaimed.claim(lambda topic: bool(self._readers(topic))):
            for watch in self._readers(kept.topic):
                watch.feed(kept.topic, kept.payload, kept.retained, False, kept.arrival, wall_time)
            yield

    def _keep(self, topic: str, payload: bytes, retained: bool, copy: bool, now: float) -> None:
        if copy:
            self._unclaimed.counts["dropped"] += 1
            return
        self._unclaimed.keep(topic, payload, retained, now)
        if now >= self._next_warning:
            self._next_warning = now + _SECONDS_BETWEEN_WARNINGS
            log.warning(
                "no fleet reads the topic %.200s; such messages are kept for %s, "
                "and a fleet whose topic fits them will take them in",
                topic,
                wording.duration(GRACE),
            )

    def _readers(self, topic: str) -> list[Watch]:
        return (self._routes.get(topic) or self._route(topic))[1]

    def _route(self, topic: str) -> tuple[int, list[Watch]]:
        """The topic's key among the receipts, and the fleets that read it."""
        own = is_own(self._config.mqtt.prefix, topic)
        route = topic_key(topic), [w for w in self._watches if not own and w.intake.matches(topic)]
        if len(self._routes) >= _MOST_ROUTES:
            self._routes.clear()
        if len(topic) <= _LONGEST_ROUTE:
            self._routes[topic] = route
        return route
