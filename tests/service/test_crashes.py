"""Nothing is lost or doubled when the daemon, the broker or the disk fails."""

import json
import random
import resource
import signal
import sqlite3
import subprocess
import sys
import time
from contextlib import closing

import pytest

from tests.support.daemon import Daemon
from tests.support.mosquitto import Mosquitto
from tests.support.needs import program
from tests.support.waiting import wait_for

ROWS = "cpsmon_rows_total"


def numbered(start, stop):
    """Rows with no time, so that only a receipt can tell a redelivery.

    They come from so many subsystems that none warms up, and so no worker has to start.
    """
    return [(f"cps/{n % 900}/telemetry", {"n": n, "stabf": "stable"}) for n in range(start, stop)]


@pytest.fixture(autouse=True)
def large_windows(daemon):
    daemon.settings["fleets"]["grid"] |= {"window": 100_000, "retrain_every": "1h"}


@pytest.mark.parametrize("kills", [5, pytest.param(20, marks=pytest.mark.long)])
def test_kills_under_load_lose_and_double_nothing(daemon, broker, kills):
    def stored():
        return daemon.query("SELECT max(id) FROM rows")[0][0] or 0

    client, chance, sent, cut_short = broker.client(), random.Random(0), 0, 0
    daemon.start().stop(signal.SIGKILL)
    while cut_short < kills:  # a kill counts only if it came before the last row was stored
        before = stored()
        client.send_each(numbered(sent, before + 4000))
        sent, goal = before + 4000, before + chance.randrange(1, 1000)
        starts = daemon.log.count(" is serving ")
        daemon.start(ready=False)
        while daemon.log.count(" is serving ") == starts:  # the log is cheaper to poll
            assert daemon.process.poll() is None
            time.sleep(0.02)
        while stored() < goal:
            assert daemon.process.poll() is None
            time.sleep(0.002)
        daemon.stop(signal.SIGKILL)
        cut_short += stored() < sent
    daemon.start().wait_for_total(ROWS, sent)
    daemon.stop()
    assert daemon.stored("n") == list(range(sent))


@pytest.mark.parametrize("protocol", ["3.1.1", "5"])
def test_a_broker_that_is_absent_at_first_and_restarts_under_load(daemon, broker, protocol):
    daemon.settings["mqtt"]["protocol"] = protocol
    broker.stop()
    daemon.start(ready=False)
    wait_for(lambda: "cannot reach the broker" in daemon.get("/readyz").text)
    assert daemon.get("/readyz").status_code == 503
    assert daemon.get("/healthz").ok
    broker.start()
    wait_for(lambda: daemon.get("/readyz").ok)

    daemon.process.send_signal(signal.SIGSTOP)  # so that messages are in flight at the restart
    broker.client().send_each(numbered(0, 2000))
    broker.stop()
    daemon.process.send_signal(signal.SIGCONT)
    wait_for(lambda: "lost the broker" in daemon.log)
    broker.start()
    broker.client().send_each(numbered(2000, 2100))
    wait_for(lambda: 2099 in daemon.stored("n"))
    assert daemon.stored("n") == list(range(2100))


def test_a_full_disk_stops_the_acknowledgements_until_there_is_room(daemon, tmp_path):
    def limit_files_to(size):
        resource.prlimit(daemon.process.pid, resource.RLIMIT_FSIZE, (size, resource.RLIM_INFINITY))

    def fill_the_disk(start, stop):
        limit_files_to(20_000)  # the log fits; the store's files are beyond it already
        client.send_each(numbered(start, stop))
        wait_for(lambda: "cannot write to the store" in daemon.get("/readyz").text)
        assert daemon.total(ROWS) < stop  # the backlog stays with the broker
        assert len(daemon.stored("n")) == start

    with Mosquitto(tmp_path, "allow_anonymous true") as broker:
        daemon.settings["mqtt"]["url"] = broker.url
        client = broker.client()
        daemon.start()
        fill_the_disk(0, 1500)
        limit_files_to(resource.RLIM_INFINITY)
        wait_for(lambda: daemon.get("/readyz").ok and 1499 in daemon.stored("n"))

        fill_the_disk(1500, 3000)  # and this time the daemon ends before there is room
        assert daemon.seconds_to_stop() < 5
        daemon.start()
        wait_for(lambda: 2999 in daemon.stored("n"))
    assert daemon.stored("n") == list(range(3000))


