"""Transports, credentials and subscriptions, against Mosquitto."""

import json
import socket
import ssl
import subprocess
from pathlib import Path

import pytest
import yaml
from hypothesis import given
from hypothesis import strategies as st
from paho.mqtt.client import topic_matches_sub

from cpsmon.config.mqtt import MqttConfig
from cpsmon.errors import ServiceError
from cpsmon.ingest.mqtt.client import connected, unreachable
from cpsmon.ingest.mqtt.filters import without_overlaps
from tests.support.cli import cpsmon
from tests.support.daemon import GRID, Daemon
from tests.support.mosquitto import Mosquitto
from tests.support.needs import lacking, program
from tests.support.waiting import free_port, wait_for

PASSWORD = "correct horse: #1"
ROW = {"x": 1, "stabf": "stable"}


@pytest.fixture(scope="module")
def keys(tmp_path_factory):
    """Self-signed certificates for a server and a client, and a password in both forms."""
    folder = tmp_path_factory.mktemp("keys")
    for name in ("server", "client"):
        request = (
            f"req -x509 -newkey ec -pkeyopt ec_paramgen_curve:P-256 -nodes -subj /CN={name} "
            f"-addext subjectAltName=IP:127.0.0.1 -keyout {name}.key -out {name}.pem"
        )
        subprocess.run([program("openssl"), *request.split()], cwd=folder, check=True)
    hashing = [program("mosquitto_passwd"), "-b", "-c", folder / "passwords", "client", PASSWORD]
    subprocess.run(hashing, check=True)
    (folder / "password").write_text(PASSWORD + "\r\n")
    (folder / "acl").write_text("topic write #\nuser client\ntopic readwrite #\n")
    return folder


@pytest.fixture(scope="module")
def secured(keys):
    """Anyone may publish, but only the user `client` may read. `urls` has one for each scheme."""
    tls = [f"certfile {keys}/server.pem", f"keyfile {keys}/server.key"]
    by_certificate = ["require_certificate true", "use_identity_as_username true"]
    listeners = {
        "mqtts": [*tls, f"cafile {keys}/client.pem", *by_certificate],
        "ws": ["socket_domain ipv4", "protocol websockets"],
        "wss": ["socket_domain ipv4", "protocol websockets", *tls],
    }
    lines = ["allow_anonymous true", f"password_file {keys}/passwords", f"acl_file {keys}/acl"]
    urls = {}
    for scheme, settings in listeners.items():
        port = free_port()
        lines += [f"listener {port} 127.0.0.1", *settings]
        urls[scheme] = f"{scheme}://127.0.0.1:{port}"
    with Mosquitto(keys, *lines) as broker:
        broker.urls = urls | {"mqtt": broker.url}
        yield broker


CERTIFICATE = {"ca_file": "server.pem", "cert_file": "client.pem", "key_file": "client.key"}
FROM_A_FILE = {"username": "client", "password_file": "password"}


@pytest.mark.parametrize(
    ("scheme", "settings"),
    [
        ("mqtt", {"protocol": 5, "username": "client"}),
        ("mqtts", CERTIFICATE),
        ("ws", FROM_A_FILE),
        ("wss", FROM_A_FILE | {"protocol": 5, "ca_file": "server.pem"}),
    ],
)
def test_a_lasting_session_over_each_transport(secured, keys, tmp_path, scheme, settings):
    with Daemon(tmp_path, None, mqtt={"url": secured.urls[scheme]} | settings) as daemon:
        daemon.settings["fleets"]["grid"]["window"] = 100_000
        daemon.environment["CREDENTIALS_DIRECTORY"] = str(keys)
        if scheme == "mqtt":
            daemon.environment["CPSMON_MQTT_PASSWORD"] = PASSWORD
        daemon.start().stop()
        client = secured.client()
        client.send_each(("cps/1/telemetry", ROW) for _ in range(100))
        client.send("cps/1/telemetry", ROW | {"wide": "x" * 50_000})  # several TLS records
        daemon.start().wait_for_total("cpsmon_rows_total", 101)
        shown = [daemon.get(path).text for path in ("/", "/metrics", "/readyz")]
        assert PASSWORD not in "".join([daemon.log, *shown])


def test_a_refused_password_is_explained_and_not_shown(secured, tmp_path):
    mqtt = {"url": secured.url, "username": "client", "password": "hunter2"}
    with Daemon(tmp_path, None, mqtt=mqtt) as daemon:
        daemon.start(ready=False)
        wait_for(lambda: "refused the connection: Not authorized" in daemon.get("/readyz").text)
        assert daemon.seconds_to_stop() < 5
        assert "hunter2" not in daemon.log


@pytest.mark.parametrize(
    ("scheme", "ca_file", "cause"),
    [
        ("mqtts", "client.pem", "certificate verify failed"),
        ("mqtts", "server.pem", "certificate|cannot reach"),
        ("mqtt", None, "may want TLS"),
    ],
)
def test_a_failed_handshake_names_its_cause(secured, keys, scheme, ca_file, cause):
    url = secured.urls["mqtts"].replace("mqtts", scheme)
    config = MqttConfig(url=url, ca_file=ca_file and keys / ca_file)
    with pytest.raises(ServiceError, match=cause), connected(config):
        pass


