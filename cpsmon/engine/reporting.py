"""The report: what the last cycle found, with the open incidents laid over it.

Invariant: a subsystem is `ok` only if it was compared with its peers.
"""

from collections.abc import Mapping, Sequence
from dataclasses import replace

import numpy as np

from cpsmon.analysis.evidence import FEWEST_SUBSYSTEMS, LEVELS, Measurement
from cpsmon.config.fleet import FleetConfig
from cpsmon.config.signals import matches
from cpsmon.engine import wording
from cpsmon.engine.comparison import Comparison
from cpsmon.engine.cycle.snapshot import Findings
from cpsmon.engine.data.presence import Attendance, Presence
from cpsmon.engine.data.subsystems import Subsystem
from cpsmon.engine.detectors.verdicts import Verdict
from cpsmon.engine.incidents.publishing import Publisher
from cpsmon.engine.predictions.predictor import Tally
from cpsmon.engine.report import Accuracy, Incident, Report, State, SubsystemReport, iso_time
from cpsmon.engine.state import FleetState
from cpsmon.errors import suggestion


def cycle_report(
    publisher: Publisher,
    state: FleetState,
    comparison: Comparison,
    attendance: Attendance,
    findings: Findings,
    time: str | None,
) -> Report:
    config, layout, roles = publisher.config, comparison.state.layout, comparison.roles
    same_time = _same_time_measurements(comparison)
    tolerated: dict[str | None, list[str]] = {}
    for evidence in comparison.state.detectors.same_time.evidence():
        if evidence.tolerated:
            tolerated.setdefault(evidence.subsystem, []).append(publisher.in_words(evidence))
    subsystems = {
        name: replace(
            _subsystem(name, presence, same_time.get(name), findings, state, config),
            tolerated=tuple(tolerated.get(name, ())),
        )
        for name, presence in attendance.subsystems.items()
    }
    compared = any(part.evidence for part in subsystems.values())
    return Report(
        fleet=publisher.fleet,
        cycle=state.cycle + 1,
        time=time,
        subsystems=subsystems,
        coalitions=findings.coalitions,
        coalition_ids=tuple(state.coalitions) if findings.coalitions else (),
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
        warnings=(*findings.warnings, *_unmatched_names(config, layout.signals)),
    )


def with_incidents(
    report: Report,
    state: FleetState,
    comparison: Comparison,
    incidents: Sequence[Incident],
    live: Mapping[str, Subsystem],
) -> Report:
    """Incidents open and close between cycles, and the report follows at once."""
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
        holds: dict[State, bool] = {
            "excluded": excluded,
            "silent": name in silent,
            "stopped": any(i.kind == "stopped" and i.ended is None for i in mine),
            "drifting": any(i.kind == "drift" for i in mine),
        }
        faults = {} if excluded else sensors.of(name)
        if name in silence.without_target and report.target.name and not excluded:
            faults[report.target.name] = "vanished"
        return replace(
            part,
            state=next((each for each, true in holds.items() if true), part.state),
            sensors=faults,
            incidents=tuple(mine),
            muted_until=iso_time(state.muted[name]) if name in state.muted else None,
            excluded=excluded,
        )

    subsystems = {name: overlaid(name, part) for name, part in parts.items()}
    return replace(report, subsystems=subsystems, firing=state.announcements.alerts())


def _same_time_measurements(comparison: Comparison) -> dict[str, Measurement]:
    """Each subsystem's strongest departure."""
    layout, detector = comparison.state.layout, comparison.state.detectors.same_time
    score, departure, limit = detector.present_departures(comparison.roles.watched)
    found = {}
    for row in np.flatnonzero((score == score).any(axis=1)).tolist():
        series = row, int(np.nanargmax(score[row]))
        found[layout.subsystems[row]] = Measurement(
            "same_time",
            float(departure[series]),
            float(limit[series]),
            float(score[series]),
            signal=layout.signals[series[1]],
        )
    return found


def _subsystem(
    name: str,
    presence: Presence,
    same_time: Measurement | None,
    findings: Findings,
    kept: FleetState,
    config: FleetConfig,
) -> SubsystemReport:
    found = findings.subsystems.get(name)
    evidence = found.assessment.evidence if found else ()
    if same_time and name not in kept.excluded and presence.silent_for is None:
        evidence += (same_time,)
    verdict = kept.relation.verdicts.get(name, Verdict()).state
    state: State = "unknown" if presence.warm else "warming_up"
    if evidence:
        state = "suspect" if verdict == "suspect" else "ok"
    report = SubsystemReport(
        state=state,
        rows=presence.rows,
        rows_seen=presence.rows_seen,
        score=max((measurement.score for measurement in evidence), default=None),
        evidence=evidence,
    )
    if found is None:
        return report
    why = wording.explanation(found.assessment, findings.target, LEVELS[config.sensitivity])
    return replace(
        report,
        consistency=found.consistency,
        explanation=why if verdict != "ok" or name in findings.camp else None,
        rules=found.rules,
        unlike_inputs=found.assessment.unlike_inputs,
    )


def _waiting(
    config: FleetConfig,
    state: FleetState,
    comparison: Comparison,
    attendance: Attendance,
    findings: Findings,
) -> str:
    """Why no subsystem could be compared."""
    present, signals = attendance.subsystems, comparison.state.layout.signals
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
    if config.target is None:
        if signals and not comparison.roles.watched.any():
            return "no watched signal is a measurement that has moved yet"
        return "a verdict needs a few dozen ticks in which three subsystems send and work"
    if findings.obstacle:
        return findings.obstacle
    ready = len(findings.subsystems.keys() - state.muted)
    if ready < FEWEST_SUBSYSTEMS:
        rows = max(presence.warm_rows for presence in present.values())
        return (
            f"a verdict needs three subsystems with {rows} rows each that are not silent, "
            f"muted or excluded; there are {ready}"
        )
    return "the subsystems have too few rows from the same period to be compared"


def _unmatched_names(config: FleetConfig, signals: Sequence[str]) -> list[str]:
    keys = {
        "watch": config.watch if isinstance(config.watch, tuple) else (),
        "signals": config.signals,
    }
    return [
        f"no signal fits {pattern!r}, which is under {key}{suggestion(pattern, signals)}"
        for key, patterns in keys.items()
        for pattern in patterns
        if signals and not any(matches(name, pattern) for name in signals)
    ]


def _accuracy(tally: Tally, numeric: bool) -> Accuracy | None:
    if not tally.rows:
        return None
    shares = (round(n / tally.rows, 6) for n in (tally.hits, tally.sole_hits, tally.decisions))
    acc, acc_one, set_size = shares
    return Accuracy(
        acc, acc_one, set_size, float(f"{tally.error / tally.rows:.6g}") if numeric else None
    )
