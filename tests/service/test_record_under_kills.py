"""Incidents, notes and history outlast kills of a real daemon on a real broker."""

import json
import random
import signal

import pytest

from tests.operations.receivers import Hook
from tests.support.cli import cpsmon
from tests.support.tables import Watched
from tests.support.waiting import wait_for
from tests.support.wire import TICKS, ticks

FLEET = "/api/v1/fleets/grid"


@pytest.fixture
def hook(daemon):
    with Hook() as listening:
        daemon.settings["notify"] = [{"webhook": listening.url}]
        daemon.settings["fleets"]["grid"] = {
            "topic": "cps/{subsystem}/telemetry",
            "time": "timestamp",
            "window": 30,  # so that the rows alone could not rebuild what a kill has lost
            "retrain_every": "1h",
            "silent_after": "1d",
        }
        yield listening


def test_kills_lose_no_incident_note_or_history(daemon, broker, hook, table, tmp_path):
    client, chance = broker.client(), random.Random(0)

    def command(*words):
        result = cpsmon(*words, "--config", daemon.config_path)
        assert result.status == 0, result.err
        return result.out

    def stored():
        return daemon.query("SELECT max(id) FROM rows")[0][0] or 0

    def kill_amid(start, stop):
        rows = ticks(table, start, stop).astype({"timestamp": str}).to_dict("records")
        client.send_each((f"cps/{row.pop('unit')}/telemetry", row) for row in rows)
        goal = chance.randrange(6 * start, 6 * stop)
        wait_for(lambda: stored() > goal)
        daemon.stop(signal.SIGKILL)
        daemon.start()

    daemon.start()
    kill_amid(0, 190)
    kill_amid(190, 260)
    wait_for(lambda: daemon.get(f"{FLEET}/incidents").json(), "the incident")
    command("ack", "grid-1", "--note", "fan ordered")
    daemon.stop(signal.SIGKILL)
    daemon.start()
    kill_amid(260, 340)
    kill_amid(340, TICKS)

    def history():
        asked = {"subsystem": "u2", "signal": "temp"}
        return [point["observed"] for point in daemon.get(f"{FLEET}/history", params=asked).json()]

    wait_for(lambda: len(history()) >= TICKS - 1, "the last ticks")
    sent = table[table.unit == "u2"].temp.tolist()
    assert history()[6 : TICKS - 1] == pytest.approx(sent[6:-1])
    hot, stopped = json.loads(command("incidents", "--json"))
    keys = ("subsystem", "kind", "began", "fired")
    assert [[each[key] for key in keys] for each in (hot, stopped)] == [
        [getattr(each, key) for key in keys] for each in Watched(table).incidents
    ]
    assert (hot["acknowledged"], hot["notes"]) == (True, ["fan ordered"])

    # A kill may repeat the one alert that was on its way, and then word for word.
    wait_for(lambda: daemon.total("cpsmon_notifications_pending") == 0)
    distinct = {json.dumps(alert): alert for alert in hook.taken}.values()
    assert [(alert["incident"], alert["change"]) for alert in distinct] == [
        ("grid-1", "opened"),
        ("grid-2", "opened"),
    ]
    command("report", "--since", "7d", "--output", tmp_path / "week.html")
    assert "fan ordered" in (tmp_path / "week.html").read_text()