@pytest.mark.parametrize(
    ("code", "cause", "hinted"),
    [
        (92, "CA cert does not include key usage extension", True),
        (85, "Missing Authority Key Identifier", True),
        (10, "certificate has expired", False),
    ],
)
def test_a_certificate_that_only_strict_checks_refuse_gets_a_hint(code, cause, hinted):
    error = ssl.SSLCertVerificationError(cause)
    error.verify_code = code
    told = unreachable(MqttConfig(url="mqtts://localhost"), error)
    assert cause in told
    assert ("keyUsage=keyCertSign" in told) == hinted
    assert ("broker's certificate may need signing again" in told) == hinted


@pytest.mark.parametrize(
    ("settings", "cause"),
    [
        ({"url": "mqtt://me:hunter2@localhost"}, "mqtt.username"),
        ({"url": "mqtt://me:hunter2"}, "mqtt://host:port"),
        ({"url": "http://localhost"}, "mqtt://host:port"),
        ({"protocol": "4"}, "'3.1.1' or '5'"),
        ({"password": "hunter2"}, "needs a username"),
        (FROM_A_FILE | {"password": "hunter2"}, "not both"),
        (FROM_A_FILE | {"password_file": "absent"}, "mqtt.password_file: cannot read"),
        (CERTIFICATE, "need a URL with mqtts://"),
        ({"url": "mqtts://localhost", "ca_file": "password"}, "holds no certificate"),
        (CERTIFICATE | {"url": "mqtts://localhost", "key_file": "server.key"}, "its own key"),
    ],
)
def test_check_refuses_unusable_credentials(keys, tmp_path, monkeypatch, settings, cause):
    monkeypatch.setenv("CREDENTIALS_DIRECTORY", str(keys))
    (tmp_path / "c.yaml").write_text(yaml.safe_dump({"mqtt": settings, "fleets": {"grid": GRID}}))
    result = cpsmon("check", "--config", tmp_path / "c.yaml")
    assert result.status == 2
    assert cause in result.err
    assert "hunter2" not in result.err


def test_a_refused_subscription_is_reported_and_asked_for_again(tmp_path):
    lib = Path(program("mosquitto")).parents[1] / "lib"
    name = "mosquitto_dynamic_security.so"
    plugin = next(iter([*lib.glob(name), *lib.glob(f"*/{name}")]), None) or lacking(f"no {name}")
    access = {"publishClientSend": True, "publishClientReceive": True, "subscribe": False}
    lines = [f"plugin {plugin}", f"plugin_opt_config_file {tmp_path}/security.json"]
    (tmp_path / "security.json").write_text(
        json.dumps(
            {
                "defaultACLAccess": access,
                "anonymousGroup": "all",
                "groups": [{"groupname": "all", "roles": [{"rolename": "admin"}]}],
                "roles": [
                    {
                        "rolename": "admin",
                        "acls": [
                            {"acltype": "publishClientSend", "topic": "$CONTROL/#", "allow": True}
                        ],
                    }
                ],
            }
        )
    )
    with (
        Mosquitto(tmp_path, "allow_anonymous true", *lines) as broker,
        Daemon(tmp_path, broker.url) as daemon,
    ):
        daemon.start(ready=False)
        wait_for(lambda: "refused the subscription to cps/+/" in daemon.get("/readyz").text)
        allow = {
            "command": "setDefaultACLAccess",
            "acls": [{"acltype": "subscribe", "allow": True}],
        }
        broker.client().send("$CONTROL/dynamic-security/v1", {"commands": [allow]})
        wait_for(lambda: daemon.get("/readyz").ok)


def test_sigterm_ends_a_connect_that_hangs(tmp_path):
    with (
        socket.create_server(("127.0.0.1", 0)) as mute,
        Daemon(tmp_path, f"mqtts://127.0.0.1:{mute.getsockname()[1]}") as daemon,
    ):
        daemon.start(ready=False)
        with mute.accept()[0]:
            assert daemon.seconds_to_stop() < 5


def test_a_message_that_fits_several_filters_counts_once_in_each_fleet(daemon, broker):
    """Over MQTT 5, Mosquitto sends a copy for each subscription that matches."""
    daemon.settings["mqtt"]["protocol"] = "5"
    daemon.settings["fleets"]["wide"] = GRID | {"topic": ["+/1/{subsystem}", "cps/{subsystem}/#"]}
    daemon.start()
    broker.client().send_each([("cps/1/telemetry", ROW), ("cps/2/telemetry", ROW | {"x": 2})])
    wait_for(lambda: 2 in daemon.stored("x"))
    assert daemon.stored("x") == daemon.stored("x", "wide") == [1, 2]


def paths(levels):
    return st.lists(st.sampled_from(levels), min_size=1, max_size=3).map("/".join)


@given(
    st.lists(st.tuples(paths("ab+"), st.sampled_from(["", "/#"])).map("".join), max_size=5),
    st.lists(paths("abc"), min_size=20, max_size=20),
)
def test_every_wanted_topic_fits_exactly_one_filter(filters, topics):
    for topic in topics:
        fits = sum(topic_matches_sub(f, topic) for f in without_overlaps(filters))
        assert any(topic_matches_sub(f, topic) for f in filters) <= fits <= 1
