"""One daemon with 10,000 subsystems of 12 signals, each of which sends a row a minute.

The windows are first filled with a backlog, as fast as the daemon takes it. Then rows come in real
time, while a scraper and a browser ask for /metrics and the page. Every setting is the default.
"""

import argparse
import sys
import threading
import time
from collections.abc import Iterator
from contextlib import suppress
from statistics import median

import numpy as np
import orjson
import psutil

from benchmarks import ingest_rig as rig
from tests.support.daemon import Daemon
from tests.support.mosquitto import Client
from tests.support.waiting import wait_for

SIGNALS = [f"s{number}" for number in range(12)]
ROWS_A_BATCH = 10
FAULTY, FAULT = 7, 8.0  # the subsystem, and the deviations by which its first signal rises


class Plant:
    """The signals follow the day, and each subsystem has small offsets and noise of its own."""

    def __init__(self, size: int, first_minute: float) -> None:
        self.size, self._first, self._rng = size, first_minute, np.random.default_rng(0)
        self._offsets = self._rng.normal(0, 0.3, (size, len(SIGNALS)))
        self.is_faulty = False

    def minute(self, number: int) -> Iterator[dict[str, float]]:
        common = 50 + 5 * np.sin(2 * np.pi * number / 1440 + np.arange(len(SIGNALS)))
        values = common + self._offsets + self._rng.normal(size=self._offsets.shape)
        values[FAULTY, 0] += FAULT * self.is_faulty
        for row in values.round(2).tolist():
            yield dict(zip(SIGNALS, row, strict=True), t=self._first + 60 * number)


class Meter:
    """Memory is PSS over the daemon and its workers, which counts a shared page once."""

    def __init__(self, daemon: Daemon) -> None:
        self._process, self.peak_gib = psutil.Process(daemon.process.pid), 0.0
        threading.Thread(target=self._watch, daemon=True).start()

    def _family(self) -> list[psutil.Process]:
        return [self._process, *self._process.children(recursive=True)]

    def _watch(self) -> None:
        while self._process.is_running():
            with suppress(psutil.Error):
                used = sum(each.memory_full_info().pss for each in self._family())
                self.peak_gib = max(self.peak_gib, used / 2**30)
            time.sleep(1)

    def cpu_seconds(self) -> float:
        return sum(sum(each.cpu_times()[:4]) for each in self._family())


def stored(daemon: Daemon) -> int:
    return daemon.query("SELECT max(id) FROM rows")[0][0] or 0


def fill(daemon: Daemon, client: Client, plant: Plant, rows: int) -> None:
    for start in range(0, rows, ROWS_A_BATCH):
        batches = zip(*map(plant.minute, range(start, start + ROWS_A_BATCH)), strict=True)
        payloads = [orjson.dumps(batch) for batch in batches]
        wait_for(lambda due=start * plant.size: stored(daemon) >= due, "a batch", timeout=300)
        for name, payload in enumerate(payloads):
            sent = client.paho.publish(f"cps/{name}/telemetry", payload, qos=1)
        sent.wait_for_publish(300)
        if start % 100 == 0:
            print(time.strftime("%X"), start, "rows of each are sent", file=sys.stderr)
    wait_for(lambda: stored(daemon) == rows * plant.size, "the backlog", timeout=300)


def live(daemon: Daemon, client: Client, plant: Plant, minutes: range) -> list[int]:
    """Send each minute's rows evenly. Returns how many waited at the broker in each second."""
    started, sent, waiting = time.monotonic(), minutes.start * plant.size, []
    for number in minutes:
        rows = list(enumerate(plant.minute(number)))
        for second in range(60):
            time.sleep(max(0, started + len(waiting) - time.monotonic()))
            waiting.append(sent - stored(daemon))
            client.send_each((f"cps/{name}/telemetry", row) for name, row in rows[second::60])
            sent += len(rows[second::60])
    wait_for(lambda: stored(daemon) == sent, "the last rows")
    return waiting


def keep_asking(daemon: Daemon, path: str, answers: list[tuple[float, int]]) -> None:
    while daemon.process.poll() is None:
        started = time.monotonic()
        with suppress(OSError):
            response = daemon.get(path, timeout=120)
            answers.append((time.monotonic() - started, len(response.content) * response.ok))
        time.sleep(max(0, started + 60 - time.monotonic()))


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--subsystems", type=int, default=10_000)
    parser.add_argument("--rows", type=int, default=1050, help="of each, in the backlog")
    parser.add_argument("--minutes", type=int, default=15, help="in real time")
    args = parser.parse_args()
    plant = Plant(args.subsystems, (time.time() // 60 - args.rows) * 60)
    answers: dict[str, list[tuple[float, int]]] = {"/metrics": [], "/": []}
    with rig.running() as (broker, daemon):
        daemon.settings["fleets"] = {"grid": {"topic": "cps/{subsystem}/telemetry", "time": "t"}}
        client, meter, started = broker.client(), Meter(daemon.start()), time.monotonic()
        fill(daemon, client, plant, args.rows)
        rate = args.rows * plant.size / (time.monotonic() - started)
        filling_peak, meter.peak_gib, plant.is_faulty = meter.peak_gib, 0, True
        for path, found in answers.items():
            threading.Thread(target=keep_asking, args=(daemon, path, found), daemon=True).start()
        cpu, started = meter.cpu_seconds(), time.monotonic()
        waiting = live(daemon, client, plant, range(args.rows, args.rows + args.minutes))
        cores = (meter.cpu_seconds() - cpu) / (time.monotonic() - started)
        incidents = daemon.get("/api/v1/fleets/grid/incidents").json()
        found = sum(incident["subsystem"] == str(FAULTY) for incident in incidents)
        delays = np.array(waiting) * 60 / plant.size
        size = sum(file.stat().st_size for file in daemon.state_dir.iterdir() if file.is_file())
        results = {
            "Rows a second from the backlog": f"{rate:,.0f}",
            "Peak memory, backlog and live": f"{filling_peak:.2f} and {meter.peak_gib:.2f} GiB",
            "Cores in use, live": f"{cores:.2f}",
            "Delay of rows, median and longest": f"{median(delays):.1f} and {max(delays):.1f} s",
            "The last cycle": f"{daemon.total('cpsmon_cycle_duration_seconds'):.0f} s",
            "Failed cycles": f"{daemon.total('cpsmon_cycle_failures_total'):.0f}",
            "Incidents of the planted fault, and others": f"{found} and {len(incidents) - found}",
            "The store": f"{size / 2**30:.1f} GiB",
        }
        for path, own in answers.items():
            seconds, sizes = zip(*own, strict=True)
            told = f"{median(seconds):.1f} and {max(seconds):.1f} s; {min(sizes) / 2**20:.1f} MiB"
            results[f"`GET {path}`, median and longest"] = told
        print(daemon.log[-3000:], file=sys.stderr)
    print("| | Measured |\n|---|---:|", *(f"| {k} | {v} |" for k, v in results.items()), sep="\n")


if __name__ == "__main__":
    main()
