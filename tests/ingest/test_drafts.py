"""The manual's recipes, and what `inspect` drafts from the same messages."""

import json
import re
from collections import Counter
from pathlib import Path

import pytest
import yaml

from cpsmon.config.fleet import FleetConfig
from tests.ingest import sources
from tests.ingest.sources import RECIPES, ROUNDS, UNITS, iso, messages_from, readings
from tests.ingest.test_commands import rows_of
from tests.support.cli import cpsmon

PAGE = (Path(__file__).parents[2] / "docs/how-to/map-messages.md").read_text("utf-8")
BLOCKS = yaml.safe_load(re.findall("## Recipes.*?```yaml(.*?)```", PAGE, re.S)[0])


@pytest.fixture
def draft(tmp_path):
    def fleets(messages, *flags):
        lines = (
            {"tst": iso(m.time), "topic": m.topic, "payload": m.payload.decode()} for m in messages
        )
        (tmp_path / "sample").write_text("\n".join(map(json.dumps, lines)))
        result = cpsmon("inspect", "--sample", tmp_path / "sample", *flags)
        assert result.status == 0, result.err
        found = yaml.safe_load(result.out)["fleets"]
        return {name: FleetConfig(**keys) for name, keys in found.items()}, result.out

    return fleets


def assert_whole_rows(fleet, messages, units=UNITS):
    """Each unit is a subsystem, with one row a round that has both readings and no radio data."""
    rows = rows_of(fleet, messages)
    assert list(Counter(row.subsystem for row in rows).values()) == [ROUNDS] * units
    pairs = [set(readings(n, turn)) for n in range(units) for turn in range(ROUNDS)]
    assert all(any(pair <= set(row.values.values()) for row in rows) for pair in pairs)
    used = {name for row in rows for name in row.values if fleet.watches(name)}
    assert not [name for name in used if re.search("(?i)rssi|snr|cnt|uptime|wifi|^dr$", name)]


@pytest.mark.parametrize("source", RECIPES)
def test_each_recipe_reads_its_source(source):
    fleet = FleetConfig(**BLOCKS[source.__name__.replace("_", "-")])
    assert_whole_rows(fleet, messages := messages_from(source))
    assert set(fleet.watch or ()) <= rows_of(fleet, messages)[-1].values.keys()
    assert len(BLOCKS) == len(RECIPES)


def tagged(n, time, power, heat):
    for unit, kind, value in [("W", "power", power), ("°C", "heat", heat)]:
        about = {"unit": unit, "status": 0, "scale": 1, "host": "pi", "at": iso(time)}
        yield "site/all", about | {"bank": f"b{n}", "what": kind, "value": value}


def field_first(n, time, power, heat):
    yield from [(f"home/power/{'nesw'[n]}", power), (f"home/heat/{'nesw'[n]}", heat)]


def behind_gateways(n, time, power, heat):
    yield f"gw/{n // 2}/data", {"device_id": n % 2, "power": power, "heat": heat}


def in_parts(n, time, power, heat):
    yield from [(f"m/{n}", {"power": power}), (f"m/{n}", {"heat": heat})][:: 1 - 2 * (n % 2)]


def on_two_sites(n, time, power, heat):
    place = f"x/{['north', 'south'][n // 2]}/pump{n % 2}"
    yield from [(f"{place}/power", power), (f"{place}/heat", heat)]


def three_phases(n, time, power, heat):
    for phase in range(3):
        yield f"em/m{n}/emeter/{phase}/power", power + phase
        yield f"em/m{n}/emeter/{phase}/heat", heat + phase


def zigbee(n, time, power, heat):
    yield f"z2m/plug{n}", {"power": power, "heat": heat, "rssi": time % 90, "state": "ON"}
    yield "z2m/bridge", {"devices": 4, "load": time % 11}


OTHERS = [tagged, field_first, behind_gateways, in_parts, on_two_sites, three_phases, zigbee]


@pytest.mark.parametrize("source", [*RECIPES, *OTHERS])
def test_the_draft_gives_each_unit_whole_rows_and_guesses_no_target(draft, source):
    fleets, out = draft(messages := messages_from(source))
    [fleet] = fleets.values()
    assert_whole_rows(fleet, messages)
    assert fleet.target is None
    assert out.splitlines()[-1].startswith("#   row of ")
    assert ("Unsure" in out) == (source in (sources.opendtu, tagged)), out


def test_each_kind_of_message_gets_a_fleet(draft):
    def fans(n, time, power, heat):
        yield f"plant/fan{n}/data", {"rpm": power, "noise": heat}

    def pumps(n, time, power, heat):
        yield f"plant/pump{n}/data", {"flow": power, "head": heat}

    messages = messages_from(fans, pumps, sources.esphome, sources.victron, sources.ttn)
    fleets, _ = draft(messages)
    assert len(fleets) == 5
    for fleet in fleets.values():
        assert_whole_rows(fleet, messages)


@pytest.mark.parametrize(
    ("source", "typed", "target"),
    [
        (sources.opendtu, "power", "0.power"),
        (sources.victron, "Yield.Power", "Yield.Power"),
        (sources.chirpstack, "object.power", "power"),
        (sources.telegraf, "power", "fields.power"),
        (sources.shelly, "apower", "params.switch:0.apower"),
    ],
)
def test_a_target_is_found_by_a_longer_or_shorter_path(draft, source, typed, target):
    [fleet] = draft(messages := messages_from(source), "--target", typed)[0].values()
    assert fleet.target == target
    assert_whole_rows(fleet, messages)


def test_it_says_when_it_is_unsure(draft):
    def two_labels(n, time, power, heat):
        yield "all", {"hall": "ab"[n % 2], "line": "wxyz"[n], "power": power}

    assert "Unsure: check that 'line' names" in draft(messages_from(two_labels))[1]
    assert "Unsure: a verdict needs three" in draft(messages_from(sources.ttn, units=1))[1]
