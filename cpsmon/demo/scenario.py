"""A simulated fleet for the demo, and the loop that publishes it."""

import time
from collections.abc import Callable, Iterator
from dataclasses import dataclass
from typing import Any, NamedTuple

import numpy as np
import orjson
from paho.mqtt.client import Client

STEP_SECONDS = 0.25


class Step(NamedTuple):
    rows: dict[str, list[dict[str, Any]]]  # by subsystem
    news: str | None = None  # what has just happened to the fleet


@dataclass(frozen=True)
class Scenario:
    fleet: str
    settings: dict[str, Any]
    senders: str  # who they are, for the opening line
    steps: Callable[[np.random.Generator], Iterator[Step]]

    def publish(self, client: Client) -> Iterator[str | None]:
        """Yields each step's news."""
        started = time.monotonic()
        for step in self.steps(np.random.default_rng(0)):
            for name, rows in step.rows.items():
                topic = self.settings["topic"].format(subsystem=name)
                client.publish(topic, orjson.dumps(rows), qos=1)
            yield step.news
            time.sleep(max(0.0, started + STEP_SECONDS - time.monotonic()))
            started = time.monotonic()
