"""CPU a row and rows a second, against paho with an empty callback.

Each consumer is suspended while the broker queues a burst, and then drains it alone, so the
publisher takes no core from it. The daemon has full windows and predicts every row.
"""

import argparse
import signal
import subprocess
import time
from collections.abc import Callable
from contextlib import ExitStack
from statistics import median
from typing import NamedTuple

import requests

from benchmarks import ingest_rig as rig
from tests.support.grids import grid_rows
from tests.support.waiting import free_port, wait_for

ROUNDS = 3
BATCH, BATCHES = 100, 1000


class Cost(NamedTuple):
    cpu: float  # seconds a row, as is the next
    wall: float


def drain(consumer: subprocess.Popen[bytes], rows: int, wait: Callable[[], object]) -> Cost:
    cpu, started = rig.cpu_seconds(consumer.pid), time.perf_counter()
    consumer.send_signal(signal.SIGCONT)
    wait()
    wall = time.perf_counter() - started
    return Cost((rig.cpu_seconds(consumer.pid) - cpu) / rows, wall / rows)


def measure(protocol: str, exporter: str | None) -> dict[str, list[Cost]]:
    rows = grid_rows(rig.BURST, 1)
    topics = [f"cps/{n % rig.SUBSYSTEMS + 1}/telemetry" for n in range(rig.BURST)]
    singles = list(zip(topics, rows, strict=True))
    batches = [(topics[n], rows[n * 10 :][:BATCH]) for n in range(BATCHES)]
    costs: dict[str, list[Cost]] = {"floor": [], "single": [], "batch": [], "cycle": []}

    def stored() -> int:
        return daemon.query("SELECT max(id) FROM rows")[0][0]

    def through_the_daemon(messages: list[tuple[str, object]], count: int) -> Cost:
        def wait() -> None:
            while stored() < goal:
                time.sleep(0.01)

        goal = stored() + count
        daemon.process.send_signal(signal.SIGSTOP)
        client.send_each(messages)
        return drain(daemon.process, count, wait)

    with rig.running() as (broker, daemon):
        rig.train(broker, daemon, protocol)
        client = broker.client()
        with rig.bare_client(broker.url, protocol, "count") as floor:
            for _ in range(ROUNDS):
                floor.send_signal(signal.SIGSTOP)
                costs["single"].append(through_the_daemon(singles, rig.BURST))
                costs["floor"].append(drain(floor, rig.BURST, floor.stdout.readline))
        for _ in range(ROUNDS):
            costs["batch"].append(through_the_daemon(batches, BATCH * BATCHES))
        if exporter:
            with ExitStack() as stack:
                peer, taken = start_exporter(stack, exporter, broker.port)
                wait_for(lambda: client.send(*singles[0]) or taken())
                goal = taken() + rig.BURST
                peer.send_signal(signal.SIGSTOP)
                through_the_daemon(singles, rig.BURST)
                costs["peer"] = [drain(peer, rig.BURST, lambda: slowly(lambda: taken() >= goal))]
        rig.cycle_without_pause(daemon)
        for _ in range(ROUNDS):
            costs["cycle"].append(through_the_daemon(singles, rig.BURST))
    return costs


def slowly(condition: Callable[[], bool]) -> None:
    """Each scrape costs the exporter CPU, which would count against it."""
    wait_for(lambda: time.sleep(1) or condition())


def start_exporter(
    stack: ExitStack, command: str, broker_port: int
) -> tuple[subprocess.Popen[bytes], Callable[[], float]]:
    def taken() -> float:
        lines = requests.get(f"http://127.0.0.1:{port}", timeout=30).text.splitlines()
        return sum(float(x.split()[-1]) for x in lines if x.startswith("mqtt_message_total"))

    port = free_port()
    settings = {"MQTT_ADDRESS": "127.0.0.1", "MQTT_PORT": str(broker_port), "MQTT_TOPIC": "cps/#"}
    settings |= {
        "PROMETHEUS_ADDRESS": "127.0.0.1",
        "PROMETHEUS_PORT": str(port),
        "LOG_LEVEL": "ERROR",
    }
    return stack.enter_context(rig.process(command, **settings)), taken


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--protocol", choices=["3.1.1", "5"], default="3.1.1")
    parser.add_argument("--exporter", metavar="PROGRAM", help="mqtt-exporter, as the peer")
    args = parser.parse_args()
    costs = measure(args.protocol, args.exporter)
    cpu = {name: median(cost.cpu for cost in rounds) for name, rounds in costs.items()}
    rate = {name: 1 / median(cost.wall for cost in rounds) for name, rounds in costs.items()}

    def of_the_floor(name: str) -> str:
        return f"{cpu[name] / cpu['floor']:.2f} × the floor's CPU"  # noqa: RUF001

    def of_single_rows(name: str) -> str:
        return f"{rate[name] / rate['single']:.2f} × the rate of single rows"  # noqa: RUF001

    lines = [
        ("floor", "paho, empty callback", None, ""),
        ("peer", "mqtt-exporter, QoS 0", of_the_floor, ""),
        ("single", "cpsmon, a row a message", of_the_floor, "at most 1.6"),
        ("batch", f"cpsmon, {BATCH} rows a message", of_single_rows, "at least 5"),
        ("cycle", "cpsmon, during a cycle", of_single_rows, "at least 0.7"),
    ]
    print(f"{rig.conditions(args.protocol)}:\n")
    print("| Consumer | CPU a row | Rows a second | Ratio | Target |\n|---|---:|---:|---|---|")
    for name, title, ratio, target in lines:
        if name in costs:
            speed = "" if name == "peer" else f"{round(rate[name], -2):,.0f}"  # polled too seldom
            shown = ratio(name) if ratio else ""
            print(f"| {title} | {cpu[name] * 1e6:.1f} µs | {speed} | {shown} | {target} |")


if __name__ == "__main__":
    main()
