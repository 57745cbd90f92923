"""The ranking: every watched series against a typical working peer, over the whole period."""

from collections.abc import Iterable
from dataclasses import dataclass, field
from typing import Self

import numpy as np

from cpsmon.analysis.data.dataset import Floats
from cpsmon.analysis.peers.arrays import Array, Shape
from cpsmon.engine.data.panel import Layout, Tick
from cpsmon.engine.data.signal_roles import Roles
from cpsmon.engine.incidents.evidence import Size
from cpsmon.engine.incidents.incidents import Case
from cpsmon.engine.incidents.publishing import Publisher
from cpsmon.engine.report import Rank, rounded

# How much a difference counts that no incident accounts for. Healthy subsystems differ too.
_UNEXPLAINED = 0.1


@dataclass
class Ledger:
    sums: Array  # observed, a typical working peer's and hours

    @classmethod
    def empty(cls, shape: Shape) -> Self:
        return cls(np.zeros((3, *shape)))

    def add(self, tick: Tick, takes_turns: bool) -> Floats:
        """Returns what it added. Where subsystems take turns, one that rests has lost nothing."""
        counted = (tick.values == tick.values) & (tick.typical == tick.typical) & ~tick.spike
        if takes_turns:
            counted &= ~tick.idle[:, None]
        hours = tick.hours[:, None] * counted
        entry: Floats = np.where(counted, [tick.values, tick.typical, counted], 0) * hours
        self.sums += entry
        return entry


@dataclass
class Blame:
    """What the incidents of one series add up to."""

    incidents: int = 0
    stops: int = 0
    hours_stopped: float = 0.0
    total: float = 0.0
    accepted: bool = False  # so the loss goes on, although its incident has closed


@dataclass
class Blames:
    by_subsystem: dict[str, dict[str, Blame]] = field(default_factory=dict)

    def of(self, subsystem: str, signal: str) -> Blame:
        return self.by_subsystem.setdefault(subsystem, {}).setdefault(signal, Blame())

    def accept(self, series: Iterable[tuple[str, str]]) -> None:
        for subsystem, signal in series:
            self.of(subsystem, signal).accepted = True

    def add(self, case: Case) -> None:
        lead = case.lead
        for signal in case.signals if lead.subsystem else ():
            blame = self.of(lead.subsystem or "", signal)
            sizes = (p.evidence.size for p in case.parts if p.evidence.signal == signal)
            blame.total += max((s.observed - s.expected for s in sizes if s), key=abs, default=0)
            blame.incidents += 1
            if lead.kind == "stopped" and lead.size:
                blame.stops += 1
                blame.hours_stopped += lead.size.hours


def ranking(
    ledger: Ledger, layout: Layout, roles: Roles, blames: Blames, publisher: Publisher
) -> list[Rank]:
    """Worst first. Signals of different units are compared by the share of their usual range."""
    ranked: list[tuple[bool, float, int, Rank]] = []
    for column in np.flatnonzero(roles.watched).tolist():
        signal, sums = layout.signals[column], ledger.sums[..., column]
        scale = max(roles.high[column] - roles.low[column], roles.floor[column]) * sums[2].max()
        bad = publisher.config.signal(signal).bad
        for name, (observed, expected, hours) in zip(
            layout.subsystems, sums.T.tolist(), strict=True
        ):
            own = blames.by_subsystem.get(name, {})
            blame, total = own.get(signal, Blame()), observed - expected
            if not hours or (roles.shared[column] and not blame.incidents):
                continue
            stops = sum(other.stops for other in own.values()) * bool(roles.proportional[column])
            stopped = sum(other.hours_stopped for other in own.values())
            harm = abs(total) if blame.accepted else _harm(total, blame.total, stopped=stops > 0)
            harmless = bad == ("low" if total > 0 else "high")
            rank = Rank(
                subsystem=name,
                signal=signal,
                **publisher.figures(Size(observed, expected, hours)),
                hours_stopped=rounded(stopped) if publisher.timed else None,
                incidents=blame.incidents - blame.stops + max(stops, blame.stops),
            )
            ranked.append((harmless, -harm / (scale or 1), len(ranked), rank))
    return [rank for *_, rank in sorted(ranked)]


def _harm(total: float, in_incidents: float, stopped: bool) -> float:
    """The total, if incidents account for it. A failing subsystem that began below its peers may
    have none, and a healthy one that always ran above them a large one."""
    if (stopped and total < 0) or (total and 0.5 <= in_incidents / total <= 2):
        return abs(total)
    return abs(in_incidents) + _UNEXPLAINED * abs(total)
