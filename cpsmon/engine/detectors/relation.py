"""The relation check's verdicts: a subsystem's target is not what its features would give a peer.

Invariant: where a cycle has no evidence either way, as for a silent subsystem, its verdict stays.
"""

from dataclasses import dataclass, field, replace
from typing import ClassVar

from cpsmon.analysis.evidence import Assessment, Levels
from cpsmon.engine import wording
from cpsmon.engine.cycle.snapshot import Findings, SubsystemFindings
from cpsmon.engine.data.presence import Attendance
from cpsmon.engine.detectors.verdicts import Verdict, next_verdict
from cpsmon.engine.incidents.evidence import Evidence, Size

_WINDOWS_TO_AWAIT_A_SPLIT = 2


@dataclass(frozen=True)
class CycleEnd:
    attendance: Attendance
    findings: Findings
    levels: Levels
    time: float  # of the newest rows that the cycle saw


@dataclass
class Relation:
    name: ClassVar[str] = "relation"
    verdicts: dict[str, Verdict] = field(default_factory=dict)
    split: Verdict = field(default_factory=Verdict)
    drifters: dict[str, Evidence] = field(default_factory=dict)
    counted: dict[str, int] = field(default_factory=dict)  # the rows in each drifter's size
    camps: Evidence | None = None

    def update(self, cycle: CycleEnd, /) -> bool:
        findings, present = cycle.findings, cycle.attendance.subsystems
        camp = findings.camp if self._judge_the_split(cycle) else ()
        for name in findings.subsystems.keys() & present.keys():
            self.verdicts[name] = self._verdict(name, findings.subsystems[name], cycle)
        self.verdicts = {n: v for n, v in self.verdicts.items() if n in present and v != Verdict()}
        self.drifters = {
            name: self._drifter(name, name in camp, cycle)
            for name in present
            if self.verdicts.get(name, Verdict()).state == "drifting"
        }
        self.counted = {name: self.counted[name] for name in self.drifters}
        self.camps = self._camps(cycle) if self.split.state == "drifting" else None
        return True

    def evidence(self) -> list[Evidence]:
        return [*([self.camps] if self.camps else []), *self.drifters.values()]

    def forget(self, name: str) -> None:
        self.verdicts.pop(name, None)
        self.drifters.pop(name, None)

    def _judge_the_split(self, cycle: CycleEnd) -> bool:
        """Returns whether a split holds, or may yet be confirmed."""
        findings, present = cycle.findings, cycle.attendance.subsystems
        compared = {
            n: f for n, f in findings.subsystems.items() if f.assessment.evidence and n in present
        }
        labelled = sum(presence.labelled for presence in present.values())
        rows = sum(present[name].rows for name in compared)
        self.split = next_verdict(
            self.split,
            findings.split_score if compared else None,
            ongoing=True,
            idle=2 * sum(found.idle for found in compared.values()) > len(compared),
            levels=cycle.levels,
            labelled=labelled,
            rows=rows,
        )
        waited = 0 if self.split.since is None else labelled - self.split.since
        likely = self.split.state == "drifting" or waited <= _WINDOWS_TO_AWAIT_A_SPLIT * rows
        return likely and findings.split_score >= cycle.levels.hold

    def _verdict(self, name: str, found: SubsystemFindings, cycle: CycleEnd) -> Verdict:
        flags = [e for e in found.assessment.evidence if e.score >= cycle.levels.flag]
        split_is_ending = self.split.state == "drifting" and self.split.since is not None
        presence = cycle.attendance.subsystems[name]
        return next_verdict(
            self.verdicts.get(name, Verdict()),
            found.assessment.score,
            ongoing=any(evidence.ongoing for evidence in flags) and not split_is_ending,
            idle=found.idle,
            levels=cycle.levels,
            labelled=presence.labelled,
            rows=presence.rows,
        )

    def _drifter(self, name: str, in_camp: bool, cycle: CycleEnd) -> Evidence:
        findings, before = cycle.findings, self.drifters.get(name)
        found = findings.subsystems.get(name)
        assessment = found.assessment if found else Assessment()
        extent, rows_seen = assessment.extent, cycle.attendance.subsystems[name].rows_seen
        new_rows = max(0, rows_seen - self.counted.get(name, rows_seen))
        self.counted[name] = rows_seen
        if before is None:
            why = wording.explanation(assessment, findings.target, cycle.levels)
            before = Evidence(
                kind="drift",
                subsystem=name,
                signal=findings.target.name,
                began=extent.began if extent else None,
                summary=wording.drift_summary(name, why),
                explanation=why,
            )
            new_rows = extent.rows if extent else 0
        if extent and extent.observed is not None and extent.expected is not None:
            hours = new_rows * extent.interval / 3600
            more = Size(extent.observed * hours, extent.expected * hours, hours)
            before = replace(before, size=(before.size or Size()) + more)
        calming = self.verdicts[name].since is not None
        # A camp's members calm down one by one, and none of them is news while the split lasts.
        in_camp |= before.in_camp and self.split.state == "drifting"
        ended = (before.ended or cycle.time) if calming else None
        return replace(before, in_camp=in_camp, ended=ended)

    def _camps(self, cycle: CycleEnd) -> Evidence:
        findings, camp = cycle.findings, cycle.findings.camp
        if self.camps:
            return self.camps
        others, why = [name for name in findings.subsystems if name not in camp], None
        if camp:
            assessment = findings.subsystems[camp[0]].assessment
            why = wording.explanation(assessment, findings.target, cycle.levels)
        if why is not None:
            lead = f"subsystem {camp[0]}, for example, measured against the other camp:"
            why = replace(why, evidence=(lead, *why.evidence))
        return Evidence(
            kind="split",
            subsystem=None,
            signal=findings.target.name,
            summary=wording.split_summary(camp, others),
            explanation=why,
        )
