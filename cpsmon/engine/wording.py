"""Findings in words, for alerts and explanations."""

from collections.abc import Sequence

from cpsmon.analysis.evidence import Assessment, Evidence, Levels, SensorFault
from cpsmon.analysis.rules.rule_sets import short_number
from cpsmon.engine.report import AlertKind, Explanation, Target

_MOST_NAMES = 12

RESOLVED: dict[AlertKind, str] = {
    "drift": "subsystem {} is no longer drifting",
    "silent": "subsystem {} is no longer silent",
    "sensor": "subsystem {} no longer has a stuck or vanished sensor",
    "split": "the fleet is no longer split",
    "no_data": "rows are arriving again",
}


def explanation(assessment: Assessment, target: Target, levels: Levels) -> Explanation | None:
    """Why a subsystem stands out, or None if it does not."""
    by_strength = sorted(assessment.evidence, key=lambda evidence: -evidence.score)
    fired = [e for e in by_strength if e.score >= levels.flag] or [
        e for e in by_strength if e.score >= levels.hold
    ]
    if not fired:
        return None
    sentences = tuple(sentence(evidence, target) for evidence in fired)
    if assessment.swaps:
        pairs = ", or ".join(f"{first} and {second}" for first, second in assessment.swaps)
        sentences += (f"it would be more like its peers with {pairs} swapped: check the wiring",)
    return Explanation(sentences, assessment.features, assessment.regions)


def sentence(evidence: Evidence, target: Target) -> str:
    size, limit, up = abs(evidence.value), evidence.limit, evidence.value > 0
    if evidence.measure == "consistency":
        side = "below" if up else "above"
        return f"its rules' consistency is {size:.2f} {side} the fleet's median (limit {limit:.2f})"
    if target.type == "number":
        amount, bound = short_number(size), f"(limit {short_number(limit)})"
        if evidence.measure == "loss":
            side = "further from" if up else "closer to"
            return f"{target.name} lies {amount} {side} its peers' model than theirs does {bound}"
        side = "above" if up else "below"
        return f"{target.name} averages {amount} {side} its peers' for the same inputs {bound}"
    if evidence.measure == "loss":
        return (
            f"its peers' model predicts it {'worse' if up else 'better'} than it predicts them "
            f"(log loss {evidence.value:+.2f}, limit {limit:.2f})"
        )
    return (
        f"{target.name} is {evidence.decision} in {size:.0%} {'more' if up else 'fewer'} of its "
        f"rows than its peers would give for the same inputs (limit {limit:.0%})"
    )


def drift_summary(subsystem: str, why: Explanation | None) -> str:
    summary = f"subsystem {subsystem} drifts from its peers"
    if why is None:
        return summary
    involved = [involvement.feature for involvement in why.features[:2]]
    parts = [why.rules[0].text if why.rules else why.evidence[0]]
    parts += [f"most involved: {', '.join(involved)}"] if involved else []
    return f"{summary}: {'; '.join(parts)}"


def sensor_summary(subsystem: str, faults: dict[str, SensorFault]) -> str:
    told = [
        f"{name} {'is stuck' if kind == 'stuck' else 'has vanished'}"
        for name, kind in faults.items()
    ]
    return f"subsystem {subsystem}: {listing(told)}"


def split_summary(camp: Sequence[str], others: Sequence[str]) -> str:
    return f"the fleet has split into two camps: {listing(others)} against {listing(camp)}"


def listing(names: Sequence[str]) -> str:
    more = len(names) - _MOST_NAMES
    return ", ".join(names[:_MOST_NAMES]) + (f" and {more} more" if more > 0 else "")


def duration(seconds: float) -> str:
    """
    >>> duration(45), duration(600), duration(90000)
    ('45 s', '10 min', '25 h')
    """
    for unit, length in (("days", 86400), ("h", 3600), ("min", 60)):
        if seconds >= 2 * length:
            return f"{seconds / length:.0f} {unit}"
    return f"{seconds:.0f} s"
