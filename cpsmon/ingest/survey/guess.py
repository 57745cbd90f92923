"""From messages to a configuration that reads them. Each guess is checked by playing them."""

import re
from collections import defaultdict
from collections.abc import Iterable, Sequence
from datetime import UTC
from typing import Any, NamedTuple

from pydantic import ValidationError

from cpsmon.analysis.data.values import label, reading
from cpsmon.config.limits import Limits
from cpsmon.config.patterns import FIELD, SUBSYSTEM
from cpsmon.config.source import KEY, SourceConfig
from cpsmon.engine.data.rows import Row
from cpsmon.errors import InputError, Rejected, suggestion
from cpsmon.ingest.survey.messages import Message, play
from cpsmon.ingest.survey.shapes import Shape, shape_of
from cpsmon.ingest.times import parse_time

_TIME_NAME = re.compile(r"time|date|epoch|(^|[._])(t|ts)$", re.IGNORECASE)
_SUBSYSTEM_NAME = re.compile(
    r"(^|[._])((subsystem|device|asset|machine|equipment|station|inverter|pump|unit|serial|host)"
    r"_?(id|name)?|id|name|sn)$",
    re.IGNORECASE,
)
_TARGET_NAME = re.compile(r"target|label|class|result|fault|alarm|state|status", re.IGNORECASE)
_RECENT = 946_684_800, 4_102_444_800  # the years 2000 to 2100


class Guess(NamedTuple):
    keys: dict[str, Any]  # of the fleet
    messages: list[Message]  # those that it reads
    rows: list[Row]


def guess_source(messages: Sequence[Message], limits: Limits, target: str | None) -> Guess:
    """For the kind of message that holds `target`, or else that gives the most readings."""
    guesses, problems = [], []
    for shapes in _kinds(filter(None, (shape_of(message, limits) for message in messages))):
        keys = _keys(shapes)
        played = [shape.message._replace(retained=False) for shape in shapes]
        rows, rejected = _try(keys, played, limits)
        problems += rejected
        guesses += [Guess(keys, played, rows)] if rows else []
    if not guesses:
        raise InputError(_why_no_rows(problems))
    fields = {name for guess in guesses for row in guess.rows for name in row.values}
    if target is not None and target not in fields:
        raise InputError(f"no message has a field {target!r}{suggestion(target, fields)}")
    best = max(
        (g for g in guesses if target is None or any(target in row.values for row in g.rows)),
        key=lambda guess: sum(len(row.values) - 1 for row in guess.rows),
    )
    return best._replace(keys=best.keys | {"target": target or _likely_target(best.rows)})


def _why_no_rows(problems: list[Rejected]) -> str:
    if any(problem.reason == "no_birth" for problem in problems):
        return "only a Sparkplug birth names these metrics; listen while an edge node connects"
    return "no message has a shape that gives rows" + (f": {problems[0]}" if problems else "")


def _try(
    keys: dict[str, Any], messages: list[Message], limits: Limits
) -> tuple[list[Row], list[Rejected]]:
    try:
        source = SourceConfig.model_validate(keys | {"target": "\0"})
    except ValidationError:
        return [], []
    if source.sends_single_fields:  # the target is not known yet
        source = source.model_copy(update={"sample": "change"})
    results = [result for _, results in play(source, limits, messages) for result in results]
    return (
        [result for result in results if isinstance(result, Row)],
        [result for result in results if isinstance(result, Rejected)],
    )


def _kinds(shapes: Iterable[Shape]) -> list[list[Shape]]:
    """Messages of one shape, on topics of one depth, with mostly the same fields."""
    groups: dict[object, list[tuple[set[str], list[Shape]]]] = defaultdict(list)
    for shape in shapes:
        depth = 0 if shape.keys.get("format") == "sparkplug" else shape.message.topic.count("/")
        keys = {key: value for key, value in shape.keys.items() if key != "quality"}
        kinds = groups[depth, shape.field_in_topic, *keys.items()]
        names = {name for record in shape.records for name in record}
        for known, kind in kinds[:100]:
            if 2 * len(known & names) >= min(len(known), len(names)):
                known |= names
                kind.append(shape)
                break
        else:
            kinds.append((names, [shape]))
    return [kind for kinds in groups.values() for _, kind in kinds[:100]]


