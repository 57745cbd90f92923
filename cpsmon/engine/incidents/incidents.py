"""From evidence to incidents.

Invariants: one fault is one incident, however many signals it moves and however many detectors
see it. An incident stays open while any of its evidence does. Nothing here discards evidence:
grouping and muting only decide what `announcements` says.
"""

from collections.abc import Callable, Iterable
from dataclasses import dataclass, field, replace

from cpsmon.engine.incidents.evidence import Evidence
from cpsmon.engine.report import Explanation, Order

_FEWEST_IN_A_GROUP = 3  # two subsystems are each worth their own announcement
_LIKE_SIZE = 3.0  # two departures are alike if neither is more than this many times the other
_FAR_STRONGER = 3.0  # new evidence with this many times the highest score worsens its incident


@dataclass
class Part:
    """One piece of an incident's evidence, as it last was."""

    source: str
    evidence: Evidence
    holds: bool = True


@dataclass
class Case:
    """An incident as the engine keeps it."""

    id: str
    fired: float
    parts: list[Part]
    grade: int = 0  # rises with each worsening
    critical: bool = False
    group: str | None = None
    resolved: float | None = None
    closed_by: str | None = None
    orders: list[Order] = field(default_factory=list)
    acknowledged: bool = False  # a worsening withdraws the acknowledgement

    @property
    def lead(self) -> Evidence:
        """The evidence that speaks for the incident: the earliest, then the strongest.

        Evidence with figures, which has no summary of its own, says most and so comes first. A
        departure from the peers' readings at the same time comes before one from a model, since it
        shows which signal has moved.
        """
        return min(
            (part.evidence for part in self.parts),
            key=lambda e: (
                (bool(e.summary), e.by_model, not e.standing),
                (0 if e.standing else e.began or 0, -e.weight, -e.score),
            ),
        )

    @property
    def signals(self) -> tuple[str, ...]:
        found = (self.lead, *(part.evidence for part in self.parts))
        return tuple(dict.fromkeys(e.signal for e in found if e.signal))

    @property
    def ended(self) -> float | None:
        ends = [part.evidence.ended for part in self.parts if part.evidence.ended is not None]
        return max(ends) if len(ends) == len(self.parts) else None

    @property
    def explanation(self) -> Explanation | None:
        return next((p.evidence.explanation for p in self.parts if p.evidence.explanation), None)

    @property
    def in_camp(self) -> bool:
        return all(part.evidence.in_camp for part in self.parts if part.holds)


@dataclass
class Incidents:
    open: list[Case] = field(default_factory=list)
    count: int = 0  # how many incidents there have ever been, which numbers the next one

    def update(self, fleet: str, source: str, given: Iterable[Evidence], time: float) -> None:
        """Take all the evidence that one detector has now."""
        found = {_key(evidence): evidence for evidence in given if not evidence.tolerated}
        by_subsystem: dict[tuple[str, str | None], list[Case]] = {}
        acknowledged = {c.id: (c.grade, c.critical) for c in self.open if c.acknowledged}
        for case in self.open:
            by_subsystem.setdefault(_key(case.parts[0].evidence)[:2], []).append(case)
            for part in case.parts:
                if part.source == source and part.holds:
                    if now := found.pop(_key(part.evidence), None):
                        part.evidence = now
                    else:
                        ended = time if part.evidence.ended is None else part.evidence.ended
                        part.evidence, part.holds = replace(part.evidence, ended=ended), False
        new = []
        for evidence in sorted(found.values(), key=lambda e: (not e.standing, e.began or 0)):
            cases = by_subsystem.setdefault(_key(evidence)[:2], [])
            if home := next((case for case in cases if _same_fault(case, evidence)), None):
                _join(home, Part(source, evidence))
            else:
                self.count += 1
                cases.append(Case(f"{fleet}-{self.count}", time, [Part(source, evidence)]))
                new.append(cases[-1])
        self.open += new
        for case in self.open:
            holding = [part.evidence for part in case.parts if part.holds]
            changed = case.lead.standing and any(
                not e.standing and e.departure * case.lead.departure > 0 for e in holding
            )
            case.grade = max([case.grade, *(e.grade + changed for e in holding)])
            case.critical |= case.grade > 0 or any(e.critical for e in holding)
            case.acknowledged = acknowledged.get(case.id) == (case.grade, case.critical)
        self._group(new, time)

    def close(self, time: float, cause: Callable[[Case], str]) -> list[Case]:
        """Close the incidents whose evidence has all gone, and return them."""
        closed = [case for case in self.open if not any(part.holds for part in case.parts)]
        for case in closed:
            case.resolved, case.closed_by = time, cause(case)
        self.open = [case for case in self.open if case.resolved is None]
        return closed

    def _group(self, new: list[Case], time: float) -> None:
        if split := next((case for case in self.open if case.lead.kind == "split"), None):
            for case in self.open:
                if case is split or (case.in_camp and case.group is None):
                    case.group = split.id
        for case in new:
            if case.group is None:
                alike = [other for other in self.open if _are_alike(case, other, time)]
                grouped = next((other.group for other in alike if other.group), None)
                if grouped:
                    case.group = grouped
                elif len(alike) >= _FEWEST_IN_A_GROUP:
                    for other in alike:
                        other.group = alike[0].id


def _key(evidence: Evidence) -> tuple[str, str | None, str | None, bool]:
    return evidence.kind, evidence.subsystem, evidence.signal or evidence.cause, evidence.standing


def _same_fault(case: Case, new: Evidence) -> bool:
    """Whether new evidence belongs to an incident, given that kind and subsystem are the same."""
    if new.kind == "no_data":  # rows that stop are news, even if a signal had stopped before
        return bool(new.signal) == bool(case.lead.signal)
    if new.kind != "drift":
        return new.cause == case.lead.cause
    if new.standing and case.lead.standing:
        return True
    return any(signal == new.signal or signal in new.moves_with for signal in case.signals)


def _join(case: Case, new: Part) -> None:
    """Add evidence to an incident. Evidence that it had before replaces its earlier part."""
    for part in case.parts:
        if (part.source, _key(part.evidence)) == (new.source, _key(new.evidence)):
            part.evidence, part.holds = new.evidence, True
            return
    # A signal that departs far more than the announced ones raises the grade, so that receivers
    # hear of it.
    strongest = max(part.evidence.score for part in case.parts)
    case.grade += new.evidence.score >= _FAR_STRONGER * strongest and not new.evidence.standing
    case.parts.append(new)


def _are_alike(first: Case, second: Case, time: float) -> bool:
    """Whether two incidents began together, and depart in the same way."""
    a, b = first.lead, second.lead
    if (a.kind, a.standing) != (b.kind, b.standing) or a.began is None or b.began is None:
        return False
    if a.kind == "drift" and (a.size is None or b.size is None):
        # Without figures, nothing shows that two drifts are alike. If very many subsystems drift,
        # they are announced as a split instead.
        return False
    if a.signal != b.signal and not set(first.signals) & set(second.signals):
        return False
    if abs(a.began - b.began) <= a.began_within:
        return True  # onsets this close are one event, however much the departures differ
    if first.fired == second.fired and a.departure * b.departure > 0:
        return True
    ratio = b.departure / a.departure if a.signal == b.signal and a.departure else 1
    if not 1 / _LIKE_SIZE <= ratio <= _LIKE_SIZE:
        return False
    # The longer a departure took to show, the less sharply its onset is known.
    return abs(a.began - b.began) <= time - max(a.began, b.began)
