"""The report: what the last cycle found, with the open incidents laid over it.

Invariant: a subsystem is `ok` only if it was compared with its peers.
"""

from collections.abc import Mapping, Sequence
from dataclasses import replace
from itertools import starmap
from statistics import median

import numpy as np

from cpsmon.analysis.evidence import FEWEST_SUBSYSTEMS, LEVELS, Measurement, SensorFault
from cpsmon.config.fleet import FleetConfig
from cpsmon.config.signals import matches
from cpsmon.engine import wording
from cpsmon.engine.comparison import Comparison
from cpsmon.engine.cycle.snapshot import Findings, SubsystemFindings
from cpsmon.engine.data.panel import Layout
from cpsmon.engine.data.presence import Attendance, Presence
from cpsmon.engine.data.subsystems import Subsystem
from cpsmon.engine.incidents.publishing import Publisher
from cpsmon.engine.predictions.predictor import Tally
from cpsmon.engine.report import Accuracy, Incident, Report, State, SubsystemReport, iso_time
from cpsmon.engine.state import FleetState
from cpsmon.errors import suggestion

_FEW_DOZEN = 36
_NOTHING_FOUND = SubsystemFindings(
    consistency=None, own_consistency=None, deficit=None, rules=(), unlike_inputs=()
)


def cycle_report(
    publisher: Publisher,
    state: FleetState,
    comparison: Comparison,
    attendance: Attendance,
    findings: Findings,
) -> Report:
    config, layout, roles = publisher.config, comparison.state.layout, comparison.roles
    measured, same_time = state.relation.measurements(), _same_time_measurements(comparison)
    offsets, codes = comparison.state.cadence.clocks.offsets, state.error_codes
    tolerated: dict[str | None, list[str]] = {}
    for evidence in (*comparison.state.detectors.same_time.evidence(), *state.relation.evidence()):
        if evidence.tolerated and evidence.size:
            tolerated.setdefault(evidence.subsystem, []).append(publisher.in_words(evidence))
    subsystems = {
        name: _subsystem(
            presence,
            (*measured.get(name, ()), *same_time.get(name, ())),
            findings.subsystems.get(name, _NOTHING_FOUND),
            LEVELS[config.sensitivity].flag,
            clock_offset=offsets.get(name),
            tolerated=tuple(tolerated.get(name, ())),
        )
        for name, presence in attendance.subsystems.items()
    }
    compared = any(part.evidence for part in subsystems.values())
    return Report(
        fleet=publisher.fleet,
        cycle=state.cycle + 1,
        time=None,
        subsystems=subsystems,
        coalitions_cut=findings.coalitions_cut,
        pairs=findings.pairs,
        band=findings.band,
        flag_score=LEVELS[config.sensitivity].flag,
        target=findings.target,
        features=findings.features,
        watched=tuple(layout.signals[index] for index in np.flatnonzero(roles.watched)),
        signal_notes=roles.notes,
        accuracy=_accuracy(state.tally, numeric=findings.edges is not None),
        waiting=None if compared else _waiting(config, state, comparison, attendance, findings),
        warnings=(
            *dict.fromkeys((*findings.warnings, *starmap(wording.error_code, codes.items()))),
            *_unmatched_names(config, layout),
            *state.grace.warnings(),
            *(wording.clock(name, offset) for name, offset in offsets.items()),
        ),
    )


def with_incidents(
    report: Report,
    state: FleetState,
    comparison: Comparison,
    incidents: Sequence[Incident],
    live: Mapping[str, Subsystem],
    accepted: Sequence[tuple[str, str]],
) -> Report:
    """Lay the open incidents and the orders over a report, as they change between cycles."""
    own: dict[str, list[Incident]] = {}
    for incident in incidents:
        if incident.subsystem and incident.subsystem in live:
            own.setdefault(incident.subsystem, []).append(incident)
    parts = report.subsystems | {
        name: SubsystemReport(
            state="warming_up", rows=len(live[name].window), rows_seen=live[name].rows_seen
        )
        for name in own.keys() - report.subsystems.keys()
    }
    silence, sensors = state.silence, comparison.state.detectors.sensors
    silent = set(parts if silence.no_data else silence.silent)

    def overlaid(name: str, part: SubsystemReport) -> SubsystemReport:
        excluded, mine = name in state.excluded, own.get(name, [])
        faults: dict[str, SensorFault] = {}
        if not excluded:
            faults = sensors.of(name) | dict.fromkeys(sensors.lost_by(name), "vanished")
            if name in silence.without_target and report.target.name:
                faults[report.target.name] = "vanished"
        holds: dict[State, bool] = {
            "excluded": excluded,
            "silent": name in silent,
            "stopped": any(i.kind == "stopped" and i.ended is None for i in mine),
            "drifting": any(i.kind == "drift" for i in mine),
            "unknown": bool(faults),  # one of its signals cannot be judged
        }
        explained = state.relation.explained.get(name, {}).values() if holds["drifting"] else ()
        mute, planned = state.mutes.active.get(name), state.mutes.next_of(name)
        return replace(
            part,
            state=next((each for each, true in holds.items() if true), part.state),
            sensors=faults,
            explanation=next((each.explanation for each in explained), None),
            incidents=tuple(mine),
            muted_until=iso_time(mute.until) if mute else None,
            mute_reason=mute.reason or None if mute else None,
            next_mute=(iso_time(planned.start), iso_time(planned.until)) if planned else None,
            accepted=tuple(signal for owner, signal in accepted if owner == name),
            reset_at=iso_time(state.resets[name]) if name in state.resets else None,
            excluded=excluded,
        )

    # Most subsystems have nothing to lay over, and copying them would be most of the work.
    notable = {*own, *silent, *sensors.faults, *silence.without_target, *state.excluded}
    notable |= {*state.mutes.active, *(mute.subsystem for mute in state.mutes.planned)}
    notable |= {*state.resets, *(owner for owner, _ in accepted)}
    subsystems = {
        name: overlaid(name, part) if name in notable or sensors.lost else part
        for name, part in parts.items()
    }
    return replace(report, subsystems=subsystems, firing=state.announcements.alerts())


