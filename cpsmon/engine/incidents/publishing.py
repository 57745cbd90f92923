"""An incident as users see it: which subsystem, which signal, since when and how much."""

from dataclasses import dataclass, replace
from datetime import tzinfo
from typing import Any

from cpsmon.config.fleet import FleetConfig
from cpsmon.config.source import zone_named
from cpsmon.engine import wording
from cpsmon.engine.incidents.evidence import Evidence, Size
from cpsmon.engine.incidents.incidents import Case
from cpsmon.engine.report import Incident, Moment, iso_time, rounded


@dataclass(frozen=True)
class Publisher:
    fleet: str
    config: FleetConfig
    timed: bool  # if not, the engine's times are the rows' positions

    @property
    def zone(self) -> tzinfo:
        """The time zone in which summaries give their times."""
        return zone_named(self.config.timezone)

    def incident(self, case: Case) -> Incident:
        lead = case.lead
        incident = Incident(
            id=case.id,
            fleet=self.fleet,
            subsystem=lead.subsystem,
            kind=lead.kind,
            signal=lead.signal,
            signals=case.signals,
            began=self.moment(case.fired if lead.began is None else lead.began),
            ended=None if case.ended is None else self.moment(case.ended),
            fired=self.moment(case.fired),
            resolved=None if case.resolved is None else self.moment(case.resolved),
            standing=lead.standing,
            **self.figures(lead.size),
            severity="critical" if case.critical else "warning",
            group=case.group,
            summary=lead.summary,
            acknowledged=case.acknowledged,
            closed_by=case.closed_by,
            explanation=case.explanation,
        ).with_orders(*case.orders)
        if lead.summary:
            return incident
        told = self.in_words(lead)
        changes = [
            p.evidence for p in case.parts if not (p.evidence.summary or p.evidence.standing)
        ]
        if lead.standing and changes:
            told += f"; {self.in_words(changes[0], further=True)}"
        return replace(incident, summary=wording.summary(incident, told))

    def in_words(self, evidence: Evidence, further: bool = False) -> str:
        assert evidence.signal and evidence.began is not None
        figures, unit = self.figures(evidence.size), self.config.signal(evidence.signal).unit
        period = wording.period(
            self.moment(evidence.began),
            None if evidence.ended is None else self.moment(evidence.ended),
            evidence.standing,
            self.zone,
        )
        if evidence.kind == "stopped":
            hours = evidence.size.hours if evidence.size and self.timed else None
            return wording.stop(evidence.signal, period, hours, figures["total"], unit)
        told = wording.departure(evidence.signal, period, unit, further, **figures)
        if evidence.lately is None:
            return told
        return f"{told}, and now {wording.quantity(abs(evidence.lately), unit)} off"

    def figures(self, size: Size | None) -> dict[str, Any]:
        """An incident's `observed`, `expected`, `relative` and `total`, each None if unknown."""
        if size is None or not size.hours > 0:
            return dict.fromkeys(("observed", "expected", "relative", "total"))
        return {
            "observed": rounded(size.observed / size.hours),
            "expected": rounded(size.expected / size.hours),
            "relative": rounded(size.observed / size.expected - 1) if size.expected else None,
            "total": rounded(size.observed - size.expected) if self.timed else None,
        }

    def moment(self, time: float) -> Moment:
        return iso_time(time) if self.timed else round(time)
