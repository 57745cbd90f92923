"""Notifications to systemd, as in sd_notify(3). Without systemd, none are sent."""

import contextlib
import os
import socket
import time

from cpsmon.outputs.views import Health


class Systemd:
    def __init__(self) -> None:
        # The variables leave the environment, so that workers cannot speak for the service.
        address = os.environ.pop("NOTIFY_SOCKET", "")
        self._address = "\0" + address[1:] if address.startswith("@") else address
        watchdog_seconds = int(os.environ.pop("WATCHDOG_USEC", 0)) / 1e6
        self._interval = watchdog_seconds / 4 or float("inf")
        self._fed = time.monotonic()
        self._status = ""

    def ready(self) -> None:
        self._send("READY=1")

    def reloading(self) -> None:
        self._send(f"RELOADING=1\nMONOTONIC_USEC={time.monotonic_ns() // 1000}")

    def stopping(self) -> None:
        self._send("STOPPING=1\nSTATUS=stopping")

    def report(self, health: Health, all_well: str, note: str = "") -> None:
        """Update the status line, and feed the watchdog unless a thread has stalled.

        Other problems do not starve the watchdog, because a restart mends neither broker nor disk.
        """
        problems = "; ".join(filter(None, (health.threads, health.store, health.broker)))
        if (status := " ".join((problems or all_well).split()) + note) != self._status:
            self._status = status
            self._send(f"STATUS={status}")
        if health.threads is None and time.monotonic() - self._fed >= self._interval:
            self._fed = time.monotonic()
            self._send("WATCHDOG=1")

    def _send(self, message: str) -> None:
        if self._address:
            with (
                contextlib.suppress(OSError),
                socket.socket(socket.AF_UNIX, socket.SOCK_DGRAM) as s,
            ):
                s.settimeout(1)
                s.sendto(message.encode(errors="replace"), self._address)
