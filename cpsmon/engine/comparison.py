"""The work of every tick: rows become one array, which each detector of ticks is then shown.

To add a detector, write a `TickDetector` and give it a field in `Detectors`.

Invariant: a restart needs only `ComparisonState` and the rows that still wait for their tick.
"""

from collections.abc import Collection, Iterable, Sequence
from dataclasses import dataclass, field

import numpy as np

from cpsmon.analysis.data.dataset import Floats
from cpsmon.analysis.data.values import natural_order
from cpsmon.analysis.peers.arrays import rearranged
from cpsmon.config.fleet import FleetConfig
from cpsmon.config.limits import Limits
from cpsmon.engine.data.panel import Latest, Layout, Panel, Signals, Tick, is_needed, new_signals
from cpsmon.engine.data.signal_roles import IDLE, Roles
from cpsmon.engine.data.table import Work
from cpsmon.engine.data.ticks import Cadence, TickCutter, Waiting
from cpsmon.engine.detectors.base import TickDetector
from cpsmon.engine.detectors.same_time import SameTime
from cpsmon.engine.detectors.sensors import Sensors
from cpsmon.engine.detectors.stops import Stops
from cpsmon.engine.history.frames import Recorder
from cpsmon.engine.ranking import Ledger


@dataclass
class Detectors:
    stops: Stops = field(default_factory=Stops)
    same_time: SameTime = field(default_factory=SameTime)
    sensors: Sensors = field(default_factory=Sensors)

    def all(self) -> list[TickDetector]:
        return list(vars(self).values())


@dataclass
class ComparisonState:
    layout: Layout = field(default_factory=Layout)
    # The watched signals are stored, so that a change of configuration can be noticed.
    watched: list[str] = field(default_factory=list)
    cadence: Cadence = field(default_factory=Cadence)
    signals: Signals = field(default_factory=Signals)
    latest: Latest = field(default_factory=lambda: Latest.empty((0, 0)))
    ledger: Ledger = field(default_factory=lambda: Ledger.empty((0, 0)))
    detectors: Detectors = field(default_factory=Detectors)
    recorder: Recorder = field(default_factory=Recorder)


@dataclass(frozen=True)
class Judged:
    tick: Tick
    ranked: Floats  # what it added to the ranking's sums
    took_turns: bool
    void: bool  # some signal is compared in another way from now on


class Comparison:
    def __init__(self, config: FleetConfig, limits: Limits, state: ComparisonState) -> None:
        self.state, self.cutter = state, TickCutter(state.cadence)
        self.configure(config, limits)

    @property
    def roles(self) -> Roles:
        return self._panel.roles

    def possible_targets(self) -> tuple[str, ...]:
        """The signals that trees could learn, if the configuration names none."""
        roles = self.roles
        possible = roles.watched & ~(roles.counter | roles.angle | roles.shared)
        names = self.state.layout.signals
        return () if self._config.target else tuple(names[s] for s in np.flatnonzero(possible))

    def work(self) -> Work | None:
        roles, names = self.roles, self.state.layout.signals
        if roles.work is None or roles.counter[roles.work]:
            return None
        return Work(names[roles.work], IDLE * float(roles.high[roles.work]))

    def predictable_signals(self) -> dict[str, float]:
        """Watched signals, besides the target, for which a peer model is worth a try."""
        if self._config.target and self._config.watch is None:
            return {}
        return self.state.detectors.same_time.moved_by_features(self.roles)

    def shared_signals(self) -> list[str]:
        return [self.state.layout.signals[s] for s in np.flatnonzero(self.roles.shared)]

    def configure(self, config: FleetConfig, limits: Limits) -> None:
        """Apply a configuration.

        A signal that is no longer watched loses its past. It stays in the layout only if it is
        still needed, as a feature is.
        """
        self._config, self._limits = config, limits
        state, layout = self.state, self.state.layout
        dropped = [name for name in state.watched if not _is_judged(name, config)]
        signals = [name for name in layout.signals if is_needed(name, config)]
        if dropped or len(signals) < len(layout.signals):
            self._rearrange(layout.subsystems, signals, void=dropped)
        self._settle()

    def forget(self, name: str) -> None:
        """Drop all that is known about a subsystem. If it sends again, it starts afresh."""
        self.cutter.forget(name)
        layout = self.state.layout
        if name in layout.row:
            self._rearrange([n for n in layout.subsystems if n != name], layout.signals)

    def take(
        self, rows: Sequence[Waiting], muted: Collection[str]
    ) -> tuple[Judged | None, list[TickDetector]]:
        """Judge one tick. Returns it, and the detectors that have news."""
        state = self.state
        # A missing reading is NaN throughout, and so is all that is computed from it.
        with np.errstate(all="ignore"):
            news = self._admit(rows)
            if not state.layout.signals:
                return None, news
            tick = self._panel.tick(rows, state.cadence, muted)
            news += [detector for detector in state.detectors.all() if detector.update(tick)]
            turns = tick.idle.any() and state.detectors.stops.takes_turns()
            ranked, void = state.ledger.add(tick, bool(turns)), []
            # Learn about the signals often while little is known of them, and seldom after that.
            if len(state.signals.unlearned) >= min(max(6, state.cadence.ticks // 16), 64):
                if void := state.signals.learn(state.layout, self._config):
                    self._rearrange(state.layout.subsystems, state.layout.signals, void=void)
                    news = state.detectors.all()
                self._settle()
        return Judged(tick, ranked, bool(turns), bool(void)), news

    def _admit(self, rows: Sequence[Waiting]) -> list[TickDetector]:
        layout = self.state.layout
        subsystems = {row.subsystem for row in rows} - layout.row.keys()
        room = max(0, self._limits.features + 1 - len(layout.signals))
        signals = new_signals(rows, layout, self._config)[:room]
        if not (subsystems or signals):
            return []
        self._rearrange(
            sorted([*layout.subsystems, *subsystems], key=natural_order),
            [*layout.signals, *signals],
        )
        return self.state.detectors.all()

    def _rearrange(
        self,
        subsystems: Iterable[str],
        signals: Iterable[str],
        void: Collection[str] = (),
    ) -> None:
        """Move all state to a new layout. The `void` signals lose their past."""
        state, old, new = self.state, self.state.layout, Layout(tuple(subsystems), tuple(signals))
        with np.errstate(all="ignore"):
            void = {*void, *state.signals.learn(old, self._config)}
        rows, columns = new.positions_in(old)
        columns[[name in void for name in new.signals]] = -1
        state.layout = new
        state.latest = rearranged(state.latest, rows, columns)
        state.ledger = rearranged(state.ledger, rows, columns)
        for detector in state.detectors.all():
            detector.follow(new, rows, columns)
        for name in old.column.keys() - new.column.keys():
            del state.signals.moves[name], state.signals.samples[name]
        self._settle()

    def _settle(self) -> None:
        state = self.state
        state.watched = [name for name in state.layout.signals if _is_judged(name, self._config)]
        with np.errstate(all="ignore"):
            self._panel = Panel(state.layout, state.signals, state.latest, self._config)


def _is_judged(signal: str, config: FleetConfig) -> bool:
    return config.watches(signal) and signal not in config.categorical
