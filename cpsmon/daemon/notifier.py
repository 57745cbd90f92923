"""Carries the store's alerts to each receiver, on a thread of its own.

Invariants: an alert is crossed off in the store only after it has been sent, so it arrives at least
once. The alerts of one condition (one kind of alert for one subsystem) arrive in order. An alert
that keeps failing holds up no other condition. No lock is held while a receiver is waited for.
"""

import logging
import threading
import time
from collections.abc import Iterator, Sequence
from dataclasses import dataclass, replace
from math import inf

import orjson
from prometheus_client.core import CounterMetricFamily, GaugeMetricFamily, Metric
from prometheus_client.registry import Collector

from cpsmon.daemon.core import Core
from cpsmon.engine.report import Alert, iso_time
from cpsmon.outputs.notifications import Receiver, Undelivered

log = logging.getLogger(__name__)

_SCOPE = "notify"
_IDLE = 0.2  # seconds between looks for new alerts
_TRIES_A_TURN = 3
# Reminders have this id. They are not stored, but made anew for as long as they are due.
_NOT_STORED = 0


@dataclass(frozen=True)
class Patience:
    """How a failed alert is retried, in seconds. The pause doubles with each failure in a row."""

    first_pause: float = 1.0
    longest_pause: float = 60.0
    give_up_after: float = 3 * 86400.0  # outlasts a weekend


@dataclass
class _Parcel:
    alert: Alert
    failures: int = 0
    refusals: int = 0
    first_failure: float | None = None


