"""Brokers that differ from a default Mosquitto."""

import signal
from contextlib import contextmanager

import pytest
from paho.mqtt.reasoncodes import ReasonCode

from cpsmon.ingest.mqtt.subscriptions import Subscriptions
from tests.operations.receivers import Hook
from tests.support.daemon import Daemon
from tests.support.mosquitto import Mosquitto
from tests.support.waiting import wait_for

ROWS = [("cps/1/telemetry", {"n": n, "stabf": "stable"}) for n in range(20)]


@contextmanager
def beside(folder, *settings):
    with (
        Mosquitto(folder, "allow_anonymous true", *settings) as broker,
        Daemon(folder, broker.url) as daemon,
        Hook() as hook,
    ):
        daemon.settings["notify"] = [{"webhook": hook.url}]
        yield broker, daemon, hook


def told(hook, words):
    return wait_for(lambda: [a for a in hook.taken if words in a["summary"]], f"word of {words}")[0]


def test_a_shared_subscription_gives_rows(daemon, broker):
    daemon.settings["fleets"]["grid"]["topic"] = "$share/cpsmon/cps/{subsystem}/telemetry"
    daemon.start()
    broker.client().send_each(ROWS)
    daemon.wait_for_total("cpsmon_rows_total", 20, subsystem="1")


def test_rows_that_queue_during_a_slip_are_taken_in_once_it_is_corrected(daemon, broker):
    fleet, client = daemon.settings["fleets"]["grid"], broker.client()
    daemon.start().stop()
    client.send_each(ROWS[:10])
    fleet["topic"] = "csp/{subsystem}/telemetry"
    daemon.start()
    client.send_each(ROWS[10:])
    daemon.wait_for_total("cpsmon_unclaimed_waiting", 20)
    fleet["topic"] = "cps/{subsystem}/telemetry"
    daemon.reload()
    assert daemon.stored("n") == list(range(20))


def test_a_lost_session_is_announced_and_its_refused_alert_waits_for_permission(tmp_path):
    acl = tmp_path / "acl"
    acl.write_text("topic readwrite cps/#\ntopic read cpsmon/#\n")
    with beside(tmp_path, f"acl_file {acl}") as (broker, daemon, hook):
        daemon.settings["mqtt"]["protocol"] = "5"
        daemon.start()
        broker.stop()
        (tmp_path / "mosquitto.db").unlink()
        broker.start()
        assert told(hook, "has lost cpsmon's session")["kind"] == "impaired"
        told(hook, "refuses cpsmon's alerts")
        assert "warning: grid: " in daemon.get("/readyz").text

        listener = broker.client("cpsmon/grid/alerts")
        acl.write_text("topic readwrite #\n")
        broker.signal(signal.SIGHUP)
        assert "lost cpsmon's session" in wait_for(lambda: listener.heard("alerts"))[0]["summary"]


@pytest.mark.parametrize("protocol", ["3.1.1", "5"])
def test_a_broker_without_retained_messages_can_be_used(tmp_path, protocol):
    with beside(tmp_path, "retain_available false") as (broker, daemon, _):
        daemon.settings["mqtt"]["protocol"] = protocol
        daemon.start()
        broker.client().send_each(ROWS)
        daemon.wait_for_total("cpsmon_rows_total", 20)
        assert "takes no retained messages" in daemon.log


def test_a_grant_of_qos_0_is_announced(tmp_path):
    with beside(tmp_path, "max_qos 0") as (_, daemon, hook):
        daemon.settings["mqtt"]["protocol"] = "5"
        daemon.start()
        told(hook, "grants only QoS 0 for cps/+/telemetry")


def test_no_request_holds_more_than_eight_filters():
    class Client:
        def subscribe(self, filters):
            requests.append(filters)
            return 0, len(requests)

    requests, subscriptions = [], Subscriptions(Client())
    subscriptions.keep(frozenset(f"site/{n}" for n in range(20)), frozenset())
    assert list(map(len, requests)) == [8, 8, 4]
    granted = [ReasonCode(9, identifier=1)] * 8
    assert [subscriptions.answered(n, granted) for n in (1, 2, 3)] == [False, False, True]
    assert len(subscriptions.granted) == 20
