"""The two monitors. Each turns a table into announcements."""

import time
from dataclasses import dataclass
from functools import partial

import numpy as np
import pandas as pd

from cpsmon.config.fleet import FleetConfig
from cpsmon.config.limits import Limits
from cpsmon.engine.cycle.analysis import analyse
from cpsmon.engine.report import Alert, Incident, Rank
from cpsmon.ingest.tables.frames import rows_of
from cpsmon.replay import Replay, usual_cadence


@dataclass(frozen=True)
class Told:
    """One announcement, for one of the subsystems that it names."""

    subsystem: str | None
    signals: tuple[str, ...]
    time: pd.Timestamp


@dataclass(frozen=True)
class Result:
    alerts: list[Alert]  # that fired or worsened
    incidents: list[Incident]
    ranking: list[Rank]

    def announcements(self) -> list[Alert]:
        """Stops and silence aside, which the baseline does not look for."""
        return [alert for alert in self.alerts if alert.kind not in ("stopped", "silent")]


def cpsmon(table: pd.DataFrame, target: str | None = None) -> Result:
    """As `replay` with only --subsystem and --time, less the trees, which no incident needs."""
    config = FleetConfig(topic="{subsystem}", target=target)
    rows = rows_of(table, "unit", "timestamp", config)
    every = usual_cadence(config, int(table.unit.value_counts().max()))
    analysis = partial(analyse, trees=False)
    replay = Replay("fleet", config, Limits(), every, time.time(), analysis=analysis)
    alerts = [alert for _, alerts in replay.run(rows) for alert in alerts]
    firing = [alert for alert in alerts if alert.status == "firing"]
    return Result(firing, replay.incidents(), replay.fleet.monitor.ranking())


class Baseline:
    """The rolling median of each unit's distance from the same-time median, in robust deviations
    of the whole recording. It is told which signals are measurements and when units are idle. It
    may look ahead to measure its deviation and, if `centred`, each unit's usual distance."""

    def __init__(self, distances: pd.DataFrame, ticks: int, centred: bool) -> None:
        if centred:
            distances = distances - distances.median()
        rolling = distances.rolling(ticks, min_periods=ticks // 2 + 1).median().abs()
        self._times, (self._signals, self._units) = rolling.index, rolling.columns.levels
        sizes = rolling.to_numpy().reshape(len(rolling), len(self._signals), len(self._units))
        robust, plain = 1.4826 * np.nanmedian(sizes, (0, 2)), np.nanstd(sizes, (0, 2))
        self._scores = sizes / np.where(robust > plain / 100, robust, plain)[:, None]
        self._highest = np.fmax.reduce(self._scores, axis=1)

    @staticmethod
    def distances(table: pd.DataFrame, signals: list[str], work: str | None) -> pd.DataFrame:
        if work:
            table = table[table[work] > 0.02 * table[work].quantile(0.95)]
        wide = table.pivot_table(index="timestamp", columns="unit", values=signals, dropna=False)
        distances = {s: wide[s].sub(wide[s].median(axis=1), axis=0) for s in sorted(signals)}
        return pd.concat(distances, axis=1)

    def announcements(self, limit: float) -> list[Told]:
        """One for each time that a unit passes the limit, after it has been below half of it."""
        return [
            Told(
                self._units[unit],
                tuple(self._signals[self._scores[tick, :, unit] >= limit / 2]),
                self._times[tick],
            )
            for tick, unit in np.argwhere(self._crossings(limit))
        ]

    def limit_for(self, budget: int) -> float:
        """The lowest limit that makes no more announcements. Those of one tick count as one."""
        limits = np.geomspace(1000, 2, 120)
        counts = (self._crossings(limit).any(axis=1).sum() for limit in limits)
        return limits[
            max(0, next((n for n, count in enumerate(counts) if count > budget), 120) - 1)
        ]

    def _crossings(self, limit: float) -> np.ndarray:
        tick = np.arange(1, len(self._highest) + 1)[:, None]
        above, below = (
            np.maximum.accumulate(tick * side)
            for side in (self._highest >= limit, self._highest < limit / 2)
        )
        return np.diff((above > below) * 1, axis=0, prepend=0) > 0
