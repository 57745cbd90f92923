"""Converts what format 1 kept about a fleet into format 2.

Format 1 had alerts and no incidents. Each alert that was resolved becomes a closed incident. Each
that was firing becomes an open one that has been announced, so it neither fires again nor vanishes.
"""

import sqlite3
from datetime import datetime
from typing import Any

import orjson

_SOURCES = {"drift": "relation", "split": "relation", "silent": "silence", "no_data": "silence"}
_KEPT_OF_AN_ALERT = ("fleet", "subsystem", "kind", "summary", "explanation")

_Condition = tuple[str, str, str | None]
_Stored = tuple[int, dict[str, Any]]  # an alert, with its id


def upgrade(db: sqlite3.Connection) -> None:
    query = "SELECT scope, value FROM state WHERE scope LIKE 'fleet/%' AND key = 'memory'"
    states = {scope: orjson.loads(value) for scope, value in db.execute(query).fetchall()}
    counts, unresolved = _close_past_alerts(db)
    for fleet in {*counts, *(scope.removeprefix("fleet/") for scope in states)}:
        scope = f"fleet/{fleet}"
        state = states.get(scope, {})
        ticks, memory = _sensor_faults(state), _fleet_state(state, counts.get(fleet, 0))
        for key, value in (("ticks", ticks), ("memory", memory)):
            db.execute("REPLACE INTO state VALUES (?, ?, ?)", (scope, key, orjson.dumps(value)))
        for announced in memory["announcements"]["firing"]:
            if stored := unresolved.get(_condition(announced["alert"])):
                _stamp(db, *stored, announced["alert"]["incident"])


def _condition(alert: dict[str, Any]) -> _Condition:
    return alert["fleet"], alert["kind"], alert["subsystem"]


def _close_past_alerts(db: sqlite3.Connection) -> tuple[dict[str, int], dict[_Condition, _Stored]]:
    """Returns each fleet's number of incidents, and the stored alerts that were not resolved."""
    counts: dict[str, int] = {}
    firing: dict[_Condition, _Stored] = {}
    for alert_id, content in db.execute("SELECT id, alert FROM alerts ORDER BY id").fetchall():
        alert = orjson.loads(content)
        if alert["status"] == "firing":
            firing[_condition(alert)] = alert_id, alert
        elif stored := firing.pop(_condition(alert), None):
            fleet, fired, resolved = alert["fleet"], stored[1], alert["time"]
            number = counts[fleet] = counts.get(fleet, 0) + 1
            # Format 1 used these words for every subsystem that left the comparison, so the exact
            # cause is unknown.
            closed_by = "unjudged" if "no longer watched" in alert["summary"] else "recovery"
            incident = {
                **dict.fromkeys(("signal", "observed", "expected", "relative", "total", "group")),
                **{key: fired.get(key) for key in _KEPT_OF_AN_ALERT},
                "id": f"{fleet}-{number}",
                "signals": [],
                "standing": False,
                "began": fired["time"],
                "fired": fired["time"],
                "severity": "warning",
                "ended": resolved,
                "resolved": resolved,
                "closed_by": closed_by,
            }
            row = fleet, number, datetime.fromisoformat(resolved).timestamp()
            db.execute("INSERT INTO incidents VALUES (?, ?, ?, ?)", (*row, orjson.dumps(incident)))
            _stamp(db, *stored, f"{fleet}-{number}")
            _stamp(db, alert_id, alert | {"closed_by": closed_by}, f"{fleet}-{number}")
    return counts, firing


def _stamp(db: sqlite3.Connection, alert_id: int, alert: dict[str, Any], incident: str) -> None:
    change = "opened" if alert["status"] == "firing" else "closed"
    names = [] if alert["subsystem"] is None else [alert["subsystem"]]
    stamped = alert | {"incident": incident, "change": change, "subsystems": names}
    db.execute("UPDATE alerts SET alert = ? WHERE id = ?", (orjson.dumps(stamped), alert_id))


def _fleet_state(state: dict[str, Any], closed: int) -> dict[str, Any]:
    state = dict(state)
    muted = state.pop("muted", {}).items()
    mutes = {name: {"subsystem": name, "start": 0, "until": until} for name, until in muted}
    target, faults = state.get("target"), state.pop("sensors", {})
    cases: list[Any] = []
    announced, found = [], {}
    for number, alert in enumerate(state.pop("firing", []), closed + 1):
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
    return state | {
        "relation": {
            "inherited": [e for (kind, _), e in found.items() if kind in ("drift", "split")]
        },
        "silence": {
            "silent": state.get("silent", []),
            "without_target": [name for name, own in faults.items() if target in own],
            "no_data": ("no_data", None) in found,
            "found": silence,
        },
        "incidents": {"open": cases, "count": closed + len(cases)},
        "mutes": {"active": mutes},
        "announcements": {"firing": announced},
    }


def _sensor_faults(state: dict[str, Any]) -> dict[str, Any]:
    """Seed the detectors of ticks with the sensor faults. They learn the rest from stored rows."""
    faults = {
        name: {signal: (fault, None) for signal, fault in own.items() if signal != state["target"]}
        for name, own in state.get("sensors", {}).items()
    }
    return {"detectors": {"sensors": {"faults": faults}}}
