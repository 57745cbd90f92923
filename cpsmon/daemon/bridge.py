"""The daemon's side of the MQTT session: what it subscribes to, takes in and publishes."""

from collections.abc import Iterator
from functools import partial

import orjson
from paho.mqtt.client import MQTTMessage

from cpsmon.daemon.core import Core
from cpsmon.daemon.watch import Watch
from cpsmon.engine.report import Report
from cpsmon.ingest.mqtt.session import Outgoing
from cpsmon.outputs.topics import alerts_topic, subsystem_topic


class Bridge:
    def __init__(self, core: Core) -> None:
        self._core, self._prefix = core, core.config.mqtt.prefix
        with core.lock:
            saved = {key: orjson.loads(value) for key, value in core.store.state("mqtt").items()}
        # A lasting session keeps its filters after the configuration has dropped them.
        self._held_filters = frozenset(saved.get("filters", ()))
        self._last_alert: int = saved.get("delivered", 0)
        self._retained: set[str] = set(saved.get("retained", ()))
        self._published: dict[str, Report] = {}

    def filters(self) -> tuple[frozenset[str], frozenset[str]]:
        wanted = self._core.filters
        if not wanted <= self._held_filters:
            self._hold(self._held_filters | wanted)
        return wanted, self._held_filters - wanted

    def subscribed(self) -> None:
        with self._core.lock:
            self._core.resume_listening()
            self._published.clear()  # the broker may have lost its retained messages

    def unsubscribed(self, filters: frozenset[str]) -> None:
        self._hold(self._held_filters - filters)

    def take(self, messages: list[MQTTMessage]) -> None:
        self._core.take(messages)

    def commit(self) -> bool:
        with self._core.lock:
            return self._core.commit()

    def outgoing(self) -> list[Outgoing]:
        with self._core.lock:
            watches = self._core.watches.values()
            return [
                *(message for watch in watches for message in self._live(watch)),
                *self._statuses({watch.name: watch.fleet.report for watch in watches}),
                *self._alerts(),
            ]

    def _live(self, watch: Watch) -> Iterator[Outgoing]:
        for answer in watch.fleet.predictions.take_answers():
            topic = subsystem_topic(self._prefix, watch.name, answer.subsystem, "prediction")
            yield Outgoing(topic, orjson.dumps(answer))
        yield from (Outgoing(topic, payload) for topic, payload in watch.intake.take_commands())

    def _statuses(self, reports: dict[str, Report]) -> Iterator[Outgoing]:
        """Each part of a report that has changed, and an empty message for a subsystem gone."""
        before, self._published = self._published, reports
        if reports.keys() == before.keys() and all(reports[n] is before[n] for n in reports):
            return
        topics = set()
        for fleet, report in reports.items():
            earlier = before[fleet].subsystems if fleet in before else {}
            for name in {*report.subsystems, *self._core.watches[fleet].fleet.subsystems.by_name}:
                topic = subsystem_topic(self._prefix, fleet, name, "status")
                topics.add(topic)
                if (part := report.subsystems.get(name)) not in (None, earlier.get(name)):
                    yield Outgoing(topic, orjson.dumps(part), retain=True)
        yield from (Outgoing(topic, b"", retain=True) for topic in self._retained - topics)
        if topics != self._retained:
            self._retained = topics
            self._save("retained", sorted(topics))

    def _alerts(self) -> Iterator[Outgoing]:
        for alert_id, alert in self._core.store.alerts_after(self._last_alert):
            self._last_alert = alert_id
            delivered = partial(self._save, "delivered", alert_id)
            topic = alerts_topic(self._prefix, alert.fleet)
            yield Outgoing(topic, orjson.dumps(alert), on_delivery=delivered)

    def _hold(self, filters: frozenset[str]) -> None:
        self._held_filters = filters
        self._save("filters", sorted(filters))

    def _save(self, key: str, value: object) -> None:
        with self._core.changing():
            self._core.store.put("mqtt", key, orjson.dumps(value))
