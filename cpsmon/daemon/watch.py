"""One fleet under watch: its intake and its engine, tied to the store.

The caller holds the daemon's lock.
"""

import logging
import re
from dataclasses import replace

from cpsmon.config.fleet import FleetConfig
from cpsmon.config.limits import Limits
from cpsmon.engine.cycle.snapshot import Findings
from cpsmon.engine.data.rows import Row
from cpsmon.engine.fleet import Frozen
from cpsmon.engine.report import Report
from cpsmon.engine.wording import listing
from cpsmon.errors import Rejected
from cpsmon.ingest.intake import Intake
from cpsmon.outputs.views import FleetView
from cpsmon.store.store import Store
from cpsmon.store.stored_fleet import StoredFleet

log = logging.getLogger(__name__)

_SECONDS_BETWEEN_LOGS = 60.0  # for one reason of rejection
_MOST_TICKS_AT_ONCE = 200  # so that a backlog does not hold the lock for long


class Watch:
    def __init__(
        self, name: str, config: FleetConfig, limits: Limits, store: Store, now: float
    ) -> None:
        self.name, self._store, self._intake_scope = name, store, f"intake/{name}"
        self._stored = StoredFleet(name, config, limits, store, now)
        self.fleet, self.record = self._stored.fleet, self._stored.record
        self.fleet.reconfigure(config, limits, now)  # the target may have changed meanwhile
        self.fleet.monitor.announces = True
        self.intake = Intake(config, limits, store.state(self._intake_scope))

        # The numbers of the cycle that began last, and of the last one that gave a report.
        self.begun = self.reported = 0
        self._cycles = self._failed_cycles = 0
        self._cycle_seconds: float | None = None
        self._cycle_problem: str | None = None
        self._logged: dict[str, float] = {}

    def reconfigure(self, config: FleetConfig, limits: Limits, wall_time: float) -> None:
        """The store must hold all rows so far."""
        if (config, limits) != (self.fleet.config, self.fleet.limits):
            self.stage()
            self.intake = Intake(config, limits, self._store.state(self._intake_scope))
            before = self.fleet.config
            self.fleet.reconfigure(config, limits, wall_time)
            if (config.target, config.target_type) != (before.target, before.target_type):
                self.fleet.sort_windows_again(self._store.rows(self.name))

    def feed(
        self, topic: str, payload: bytes, retained: bool, copy: bool, now: float, wall_time: float
    ) -> None:
        """A `copy` of a retained message may still tell intake something, but gives no row."""
        try:
            results = self.intake.feed(topic, payload, now, retained)
            if copy:
                again = Rejected("duplicate", "this retained message has been taken before")
                results = [again if isinstance(result, Row) else result for result in results]
            self._take(results, topic, now, wall_time)
        except Exception as error:  # one message must never stop the rest, or come back for ever
            self.reject(Rejected("internal_error", repr(error)), topic, now)

    def tick(self, now: float, wall_time: float) -> None:
        try:
            self._take(self.intake.tick(now), "", now, wall_time)
            self.fleet.advance(now, wall_time, _MOST_TICKS_AT_ONCE)
        except Exception as error:  # nor may one fleet stop the others
            self.reject(Rejected("internal_error", repr(error)), "", now)

    def _take(
        self, results: list[Row | Rejected], topic: str, now: float, wall_time: float
    ) -> None:
        for result in results:
            if isinstance(result, Rejected):
                self.reject(result, topic, now)
                continue
            try:
                self.fleet.add(result, now, wall_time)
            except Rejected as rejection:
                self.reject(rejection, topic, now)

    def reject(self, rejection: Rejected, topic: str, now: float) -> None:
        reason, counts = rejection.reason, self.fleet.rejected
        counts[reason] += 1
        if now >= self._logged.get(reason, 0):
            self._logged[reason] = now + _SECONDS_BETWEEN_LOGS
            source = f" on {topic[:200]}" if topic else ""
            level = logging.INFO if reason in ("duplicate", "retained") else logging.WARNING
            log.log(
                level,
                "%s: rejected as %s%s (%d so far): %.300s",
                self.name,
                reason,
                source,
                counts[reason],
                rejection,
            )

    def stage(self) -> None:
        """Hand the store what has changed besides the windows, for its next commit."""
        for alert in self._stored.stage():
            level = logging.WARNING if alert.status == "firing" else logging.INFO
            log.log(
                level, "%s: %s alert %s: %s", self.name, alert.kind, alert.status, alert.summary
            )
        for key, value in self.intake.take_changes().items():
            self._store.put(self._intake_scope, key, value)

    def freeze(self, now: float, wall_time: float) -> Frozen:
        self.begun += 1
        return self.fleet.freeze(now, wall_time)

    def conclude(
        self, frozen: Frozen, findings: Findings, seconds: float, wall_time: float
    ) -> None:
        before = self.fleet.report
        self.fleet.conclude(frozen, findings, wall_time)
        self._stored.stage_state()
        self._cycles, self.reported = self._cycles + 1, self.begun
        self._cycle_problem = None
        if frozen.findings is None:
            self._cycle_seconds = seconds
        self._log_news(before, self.fleet.report)

    def cycle_failed(self, problem: str) -> None:
        self._failed_cycles += 1
        self._cycle_problem = problem
        log.error("%s: the cycle failed, and the last report stands: %s", self.name, problem)

    def view(self, now: float) -> FleetView:
        self.fleet.predictions.flush()
        return replace(
            FleetView.of(self.fleet, self.fleet.monitor.present(now), self.record()),
            cycles=self._cycles,
            failed_cycles=self._failed_cycles,
            cycle_seconds=self._cycle_seconds,
            cycle_problem=self._cycle_problem,
        )

    def _log_news(self, before: Report, after: Report) -> None:
        """Only what has changed, so that the log is quiet while all is well."""
        if after.target.type and (after.target.type, after.features) != (
            before.target.type,
            before.features,
        ):
            kind = "a number" if after.target.type == "number" else "classes"
            log.info(
                "%s: learning %s, as %s, from %s",
                self.name,
                after.target.name,
                kind,
                listing(after.features),
            )
        if after.watched != before.watched and after.watched:
            log.info("%s: watching %s", self.name, listing(after.watched))
        for signal, note in after.signal_notes.items() - before.signal_notes.items():
            log.info("%s: %s is %s", self.name, signal, note)
        if _without_counts(after.waiting) != _without_counts(before.waiting):
            log.info("%s: %s", self.name, after.waiting or "comparing the subsystems")
        for warning in after.warnings:
            if warning not in before.warnings:
                log.warning("%s: %s", self.name, warning)


def _without_counts(waiting: str | None) -> str:
    return re.sub(r"[\d,]+", "", waiting or "")
