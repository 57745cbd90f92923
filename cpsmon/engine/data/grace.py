"""The period of grace after a change of configuration that would delete data.

A smaller `window`, `forget_after` or `history` may be a slip. For a week the data that the former
setting would have kept stays in the store, so that changing the setting back loses nothing.
"""

from dataclasses import dataclass, field
from typing import NamedTuple, Self

from cpsmon.config.base import Span
from cpsmon.config.fleet import FleetConfig
from cpsmon.engine import wording
from cpsmon.engine.report import iso_time

GRACE = 7 * 86400.0


class Retention(NamedTuple):
    """How much is kept. A window is given in rows or in seconds, and the other is then 0."""

    window_rows: float = 0
    window_seconds: float = 0
    forget_after: float = 0
    history: float = 0

    @classmethod
    def of(cls, config: FleetConfig) -> Self:
        if isinstance(config.window, Span):
            return cls(0, config.window.seconds, config.forget_after, config.history)
        return cls(config.window, 0, config.forget_after, config.history)


@dataclass
class Reprieve:
    setting: str  # a field of `Retention`
    former: float
    until: float  # by the wall clock


@dataclass
class Grace:
    last_configured: dict[str, float] = field(default_factory=dict)
    reprieves: list[Reprieve] = field(default_factory=list)

    def follow(self, config: FleetConfig, wall_time: float) -> None:
        """Start the grace for each setting that has shrunk, and end those that are over."""
        configured = Retention.of(config)._asdict()
        before = (Reprieve(key, v, wall_time + GRACE) for key, v in self.last_configured.items())
        self.reprieves = [
            reprieve
            for reprieve in (*self.reprieves, *before)
            if reprieve.former > configured[reprieve.setting] and reprieve.until > wall_time
        ]
        self.last_configured = configured

    def retention(self, config: FleetConfig) -> Retention:
        """Return how much is kept at present, even if `follow` has not seen `config` yet."""
        kept = Retention.of(config)._asdict()
        formers = ((reprieve.setting, reprieve.former) for reprieve in self.reprieves)
        for setting, former in (*self.last_configured.items(), *formers):
            kept[setting] = max(kept[setting], former)
        return Retention(**kept)

    def warnings(self) -> list[str]:
        return [_warning(reprieve) for reprieve in self.reprieves]


def _warning(reprieve: Reprieve) -> str:
    in_rows, until = (
        reprieve.setting == "window_rows",
        wording.moment(iso_time(int(reprieve.until))),
    )
    former = f"{reprieve.former:,.0f} rows" if in_rows else wording.duration(reprieve.former)
    key = "window" if reprieve.setting.startswith("window") else reprieve.setting
    return (
        f"{key} was {former} before the configuration changed; what the new setting would delete "
        f"is kept until {until}, so changing it back by then loses nothing"
    )
