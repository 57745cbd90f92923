"""Reading the store while no daemon runs, as after a backfill."""

import os
import time
from argparse import Namespace
from collections.abc import Iterator
from contextlib import closing, suppress
from pathlib import Path
from typing import TYPE_CHECKING

from cpsmon.cli.daemon_client import TIMEOUT, find_credentials, state_dir_of
from cpsmon.config.loader import choose_fleet, load_config
from cpsmon.daemon.orders import connection_to
from cpsmon.errors import InputError
from cpsmon.store.directory import FILE_NAME

if TYPE_CHECKING:
    from cpsmon.store.stored_fleet import StoredFleet


def idle_store(args: Namespace) -> Path | None:
    """The store's directory, if this user can read it and no daemon listens there."""
    if args.url or not os.access((directory := state_dir_of(args.config)) / FILE_NAME, os.R_OK):
        return None
    with suppress(OSError, InputError), connection_to(directory, TIMEOUT):
        return None
    return directory


def stored_fleets(args: Namespace, directory: Path) -> Iterator["StoredFleet"]:
    """Load every configured fleet, or only the one that --fleet names. Nothing is written."""
    from cpsmon.store.store import Store  # these load NumPy
    from cpsmon.store.stored_fleet import StoredFleet

    find_credentials(args.config)
    config, now = load_config(args.config), time.time()
    fleets = config.fleets if args.fleet is None else dict([choose_fleet(config, args.fleet)])
    with closing(Store(directory, writable=False)) as store:
        for name, fleet in fleets.items():
            with store.loading():
                stored = StoredFleet(name, fleet, config.limits, store, now)
            yield stored
