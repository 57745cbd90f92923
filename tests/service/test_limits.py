"""Each limit gives a counted refusal, and the daemon goes on."""

import json

import pytest

from tests.support.grids import grid_rows
from tests.support.waiting import wait_for

ROW = {"x": 1, "stabf": "stable"}


def test_each_limit_refuses_and_counts(daemon, broker):
    daemon.settings["limits"] = {
        "message_bytes": 200_000,
        "row_bytes": 2000,
        "subsystems": 3,
        "features": 20,
        "classes": 2,
        "categories": 5,
    }
    client = broker.client()
    daemon.start()
    for name in (1, 2, 3):
        rows = [row | {"batch": f"b{n % 6}"} for n, row in enumerate(grid_rows(200, name))]
        client.send(f"cps/{name}/telemetry", rows)
    for content in (
        b" " * 300_000,
        ROW | {"x": "x" * 3000},
        {"tau1": "x" * 3000},
        b"[" * 50_000 + b"]" * 50_000,
        ROW | dict.fromkeys(map(str, range(30)), 1),
        ROW | {"stabf": "a third class"},
    ):
        client.send("cps/1/telemetry", content)
    client.send("cps/4/telemetry", ROW)
    client.send("cps/1/telemetry", ROW)
    daemon.report_with(601)
    samples = daemon.samples("cpsmon_rejected_total")
    assert {sample.labels["reason"]: sample.value for sample in samples if sample.value} == {
        "too_large": 3,
        "too_deep": 1,
        "too_many_features": 1,
        "too_many_classes": 1,
        "too_many_subsystems": 1,
        "too_many_categories": 1,
    }


@pytest.mark.long
def test_future_rows_and_a_flood_at_qos_0_leave_the_window_and_the_store_at_their_size(
    daemon, broker
):
    daemon.settings["fleets"]["grid"] |= {"time": "t", "window": "100s", "retrain_every": "1h"}
    client = broker.client()
    daemon.start()
    client.send_each((("cps/1/telemetry", ROW | {"t": n}) for n in range(10_000)), qos=0)
    client.send("cps/1/telemetry", [ROW | {"t": f"2999-01-{day}"} for day in range(10, 30)])
    daemon.wait_for_total("cpsmon_rejected_total", 20, reason="future")
    wait_for(lambda: daemon.query("SELECT max(time), count(*) FROM rows") == [(9999, 100)])
    rows = daemon.query("SELECT time, fields FROM rows ORDER BY id")
    assert [(time, json.loads(fields)) for time, fields in rows] == [
        (time, ROW) for time in range(9900, 10_000)
    ]