def _same_time_measurements(comparison: Comparison) -> dict[str, tuple[Measurement]]:
    """Each subsystem's strongest departure."""
    layout, detector = comparison.state.layout, comparison.state.detectors.same_time
    score, departure, limit = detector.present_departures(comparison.roles.watched)
    rows = np.flatnonzero((score == score).any(axis=1))
    columns = np.nanargmax(score[rows], axis=1) if len(rows) else rows
    found = {}
    for series in zip(rows.tolist(), columns.tolist(), strict=True):
        value, own_limit, own_score = departure.item(series), limit.item(series), score.item(series)
        name, signal = layout.subsystems[series[0]], layout.signals[series[1]]
        found[name] = (Measurement("same_time", value, own_limit, own_score, signal=signal),)
    return found


def _subsystem(
    presence: Presence,
    measured: Sequence[Measurement],
    found: SubsystemFindings,
    flag: float,
    clock_offset: float | None,
    tolerated: tuple[str, ...],
) -> SubsystemReport:
    """Build one subsystem's part of the report.

    Consistency counts only beside a detector's measurement. By itself it is too blunt to call a
    subsystem `ok`, or to open an incident.
    """
    state: State = "unknown" if presence.warm else "warming_up"
    evidence: tuple[Measurement, ...] = ()
    if measured and presence.silent_for is None:
        deficit = found.deficit
        evidence = (deficit, *measured) if deficit else tuple(measured)
        state = "suspect" if deficit and deficit.score >= flag else "ok"
    return SubsystemReport(
        state=state,
        rows=presence.rows,
        rows_seen=presence.rows_seen,
        score=max((measurement.score for measurement in evidence), default=None),
        evidence=evidence,
        clock_offset=clock_offset,
        tolerated=tolerated,
        consistency=found.consistency,
        own_consistency=found.own_consistency and round(found.own_consistency, 6),
        rules=found.rules,
        unlike_inputs=found.unlike_inputs,
    )


def _waiting(
    config: FleetConfig,
    state: FleetState,
    comparison: Comparison,
    attendance: Attendance,
    findings: Findings,
) -> str:
    """Why no subsystem could be compared."""
    present, layout = attendance.subsystems, comparison.state.layout
    if not present:
        return "no rows have arrived yet"
    if config.target and not any(presence.rows for presence in present.values()):
        hint = (
            ""
            if config.target in attendance.fields
            else suggestion(config.target, attendance.fields)
        )
        return f"no row has had the target {config.target!r} yet{hint}"
    if len(present) < FEWEST_SUBSYSTEMS:
        return f"no verdict is possible with fewer than three subsystems ({len(present)} so far)"
    if not comparison.state.watched and (unmatched := _unmatched_names(config, layout)):
        return unmatched[0]
    sent = median(presence.rows_seen for presence in present.values())
    collecting = f"collecting, with {sent:,.0f} rows from a typical subsystem so far; "
    if config.target is None:
        if layout.signals and sent > _FEW_DOZEN and not comparison.roles.watched.any():
            return "no watched signal is a measurement that has moved yet"
        needs = "a verdict needs a few dozen ticks in which three subsystems send and work"
        return collecting + needs
    if findings.obstacle:
        return findings.obstacle
    usable = present.keys() - {*state.mutes.active, *state.excluded}
    ready = sum(present[name].warm and present[name].silent_for is None for name in usable)
    if ready < FEWEST_SUBSYSTEMS:
        rows = max(presence.warm_rows for presence in present.values())
        return collecting + (
            f"a verdict needs three subsystems with {rows} rows each that are not silent, "
            f"muted or excluded; there are {ready}"
        )
    needs = "a verdict needs a cycle, and about 120 rows in which three subsystems work alike"
    return collecting + needs


def _unmatched_names(config: FleetConfig, layout: Layout) -> list[str]:
    watched = config.watch if isinstance(config.watch, tuple) else ()
    members = [member for own in config.groups.values() for member in own]
    keys = (
        ("watch", watched, "signal", layout.signals),
        ("signals", config.signals, "signal", layout.signals),
        ("groups", members, "subsystem", layout.subsystems),
    )
    return [
        f"no {kind} fits {pattern!r}, which is under {key}{suggestion(pattern, names)}"
        for key, patterns, kind, names in keys
        for pattern in patterns
        if names and not any(matches(name, pattern) for name in names)
    ]


def _accuracy(tally: Tally, numeric: bool) -> Accuracy | None:
    if not tally.rows:
        return None
    shares = (round(n / tally.rows, 6) for n in (tally.hits, tally.sole_hits, tally.decisions))
    acc, acc_one, set_size = shares
    return Accuracy(
        acc, acc_one, set_size, float(f"{tally.error / tally.rows:.6g}") if numeric else None
    )
