"""An operator's orders, and the Unix socket in `state_dir` that carries them.

A connection carries one line of JSON each way. Commands import this module, so it stays light.
"""

import os
import socket
import tempfile
from collections.abc import Collection, Iterator, Mapping
from contextlib import contextmanager
from dataclasses import dataclass
from pathlib import Path
from typing import Literal

from cpsmon.errors import InputError, suggestion

SOCKET_NAME = "control.sock"

_LONGEST_ADDRESS = 100  # bytes; the kernel allows 104 to 108


@dataclass(frozen=True)
class Reply:
    outcome: Literal["done", "wrong", "failed"]
    text: str


def fleet_with(subsystem: str, subsystems_by_fleet: Mapping[str, Collection[str]]) -> str:
    """The one fleet that has the subsystem."""
    fleets = [fleet for fleet, names in subsystems_by_fleet.items() if subsystem in names]
    if len(fleets) > 1:
        raise InputError(f"choose with --fleet: {', '.join(fleets)} have a subsystem {subsystem!r}")
    if not fleets:
        hint = suggestion(subsystem, (n for names in subsystems_by_fleet.values() for n in names))
        raise InputError(f"no subsystem {subsystem!r} in {', '.join(subsystems_by_fleet)}{hint}")
    return fleets[0]


@contextmanager
def socket_address(state_dir: Path) -> Iterator[str]:
    """An address to bind or connect to within the block, however long the directory's path is."""
    if len(os.fsencode(state_dir / SOCKET_NAME)) <= _LONGEST_ADDRESS:
        yield str(state_dir / SOCKET_NAME)
        return
    with tempfile.TemporaryDirectory() as folder:
        (shortcut := Path(folder, "state")).symlink_to(state_dir.absolute())
        yield str(shortcut / SOCKET_NAME)


@contextmanager
def connection_to(state_dir: Path, timeout: float) -> Iterator[socket.socket]:
    """Raises OSError if no daemon listens there."""
    if not hasattr(socket, "AF_UNIX"):
        raise InputError("this system has no Unix sockets; use the daemon's HTTP API or its page")
    with socket.socket(socket.AF_UNIX) as connection, socket_address(state_dir) as address:
        connection.settimeout(timeout)
        connection.connect(address)
        yield connection
