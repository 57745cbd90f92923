"""From the row that completes a fault's evidence to its alert on MQTT.

Each subsystem sends a row on every whole second. An incident's `fired` is the time of the row that
completed it, so the delay is the alert's arrival less that time.
"""

import time
from statistics import median

import numpy as np
import orjson

from benchmarks import ingest_rig as rig
from cpsmon.engine.report import seconds_of
from tests.support.waiting import wait_for

SUBSYSTEMS, SIGNALS = 100, 12
BACKLOG, FAULTS, APART = 600, 8, 10  # ticks; subsystem n's signal n fails at tick (n + 1) * APART


def main() -> None:
    def note(_client: object, _data: object, message) -> None:
        heard.append((time.time(), orjson.loads(message.payload)))

    def row(tick: int, name: int) -> dict[str, float]:
        fields = {f"s{n}": value for n, value in enumerate(values[tick, name].tolist())}
        return fields | {"t": first + tick}

    heard: list[tuple[float, dict]] = []
    ticks = BACKLOG + (FAULTS + 2) * APART
    values = np.random.default_rng(0).normal(50, 1, (ticks, SUBSYSTEMS, SIGNALS)).round(2)
    for n in range(FAULTS):
        values[BACKLOG + (n + 1) * APART :, n, n] += 20
    with rig.running() as (broker, daemon):
        daemon.settings["fleets"] = {"grid": {"topic": "cps/{subsystem}/telemetry", "time": "t"}}
        daemon.start()
        client, first = broker.client("cpsmon/grid/alerts"), int(time.time()) + 10 - BACKLOG
        client.paho.on_message = note
        for name in range(SUBSYSTEMS):
            client.send(f"cps/{name}/telemetry", [row(tick, name) for tick in range(BACKLOG)])
        for tick in range(BACKLOG, ticks):
            time.sleep(max(0, first + tick - time.time()))
            client.send_each((f"cps/{n}/telemetry", row(tick, n)) for n in range(SUBSYSTEMS))
        wait_for(lambda: len(heard) >= FAULTS, "an alert for each fault")
        incidents = daemon.get("/api/v1/fleets/grid/incidents").json()
    planted = [i for i in incidents if i["signal"] == f"s{i['subsystem']}"]
    delays = [
        min(when for when, alert in heard if incident["subsystem"] in alert["subsystems"])
        - seconds_of(incident["fired"])
        for incident in planted
    ]
    print(f"Found {len(planted)} of {FAULTS} faults, and {len(incidents) - len(planted)} others.")
    print(f"Median delay {median(delays):.2f} s, longest {max(delays):.2f} s; the target is 2 s.")


if __name__ == "__main__":
    main()
