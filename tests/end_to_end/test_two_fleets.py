from tests.support.grids import send_round
from tests.support.waiting import wait_for


def test_bad_messages_are_counted_and_stop_neither_fleet(broker, daemon):
    daemon.settings["fleets"]["pumps"] = {
        "topic": "plant/{subsystem}",
        "target": "flow",
        "window": "1h",
        "retrain_every": "500ms",
    }
    client = broker.client()
    daemon.start()
    assert daemon.get("/healthz").ok
    assert daemon.post("/api/v1/fleets/grid/predict", json={"g1": 1}).status_code == 503

    for payload in [b"{not json"] * 30 + [b"\xff\xfe", b"42", b"[1, 2]", b'{"g1": 0.5}']:
        client.send("cps/1/telemetry", payload)
    send_round(client, 0, subsystems=3)
    for pump in ("a", "b"):
        client.send(f"plant/{pump}", [{"rpm": n % 37, "flow": n % 37 / 3} for n in range(300)])
    client.send("plant/b", {"rpm": 5, "flow": 1.5})

    grid, pumps = daemon.report_with(751), daemon.report_with(601, "pumps")
    assert (grid["waiting"], grid["target"]["type"]) == (None, "class")
    assert "fewer than three subsystems" in pumps["waiting"]
    assert pumps["target"]["type"] == "number"
    assert daemon.total("cpsmon_window_rows", fleet="pumps", subsystem="b") == 301
    wait_for(lambda: daemon.total("cpsmon_rejected_total", fleet="grid") == 34, "the counts")
    assert daemon.total("cpsmon_rejected_total", reason="malformed") == 31
    assert daemon.log.count("rejected as malformed") == 1

    assert daemon.post("/api/v1/fleets/grid/predict", data=b"{").status_code == 400
    assert "did you mean 'grid'" in daemon.get("/api/v1/fleets/gird").json()["error"]
