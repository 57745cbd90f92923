import socket
from pathlib import Path

import pytest

from cpsmon import __version__
from cpsmon.config.base import Span
from cpsmon.config.loader import load_config
from tests.support.cli import cpsmon

MINIMAL = "fleets:\n  grid:\n    topic: cps/{subsystem}/telemetry\n    target: stabf\n"


@pytest.fixture
def saved(tmp_path):
    def save(text, encoding="utf-8"):
        (tmp_path / "cpsmon.yaml").write_text(text, encoding)
        return tmp_path / "cpsmon.yaml"

    return save


@pytest.mark.parametrize("path", sorted(Path(__file__).parents[2].glob("config/*.yaml")))
def test_the_examples_are_valid(path):
    assert cpsmon("check", "--config", path).status == 0


def test_a_topic_and_a_target_are_enough(saved):
    config = load_config(saved(MINIMAL), {})
    assert (config.mqtt.url, config.http.listen) == ("mqtt://localhost:1883", "127.0.0.1:9883")
    assert (config.fleets["grid"].window, config.fleets["grid"].retrain_every) == (1000, 60)


@pytest.mark.parametrize("encoding", ["utf-8-sig", "utf-16"])
def test_a_file_from_windows_reads_the_same(saved, encoding):
    expected = load_config(saved(MINIMAL), {})
    assert load_config(saved(MINIMAL.replace("\n", "\r\n"), encoding), {}) == expected


def test_column_names_stay_as_written(saved):
    fleet = load_config(saved(MINIMAL + "    ignore: [NO, 007, 1.10, on]\n"), {}).fleets["grid"]
    assert fleet.ignore == ("NO", "007", "1.10", "on")


def test_fleets_can_share_settings(saved):
    text = MINIMAL.replace("grid:", "grid: &grid") + "  other:\n    <<: *grid\n    window: 7d\n"
    other = load_config(saved(text), {}).fleets["other"]
    assert (other.target, other.window) == ("stabf", Span(7 * 86400))


def test_variables_override_the_file(saved):
    config = load_config(
        saved(MINIMAL),
        {
            "CPSMON_MQTT__URL": "mqtt://broker:1884",
            "CPSMON_HTTP_LISTEN": "[::1]:80",
            "CPSMON_STATE_DIR": "/srv/state",
            "CPSMON_FLEETS__GRID__RETRAIN_EVERY": "5m",
            "CPSMON_FLEETS_GRID_IGNORE": "[a, b]",
            "CPSMON_DATA": "not a key",
        },
    )
    assert (config.mqtt.address, config.http.address) == (("broker", 1884), ("::1", 80))
    assert config.state_dir == Path("/srv/state")
    assert (config.fleets["grid"].retrain_every, config.fleets["grid"].ignore) == (300, ("a", "b"))


@pytest.mark.parametrize(
    ("text", "message"),
    [
        (MINIMAL + "    windw: 5\n", "fleets.grid.windw: unknown key; did you mean 'window'?"),
        (MINIMAL + "mqtt:\n  uri: x\n", "mqtt.uri: unknown key; did you mean 'url'?"),
        (MINIMAL + "    window: 7 parsecs\n", "fleets.grid.window: '7 parsecs' is neither"),
        (MINIMAL + "    window: 5\n", "a window holds 20 to 100,000 rows"),
        (MINIMAL + "    retrain_every: 0s\n", "must be longer than zero"),
        (MINIMAL + "    ignore: stab\n", "should be a list"),
        (MINIMAL + "    ignore: [stabf]\n", "the target 'stabf' cannot be"),
        (MINIMAL + "    target: again\n", "line 5: 'target' is given twice"),
        (MINIMAL.replace("    topic: cps/{subsystem}/telemetry\n", ""), "grid.topic: required"),
        (MINIMAL + "    signals: {g1: {tolerance: some}}\n", "neither a quantity"),
        (MINIMAL.replace("target: stabf", "sample: target"), "sample: target needs a target"),
        (MINIMAL.replace("grid", "a/b"), "the name 'a/b' may hold only"),
        (MINIMAL.replace("    ", "\t"), "indent with spaces"),
        (MINIMAL + "http:\n  listen: 9883\n", "write it as host:port"),
        ("", "must hold keys and values"),
    ],
)
def test_a_mistake_is_named(saved, text, message):
    result = cpsmon("check", "--config", saved(text))
    assert (result.status, result.out) == (2, "")
    assert message in result.err


def test_a_broken_list_in_a_variable_is_named(saved, monkeypatch):
    monkeypatch.setenv("CPSMON_FLEETS_GRID_IGNORE", "[a, [b]")
    result = cpsmon("check", "--config", saved(MINIMAL))
    assert result.status == 2
    assert "CPSMON_FLEETS_GRID_IGNORE should be a list" in result.err


@pytest.mark.parametrize("variable", ["CPSMON_HTTP_LISTEN", "CPSMON_HTTP__LISTEN"])
def test_commands_look_for_the_daemon_where_a_variable_puts_it(saved, monkeypatch, variable):
    with socket.socket() as unanswered:
        unanswered.bind(("127.0.0.1", 0))
        address = f"127.0.0.1:{unanswered.getsockname()[1]}"
        monkeypatch.setenv(variable, address)
        # A repeated key elsewhere in the file does not keep the command from a running daemon.
        text = MINIMAL + "    target: again\nhttp:\n  listen: no port\n  token_file: null\n"
        result = cpsmon("status", "--config", saved(text))
    assert f"no daemon answers at http://{address}" in result.err


def test_a_missing_file_is_named(tmp_path):
    result = cpsmon("check", "--config", tmp_path / "absent.yaml")
    assert result.status == 2
    assert "absent.yaml: No such file" in result.err


def test_the_version():
    assert cpsmon("--version").out == f"cpsmon {__version__}\n"
