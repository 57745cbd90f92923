"""Copying the store into one file, and putting such a file back.

Invariants: a backup appears under its name only when it is whole. A restore deletes nothing: the
store that it replaces is moved into a folder beside it.
"""

import os
import shutil
import sqlite3
import tempfile
from collections.abc import Iterator
from contextlib import closing, contextmanager
from pathlib import Path

from cpsmon.errors import InputError, ServiceError
from cpsmon.store.database import open_for_reading
from cpsmon.store.directory import (
    FILE_NAME,
    hand_to_the_owner,
    locked,
    set_aside,
    store_files,
    uses_a_log,
)


def back_up(directory: Path, backup: Path) -> None:
    """Copy the store as it was at one commit. This is safe beside a running daemon."""
    if backup.resolve() in (path.resolve() for path in store_files(directory)):
        raise InputError(f"{backup} is the store itself; give the backup another name")
    if backup.is_dir():
        raise InputError(f"{backup} is a folder; name a file in it")
    with closing(open_for_reading(directory)) as store, _copy_of(store, backup) as copy:
        copy.replace(backup)


def restore(backup: Path, directory: Path) -> Path | None:
    """Put a backup in place. Return the folder that now holds the former store, if any."""
    database = directory / FILE_NAME
    if not backup.is_file():
        raise InputError(f"there is no file {backup}")
    with locked(directory), tempfile.TemporaryDirectory(dir=directory) as scratch:
        with closing(_checked(backup, Path(scratch))) as whole, _copy_of(whole, database) as copy:
            former = set_aside(directory)
            copy.replace(database)
        hand_to_the_owner(directory)
    return former


def _checked(backup: Path, scratch: Path) -> sqlite3.Connection:
    """Open a copy of the backup, since SQLite would write files of its own beside the original."""
    copy, copied_log, _ = store_files(scratch)
    try:
        shutil.copyfile(backup, copy)
        # A store that was moved or copied whole has its newest commits in its log.
        if (log := Path(f"{backup}-wal")).exists() and uses_a_log(backup):
            shutil.copyfile(log, copied_log)
        return open_for_reading(scratch)
    except OSError as error:
        raise ServiceError(
            f"nothing was restored: cannot copy {backup}: {error.strerror}"
        ) from None
    except ServiceError as error:
        cause = str(error).partition("; ")[0].replace(str(copy), str(backup))
        raise InputError(f"nothing was restored: {cause}") from None


@contextmanager
def _copy_of(store: sqlite3.Connection, destination: Path) -> Iterator[Path]:
    """Yield a copy of the store beside `destination`. It is deleted unless it is renamed."""
    copy = None
    try:
        descriptor, name = tempfile.mkstemp(".partial", f"{destination.name}.", destination.parent)
        os.close(descriptor)
        with closing(sqlite3.connect(copy := Path(name))) as connection:
            connection.execute("PRAGMA fullfsync = ON")
            store.backup(connection)
            connection.execute("PRAGMA journal_mode = DELETE")  # so that it is one file
        yield copy
    except (OSError, sqlite3.Error) as error:
        cause = getattr(error, "strerror", error)
        raise ServiceError(f"cannot write {destination}: {cause}") from None
    finally:
        if copy:
            copy.unlink(missing_ok=True)
