"""Takes an operator's orders and carries them out.

Invariants: only the daemon's user and root can connect. An order is in the store before it is
confirmed.
"""

import logging
import socket
import threading
import time
from collections.abc import Callable, Iterator
from contextlib import closing, contextmanager, suppress
from pathlib import Path

import orjson
from pydantic import TypeAdapter, ValidationError

from cpsmon.daemon.core import Core
from cpsmon.daemon.orders import SOCKET_NAME, Order, Reply, fleet_with, socket_address
from cpsmon.daemon.watch import Watch
from cpsmon.engine.fleet import Fleet
from cpsmon.engine.report import iso_time
from cpsmon.errors import InputError, suggestion

log = logging.getLogger(__name__)

_LONGEST_ORDER = 2**16  # bytes
_LONGEST_WAIT = 10.0  # seconds, for an order to arrive and again for a report to show it
_ORDER = TypeAdapter(Order)


class Control:
    def __init__(self, core: Core, cycle_now: Callable[[], None]) -> None:
        self._core, self._cycle_now = core, cycle_now

    @contextmanager
    def listening(self, state_dir: Path) -> Iterator[None]:
        """The caller has locked `state_dir`, so a socket found there is a dead daemon's."""
        path = state_dir / SOCKET_NAME
        with socket.socket(socket.AF_UNIX) as listener:
            try:
                path.unlink(missing_ok=True)
                with socket_address(state_dir) as address:
                    listener.bind(address)
                path.chmod(0o600)  # nobody can connect before `listen`
                listener.listen()
                threading.Thread(target=self._accept, args=[listener], daemon=True).start()
            except OSError as error:  # some shared folders hold no sockets; watching matters more
                log.error("cannot make %s, so mute and its like will not work: %s", path, error)
            try:
                yield
            finally:
                with suppress(OSError):
                    path.unlink()
                    listener.shutdown(socket.SHUT_RDWR)

    def _accept(self, listener: socket.socket) -> None:
        while listener.fileno() >= 0:
            try:
                connection, _ = listener.accept()
            except OSError:  # closing, or out of descriptors for now
                time.sleep(0.1)
            else:
                threading.Thread(target=self._answer, args=[connection], daemon=True).start()

    def _answer(self, connection: socket.socket) -> None:
        connection.settimeout(_LONGEST_WAIT)
        with suppress(OSError), connection, closing(connection.makefile("rb")) as lines:
            try:
                reply = self._obey(_ORDER.validate_json(lines.readline(_LONGEST_ORDER)))
            except ValidationError:
                reply = Reply("failed", "the daemon does not know this order; is it older?")
            except InputError as error:
                reply = Reply("wrong", str(error))
            connection.sendall(orjson.dumps(reply) + b"\n")

    def _obey(self, order: Order) -> Reply:
        with self._core.changing():
            if problem := self._core.store_problem:
                return Reply("failed", f"nothing was changed: {problem}")
            watch = self._watch_of(order)
            done = f"{watch.name}: subsystem {order.subsystem} {_apply(order, watch.fleet)}"
            watch.stage_state()
        log.info("%s, by an operator's order", done)
        if problem := self._core.store_problem:
            return Reply("failed", f"{done}, but a restart would undo that: {problem}")
        shown = threading.Event()
        threading.Thread(target=self._show, args=[watch.fleet, shown], daemon=True).start()
        if not shown.wait(_LONGEST_WAIT):
            done += "; reports show it after the next cycle"
        return Reply("done", done)

    def _watch_of(self, order: Order) -> Watch:
        watches, name = self._core.watches, order.subsystem
        if order.fleet is not None:
            if order.fleet not in watches:
                hint = suggestion(order.fleet, watches)
                raise InputError(f"there is no fleet {order.fleet!r}{hint}")
            watches = {order.fleet: watches[order.fleet]}
        known = {
            fleet: {*w.fleet.subsystems.by_name, *w.fleet.state.muted, *w.fleet.state.excluded}
            for fleet, w in watches.items()
        }
        return watches[fleet_with(name, known)]

    def _show(self, fleet: Fleet, shown: threading.Event) -> None:
        """Two cycles, since one may have begun before the order. With no new rows they are free."""
        for _ in range(2):
            deadline = time.monotonic() + self._core.config.cycle_timeout
            with self._core.lock:
                before = fleet.state.cycle
            self._cycle_now()
            while fleet.state.cycle == before:
                if time.monotonic() > deadline:
                    return
                time.sleep(0.02)
            time.sleep(0.05)  # the scheduler skips a cycle while it is still winding up the last
        shown.set()


def _apply(order: Order, fleet: Fleet) -> str:
    """Returns what is now true of the subsystem."""
    state, name = fleet.state, order.subsystem
    others = [excluded for excluded in state.excluded if excluded != name]
    match order.action:
        case "mute":
            state.muted[name] = time.time() + order.seconds
            return f"is muted until {iso_time(state.muted[name])[:19]}Z"
        case "exclude":
            fleet.exclude(name, time.time())
            return "is excluded"
        case "include":
            state.excluded = others
            state.muted.pop(name, None)
            return "is neither muted nor excluded"
        case "reset":
            if name in fleet.subsystems.by_name:
                fleet.reset(name, time.time())
            return "has an empty window, and warms up anew"
