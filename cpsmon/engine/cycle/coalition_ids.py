"""Ids that follow a coalition from cycle to cycle while most of its members stay."""

from collections import Counter
from collections.abc import Mapping, Sequence
from itertools import count

Members = tuple[str, ...]


def identify(coalitions: Sequence[Members], before: Mapping[int, Members]) -> dict[int, Members]:
    """The coalitions by id, in their given order.

    >>> identify([("a", "b", "d"), ("c",)], {1: ("x", "y"), 2: ("a", "b", "c", "d")})
    {2: ('a', 'b', 'd'), 3: ('c',)}
    """
    ids_of: dict[str, list[int]] = {}
    for old_id, members in before.items():
        for name in members:
            ids_of.setdefault(name, []).append(old_id)
    matches = []
    for index, members in enumerate(coalitions):
        for old_id, shared in Counter(i for name in members for i in ids_of.get(name, ())).items():
            if 2 * shared > min(len(members), len(before[old_id])):
                likeness = shared / (len(members) + len(before[old_id]) - shared)
                matches.append((-likeness, old_id, index))
    ids: dict[int, int] = {}
    taken: set[int] = set()
    for _, old_id, index in sorted(matches):
        if index not in ids and old_id not in taken:
            ids[index] = old_id
            taken.add(old_id)
    # Ids become metric labels, so they are reused to keep their number small. An id is never given
    # to another coalition in the very next cycle.
    free = (number for number in count(1) if number not in before)
    return {ids.get(index) or next(free): members for index, members in enumerate(coalitions)}
