"""What `replay` and `cpsmon.scan` say about a fleet that names no target."""

import json

import matplotlib
import pandas as pd
import pytest

from cpsmon import scan
from tests.support.cli import cpsmon
from tests.support.tables import Signals

FLAGS = "--subsystem", "unit", "--time", "timestamp"


@pytest.fixture(scope="module")
def table():
    s = Signals(300, units=5, every="1h")
    flow = s.flow()
    temp = 20 + flow / 2 + s.noise(2)
    flow[200:, 2] *= 0.9
    return s.table(flow=flow, temp=temp).replace({"unit": {"u2": "=u2"}})


@pytest.fixture
def file(table, tmp_path):
    table.to_csv(tmp_path / "rows.csv", index=False)
    return tmp_path / "rows.csv"


def test_replay_ends_with_the_ranking_and_the_incidents_and_writes_both(table, file, tmp_path):
    files = "--incidents", tmp_path / "i.json", "--ranking", tmp_path / "r.csv"
    result = cpsmon("replay", file, *FLAGS, *files, "--report", tmp_path / "r.html")
    assert result.status == 0
    assert "subsystem =u2 drifts from its peers: flow is" in result.out.splitlines()[-1]
    assert "too low since 2026-05-23 08:00 UTC" in result.out.splitlines()[-1]
    assert "is taken as a number" in result.out
    assert "too low since 2026-05-23 08:00 UTC" in (tmp_path / "r.html").read_text()
    [incident] = json.loads((tmp_path / "i.json").read_text())
    assert (incident["subsystem"], incident["signals"]) == ("=u2", ["flow"])
    assert incident["relative"] == pytest.approx(-0.1, abs=0.005)

    worst = pd.read_csv(tmp_path / "r.csv").iloc[0]
    wide = table.pivot(index="timestamp", columns="unit", values="flow")
    peers = wide.drop(columns="=u2").median(axis=1)
    assert (worst.subsystem, worst.signal, worst.incidents) == ("'=u2", "flow", 1)
    assert worst.total == pytest.approx((wide["=u2"] - peers).sum())
    assert worst.expected == pytest.approx(peers.mean())


def test_json_keeps_its_two_kinds_of_line_and_watch_narrows_what_is_judged(file):
    lines = cpsmon("replay", file, *FLAGS, "--json", "--every", 999).objects
    assert [line["type"] for line in lines] == ["cycle", "alert"]
    assert lines[0]["target"]["name"] in ("flow", "temp")
    [cycle] = cpsmon("replay", file, *FLAGS, "--json", "--every", 999, "--watch", "Temp").objects
    assert cycle["watched"] == ["Temp"]


@pytest.mark.parametrize(
    ("flags", "cause"),
    [
        ("--watch flwo", "did you mean 'flow'"),
        ("--incidents out.txt", "must end in .csv or .json"),
        ("--ranking rows.csv", "already reads or writes"),
        ("--ranking a.csv --incidents a.csv", "already reads or writes"),
        ("--watch flow --ignore flow", "both watched and ignored"),
    ],
)
def test_a_wrong_call_names_its_cause(file, monkeypatch, flags, cause):
    monkeypatch.chdir(file.parent)
    result = cpsmon("replay", file, *FLAGS, *flags.split())
    assert (result.status, cause in result.err) == (2, True)


def test_scan_gives_tables_a_series_and_a_plot(table):
    found = scan(table.set_index(["unit", "timestamp"]), subsystem="unit", time="timestamp")
    [incident] = found.incidents.itertuples()
    assert (incident.began, pd.isna(incident.ended)) == (table.timestamp[5 * 200], True)
    assert found.ranking.iloc[0][["subsystem", "signal"]].tolist() == ["=u2", "flow"]
    series = found.series("=u2", "flow")
    assert series.observed.tolist() == table[table.unit == "=u2"].flow.tolist()
    assert (series.observed < series.lower)[200:].mean() > 0.95
    assert series.observed.between(series.lower, series.upper)[100:200].mean() > 0.9
    matplotlib.use("Agg")
    assert len(found.plot("=u2", "flow").patches) == 1
    with pytest.raises(ValueError, match="did you mean 'flow'"):
        found.series("u1", "flwo")


def test_scan_says_why_it_could_not_compare(table):
    with pytest.warns(UserWarning, match="fewer than three subsystems"):
        assert scan(table[table.unit < "u1"], "unit", "timestamp").incidents.empty
    with pytest.raises(ValueError, match="did you mean 'unit'"):
        scan(table, "units")
    with pytest.raises(ValueError, match="'soon' in column 'timestamp'"):
        scan(table.assign(timestamp="soon"), "unit", "timestamp")
