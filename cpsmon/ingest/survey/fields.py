"""What a field's name and values say about it."""

import re
from collections.abc import Iterable, Sequence
from datetime import UTC
from typing import Any

from cpsmon.analysis.data.values import label, reading
from cpsmon.ingest.times import parse_time

Records = Sequence[dict[str, Any]]

_TIME_NAME = re.compile(r"time|date|epoch|(^|[._])(t|ts)$", re.IGNORECASE)
_RECENT = 946_684_800, 4_102_444_800  # the years 2000 to 2100
# What a device says of its radio and its firmware, and not of the machine.
_HOUSEKEEPING = re.compile(
    r"(^|[._/])(rssi|snr|lqi|link_?quality|wifi\w*|uptime\w*|(free_?)?heap|sleep|loadavg|mqttcount"
    r"|f_?cnt|f_?port|seq|rx_?info|tx_?info|rx_metadata|gateways|hotspots|last_?(updated?|seen))"
    r"($|[./])",
    re.IGNORECASE,
)
# Where LoRaWAN servers put what a device's decoder gave.
_DECODED = re.compile(r"((?:.*\.)?(?:decoded_payload|payload_fields)|object|decoded\.payload)\.")


def is_housekeeping(name: str) -> bool:
    return bool(_HOUSEKEEPING.search(name))


def is_a_time(name: str, value: Any) -> bool:
    plausible = _RECENT[0] < (parse_time(value, UTC) or 0) < _RECENT[1]
    return plausible and bool(_TIME_NAME.search(name) or isinstance(reading(value), str))


def common(records: Records) -> list[str]:
    """The fields that nearly all records have."""
    names = dict.fromkeys(name for record in records[:100] for name in record)
    return [name for name in names if sum(name in r for r in records) > 0.7 * len(records)]


def distinct(records: Iterable[dict[str, Any]], name: str) -> set[str | None]:
    return {label(record.get(name)) for record in records} - {None}


def numbers(records: Iterable[dict[str, Any]]) -> dict[str, list[float]]:
    """Each field's numbers, unless they are housekeeping or times."""
    found: dict[str, list[float]] = {}
    for record in records:
        for name, value in record.items():
            if isinstance(number := reading(value), float) and number == number:
                found.setdefault(name, []).append(number)
    return {n: own for n, own in found.items() if not (is_housekeeping(n) or is_a_time(n, own[0]))}


def time_field(records: Records) -> str | None:
    times = [
        name
        for name in common(records)
        if 2 * sum(is_a_time(name, record.get(name)) for record in records) > len(records)
    ]
    # A time of commissioning or of the last start stands still. A gateway's own clock may be off.
    return max(
        times, key=lambda n: (not is_housekeeping(n), len(distinct(records, n))), default=None
    )


def decoded_payload(records: Records) -> str | None:
    """The object that holds the readings, in a LoRaWAN message that is mostly about the network."""
    names = {name for record in records for name in record}
    found = [match[1] for name in sorted(names) if (match := _DECODED.match(name))]
    return found[0] if found and any(map(is_housekeeping, names)) else None