def test_a_disk_that_stays_full_past_the_keepalive(tmp_path):
    """The broker sets the keepalive of an MQTT 5 client, and ten seconds is its least."""
    with (
        Mosquitto(tmp_path, "allow_anonymous true", "max_keepalive 10") as broker,
        Daemon(tmp_path, broker.url) as daemon,
    ):
        daemon.settings["mqtt"]["protocol"] = "5"
        daemon.settings["fleets"]["grid"]["retrain_every"] = "1h"
        pid, unlimited = daemon.start().process.pid, resource.RLIM_INFINITY
        resource.prlimit(pid, resource.RLIMIT_FSIZE, (20_000, unlimited))
        client = broker.client("cpsmon/status", protocol="5")
        client.send_each(numbered(0, 1500))
        wait_for(lambda: client.messages[-1].payload == b"offline", "the last will")
        resource.prlimit(pid, resource.RLIMIT_FSIZE, (unlimited, unlimited))
        client.send_each(numbered(1500, 1600))
        wait_for(lambda: 1599 in daemon.stored("n") and client.messages[-1].payload == b"online")
        assert daemon.stored("n") == list(range(1600))


def test_a_retained_row_counts_once_and_a_pending_field_outlives_a_kill(daemon, broker):
    daemon.settings["fleets"]["grid"]["time"] = "t"
    daemon.settings["fleets"]["tags"] = {"topic": "tags/{subsystem}/{field}", "target": "state"}
    client = broker.client()
    client.send("cps/1/telemetry", {"t": 100, "n": 1, "stabf": "stable"}, retain=True)
    daemon.start()
    client.send("cps/2/telemetry", {"t": 100, "n": 2, "stabf": "stable"}, retain=True)
    client.send("tags/1/temp", 61.2)
    for n in (3, 4, 3, 5):  # distinct rows of one moment, and a copy among them
        client.send("cps/3/telemetry", {"t": 100, "n": n, "stabf": "stable"})
    wait_for(lambda: 5 in daemon.stored("n"), "all the messages to be committed")
    daemon.stop(signal.SIGKILL)

    client.send("tags/1/state", b"on")
    daemon.start()
    wait_for(lambda: daemon.total("cpsmon_rejected_total", reason="duplicate") >= 3)
    assert daemon.stored("n") == [1, 2, 3, 4, 5]
    assert daemon.total(ROWS, fleet="grid") == 5
    ((fields,),) = wait_for(lambda: daemon.query("SELECT fields FROM rows WHERE fleet = 'tags'"))
    assert json.loads(fields) == {"temp": 61.2, "state": "on"}


def test_a_full_disk_at_the_first_start_is_explained_and_leaves_no_damage(daemon):
    daemon.write_config()
    command = [sys.executable, "-m", "cpsmon", "run", "--config", daemon.config_path]
    full = subprocess.run(
        [program("prlimit"), "--fsize=2000", *command], capture_output=True, text=True, timeout=60
    )
    assert full.returncode == 1
    assert "check the free space" in full.stderr
    daemon.start()


def test_sigterm_does_not_wait_for_the_store_to_load(daemon):
    """A store that another program has locked stands for one that takes long to read."""
    daemon.state_dir.mkdir()
    with closing(sqlite3.connect(daemon.state_dir / "cpsmon.db")) as other:
        other.execute("CREATE TABLE anything (column)")
        other.execute("BEGIN EXCLUSIVE")
        daemon.start(ready=False)
        wait_for((daemon.state_dir / "lock").exists)
        assert daemon.seconds_to_stop() < 5
