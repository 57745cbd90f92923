"""How a fleet stands: who comes first, and what the headline says.

Invariant: the headline is calm only if no alert fires and some subsystems were compared.
"""

from collections.abc import Sequence
from dataclasses import dataclass
from typing import Literal

from cpsmon.analysis.data.values import natural_order
from cpsmon.analysis.evidence import Levels
from cpsmon.engine.report import Alert, AlertKind, Report, State, SubsystemReport
from cpsmon.outputs.views import FleetView

WORST_FIRST: tuple[State, ...] = (
    "stopped",
    "drifting",
    "suspect",
    "silent",
    "unknown",
    "warming_up",
    "ok",
    "excluded",
)

_KINDS: tuple[AlertKind, ...] = ("no_data", "split", "stopped", "drift", "sensor", "silent")
_MOST_NAMES = 3
_SAID: dict[str, tuple[str, str]] = {  # of one subsystem, and of several
    "drift": ("is drifting", "are drifting"),
    "sensor": ("has a faulty sensor", "have faulty sensors"),
    "stopped": ("has had a stop", "have had stops"),
    "silent": ("is silent", "are silent"),
    "suspect": ("is suspect", "are suspect"),
}


@dataclass(frozen=True)
class Headline:
    tone: State | Literal["alert"]  # chooses the colour and the sign
    text: str
    detail: str = ""


def subsystems_of(view: FleetView) -> dict[str, SubsystemReport]:
    """The worst first, with those that have arrived since the report."""
    newcomers = {
        name: SubsystemReport(state="warming_up", rows=rows, rows_seen=view.rows_seen[name])
        for name, rows in view.window_rows.items()
        if name not in view.report.subsystems
    }
    return worst_first(view.report.subsystems | newcomers, view.report.flag_score)


def worst_first(parts: dict[str, SubsystemReport], flag_score: float) -> dict[str, SubsystemReport]:
    notable = Levels(flag_score).hold

    def rank(name: str) -> tuple[int, float, tuple[object, ...]]:
        part = parts[name]
        state = "suspect" if part.sensors and part.state == "ok" else part.state
        # Low scores are noise, and sorting by them would shuffle a healthy fleet at every cycle.
        score = part.score if part.score and part.score >= notable else 0.0
        return WORST_FIRST.index(state), -score, natural_order(name)

    return {name: parts[name] for name in sorted(parts, key=rank)}


def firing_of(report: Report) -> list[Alert]:
    """The gravest kind first, and within a kind the highest score."""
    scores: dict[str | None, float] = {n: part.score or 0 for n, part in report.subsystems.items()}
    return sorted(report.firing, key=lambda a: (_KINDS.index(a.kind), -scores.get(a.subsystem, 0)))


def headline(report: Report) -> Headline:
    parts = report.subsystems
    if firing := firing_of(report):
        kinds = dict.fromkeys(alert.kind for alert in firing)
        first, *others = (
            _about(k, list({n for a in firing if a.kind == k for n in a.subsystems})) for k in kinds
        )
        return Headline("alert", first, " ".join(f"{other}." for other in others))
    if drifting := [name for name, part in parts.items() if part.state == "drifting"]:
        return Headline("suspect", _about("drift", drifting), "No alert fires during a mute.")
    if stopped := [name for name, part in parts.items() if part.state == "stopped"]:
        return Headline("suspect", _about("stopped", stopped), "No alert fires during a mute.")
    if suspects := [name for name, part in parts.items() if part.state == "suspect"]:
        return Headline("suspect", _about("suspect", suspects), "More rows will settle it.")
    alike = sum(part.state == "ok" and part.score is not None for part in parts.values())
    if report.waiting or not alike:
        return Headline("warming_up", "No verdict yet", sentence(report.waiting or ""))
    how_many = f"All {alike}" if alike == len(parts) else f"{alike} of {len(parts)}"
    return Headline("ok", f"{how_many} subsystems behave alike")


def replay_headline(fired: Sequence[Alert], last: Report) -> Headline:
    now = headline(last)
    if not fired and now.tone == "warming_up":
        return Headline(now.tone, "The recording ends without a verdict", now.detail)
    count = {0: "No alert", 1: "One alert"}.get(len(fired), f"{len(fired)} alerts")
    detail = f"At the end: {now.text[0].lower()}{now.text[1:]}. {now.detail}"
    return Headline("alert" if fired else now.tone, f"{count} would have fired", detail)


def sentence(text: str) -> str:
    return f"{text[0].upper()}{text[1:]}." if text else ""


def _about(kind: str, names: list[str]) -> str:
    """
    >>> _about("drift", ["3"]), _about("silent", ["b", "a"]), _about("drift", list("abcd"))
    ('Subsystem 3 is drifting', 'Subsystems a and b are silent', '4 subsystems are drifting')
    """
    if kind == "no_data":
        return "No rows are arriving"
    if kind == "split":
        return "The fleet has split into two camps"
    one, several = _SAID[kind]
    *others, last = sorted(names, key=natural_order)
    if len(names) > _MOST_NAMES:
        return f"{len(names)} subsystems {several}"
    if others:
        return f"Subsystems {', '.join(others)} and {last} {several}"
    return f"Subsystem {last} {one}"
