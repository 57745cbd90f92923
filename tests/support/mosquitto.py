"""A real Mosquitto on a free loopback port, and a client that records what it hears."""

import getpass
import json
import socket
import subprocess
import threading
from contextlib import ExitStack

from cpsmon.config.mqtt import MqttConfig
from cpsmon.ingest.mqtt.client import connected
from tests.support.needs import program
from tests.support.waiting import free_port, wait_for


class Mosquitto:
    """`settings` are further lines of mosquitto.conf, after the listener's."""

    def __init__(self, folder, *settings):
        self.port = free_port()
        self.url = f"mqtt://127.0.0.1:{self.port}"
        self._config = folder / f"mosquitto-{self.port}.conf"
        self._process = None
        self._clients = ExitStack()
        lines = [
            f"user {getpass.getuser()}",
            "max_queued_messages 1000000",
            "persistence true",
            f"persistence_location {folder}/",
            "log_dest none",
            f"listener {self.port} 127.0.0.1",
            *(settings or ["allow_anonymous true"]),
        ]
        self._config.write_text("\n".join(lines) + "\n")

    def __enter__(self):
        self.start()
        return self

    def __exit__(self, *_):
        self._clients.close()
        self.stop()

    def start(self):
        self._process = subprocess.Popen([program("mosquitto"), "-c", self._config])
        wait_for(self._is_listening, "Mosquitto")

    def _is_listening(self):
        assert self._process.poll() is None, f"Mosquitto does not start with {self._config}"
        socket.create_connection(("127.0.0.1", self.port), 1).close()
        return True

    def stop(self):
        if self._process:
            self._process.terminate()
            self._process.wait()

    def signal(self, number):
        self._process.send_signal(number)

    def client(self, *filters, **settings):
        config = MqttConfig(url=self.url, **settings)
        return Client(self._clients.enter_context(connected(config)), filters)


class Client:
    def __init__(self, paho, filters):
        self.paho, self.messages = paho, []
        paho.on_message = lambda _client, _data, message: self.messages.append(message)
        if filters:
            granted = threading.Event()
            paho.on_subscribe = lambda *_: granted.set()
            paho.subscribe([(topic_filter, 1) for topic_filter in filters])
            wait_for(granted.is_set, "the subscription")

    def send(self, topic, content, retain=False):
        """Publish bytes as they are, or anything else as JSON, and wait for the broker."""
        payload = content if isinstance(content, bytes) else json.dumps(content)
        self.paho.publish(topic, payload, qos=1, retain=retain).wait_for_publish(30)

    def send_each(self, messages, qos=1):
        """Publish pairs of topic and JSON content without waiting in between."""
        for topic, content in messages:
            last = self.paho.publish(topic, json.dumps(content), qos=qos)
        last.wait_for_publish(60)

    def heard(self, suffix):
        """The JSON of each message so far whose topic ends in `suffix`."""
        messages = list(self.messages)
        return [json.loads(m.payload) for m in messages if m.topic.endswith(suffix) and m.payload]
