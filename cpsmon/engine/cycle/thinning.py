"""How much of each window a cycle reads.

A cycle copies its rows several times, so a very large fleet gives it an even sample of them. This
blunts consistency and coalitions only: the detectors that open incidents still see every row.
"""

from collections.abc import Mapping
from zlib import crc32

from cpsmon.engine.data.table import Rows, Table

MOST_TEACHERS = 50  # of a peer model

_MOST_WHOLE_WINDOWS = 1000
_MOST_ROWS = 1_000_000  # the total to aim for in a fleet with more windows than that
_FEWEST_ROWS = 100  # of a window


def by_hash(name: str) -> int:
    """A sort key for choosing some subsystems, so that the choice stays as others come and go."""
    return crc32(name.encode())


def copies(tables: Mapping[str, Table]) -> dict[str, Rows]:
    """Copy the windows for a cycle, and thin them if the fleet is very large.

    The windows that may teach a peer model stay whole. Twice as many are kept whole as are needed,
    because faulty subsystems do not teach.
    """
    if len(tables) <= _MOST_WHOLE_WINDOWS:
        return {name: table.rows() for name, table in tables.items()}
    whole = set(sorted(tables, key=by_hash)[: 2 * MOST_TEACHERS])
    most = max(_FEWEST_ROWS, _MOST_ROWS // len(tables))
    return {
        name: table.rows(every=1 if name in whole else -(-table.length // most))
        for name, table in tables.items()
    }
