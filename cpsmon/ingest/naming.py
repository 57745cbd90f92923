"""Which part of a name stands for the subsystem, in topics, tags and the titles of columns.

Each way to cut the names is scored by one test: true subsystems have the same fields as one
another, with similar values in them.
"""

import math
import re
from collections import Counter, defaultdict
from collections.abc import Iterable, Iterator, Mapping, Sequence
from itertools import takewhile
from statistics import median
from typing import NamedTuple

from cpsmon.analysis.evidence import FEWEST_SUBSYSTEMS
from cpsmon.config.patterns import FIELD, SUBSYSTEM, TextPattern

Levels = Mapping[tuple[str, str], float]  # a typical reading, by subsystem and field

_SEPARATORS = ("/", "|", ".", ":", "() ", "[] ", "_", "-", " ")  # brackets go with a space
_MOST_PATTERNS = 60  # only the commonest patterns are tried on all names
_NAMES_FOR_IDEAS = 2000
_LEAST_AGREEMENT = 0.3  # below this, names without numbers are more likely those of signals
_MOST_CHANNELS = 4  # so few numbered parts of each device are its inputs, and no subsystems
CLEARLY_BETTER = 1.15  # a less obvious reading must score this many times as high to be preferred


class Likeness(NamedTuple):
    score: float  # about the number of series that agree with their peers'
    members: frozenset[str]  # without a weather station, a total or a gateway's own figures


class Reading(NamedTuple):
    """One way to read a set of names."""

    pattern: str
    score: float
    members: frozenset[str]


def likeness(levels: Levels) -> Likeness:
    """How much these subsystems look like one fleet, and which of them belong to it."""
    own: dict[str, dict[str, float]] = defaultdict(dict)
    for (subsystem, field), level in levels.items():
        own[subsystem][field] = level
    holders = Counter(field for _, field in levels)
    if max(holders.values(), default=0) < 2:
        return Likeness(0, frozenset(own))
    # The most typical subsystem shares many fields with others, and has few that it does not share.
    usual = max(own.values(), key=lambda fields: sum(holders[f] - 1.5 for f in fields)).keys()
    overlap = {name: len(usual & f.keys()) / len(usual | f.keys()) for name, f in own.items()}
    core = [name for name in own if overlap[name] > 0.5]
    typical = {field: median(own[n][field] for n in core if field in own[n]) for field in usual}
    [(form, count)] = Counter(map(_form, core)).most_common(1)

    def belongs(name: str) -> bool:
        if count > 1 and _form(name) == form:
            return overlap[name] > 0
        sizes = [abs(own[name][f]) > 2 * abs(typical[f]) > 0 for f in usual & own[name].keys()]
        return overlap[name] > 0.5 and not (2 * count > len(core) > 2 and all(sizes))

    members = list(filter(belongs, own))
    score, compared = 0.0, 0
    for field, level in typical.items():
        agreeing = [overlap[n] * _ratio(own[n][field], level) for n in members if field in own[n]]
        if len(agreeing) > 1:  # one of them is the median itself, which proves nothing
            score += (sum(agreeing) - max(agreeing)) * len(agreeing) / (len(agreeing) - 1)
            compared += len(agreeing)
    # Numbered names, such as pump-1 and pump-2, show a fleet even when the values do not, as at
    # night. Other names count for less, and for nothing unless their values agree.
    if not ("#" in form and 2 * count > len(members)):
        score *= 0.8 * (score > _LEAST_AGREEMENT * compared)
    score *= 1 if len(members) >= FEWEST_SUBSYSTEMS else 0.7
    return Likeness(score * (1 + 0.1 * math.log(len(members))), frozenset(members))


def _form(name: str) -> str:
    """
    >>> _form("pump-12"), _form("plug-a0b1c2")
    ('pump-#', 'plug-#')
    """
    return re.sub(r"(?=[a-f]*\d)[\da-f]{6,}|\d+", "#", name[:200].lower())


def _ratio(first: float, second: float) -> float:
    if first == second:
        return 1.0
    low, high = sorted((abs(first), abs(second)))
    return low / high if first * second > 0 else 0.0


