"""From incidents to alerts: what is announced, and when.

Invariants: each alert that fires is resolved once. A group is announced as one. An incident that
is muted, or that a split accounts for, is announced when that ends, if it still lasts.
"""

from collections.abc import Callable, Container, Sequence
from dataclasses import dataclass, field, replace
from typing import Any
from urllib.parse import urlencode

from cpsmon.engine import wording
from cpsmon.engine.incidents.incidents import Case
from cpsmon.engine.report import Alert, Explanation, Incident

Muted = Container[str | None]  # None stands for the fleet as a whole

# A group is announced again once it has grown to this many times its announced size.
_GROWTH = 3


@dataclass
class Announced:
    """An alert that is firing, and the worst that receivers have been told of it."""

    alert: Alert
    grade: int = 0
    critical: bool = False
    members: int = 1
    incidents: list[str] = field(default_factory=list)  # the open incidents behind the alert
    closed_by: str = "recovery"  # changes if any of its incidents closes in another way


@dataclass(frozen=True)
class Occasion:
    """What every alert of one moment has in common."""

    fleet: str
    cycle: int  # the first cycle whose report will show the alert
    time: str | None
    publish: Callable[[Case], Incident]
    page: str | None  # the status page's address

    def link(self, incident: str) -> str | None:
        return (
            self.page and f"{self.page}/?{urlencode({'fleet': self.fleet, 'incident': incident})}"
        )


@dataclass
class Announcements:
    firing: list[Announced] = field(default_factory=list)

    def alerts(self) -> tuple[Alert, ...]:
        return tuple(announced.alert for announced in self.firing)

    def unattended(self, open_: Sequence[Case], muted: Muted) -> list[Alert]:
        """The critical alerts that nobody has acknowledged, and whose condition lasts."""
        lasting = (case for case in open_ if case.critical and case.ended is None)
        urgent = {c.id for c in lasting if not c.acknowledged and c.lead.subsystem not in muted}
        return [each.alert for each in self.firing if urgent.intersection(each.incidents)]

    def update(
        self, open_: Sequence[Case], closed: Sequence[Case], muted: Muted, now: Occasion
    ) -> list[Alert]:
        cases = {case.id: case for case in open_}
        alerts = self._resolve(cases, closed, now)
        told = {name for announced in self.firing for name in announced.incidents}
        by_group = {a.alert.group: a for a in self.firing if a.alert.group}
        splits = {case.group for case in open_ if case.lead.kind == "split"}
        news: dict[str, list[Case]] = {}
        for case in open_:
            lead = case.lead
            if case.id in told or lead.subsystem in muted or case.ended is not None:
                continue
            if case.in_camp or (case.group in splits and lead.kind != "split"):
                continue
            if (group := by_group.get(case.group or "")) and group.alert.kind == lead.kind:
                group.incidents.append(case.id)
                names = (*group.alert.subsystems, lead.subsystem or "")
                group.alert = replace(group.alert, subsystems=tuple(dict.fromkeys(names)))
            else:
                news.setdefault(case.group or case.id, []).append(case)
        for announced in self.firing:
            members = [cases[name] for name in announced.incidents]
            alerts += self._worsen(announced, members, muted, now)
        for members in news.values():
            alert = _alert(max(members, key=lambda case: case.lead.score), members, now)
            # A group's first members may have been announced before they were a group.
            size = sum(case.group == alert.group for case in open_) if alert.group else 1
            ids = [case.id for case in members]
            self.firing.append(Announced(alert, members=size, incidents=ids))
            _note(self.firing[-1], members)
            alerts.append(alert)
        return alerts

    def _resolve(
        self, cases: dict[str, Case], closed: Sequence[Case], now: Occasion
    ) -> list[Alert]:
        alerts, ended = [], {case.id: case for case in closed}
        for announced in self.firing:
            last = None
            for last in (ended[name] for name in announced.incidents if name in ended):
                if last.closed_by != "recovery":
                    announced.closed_by = last.closed_by or ""
            announced.incidents = [name for name in announced.incidents if name in cases]
            if last and not announced.incidents:
                alert, incident = announced.alert, now.publish(last)
                summary = wording.resolved(alert.subsystems, incident, announced.closed_by)
                alert = replace(alert, cycle=now.cycle, time=now.time, summary=summary)
                if incident.id == alert.incident:
                    alert = replace(alert, **_figures(incident))
                alert = replace(alert, closed_by=announced.closed_by)
                alerts.append(replace(alert, status="resolved", change="closed"))
        self.firing = [announced for announced in self.firing if announced.incidents]
        return alerts

    @staticmethod
    def _worsen(
        announced: Announced, members: list[Case], muted: Muted, now: Occasion
    ) -> list[Alert]:
        audible = [case for case in members if case.lead.subsystem not in muted]
        worst = max(audible, key=lambda c: (c.grade, c.critical, c.lead.score), default=None)
        if worst is None:
            return []
        worse = (worst.grade, worst.critical) > (announced.grade, announced.critical)
        if not worse and len(audible) < _GROWTH * announced.members:
            return []
        first, alert = announced.alert, _alert(worst, audible, now)
        # Receivers know an alert by its kind and subsystem, so those stay as they were.
        announced.alert = replace(
            alert,
            subsystem=first.subsystem,
            incident=first.incident,
            group=first.group,
            link=first.link,
            severity="critical" if announced.critical else alert.severity,
            change="worsened",
            summary=f"worse: {alert.summary}",
        )
        _note(announced, audible)
        return [announced.alert]


def _note(announced: Announced, members: list[Case]) -> None:
    """Record how bad the members are now, so that only a further worsening is announced."""
    announced.grade = max(announced.grade, *(case.grade for case in members))
    announced.critical |= any(case.critical for case in members)
    announced.members = max(announced.members, len(members))


def _alert(lead: Case, members: list[Case], now: Occasion) -> Alert:
    incident = now.publish(lead)
    names = tuple(name for case in members if (name := case.lead.subsystem))
    summary = incident.summary
    if len(names) > 1:
        summary = wording.group_summary(incident.kind, names, summary)
    why = lead.explanation
    if why is None and incident.kind == "drift":
        why = Explanation(wording.figures(incident), (), ())
    return Alert(
        fleet=now.fleet,
        cycle=now.cycle,
        time=now.time,
        subsystem=incident.subsystem,
        kind=incident.kind,
        status="firing",
        summary=summary,
        explanation=why,
        incident=incident.id,
        severity="critical" if any(case.critical for case in members) else "warning",
        signal=incident.signal,
        began=incident.began,
        **_figures(incident),
        group=lead.group,
        subsystems=names,
        link=now.link(incident.id),
    )


def _figures(incident: Incident) -> dict[str, Any]:
    return {name: getattr(incident, name) for name in ("observed", "expected", "relative", "total")}
