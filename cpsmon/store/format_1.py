"""From what format 1 kept about a fleet to what format 2 keeps.

Format 1 had alerts and no incidents. Each alert that was firing becomes an open incident that has
been announced, so it neither fires again nor vanishes.
"""

from datetime import datetime
from typing import Any

import orjson

_SOURCES = {"drift": "relation", "split": "relation", "silent": "silence", "no_data": "silence"}


def upgraded_fleet_state(stored: bytes) -> bytes:
    state: dict[str, Any] = orjson.loads(stored)
    target, faults = state.get("target"), state.pop("sensors", {})
    cases: list[Any] = []
    announced, found = [], {}
    for number, alert in enumerate(state.pop("firing", []), 1):
        name, kind = alert["subsystem"], alert["kind"]
        fired = datetime.fromisoformat(alert["time"]).timestamp() if alert["time"] else 0.0
        told = {"kind": kind, "subsystem": name, "began": fired, "summary": alert["summary"]}
        if kind == "sensor":
            signals = faults.get(name, ())
            sources = {s: "silence" if s == target else "sensors" for s in signals}
        else:
            sources = {target if _SOURCES[kind] == "relation" else None: _SOURCES[kind]}
        told["explanation"] = alert.get("explanation")
        parts: list[Any] = [
            {"source": by, "evidence": told | {"signal": s}} for s, by in sources.items()
        ]
        parts = parts or [{"source": "sensors", "evidence": told}]
        incident = f"{alert['fleet']}-{number}"
        cases.append({"id": incident, "fired": fired, "parts": parts})
        alert |= {"incident": incident, "subsystems": [] if name is None else [name]}
        announced.append({"alert": alert, "incidents": [incident]})
        found[kind, name] = parts[0]["evidence"]
    silence = [p["evidence"] for case in cases for p in case["parts"] if p["source"] == "silence"]
    return orjson.dumps(
        state
        | {
            "relation": {
                "inherited": [e for (kind, _), e in found.items() if kind in ("drift", "split")]
            },
            "silence": {
                "silent": state.get("silent", []),
                "without_target": [name for name, own in faults.items() if target in own],
                "no_data": ("no_data", None) in found,
                "found": silence,
            },
            "incidents": {"open": cases, "count": len(cases)},
            "announcements": {"firing": announced},
        }
    )


def upgraded_sensor_faults(stored: bytes) -> bytes:
    """The first state of the detectors of ticks, which learn the rest from the stored rows."""
    state = orjson.loads(stored)
    faults = {
        name: {signal: (fault, None) for signal, fault in own.items() if signal != state["target"]}
        for name, own in state.get("sensors", {}).items()
    }
    return orjson.dumps({"detectors": {"sensors": {"faults": faults}}})