def readings_of(
    levels: Mapping[str, float],
) -> list[Reading]:
    """The patterns that make a fleet of these names, the best first.

    >>> names = {f"pump_{n}_{f}": size for n in "123" for f, size in [("rpm", 900), ("A", 4)]}
    >>> readings_of(names)[0].pattern
    'pump_{subsystem}_{field}'
    """
    some = list(levels)[:: len(levels) // _NAMES_FOR_IDEAS + 1]
    present = [mark for mark in _SEPARATORS if any(mark[0] in name for name in some)]
    found: dict[str, Reading] = {}
    best = 0.0
    # A name is cut at one kind of mark if that will do, so that pump-1 stays whole.
    for marks in (*present, *["".join(present)] * (len(present) > 1)):
        ideas = Counter(idea for name in some for idea in set(_ideas(name, marks)))
        ranked = sorted(ideas, key=lambda idea: (-ideas[idea], len(idea), idea))[:_MOST_PATTERNS]
        new = [_tried(idea, levels) for idea in ranked if ideas[idea] > 1 and idea not in found]
        if (score := max((each.score for each in new), default=0)) > CLEARLY_BETTER * best:
            best = score
        found |= {each.pattern: each for each in new if each.score <= best}
    return sorted((each for each in found.values() if each.score), key=lambda each: -each.score)


def _ideas(name: str, marks: str) -> Iterator[str]:
    if re.search(r"[{}*]", name):
        return
    pieces = re.split(f"([{re.escape(marks)}]+)", name[:200])  # words, with marks between them
    for at in range(0, len(pieces) - 2, 2):
        head, mark = "".join(pieces[:at]), pieces[at + 1]
        yield f"{head}{SUBSYSTEM}{mark}{FIELD}"
        yield f"{head}{FIELD}{mark}{SUBSYSTEM}{''.join(pieces[at + 3 :])}"
        for inner in (at + 2, at + 4):  # a name in two parts, as in north/pump/7
            if inner + 2 < len(pieces):
                between = "".join(pieces[at + 1 : inner])
                yield f"{head}{SUBSYSTEM}{between}{SUBSYSTEM}{pieces[inner + 1]}{FIELD}"


def _tried(text: str, levels: Mapping[str, float]) -> Reading:
    pattern = TextPattern(text)
    parts = {name: found for name in levels if (found := pattern.parts(name)) and all(found)}
    series = {}
    for name, found in parts.items():
        subsystem, field = pattern.names_in(found)
        if subsystem and "/" not in subsystem:
            series[subsystem, field or ""] = levels[name]
    score, members = likeness(series)
    if pattern.placeholders.count(SUBSYSTEM) < 2:
        return Reading(text, score, members)
    pairs = {(outer, inner) for outer, inner, _ in parts.values() if f"{outer}.{inner}" in members}
    outers, inners = {outer for outer, _ in pairs}, {inner for _, inner in pairs}
    numbered = all(inner.isdecimal() and len(inner) == 1 for inner in inners)
    channels = numbered and len(inners) <= _MOST_CHANNELS and len(outers) >= FEWEST_SUBSYSTEMS
    if min(len(outers), len(inners)) < 2 or channels:
        return Reading(text, 0, members)
    if len(inners) == len(pairs) > len(outers):  # the inner part is enough
        return Reading(text.replace(SUBSYSTEM, "*", 1), score, frozenset(inners))
    return Reading(text, score, members)


def shared_start(sequences: Iterable[Sequence[str]]) -> list[str]:
    """The letters, or the levels, that all begin with."""
    places = takewhile(lambda each: len(set(each)) == 1, zip(*sequences, strict=False))
    return [each[0] for each in places]


def readings_of_titles(levels: Mapping[str, float]) -> list[Reading]:
    """As `readings_of`, with the patterns that only `split_names` can apply, and with a title
    that is a subsystem's name alone."""
    marks = [mark for mark in _SEPARATORS if len(mark) == 1 and any(mark in n for n in levels)]
    patterns = [f"{SUBSYSTEM}{m}{FIELD}" for m in marks] + [f"{FIELD}{m}{SUBSYSTEM}" for m in marks]
    found = readings_of(levels)
    for pattern in (*patterns, SUBSYSTEM):
        score, members = _judged(split_names(pattern, levels), levels)
        # Prefer this pattern to one that finds the same subsystems and scores no higher, because
        # this one leaves the fields their whole names.
        found = [each for each in found if each.members != members or each.score > score]
        found.append(Reading(pattern, score, members))
    return sorted((each for each in found if each.score), key=lambda each: -each.score)


def _judged(pairs: Mapping[str, tuple[str, str]], levels: Mapping[str, float]) -> Likeness:
    """The likeness, lowered for each word that all the subsystems' names start or end with.

    Such a word more likely belongs to the field's name, so the names were cut in the wrong place.
    """
    score, members = likeness({pair: levels[name] for name, pair in pairs.items()})
    words = [re.findall(r"[^\W_]+", name) for name in members]
    first, last = len(shared_start(words)), len(shared_start(own[::-1] for own in words))
    numbered = all(word.isdecimal() for own in words for word in own[first : len(own) - last])
    return Likeness(score * 0.8 ** max(first + last - numbered, 0), members)


def split_names(text: str, levels: Mapping[str, float]) -> dict[str, tuple[str, str]]:
    """The subsystem and the field of each name that fits the pattern.

    If the names hold its separator more than once, they are cut where that makes a fleet.

    >>> split_names("{subsystem}_{field}", {"roof_east_power": 5, "roof_west_power": 5})
    {'roof_east_power': ('roof_east', 'power'), 'roof_west_power': ('roof_west', 'power')}
    """
    pattern = TextPattern(text)
    matched = {name: names for name in levels if (names := pattern.match(name))}
    ways = [{name: (s or "", f or "") for name, (s, f) in matched.items()}]
    if sorted(pattern.placeholders) == [FIELD, SUBSYSTEM]:
        mark, step = pattern.followers[0], 1 if pattern.placeholders[0] == SUBSYSTEM else -1
        words = {name: mark.join(pair[::step]).split(mark) for name, pair in ways[0].items()}
        ways += (dict(_cut(words.items(), mark, at, step)) for at in (-1, 2, -2, 3, -3))
    scores = [_judged(way, levels).score for way in ways]
    scores[0] *= CLEARLY_BETTER
    return ways[scores.index(max(scores))]


def _cut(
    names: Iterable[tuple[str, list[str]]], mark: str, at: int, step: int
) -> Iterator[tuple[str, tuple[str, str]]]:
    for name, words in names:
        subsystem, field = [mark.join(words[:at]), mark.join(words[at:])][::step]
        if subsystem and field:
            yield name, (subsystem, field)
