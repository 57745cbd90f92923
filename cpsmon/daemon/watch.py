"""One fleet under watch: its intake and its engine, tied to the store.

The caller holds the daemon's lock.
"""

import logging
from collections import deque

import orjson
from pydantic import TypeAdapter

from cpsmon.config.fleet import FleetConfig
from cpsmon.config.limits import Limits
from cpsmon.daemon.checkpoints import Checkpoints, last_checkpoint
from cpsmon.engine.cycle.snapshot import Findings
from cpsmon.engine.data.rows import Row
from cpsmon.engine.fleet import Fleet, Frozen
from cpsmon.engine.report import Incident, Report
from cpsmon.engine.state import FleetState
from cpsmon.engine.wording import listing
from cpsmon.errors import Rejected
from cpsmon.ingest.intake import Intake
from cpsmon.outputs.views import HISTORY, FleetView, Moment
from cpsmon.store.store import Store

log = logging.getLogger(__name__)

_SECONDS_BETWEEN_LOGS = 60.0  # for one reason of rejection
_MOST_TICKS_AT_ONCE = 200  # so that a backlog does not hold the lock for long
_STATE = TypeAdapter(FleetState)
_COUNTS = TypeAdapter(dict[str, int])
_SEEN = TypeAdapter(tuple[int, float])  # a subsystem's rows, and when the last arrived


class Watch:
    def __init__(
        self, name: str, config: FleetConfig, limits: Limits, store: Store, now: float
    ) -> None:
        self.name, self._store = name, store
        self._scope, self._intake_scope = f"fleet/{name}", f"intake/{name}"
        self._seen_scope, self._held_scope = f"seen/{name}", f"held/{name}"
        saved = store.state(self._scope)
        state = _STATE.validate_json(saved.get("memory", b"{}"))
        self.fleet = Fleet(name, config, limits, store.journal, now, state, last_checkpoint(saved))
        self.fleet.rejected.update(_COUNTS.validate_json(saved.get("rejected", b"{}")))
        self.fleet.restore(store.rows(name))
        seen = store.state(self._seen_scope)
        for subsystem, count in seen.items():
            self.fleet.restore_count(subsystem, *_SEEN.validate_json(count))
        self._counted = set(seen)
        self.fleet.predictions.restore(store.state(self._held_scope))
        self.fleet.reconfigure(config, limits, now)  # the target may have changed meanwhile
        self._checkpoints = Checkpoints(self.fleet, store, self._scope)
        self.intake = Intake(config, limits, store.state(self._intake_scope))

        self._history: deque[Moment] = deque(maxlen=HISTORY)
        self._cycles = self._failed_cycles = 0
        self._cycle_seconds: float | None = None
        self._cycle_problem: str | None = None
        self._logged: dict[str, float] = {}
        self._rejections_saved = self.fleet.rejected.total()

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
        fleet, store, monitor = self.fleet, self._store, self.fleet.monitor
        for alert in fleet.take_alerts():
            store.add_alert(alert)
            level = logging.WARNING if alert.status == "firing" else logging.INFO
            log.log(
                level, "%s: %s alert %s: %s", self.name, alert.kind, alert.status, alert.summary
            )
        while monitor.closed:
            store.add_incident(monitor.closed.pop(0))
        if monitor.has_news:
            self.stage_state()
        self._checkpoints.stage(monitor.has_news)
        monitor.has_news = False
        for key, value in self.intake.take_changes().items():
            store.put(self._intake_scope, key, value)
        for key, value in fleet.predictions.take_changes().items():
            store.put(self._held_scope, key, value)
        while fleet.counted_only:
            self._stage_count(fleet.counted_only.pop())
        if (rejections := fleet.rejected.total()) != self._rejections_saved:
            store.put(self._scope, "rejected", orjson.dumps(fleet.rejected))
            self._rejections_saved = rejections

    def stage_state(self) -> None:
        """To be called after a change to the fleet's state, or a reset."""
        self._store.put(self._scope, "memory", _STATE.dump_json(self.fleet.state))
        subsystems = self.fleet.subsystems.by_name
        emptied = [name for name, subsystem in subsystems.items() if not subsystem.window]
        for name in (*emptied, *(self._counted - subsystems.keys())):
            self._stage_count(name)

    def _stage_count(self, name: str) -> None:
        """A stored row carries its subsystem's count. This is for where there is no such row."""
        if subsystem := self.fleet.subsystems.by_name.get(name):
            count = orjson.dumps((subsystem.rows_seen, subsystem.pauses.heard))
            self._store.put(self._seen_scope, name, count)
            self._counted.add(name)
        else:
            self._store.put(self._seen_scope, name, None)
            self._counted.discard(name)

    def conclude(
        self, frozen: Frozen, findings: Findings, seconds: float, wall_time: float
    ) -> None:
        before = self.fleet.report
        self.fleet.conclude(frozen, findings, wall_time)
        self.stage_state()
        self._history.append(Moment.of(self.fleet.report))
        self._cycles += 1
        self._cycle_problem = None
        if frozen.findings is None:
            self._cycle_seconds = seconds
        self._log_news(before, self.fleet.report)

    def cycle_failed(self, problem: str) -> None:
        self._failed_cycles += 1
        self._cycle_problem = problem
        log.error("%s: the cycle failed, and the last report stands: %s", self.name, problem)

    def incidents(self) -> list[Incident]:
        monitor = self.fleet.monitor
        found = (*self._store.incidents(self.name), *monitor.closed, *monitor.open_incidents())
        return sorted(found, key=lambda incident: incident.number)

    def view(self) -> FleetView:
        fleet, subsystems = self.fleet, self.fleet.subsystems.by_name
        fleet.predictions.flush()
        return FleetView(
            report=fleet.report,
            history=tuple(self._history),
            retrain_every=fleet.config.retrain_every,
            rows_seen={name: subsystem.rows_seen for name, subsystem in subsystems.items()},
            window_rows={name: len(subsystem.window) for name, subsystem in subsystems.items()},
            predictions={name: dict(counts) for name, counts in fleet.predictions.counts.items()},
            rejected={"malformed": 0, **fleet.rejected},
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
        if after.waiting != before.waiting:
            log.info("%s: %s", self.name, after.waiting or "comparing the subsystems")
        for warning in after.warnings:
            if warning not in before.warnings:
                log.warning("%s: %s", self.name, warning)
