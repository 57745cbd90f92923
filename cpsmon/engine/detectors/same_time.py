"""The same-time comparison: each watched signal against the peers' values at the same tick."""

from dataclasses import dataclass, field
from typing import ClassVar

import numpy as np

from cpsmon.analysis.data.dataset import Bools, Floats
from cpsmon.analysis.evidence import LEVELS
from cpsmon.analysis.explain.features import feature_effects
from cpsmon.analysis.peers.arrays import of_signals
from cpsmon.analysis.peers.tracker import Series
from cpsmon.engine.data.panel import Tick
from cpsmon.engine.data.signal_roles import Roles
from cpsmon.engine.detectors import episodes
from cpsmon.engine.detectors.base import TickDetector
from cpsmon.engine.detectors.judge import Judge, Readings
from cpsmon.engine.incidents.evidence import Evidence

_MOST_BLOCKS = 2000  # blocks of the peers' past from which the features' effects are estimated


@dataclass
class SameTime(Judge, TickDetector):
    name: ClassVar[str] = "same_time"
    # This caches, by subsystem and signal, how far each feature moves the signal. Every fit clears
    # it.
    effects: dict[str, dict[str, dict[str, float]]] = field(default_factory=dict)

    def update(self, tick: Tick, /) -> bool:
        self.expected = None
        if not tick.roles.watched.any():
            return False
        # A subsystem that sends no row may only be slower than the rest, so that counts for less.
        due = np.where(tick.hours > 0, 1, 0.1) * ~tick.resting
        readings = Readings(
            config=tick.config,
            scales=tick.roles,
            time=tick.time,
            interval=tick.interval,
            observed=np.where(tick.comparable, tick.values, np.nan),
            predicted=np.zeros(1),
            hours=tick.hours[:, None] * ~tick.spike,
            trusted=tick.trusted,
            due=due,
        )
        return self.judge(readings)

    def evidence(self) -> list[Evidence]:
        split = episodes.split_columns(self)
        drifts = (evidence for _, evidence in episodes.drifts(self, split))
        return [*(episodes.split(self, column) for column in split), *drifts]

    def expected_and_band(self, tick: Tick) -> tuple[Floats, ...]:
        """For the last tick: each series' expected value, and the shortest scale's limit."""
        if self.expected is None:
            return tuple(np.full((2, *self.layout.shape), np.nan))
        limit = self.tracker.test.scales[0].limit * LEVELS[tick.config.sensitivity].flag
        with np.errstate(all="ignore"):
            return self.expected, limit * tick.roles.noise(self.expected)

    def narrowing(self) -> Floats:
        """Each series' narrowest limit, as a share of that of the shortest scale."""
        limits = [scale.limit for scale in self.tracker.test.scales] or [np.ones(1)]
        share: Floats = np.fmin.reduce(limits) / limits[0]
        return share

    def moved_by_features(self, roles: Roles) -> dict[str, float]:
        """The watched signals whose departures follow their features', with a typical departure.

        A model of the peers may judge these more sharply.
        """
        if not self.tracker.history.levels:
            return {}
        with np.errstate(all="ignore"):
            past, found = self._past_departures(), {}
        levels = roles.watched & ~(roles.angle | roles.counter | roles.shared)
        for column in np.flatnonzero(levels).tolist():
            if feature_effects(past, column, roles.explains[column]).any():
                own = of_signals(self.baselines, slice(column, column + 1))
                with np.errstate(all="ignore"):
                    errors = np.abs(own.observed - own.expected(own.reference))
                if len(errors := errors[~np.isnan(errors)]):
                    found[self.layout.signals[column]] = float(f"{np.median(errors):.2g}")
        return found

    def _fit(self, tick: Readings) -> bool:
        self.effects = {}
        return super()._fit(tick)

    def _is_excused(self, series: Series, sizes: Floats, unusual: Bools, tick: Readings, /) -> bool:
        """Whether the subsystem's features account for the departure of one of its signals.

        A watched feature that departs too explains nothing, unless the user has listed it: one
        fault may have moved both.
        """
        (row, column), config, roles = series, tick.config, tick.scales
        assert isinstance(roles, Roles)
        features = roles.explains[column]
        if config.features is None:
            features = features & ~(unusual & roles.watched)
        if config.target and config.watch is None and (features & unusual).any():
            # The subsystem works at another operating point than its peers, which is for the
            # relation check to judge.
            return True
        if not features.any():
            return False
        names, own = self.layout.signals, self.effects.setdefault(self.layout.subsystems[row], {})
        if names[column] not in own:
            found = feature_effects(self._past_departures(row), column, roles.explains[column])
            own[names[column]] = dict(zip(names, found.tolist(), strict=True))
        explained = ([own[names[column]].get(name, 0) for name in names] * features) @ sizes
        return bool(abs(sizes[column] - explained) < abs(sizes[column]) / 2)

    def _past_departures(self, *without: int) -> Floats:
        """A row for each block and subsystem, and a column a signal."""
        subsystems = np.delete(np.arange(len(self.layout.subsystems)), list(without))
        return self.tracker.history.departures(subsystems, _MOST_BLOCKS)
