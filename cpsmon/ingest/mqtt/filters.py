"""Topic filters that do not overlap, since a broker may send a message once for each it matches."""

from collections.abc import Iterable
from itertools import zip_longest

from cpsmon.config.patterns import split_share


def without_overlaps(filters: Iterable[str]) -> frozenset[str]:
    """Merge overlapping filters, so that each topic that `filters` match fits exactly one.

    >>> sorted(without_overlaps(["a/+/x", "a/b/+", "a/b/c/d", "c/#", "c/d"]))
    ['a/+/+', 'a/b/c/d', 'c/#']
    """
    waiting, apart = sorted(filters), set[str]()
    while waiting:
        candidate = waiting.pop()
        for other in sorted(apart):
            if joined := _joined(candidate, other):
                apart.remove(other)
                waiting.append(joined)
                break
        else:
            apart.add(candidate)
    return frozenset(apart)


def overlap(first: str, second: str) -> bool:
    return _joined(first, second) is not None


def _joined(first: str, second: str) -> str | None:
    """The narrowest filter that covers both, if some topic matches both.

    It is a shared subscription only if both are shared with one group.
    """
    (share, first), (other_share, second) = split_share(first), split_share(second)
    share = share if share == other_share else ""
    if first.startswith("$") != second.startswith("$"):  # no wildcard matches a leading $
        return None
    levels: list[str] = []
    for one, other in zip_longest(first.split("/"), second.split("/")):
        if "#" in (one, other):
            return share + "/".join([*levels, "#"])
        if None in (one, other) or (one != other and "+" not in (one, other)):
            return None
        levels.append(one if one == other else "+")
    return share + "/".join(levels)
