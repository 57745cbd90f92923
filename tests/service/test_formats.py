"""Every version must open the stores of all formats before it. Never make a fixture again.

The daemon itself wrote store-format-1.db: five subsystems sent 300 rows each to windows of 200, 3
drifted, 5 was muted, 1 sent a row without a target, and a second fleet got one field of a row.

The daemon's core wrote store-format-2.db: six subsystems sent 420 ticks to windows of 20. u2 ran
4 K hot from tick 200, u4 stopped from tick 300 to 330 and was then reset, and one tick was waiting.
"""

import shutil
from dataclasses import replace
from pathlib import Path

import orjson
import pytest

from cpsmon.config.root import Config
from cpsmon.daemon.bridge import Bridge
from cpsmon.store.database import FORMAT
from tests.support.core import HandFed
from tests.support.daemon import GRID

FIXTURES = Path(__file__).parents[1] / "fixtures"


def test_each_format_has_a_fixture():
    assert len(list(FIXTURES.glob("store-format-*.db"))) == FORMAT


def test_format_1_opens_whole(tmp_path):
    shutil.copy(FIXTURES / "store-format-1.db", tmp_path / "cpsmon.db")
    fleets = {
        "grid": GRID | {"window": 200, "time": "t"},
        "tags": {"topic": "tags/{subsystem}/{field}", "target": "state"},
    }
    core = HandFed(Config(state_dir=tmp_path, fleets=fleets))
    view = core.views()["grid"]
    assert core.client_id == "cpsmon10cc6c4b066f48e5"
    assert view.window_rows == dict.fromkeys("12345", 200)
    assert view.rows_seen == dict.fromkeys("2345", 300) | {"1": 301}
    assert view.rejected["malformed"] == 1
    assert b"61.2" in b"".join(core.store.state("intake/tags").values())
    assert [orjson.loads(v)["cursor"] for v in core.store.state("notify").values()] == [1]

    core.send(1, {"t": 1772353000, "x": 0.8, "y": 0.1}, packet_id=0x12, dup=True)
    assert core.fleet.rejected["duplicate"] == 1

    core.cycle()
    report, (alert,) = core.fleet.report, core.alerts()
    assert (alert.kind, alert.subsystem, alert.status) == ("drift", "3", "firing")
    assert report.firing == (replace(alert, incident="grid-1", subsystems=("3",)),)
    [incident] = core.incidents("grid")
    assert (incident.subsystem, incident.summary, incident.resolved) == ("3", alert.summary, None)
    assert report.subsystems["3"].state == "drifting"
    assert report.subsystems["5"].muted_until.startswith("2122-10-23")
    assert not [sent for sent in Bridge(core).outgoing() if sent.topic.endswith("/alerts")]


def test_format_2_opens_whole(tmp_path):
    shutil.copy(FIXTURES / "store-format-2.db", tmp_path / "cpsmon.db")
    fleet = {"topic": GRID["topic"], "time": "t", "window": 20}
    core = HandFed(Config(state_dir=tmp_path, fleets={"grid": fleet}))
    core.cycle()
    hot, stop = core.incidents("grid")
    assert (hot.subsystem, hot.began, hot.resolved) == ("u2", "2026-05-16T09:20:00Z", None)
    assert hot.observed - hot.expected == pytest.approx(4, abs=0.1)
    assert (stop.subsystem, stop.kind, stop.closed_by) == ("u4", "stopped", "reset")
    assert [alert.change for alert in core.alerts()] == ["opened", "opened", "closed"]
    assert (core.ranking("grid")[0].subsystem, core.ranking("grid")[0].signal) == ("u2", "temp")
    states = {name: part.state for name, part in core.fleet.report.subsystems.items()}
    assert states == dict.fromkeys(states, "ok") | {"u2": "drifting", "u4": "warming_up"}
