"""Sparkplug B beyond the plain case: outages, stored values and the rarer kinds of payload."""

import gzip
import struct
import zlib

import pytest

from cpsmon.config.limits import Limits
from cpsmon.config.source import SourceConfig
from cpsmon.ingest.decoders.sparkplug_schema import Payload
from cpsmon.ingest.intake import Intake
from tests.support.payloads import described

NOW = 1_790_000_000
DOUBLE, INT16_ARRAY, BOOLEAN_ARRAY, DATASET = 10, 23, 32, 16


def node(saved=None):
    return Intake(SourceConfig(topic="spBv1.0/site/+/{subsystem}"), Limits(), saved or {})


def payload(second, seq, *metrics):
    return Payload(timestamp=(NOW + second) * 1000, seq=seq, metrics=metrics).SerializeToString()


def feed(intake, kind, second, content):
    results = intake.feed(f"spBv1.0/site/{kind}/gw", content, NOW + second)
    return [described(result) for result in results + intake.tick(NOW + second + 15)]


def born(intake):
    temp = {"name": b"temp", "alias": 1, "datatype": DOUBLE, "double_value": 60}
    flow = {"name": b"flow", "alias": 2, "datatype": DOUBLE, "double_value": 5}
    feed(intake, "NBIRTH", 0, payload(0, 0, temp, flow))
    return intake


@pytest.mark.parametrize("outage", ["connection", "restart"])
def test_after_an_outage_no_alias_or_value_of_the_old_birth_is_believed(outage):
    intake = born(node())
    if outage == "restart":
        intake = node({key: value for key, value in intake.take_changes().items() if value})
    else:
        intake.lose_touch(NOW + 20)
    by_alias = feed(intake, "NDATA", 100, payload(100, 7, {"alias": 1, "double_value": 4}))
    assert {"rejected": "no_birth"} in by_alias and not any("values" in each for each in by_alias)
    by_name = feed(intake, "NDATA", 200, payload(200, 8, {"name": b"flow", "double_value": 4}))
    assert [row["values"] for row in by_name] == [{"flow": 4}]


def test_a_flush_of_old_values_does_not_displace_the_live_ones():
    intake = born(node())
    old = {"alias": 1, "double_value": 20, "is_historical": True, "timestamp": (NOW - 900) * 1000}
    (flushed,) = feed(intake, "NDATA", 20, payload(20, 1, old))
    assert (flushed["time"], flushed["values"]) == (NOW - 900, {"temp": 20})
    (live,) = feed(intake, "NDATA", 40, payload(40, 2, {"alias": 2, "double_value": 6}))
    assert live["values"] == {"temp": 60, "flow": 6}


@pytest.mark.parametrize("compress", [None, zlib.compress, gzip.compress])
def test_arrays_and_data_sets_give_a_field_for_each_element(compress):
    table = {
        "columns": [b"volts"],
        "types": [DOUBLE],
        "rows": [{"elements": [{"double_value": 3}]}],
    }
    content = payload(
        0,
        0,
        {"name": b"a", "datatype": INT16_ARRAY, "bytes_value": struct.pack("<2h", -30000, 7)},
        {"name": b"b", "datatype": BOOLEAN_ARRAY, "bytes_value": b"\x02\0\0\0\x40"},
        {"name": b"cells", "datatype": DATASET, "dataset_value": table},
    )
    if compress:
        content = Payload(uuid=b"SPBV1.0_COMPRESSED", body=compress(content)).SerializeToString()
    (row,) = feed(node(), "NBIRTH", 0, content)
    assert row["values"] == {"a.0": -30000, "a.1": 7, "b.0": False, "b.1": True, "cells.0.volts": 3}


def test_a_compressed_payload_is_held_to_the_limit_of_a_message():
    body = zlib.compress(bytes(2 * Limits().message_bytes))
    content = Payload(uuid=b"SPBV1.0_COMPRESSED", body=body).SerializeToString()
    assert feed(node(), "NBIRTH", 0, content) == [{"rejected": "too_large"}]
