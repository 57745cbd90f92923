"""The one shape of a detector, and the evidence that it gives.

A detector is a dataclass. Its fields are all of its state, so the store can keep it, and it goes on
after a restart as if there had been none. It never sees another detector's evidence.
"""

from dataclasses import dataclass, field, fields
from typing import ClassVar, Protocol, TypeVar

from cpsmon.analysis.data.dataset import Ints
from cpsmon.analysis.peers.arrays import rearranged
from cpsmon.engine.data.panel import Layout, Tick
from cpsmon.engine.incidents.evidence import Evidence

Seen = TypeVar("Seen", contravariant=True)


class Detector(Protocol[Seen]):
    name: ClassVar[str]

    def update(self, seen: Seen, /) -> bool:
        """Take what is new. True if some evidence has appeared, worsened, ended or gone."""

    def evidence(self) -> list[Evidence]:
        """All the conditions that hold now."""


@dataclass
class BySeries:
    """State that follows the fleet's layout as subsystems and signals come and go.

    Arrays by series go in a field that has `empty`, as `analysis.peers.arrays` describes. A field
    that is a dictionary must be keyed by subsystem.
    """

    layout: Layout = field(default_factory=Layout)

    def follow(self, layout: Layout, subsystems: Ints, signals: Ints) -> None:
        """Rearrange the state for a new layout.

        Each entry of `subsystems` and `signals` is a former position, or -1 to start afresh.
        """
        kept = {name for name, was in zip(layout.subsystems, subsystems, strict=True) if was >= 0}
        fresh, self.layout = self.layout.row.keys() - kept, layout
        for name in (each.name for each in fields(self)):
            value = getattr(self, name)
            if hasattr(value, "empty"):
                setattr(self, name, rearranged(value, subsystems, signals))
            elif isinstance(value, dict):
                for subsystem in value.keys() & fresh:
                    del value[subsystem]


@dataclass
class TickDetector(BySeries):
    """A detector that is shown every tick."""

    name: ClassVar[str]

    def update(self, tick: Tick, /) -> bool:
        raise NotImplementedError

    def evidence(self) -> list[Evidence]:
        raise NotImplementedError
