"""A fleet with error codes must get the verdicts of the same fleet with gaps."""

import numpy as np
import pytest

from cpsmon import scan
from cpsmon.config.fleet import FleetConfig
from tests.support.tables import Signals, Watched
from tests.support.wire import Wire, config, ticks


def solar(days=4, every="10min", per_day=144):
    s = Signals(days * per_day, every=every)
    sun = np.maximum(-np.cos(np.arange(s.shape[0]) * 2 * np.pi / per_day), 0)[:, None]
    return s, 5000 * sun * (1 + s.offsets(0.01) + s.noise(0.01))


def codes_told(watched):
    return [warning for warning in watched.report.warnings if "error code" in warning]


@pytest.mark.parametrize("code", [-(2**31), 65535, -9999, "-9999", 429496729.5])
@pytest.mark.parametrize("settings", [{}, {"target": "power"}])
def test_a_code_at_night_hides_no_loss(code, settings):
    s, power = solar()
    power[300:, 2] *= 0.75
    table = s.table(power=power)
    watched = Watched(
        table.assign(power=table.power.astype(object).mask(table.power < 1, code)), **settings
    )
    assert watched.found == [("drift", "u2", "power")]
    assert watched.incidents[0].relative == pytest.approx(-0.25, abs=0.02)
    assert codes_told(watched) == [f"power = {float(code):.10g} is taken as an error code"]


@pytest.mark.parametrize("settings", [{}, {"target": "power"}])
def test_units_that_wake_up_at_different_levels_raise_no_alert(settings):
    s, power = solar(days=2, every="1min", per_day=1440)
    table = s.table(power=np.where(power < np.linspace(20, 300, 6), 65535, power))
    assert Watched(table[6 * 500 :], **settings).found == []


def test_a_code_in_a_feature_blames_nobody():
    s = Signals(500)
    wind = s.rng.uniform(4, 12, s.shape)
    power = wind**3 * (1 + s.noise(0.02))
    wind[250:, 1][s.rng.random(250) < 0.4] = -9999
    with pytest.warns(UserWarning, match="wind = -9999 is taken as an error code"):
        found = scan(s.table(wind=wind, power=power), "unit", "timestamp", target="power")
    assert found.incidents.empty


@pytest.mark.parametrize("since", [0, 150])
@pytest.mark.parametrize("settings", [{}, {"target": "temp"}])
def test_a_sensor_that_sends_only_codes_is_an_incident(since, settings):
    s = Signals(260)
    temp = s.temperature()
    temp[since:, 3] = -3276.8
    watched = Watched(s.table(flow=s.flow(), temp=temp), **settings)
    assert watched.found == [("sensor", "u3", "temp")]


def test_a_reading_that_happens_to_equal_a_code_is_kept():
    s = Signals(100)
    speed = np.round(9990 + s.noise(8))
    speed[0] = 9990
    assert (speed == 9999).any() and not codes_told(Watched(s.table(speed=speed)))


@pytest.mark.parametrize("declared", [{"missing": [888, "n.c."]}, {"valid": [0, 200]}])
def test_declared_codes_and_ranges_hold_across_a_restart(tmp_path, declared):
    s = Signals(200)
    temp = s.temperature()
    temp[100::2, 1] = 888
    table = s.table(temp=temp)
    assert Watched(table).found == [("drift", "u1", "temp")]
    wire = Wire(config(tmp_path, signals={"te*": declared})).send(ticks(table, 0, 160))
    wire.crash()
    assert wire.send(ticks(table, 160)).settled() == []
    assert any(b"888" in row.values for row in wire.core.store.rows("grid"))  # as it was sent


@pytest.mark.parametrize("valid", [[5, 1], [1], "wide"])
def test_a_range_needs_two_ends_in_order(valid):
    with pytest.raises(ValueError, match="the lowest and the highest"):
        FleetConfig(topic="{subsystem}", signals={"x": {"valid": valid}})