class _Courier:
    def __init__(self, core: Core, receiver: Receiver, patience: Patience) -> None:
        """The caller holds the lock. A new receiver is not sent the alerts from before it came."""
        self.receiver, self.failures, self.stopped = receiver, 0, threading.Event()
        self._core, self._patience = core, patience
        self._problem: str | None = None
        history = dict(core.store.alerts_after(0))
        saved = orjson.loads(core.store.state(_SCOPE).get(receiver.key, b"{}"))
        self._cursor: int = saved.get("cursor", max(history, default=0))
        # The alerts up to the cursor that have not been sent yet, by id.
        self._unsent = {i: _Parcel(history[i]) for i in saved.get("unsent", ()) if i in history}
        # For each incident whose alert is to be repeated, when this receiver last heard of it.
        self._told: dict[str, float] = saved.get("told", {})
        self._save()
        threading.Thread(target=self._run, name="notify", daemon=True).start()

    def pending(self) -> dict[int, _Parcel]:
        """The caller holds the lock."""
        store = self._core.store
        if new := store.alerts_after(self._cursor):
            self._unsent |= {i: _Parcel(alert) for i, alert in new if self.receiver.wants(alert)}
            self._cursor = new[-1][0]
            while self._unsent and (oldest := next(iter(self._unsent))) < store.alerts[0][0]:
                self._give_up(oldest, "the history is full")
        return self._unsent

    def _run(self) -> None:
        pause = backoff = 0.0
        while not self.stopped.wait(pause):
            if (chosen := self._choose()) is None:
                pause, backoff = _IDLE, 0.0
            elif self._try(*chosen):
                pause = backoff = 0.0
            else:
                longer = 2 * backoff or self._patience.first_pause
                pause = backoff = min(longer, self._patience.longest_pause)

    def _choose(self) -> tuple[int, _Parcel] | None:
        """Choose the next alert to send, or a reminder if none is waiting.

        Only the oldest alert of each condition may go. Of those, the one that has failed the fewest
        turns goes first, so that it is not held up by a failing one. Age breaks a tie.
        """
        with self._core.lock:
            if self.stopped.is_set():  # a reload has dropped the receiver meanwhile
                return None
            heads = {
                (p.alert.fleet, p.alert.subsystem, p.alert.kind): (alert_id, p)
                for alert_id, p in reversed(self.pending().items())
            }
            if not heads and (reminder := self._reminder()):
                return _NOT_STORED, _Parcel(reminder)
        return min(
            heads.values(), key=lambda h: (h[1].failures // _TRIES_A_TURN, h[0]), default=None
        )

    def _reminder(self) -> Alert | None:
        """A critical alert that is due again. The caller holds the lock."""
        watches, now, wait = self._core.watches.values(), time.time(), self.receiver.repeats_after
        alerts = [a for w in watches for a in w.fleet.monitor.unattended() if wait(a) < inf]
        self._told = {str(a.incident): self._told.get(str(a.incident), now) for a in alerts}
        due = (alert for alert in alerts if now - self._told[str(alert.incident)] >= wait(alert))
        return next((replace(a, change="repeated", time=iso_time(int(now))) for a in due), None)

    def _try(self, alert_id: int, parcel: _Parcel) -> bool:
        try:
            self.receiver.send(parcel.alert)
        except Undelivered as failure:
            self._failed(alert_id, parcel, failure)
            return False
        with self._core.changing():
            self._unsent.pop(alert_id, None)
            if self.receiver.repeats_after(parcel.alert) < inf:
                self._told[str(parcel.alert.incident)] = time.time()
            self._save()
        if self._problem:
            log.info("%s takes notifications again", self.receiver.name)
            self._problem = None
        return True

    def _failed(self, alert_id: int, parcel: _Parcel, failure: Undelivered) -> None:
        self.failures += 1
        parcel.failures += 1
        parcel.refusals += failure.refused
        parcel.first_failure = parcel.first_failure or time.monotonic()
        if str(failure) != self._problem:
            self._problem = str(failure)
            log.warning("cannot notify %s, and will try again: %s", self.receiver.name, failure)
        hopeless = time.monotonic() - parcel.first_failure > self._patience.give_up_after
        if hopeless or parcel.refusals >= _TRIES_A_TURN:
            with self._core.changing():
                self._give_up(alert_id, str(failure))
                self._save()

    def _give_up(self, alert_id: int, cause: str) -> None:
        if parcel := self._unsent.pop(alert_id, None):
            name, summary = self.receiver.name, parcel.alert.summary
            log.error("gave up notifying %s (%s) that %s", name, cause, summary)

    def _save(self) -> None:
        if not self.stopped.is_set():
            state = {"cursor": self._cursor, "unsent": list(self._unsent), "told": self._told}
            self._core.store.put(_SCOPE, self.receiver.key, orjson.dumps(state))


class Notifier(Collector):
    def __init__(self, core: Core, patience: Patience | None = None) -> None:
        self._core, self._patience = core, patience or Patience()
        self._couriers: dict[str, _Courier] = {}

    def configure(self, receivers: Sequence[Receiver]) -> None:
        """Set the receivers. One whose URL has not changed keeps its pending alerts."""
        core, wanted = self._core, {receiver.key: receiver for receiver in receivers}
        with core.changing():
            for key in self._couriers.keys() - wanted:
                courier = self._couriers.pop(key)
                courier.stopped.set()
                if unsent := len(courier.pending()):
                    log.warning("%s is gone, with %d alerts unsent", courier.receiver.name, unsent)
            for key in core.store.state(_SCOPE).keys() - wanted:
                core.store.put(_SCOPE, key, None)
            for key, receiver in wanted.items():
                if key not in self._couriers:
                    self._couriers[key] = _Courier(core, receiver, self._patience)
                # The receiver is replaced because its name depends on its place in the list.
                self._couriers[key].receiver = receiver

    def stop(self) -> None:
        """Stop sending. An alert that is still on its way is sent again after the next start."""
        for courier in self._couriers.values():
            courier.stopped.set()

    def collect(self) -> Iterator[Metric]:
        pending = GaugeMetricFamily(
            "cpsmon_notifications_pending", "Alerts that wait to be sent.", labels=["receiver"]
        )
        failures = CounterMetricFamily(
            "cpsmon_notification_failures_total", "Failed attempts to send.", labels=["receiver"]
        )
        with self._core.lock:
            for courier in self._couriers.values():
                pending.add_metric([courier.receiver.name], len(courier.pending()))
                failures.add_metric([courier.receiver.name], courier.failures)
        yield from (pending, failures)