def _keys(shapes: list[Shape]) -> dict[str, Any]:
    keys: dict[str, Any] = {key: value for shape in shapes for key, value in shape.keys.items()}
    topics = sorted({tuple(shape.message.topic.split("/")) for shape in shapes})
    kind = keys.get("format")
    if kind == "sparkplug":
        return {"topic": _sparkplug_topic(topics)}
    records = [record for shape in shapes for record in shape.records]
    if kind is None and (time := _time_field(records)):
        keys["time"] = time
    field = shapes[0].field_in_topic
    levels = _pattern([topic[:-1] if field else topic for topic in topics])
    if SUBSYSTEM in levels:
        if keys.get("subsystem") == KEY and kind is None:  # parts of one row after all
            del keys["subsystem"], keys["records"]
    elif "subsystem" not in keys and kind != "opcua":
        tag = "id" if kind == "kepware" else keys.get("tag")
        others = [name for name in _common(records) if name not in keys.values() and name != tag]
        if "value" in keys:  # beside a value, a unit is that of the measurement
            others = [name for name in others if not name.lower().endswith(("unit", "units"))]
        if pattern := _tag_pattern({str(record.get(tag)) for record in records} if tag else set()):
            keys["tag_pattern"] = pattern
        elif kind != "kepware" and (name := _subsystem_field(records, others)):
            keys["subsystem"] = name
        elif levels:  # only one subsystem has spoken, and its name most likely has a number
            numbered = [place for place, level in enumerate(levels) if re.search(r"\d", level)]
            levels[(numbered or [min(1, len(levels) - 1)])[-1]] = SUBSYSTEM
    return {"topic": "/".join(levels + [FIELD] * field)} | keys


def _pattern(paths: Sequence[Sequence[str]], anything: str = "+") -> list[str]:
    """The levels that all paths share, and the fewest placeholders that tell the paths apart."""
    columns = [set(column) for column in zip(*paths, strict=True)]
    enough = [place for place, seen in enumerate(columns) if len(seen) == len(set(paths)) > 1]
    levels = []
    for place, seen in enumerate(columns):
        if len(seen) > 1:
            levels.append(SUBSYSTEM if not enough or place == enough[-1] else anything)
        else:
            levels.append(anything if re.search("[{}]", text := seen.pop()) else text)
    return levels


def _sparkplug_topic(topics: list[tuple[str, ...]]) -> str:
    devices: list[tuple[str, ...]] = [topic for topic in topics if len(topic) == 5]
    senders = devices or [topic for topic in topics if len(topic) == 4]
    # New groups aside, any node and any device may join later.
    group, *rest = _pattern([(topic[1], *topic[3:]) for topic in senders]) or ["+", "+"]
    node = [SUBSYSTEM if rest[0] == SUBSYSTEM else "+"] * bool(devices)
    return "/".join(["spBv1.0", group, "+", *node, SUBSYSTEM])


def _tag_pattern(tags: set[str]) -> str | None:
    for separator in "./":
        paths = [tuple(tag.split(separator)) for tag in sorted(tags)]
        depth = min(map(len, paths), default=0) - 1
        if depth > 0:
            levels = _pattern([path[:depth] for path in paths], anything="*")
            if SUBSYSTEM not in levels:
                levels[-1] = SUBSYSTEM
            return separator.join([*levels, FIELD])
    return None


def _common(records: list[dict[str, Any]]) -> list[str]:
    """The fields that nearly all records have."""
    names = dict.fromkeys(name for record in records[:100] for name in record)
    return [name for name in names if sum(name in r for r in records) > 0.7 * len(records)]


def _time_field(records: list[dict[str, Any]]) -> str | None:
    def is_time(name: str, value: Any) -> bool:
        plausible = _RECENT[0] < (parse_time(value, UTC) or 0) < _RECENT[1]
        return plausible and bool(_TIME_NAME.search(name) or isinstance(reading(value), str))

    times = [
        name
        for name in _common(records)
        if 2 * sum(is_time(name, record.get(name)) for record in records) > len(records)
    ]
    # A time of commissioning or of the last start stands still.
    return max(times, key=lambda name: len(_distinct(records, name)), default=None)


def _subsystem_field(records: list[dict[str, Any]], names: list[str]) -> str | None:
    named = [name for name in names if _SUBSYSTEM_NAME.search(name)]
    texts = [name for name in names if isinstance(reading(records[0].get(name)), str)]
    counts = {name: len(_distinct(records, name)) for name in (*named, *texts)}
    recurring = [name for name, count in counts.items() if 1 < count <= len(records) / 2]
    ranked = [name for name in named if name in recurring] + named
    ranked += [name for name in recurring if not _TARGET_NAME.search(name)]
    return next(iter(ranked), None)


def _distinct(records: Iterable[dict[str, Any]], name: str) -> set[str | None]:
    return {label(record.get(name)) for record in records} - {None}


def _likely_target(rows: list[Row]) -> str:
    """A field that is named like one and varies; failing that, the last."""
    records = [row.values for row in rows]
    names = list(dict.fromkeys(name for record in records for name in record if name)) or ["target"]
    return max(
        reversed(names),
        key=lambda name: (len(_distinct(records, name)) > 1, bool(_TARGET_NAME.search(name))),
    )
