"""What the daemon publishes: a queue, and the messages that await the broker's answer."""

import logging
from collections import deque
from collections.abc import Callable
from typing import Any, NamedTuple

from paho.mqtt.client import Client
from paho.mqtt.enums import MQTTErrorCode
from paho.mqtt.reasoncodes import ReasonCode

from cpsmon.ingest.mqtt.abilities import Abilities
from cpsmon.ingest.mqtt.client import one_write

log = logging.getLogger(__name__)

MOST_IN_FLIGHT = 1000


class Outgoing(NamedTuple):
    topic: str
    payload: bytes
    retain: bool = False
    qos: int = 1
    # This is called with the broker's reason for a refusal, or with None on success.
    on_answer: Callable[[str | None], None] | None = None


class Outbox:
    def __init__(self, client: Client) -> None:
        self.queue: deque[Outgoing] = deque()
        self.most_in_flight = MOST_IN_FLIGHT
        self._client = client
        self._in_flight: dict[int, Outgoing] = {}  # by packet id
        self._has_warned = False
        client.on_publish = self._on_publish

    @property
    def is_empty(self) -> bool:
        return not (self.queue or self._in_flight)

    def send(self, abilities: Abilities) -> None:
        client, queue = self._client, self.queue
        if not queue:
            return
        with one_write(client):
            while queue and client.is_connected() and len(self._in_flight) < self.most_in_flight:
                message = queue.popleft()
                qos, retain = min(message.qos, abilities.qos), message.retain and abilities.retain
                sent = client.publish(message.topic, message.payload, qos, retain)
                if sent.rc == MQTTErrorCode.MQTT_ERR_QUEUE_SIZE or (sent.rc and not qos):
                    queue.appendleft(message)  # its packet id is still in use, or the link broke
                    return
                if qos:  # paho keeps it across a reconnect
                    self._in_flight[sent.mid] = message
                elif message.on_answer:  # at QoS 0 there is no answer to wait for
                    message.on_answer(None)

    def _on_publish(
        self, _client: Client, _data: Any, packet_id: int, reason: ReasonCode, _more: Any
    ) -> None:
        """Only MQTT 5 can refuse a message. Over 3.1.1 a broker acknowledges it and drops it."""
        if (message := self._in_flight.pop(packet_id, None)) is None:
            return
        if reason.is_failure and not self._has_warned:
            self._has_warned = True
            log.warning("the broker refused a message to %s: %s", message.topic, reason)
        if message.on_answer:
            message.on_answer(str(reason) if reason.is_failure else None)
