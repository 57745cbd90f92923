"""The daemon's peak memory while it takes messages of 100,000 rows, which is the most allowed."""

import json
import re
from pathlib import Path

from benchmarks import ingest_rig as rig
from tests.support.daemon import Daemon
from tests.support.waiting import wait_for

ROWS = 100_000


def peak_mib(pid: int) -> float:
    found = re.search(r"VmHWM:\s+(\d+)", Path(f"/proc/{pid}/status").read_text())
    assert found
    return int(found[1]) / 1024


def main() -> None:
    print("| Rows | Message, MiB | Growth after one, MiB | After three more, MiB |")
    print("|---|---:|---:|---:|")
    for title, extra in [("With the target", {"y": 1}), ("Without it", {"z": 1})]:
        rows = [{"x": n % 1000, **extra} for n in range(ROWS)]
        payload = json.dumps(rows, separators=(",", ":")).encode()
        with rig.running(target="y", retrain_every="1h") as (broker, daemon):
            client, pid = broker.client(), daemon.start().process.pid
            before, sent, growth = peak_mib(pid), 0, []
            for messages in (1, 3):
                for _ in range(messages):
                    client.send(f"cps/{(sent := sent + 1)}/telemetry", payload)
                wait_until_taken(daemon, sent * ROWS)
                growth.append(peak_mib(pid) - before)
        print(f"| {title} | {len(payload) / 2**20:.1f} | {growth[0]:.0f} | {growth[1]:.0f} |")


def wait_until_taken(daemon: Daemon, rows: int) -> None:
    wait_for(lambda: sum(map(daemon.total, ("cpsmon_rows_total", "cpsmon_rejected_total"))) >= rows)


if __name__ == "__main__":
    main()
