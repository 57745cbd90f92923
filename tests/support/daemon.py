"""`cpsmon run` in a process of its own."""

import json
import os
import signal
import sqlite3
import subprocess
import sys
import time
from contextlib import closing
from pathlib import Path

import requests
import yaml
from prometheus_client.parser import text_string_to_metric_families

from tests.support.waiting import free_port, wait_for

GRID = {"topic": "cps/{subsystem}/telemetry", "target": "stabf", "retrain_every": "500ms"}


class Daemon:
    """`settings` are top-level keys of the configuration; the default is one fleet, `grid`."""

    def __init__(self, folder, broker_url, **settings):
        self.port = free_port()
        self.url = f"http://127.0.0.1:{self.port}"
        self.config_path, self.state_dir = folder / "cpsmon.yaml", folder / "state"
        self.environment = {}
        self.process = None
        self._log = folder / "cpsmon.log"
        self.settings = {
            "mqtt": {"url": broker_url},
            "http": {"listen": f"127.0.0.1:{self.port}"},
            "state_dir": str(self.state_dir),
            "fleets": {"grid": dict(GRID)},
        } | settings

    def __enter__(self):
        return self

    def __exit__(self, *_):
        self.stop(signal.SIGKILL)
        print(self.log)  # pytest shows it if the test failed

    def write_config(self):
        self.config_path.write_text(yaml.safe_dump(self.settings))

    def start(self, ready=True):
        self.write_config()
        with self._log.open("ab") as log:
            command = [sys.executable, "-m", "cpsmon", "run", "--config", self.config_path]
            self.process = subprocess.Popen(command, stderr=log, env=os.environ | self.environment)
        if ready:
            wait_for(lambda: self.process.poll() is not None or self.get("/readyz").ok, "readiness")
            assert self.process.poll() is None, self.log
        return self

    def stop(self, number=signal.SIGTERM):
        if self.process:
            self.process.send_signal(number)
            return self.process.wait(30)
        return None

    def seconds_to_stop(self):
        started = time.monotonic()
        assert self.stop() == 0, self.log
        return time.monotonic() - started

    def reload(self):
        """Write `settings`, send SIGHUP, and wait until the daemon has tried them."""
        tried = self.log.count(" reload")
        self.write_config()
        self.process.send_signal(signal.SIGHUP)
        wait_for(lambda: self.log.count(" reload") > tried, "the reload")

    def workers(self):
        """The ids of its child processes."""
        lists = Path(f"/proc/{self.process.pid}/task").glob("*/children")
        return [int(pid) for children in lists for pid in children.read_text().split()]

    def query(self, sql, *parameters):
        with closing(
            sqlite3.connect(f"file:{self.state_dir}/cpsmon.db?mode=ro", uri=True)
        ) as store:
            return store.execute(sql, parameters).fetchall()

    def stored(self, field, fleet="grid"):
        """One field of each stored row, in order of arrival."""
        rows = self.query("SELECT fields FROM rows WHERE fleet = ? ORDER BY id", fleet)
        return [json.loads(fields)[field] for (fields,) in rows]

    def wait_for_total(self, name, count, **labels):
        wait_for(lambda: self.total(name, **labels) >= count, f"{count} of {name} {labels}")
        assert self.total(name, **labels) == count

    @property
    def log(self):
        return self._log.read_text() if self._log.exists() else ""

    def get(self, path, timeout=30, **options):
        return requests.get(self.url + path, timeout=timeout, **options)

    def post(self, path, **options):
        return requests.post(self.url + path, timeout=30, **options)

    def report(self, fleet="grid"):
        return self.get(f"/api/v1/fleets/{fleet}").json()

    def report_with(self, rows, fleet="grid"):
        """The first report that covers `rows` rows in all."""

        def covering():
            report = self.report(fleet)
            return sum(s["rows_seen"] for s in report["subsystems"].values()) >= rows and report

        return wait_for(covering, f"a cycle over {rows} rows")

    def samples(self, name, **labels):
        families = text_string_to_metric_families(self.get("/metrics").text)
        return [
            sample
            for family in families
            for sample in family.samples
            if sample.name == name and labels.items() <= sample.labels.items()
        ]

    def total(self, name, **labels):
        return sum(sample.value for sample in self.samples(name, **labels))
