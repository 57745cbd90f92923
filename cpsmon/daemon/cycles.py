"""Each fleet's cycles, on APScheduler's timetable."""

import logging
import os
import time
from datetime import UTC, datetime

from apscheduler.executors.pool import ThreadPoolExecutor
from apscheduler.schedulers.background import BackgroundScheduler
from apscheduler.triggers.interval import IntervalTrigger

from cpsmon.daemon.core import Core
from cpsmon.daemon.startup import settle_memory
from cpsmon.daemon.watch import Watch
from cpsmon.daemon.workers import CycleFailed, Workers

log = logging.getLogger(__name__)


class _Every(IntervalTrigger):  # type: ignore[misc]
    """An interval that skips the times it has missed.

    APScheduler's own trigger lists them all, which is billions when a clock is set from 1970.
    """

    def get_next_fire_time(self, previous_fire_time: datetime | None, now: datetime) -> datetime:
        due: datetime = (previous_fire_time or now) + self.interval
        return due if due > now else now + self.interval


class Cycles:
    def __init__(self, core: Core, workers: Workers) -> None:
        self.last_beat = time.monotonic()
        self._core, self._workers = core, workers
        self._stopping = False
        self._timetables = 0
        self._scheduler = BackgroundScheduler(
            timezone=UTC,
            # There are at least two threads, so that a hanging cycle holds up no other fleet.
            executors={
                "default": ThreadPoolExecutor(min(4, max(2, os.cpu_count() or 1))),
                "beat": ThreadPoolExecutor(1),
            },
            job_defaults={"coalesce": True, "max_instances": 1, "misfire_grace_time": None},
        )

    def start(self) -> None:
        self.reschedule()
        self._scheduler.start()

    def reschedule(self) -> None:
        """Start every fleet's timetable afresh, with a cycle now."""
        scheduler, now = self._scheduler, datetime.now(UTC)
        self._timetables += 1
        scheduler.remove_all_jobs()
        scheduler.add_job(self._beat, _Every(seconds=1, timezone=UTC), executor="beat")
        for name, fleet in self._core.config.fleets.items():
            every = _Every(seconds=fleet.retrain_every, timezone=UTC)
            scheduler.add_job(self._run, every, [name], id=name, next_run_time=now)

    def stop(self) -> None:
        self._stopping = True
        if self._scheduler.running:
            self._scheduler.shutdown(wait=False)

    def _beat(self) -> None:
        self.last_beat = time.monotonic()

    def _run(self, name: str) -> None:
        """Run the fleet's cycle, and run it again if `reschedule` was called meanwhile.

        The scheduler itself skips the cycle that `reschedule` asks for while another is running.
        """
        while not self._stopping and (watch := self._core.watches.get(name)):
            timetable = self._timetables
            try:
                self._cycle(watch)
            except Exception as error:
                if not self._stopping:
                    with self._core.lock:
                        known = isinstance(error, CycleFailed)
                        watch.cycle_failed(str(error) if known else repr(error))
            if timetable == self._timetables:
                return

    def _cycle(self, watch: Watch) -> None:
        core, started = self._core, time.monotonic()
        with core.lock:
            frozen = watch.freeze(core.clock.now(), time.time())
        findings = frozen.findings or self._workers.analyse(frozen.snapshot, core.config)
        if findings.predictor:
            settle_memory()
        with core.changing():
            # Findings under old settings are dropped, since the reload has asked for a new cycle.
            same = watch.fleet.config == frozen.snapshot.config
            if same and core.watches.get(watch.name) is watch and not self._stopping:
                watch.conclude(frozen, findings, time.monotonic() - started, time.time())
