"""From a cycle's findings and the fleet's state to verdicts, alerts and the report.

Invariant: an alert fires when its condition begins to hold and resolves when it ends, once each.
Where there is no evidence either way, as for a silent subsystem, its condition stays as it was.
"""

from dataclasses import replace

from cpsmon.analysis.evidence import FEWEST_SUBSYSTEMS, LEVELS, SensorFault
from cpsmon.config.fleet import FleetConfig
from cpsmon.engine import wording
from cpsmon.engine.cycle.coalition_ids import identify
from cpsmon.engine.cycle.snapshot import Findings, SubsystemFindings
from cpsmon.engine.data.presence import Attendance, Presence
from cpsmon.engine.detectors.verdicts import next_verdict
from cpsmon.engine.report import (
    Accuracy,
    Alert,
    AlertKind,
    Explanation,
    Report,
    State,
    SubsystemReport,
    iso_time,
)
from cpsmon.engine.state import FleetState, Tally, Verdict

Conditions = dict[tuple[AlertKind, str | None], tuple[str, Explanation | None]]

_WINDOWS_TO_AWAIT_A_SPLIT = 2
_VANISHED: SensorFault = "vanished"


class Conclusion:
    """One cycle's outcome. Making it advances `state`."""

    def __init__(
        self,
        fleet: str,
        config: FleetConfig,
        state: FleetState,
        attendance: Attendance,
        findings: Findings,
        time: str | None,
    ) -> None:
        self._fleet, self._config, self._state = fleet, config, state
        self._attendance, self._findings, self._time = attendance, findings, time
        self._levels = LEVELS[config.sensitivity]

        self._remember()
        subsystems = {name: self._subsystem(name, p) for name, p in attendance.subsystems.items()}
        self.alerts = self._changes(self._conditions(subsystems))
        self.report = Report(
            fleet=fleet,
            cycle=state.cycle,
            time=time,
            subsystems=subsystems,
            coalitions=findings.coalitions,
            coalition_ids=tuple(state.coalitions) if findings.coalitions else (),
            coalitions_cut=findings.coalitions_cut,
            pairs=findings.pairs,
            band=findings.band,
            flag_score=self._levels.flag,
            target=findings.target,
            features=findings.features,
            accuracy=_accuracy(state.tally, numeric=findings.edges is not None),
            firing=tuple(state.firing),
            waiting=self._waiting(),
            warnings=findings.warnings,
        )

    def _remember(self) -> None:
        state, findings, present = self._state, self._findings, self._attendance.subsystems
        state.cycle += 1
        state.target, state.edges = findings.target.name, findings.edges
        state.usual_sizes = findings.usual_sizes
        state.coalitions = identify(findings.coalitions, state.coalitions) or state.coalitions
        state.silent = [name for name, p in present.items() if p.silent_for is not None]
        split_pending = self._remember_split()
        for name, found in findings.subsystems.items():
            if name in present:
                target = {self._config.target: _VANISHED} if present[name].target_vanished else {}
                state.sensors[name] = found.sensors | target
                state.verdicts[name] = self._verdict(name, found, split_pending)
        watched = present.keys() - state.excluded
        state.verdicts = {
            n: v for n, v in state.verdicts.items() if n in watched and v != Verdict()
        }
        state.sensors = {
            n: faults for n, faults in state.sensors.items() if n in watched and faults
        }

    def _remember_split(self) -> bool:
        """Returns whether the camp is to be spared: a split holds, or may yet be confirmed."""
        state, findings, present = self._state, self._findings, self._attendance.subsystems
        compared = {
            n: f for n, f in findings.subsystems.items() if f.assessment.evidence and n in present
        }
        labelled = sum(presence.labelled for presence in present.values())
        rows = sum(present[name].rows for name in compared)
        state.split = next_verdict(
            state.split,
            findings.split_score if compared else None,
            ongoing=True,
            idle=2 * sum(found.idle for found in compared.values()) > len(compared),
            levels=self._levels,
            labelled=labelled,
            rows=rows,
        )
        waited = 0 if state.split.since is None else labelled - state.split.since
        likely = state.split.state == "drifting" or waited <= _WINDOWS_TO_AWAIT_A_SPLIT * rows
        return likely and findings.split_score >= self._levels.hold

    def _verdict(self, name: str, found: SubsystemFindings, split_pending: bool) -> Verdict:
        before, split = self._state.verdicts.get(name, Verdict()), self._state.split
        if split_pending and name in self._findings.camp:
            # No side of a split is blamed. While it is only likely, nobody is newly accused.
            return before if before.state == "drifting" and split.state != "drifting" else Verdict()
        flags = [e for e in found.assessment.evidence if e.score >= self._levels.flag]
        split_is_ending = split.state == "drifting" and split.since is not None
        presence = self._attendance.subsystems[name]
        return next_verdict(
            before,
            found.assessment.score,
            ongoing=any(evidence.ongoing for evidence in flags) and not split_is_ending,
            idle=found.idle,
            levels=self._levels,
            labelled=presence.labelled,
            rows=presence.rows,
        )

    def _subsystem(self, name: str, presence: Presence) -> SubsystemReport:
        kept = self._state
        state: State = kept.verdicts.get(name, Verdict()).state
        if presence.silent_for is not None or self._attendance.no_data_for is not None:
            state = "silent"
        elif not presence.warm and state != "drifting":
            state = "warming_up"
        report = SubsystemReport(
            state=state,
            rows=presence.rows,
            rows_seen=presence.rows_seen,
            sensors=kept.sensors.get(name, {}),
            muted_until=iso_time(kept.muted[name]) if name in kept.muted else None,
            excluded=name in kept.excluded,
        )
        if (found := self._findings.subsystems.get(name)) is None:
            return report
        explained = state in ("suspect", "drifting") or name in self._findings.camp
        return replace(
            report,
            consistency=found.consistency,
            score=found.assessment.score,
            evidence=found.assessment.evidence,
            explanation=self._explanation(name) if explained else None,
            rules=found.rules,
            unlike_inputs=found.assessment.unlike_inputs,
        )

    def _explanation(self, name: str) -> Explanation | None:
        assessment = self._findings.subsystems[name].assessment
        return wording.explanation(assessment, self._findings.target, self._levels)

    def _conditions(self, subsystems: dict[str, SubsystemReport]) -> Conditions:
        state, camp = self._state, self._findings.camp
        holding: Conditions = {}
        if self._attendance.no_data_for is not None:
            pause = wording.duration(self._attendance.no_data_for)
            holding["no_data", None] = f"no row has arrived for {pause}", None
        if state.split.state == "drifting":
            others = [name for name in self._findings.subsystems if name not in camp]
            why = self._explanation(camp[0]) if camp else None
            if why is not None:
                lead = f"subsystem {camp[0]}, for example, measured against the other camp:"
                why = replace(why, evidence=(lead, *why.evidence))
            holding["split", None] = wording.split_summary(camp, others), why
        for name, report in subsystems.items():
            presence = self._attendance.subsystems[name]
            if state.verdicts.get(name, Verdict()).state == "drifting":
                why = report.explanation
                holding["drift", name] = wording.drift_summary(name, why), why
            if report.sensors:
                holding["sensor", name] = wording.sensor_summary(name, report.sensors), None
            # A stray name that sent a few rows was never part of the fleet.
            belonged = presence.rows_seen >= presence.warm_rows and not report.excluded
            if presence.silent_for is not None and belonged:
                pause = wording.duration(presence.silent_for)
                holding["silent", name] = f"subsystem {name} has sent nothing for {pause}", None
        return holding

    def _changes(self, holding: Conditions) -> list[Alert]:
        state = self._state
        firing = {(alert.kind, alert.subsystem): alert for alert in state.firing}
        changes = []
        for (kind, name), alert in list(firing.items()):
            if (kind, name) not in holding:
                del firing[kind, name]
                summary = wording.RESOLVED[kind].format(name)
                if (
                    name is not None
                    and name not in self._attendance.subsystems.keys() - state.excluded
                ):
                    summary = f"subsystem {name} is no longer watched"
                changes.append(
                    replace(
                        alert,
                        cycle=state.cycle,
                        time=self._time,
                        status="resolved",
                        summary=summary,
                    )
                )
        for (kind, name), (summary, why) in holding.items():
            if (kind, name) not in firing and name not in state.muted:
                firing[kind, name] = Alert(
                    fleet=self._fleet,
                    cycle=state.cycle,
                    time=self._time,
                    subsystem=name,
                    kind=kind,
                    status="firing",
                    summary=summary,
                    explanation=why,
                )
                changes.append(firing[kind, name])
        state.firing = list(firing.values())
        return changes

    def _waiting(self) -> str | None:
        present, findings = self._attendance.subsystems, self._findings
        if any(found.assessment.evidence for found in findings.subsystems.values()):
            return None
        if not present:
            return "no rows have arrived yet"
        if not any(presence.rows for presence in present.values()):
            return f"no row has had the target {self._config.target!r} yet"
        if len(present) < FEWEST_SUBSYSTEMS:
            return (
                f"no verdict is possible with fewer than three subsystems ({len(present)} so far)"
            )
        if findings.obstacle:
            return findings.obstacle
        ready = len(findings.subsystems.keys() - self._state.muted)
        if ready < FEWEST_SUBSYSTEMS:
            rows = max(presence.warm_rows for presence in present.values())
            return (
                f"a verdict needs three subsystems with {rows} rows each that are not silent, "
                f"muted or excluded; there are {ready}"
            )
        return "the subsystems have too few rows from the same period to be compared"


def _accuracy(tally: Tally, numeric: bool) -> Accuracy | None:
    if not tally.rows:
        return None
    shares = (round(n / tally.rows, 6) for n in (tally.hits, tally.sole_hits, tally.decisions))
    acc, acc_one, set_size = shares
    return Accuracy(
        acc, acc_one, set_size, float(f"{tally.error / tally.rows:.6g}") if numeric else None
    )
