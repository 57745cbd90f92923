"""One seeded fleet through cpsmon's engine, and how a list of alerts is scored."""

from collections.abc import Iterable
from dataclasses import dataclass, field
from datetime import datetime
from zlib import crc32

import numpy as np

from benchmarks.drift.cases import CASES
from benchmarks.drift.fleets import EVERY, NEVER, TARGET, Fleet
from cpsmon.config.fleet import FleetConfig
from cpsmon.config.limits import Limits
from cpsmon.engine.cycle.analysis import analyse
from cpsmon.engine.cycle.snapshot import Findings, Snapshot
from cpsmon.engine.report import Alert, Report
from cpsmon.replay import Replay


@dataclass
class Score:
    delays: list[float | None]  # rows until each faulty subsystem's alert; None if it got none
    false_alerts: int
    splits: int = 0
    sensor_in_top_two: bool | None = None
    resolved_after: float | None = None  # rows from the fault's end
    flaps: int = 0


@dataclass
class Run:
    """The same findings serve every sensitivity, which only the verdicts depend on."""

    fleet: Fleet
    every: int = EVERY
    reports: list[Report] = field(default_factory=list)
    _findings: dict[int, Findings] = field(default_factory=dict)

    def alerts(self, sensitivity: str) -> list[tuple[float, Alert]]:
        def analysis(snapshot: Snapshot) -> Findings:
            cycle = len(self.reports)
            if cycle not in self._findings:
                self._findings[cycle] = analyse(snapshot, ensemble=False)
            return self._findings[cycle]

        config = FleetConfig(topic="{subsystem}", target=TARGET, sensitivity=sensitivity)
        replay = Replay("fleet", config, Limits(), self.every, NEVER, analysis=analysis)
        self.reports, alerts = [], []
        for report, changes in replay.run(self.fleet.rows()):
            self.reports.append(report)
            alerts += [(self.time_of(alert), alert) for alert in changes]
        return alerts

    def time_of(self, report: Report | Alert) -> float:
        return datetime.fromisoformat(report.time).timestamp() + 1

    def score(self, sensitivity: str = "normal") -> Score:
        fleet, alerts = self.fleet, self.alerts(sensitivity)
        firing = [(time, alert) for time, alert in alerts if alert.change == "opened"]
        score = scored(
            fleet, [(n, t) for t, a in firing if a.kind == "drift" for n in a.subsystems]
        )
        score.splits = sum(alert.kind == "split" for _, alert in firing)
        score.false_alerts += sum(alert.kind in ("sensor", "stopped") for _, alert in firing)
        own = [(t, a) for t, a in alerts if a.kind == "drift" and a.subsystem in fleet.faulty]
        if fleet.affected:
            top = own[0][1].explanation.features[:2] if own else ()
            score.sensor_in_top_two = any(item.feature in fleet.affected for item in top)
        if fleet.end != NEVER and own:
            score.flaps = sum(alert.change == "opened" for _, alert in own) - 1
            score.resolved_after = (
                own[-1][0] - fleet.end if own[-1][1].status == "resolved" else None
            )
        return score

    @property
    def healthy_cycles(self) -> int:
        """The verdicts that could have been false alerts."""
        return sum(
            part.score is not None and name not in self.fleet.faulty
            for report in self.reports
            for name, part in report.subsystems.items()
        )


def make_run(case: str, seed: int) -> Run:
    return Run(CASES[case].make(np.random.default_rng([seed, crc32(case.encode())])))


def scored(fleet: Fleet, alerts: Iterable[tuple[str, float]]) -> Score:
    first: dict[str, float] = {}
    false_alerts = 0
    for name, time in sorted(alerts, key=lambda alert: alert[1]):
        if name in fleet.faulty and time > fleet.onset:
            first.setdefault(name, time - fleet.onset)
        else:
            false_alerts += 1
    return Score([first.get(name) for name in sorted(fleet.faulty)], false_alerts)
