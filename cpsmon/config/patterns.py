"""Patterns that pick a subsystem and a field out of a topic, a tag or the title of a column."""

import re
from collections.abc import Mapping, Sequence
from typing import NamedTuple

SUBSYSTEM, FIELD = "{subsystem}", "{field}"

_PLACEHOLDER = re.compile(r"(\{[^{}]*\})")
_SHARE = re.compile(r"\$share/[^/+#{}]+/(?=.)|\$queue/(?=.)")  # the second form is EMQX's
_ESCAPES = {"%": "%25", "/": "%2F", "+": "%2B", "#": "%23"}
_UNESCAPES = {code: character for character, code in _ESCAPES.items()}
_ESCAPED = re.compile("|".join(_UNESCAPES))


def split_share(topic: str) -> tuple[str, str]:
    """The prefix that makes a subscription a shared one, if any, and the topic after it.

    >>> split_share("$share/team/plant/#"), split_share("plant/#")
    (('$share/team/', 'plant/#'), ('', 'plant/#'))
    """
    found = _SHARE.match(topic)
    return (found[0], topic[found.end() :]) if found else ("", topic)


class Names(NamedTuple):
    """What a pattern picked out. A placeholder that stands twice gives its parts, dot-joined."""

    subsystem: str | None = None
    field: str | None = None


class TextPattern:
    """Text with placeholders. Each of them, and each `*`, ends at the first text that follows it.

    >>> TextPattern("*.{subsystem}.{field}").match("L1.P7.Motor.Temp")
    Names(subsystem='P7', field='Motor.Temp')
    """

    def __init__(self, text: str, wildcard: bool = True) -> None:
        """Without `wildcard`, `*` is plain text."""
        parts = _PLACEHOLDER.split(text)
        if set(parts[1::2]) - {SUBSYSTEM, FIELD} or re.search("[{}]", "".join(parts[::2])):
            raise ValueError(f"in {text!r}: the placeholders are {SUBSYSTEM} and {FIELD}")
        self.text = text
        self.start, *rest = re.split(r"(\{\w+\}|\*)" if wildcard else _PLACEHOLDER, text)
        self.placeholders, self.followers = rest[::2], rest[1::2]
        if not all(self.followers[:-1]):
            raise ValueError(f"in {text!r}: put text, such as a dot, between the placeholders")

    def parts(self, text: str) -> list[str] | None:
        """What each placeholder stands for, or None if the text does not fit."""
        if not self.placeholders:
            return [] if text == self.start else None
        *separators, end = self.followers
        if not (text.startswith(self.start) and text[len(self.start) :].endswith(end)):
            return None
        rest, found = text[len(self.start) : len(text) - len(end)], []
        for separator in separators:
            part, present, rest = rest.partition(separator)
            if not present:
                return None
            found.append(part)
        return [*found, rest]

    def match(self, text: str) -> Names | None:
        return None if (parts := self.parts(text)) is None else self.names_in(parts)

    def names_in(self, parts: Sequence[str]) -> Names:
        """`parts` are what the method of that name gave."""
        return Names(*(name or None for name in _joined(self.placeholders, parts)))

    def fill(self, names: Mapping[str, str]) -> str:
        pairs = zip(self.placeholders, self.followers, strict=True)
        return self.start + "".join(names[placeholder] + after for placeholder, after in pairs)


class TopicPattern:
    """An MQTT topic filter in which a level may hold `{subsystem}` and `{field}`.

    >>> pattern = TopicPattern("plant/+/pump-{subsystem}/{field}/#")
    >>> pattern.filter, pattern.match("plant/north/pump-7/motor/temp")
    ('plant/+/+/+/#', Names(subsystem='7', field='motor.temp'))
    >>> TopicPattern("ha/inverter_{subsystem}_{field}/state").match("ha/inverter_3_dc_volts/state")
    Names(subsystem='3', field='dc_volts')
    """

    def __init__(self, text: str) -> None:
        levels = text.split("/")
        self._open_ended = levels[-1] == "#"
        self._levels = [_level(level) for level in levels[: -1 if self._open_ended else None]]
        self._placeholders = [each for level in self._levels for each in level.placeholders]
        filters = ["+" if level.placeholders else level.text for level in self._levels]
        self.filter = "/".join(filters + ["#"] * self._open_ended)
        if not text.isprintable() or len(text.encode()) > 65535:
            raise ValueError("a topic is printable text of at most 65,535 bytes")

    def match(self, topic: str) -> Names | None:
        levels = topic.split("/")
        extra = levels[len(self._levels) :]
        if len(levels) < len(self._levels) or (extra and not self._open_ended):
            return None
        parts: list[str] = []
        for text, level in zip(levels, self._levels, strict=False):
            if (found := level.parts(text)) is None:
                return None
            parts += found
        if extra and self._levels and self._levels[-1].placeholders[-1:] == [FIELD]:
            parts[-1] = ".".join([parts[-1], *extra])
        return Names(*map(_unescaped, _joined(self._placeholders, parts)))

    def fill(self, subsystem: str, field: str = "") -> str:
        """A topic from which `match` reads these names again, unless one holds a separator."""
        names = {SUBSYSTEM: subsystem, FIELD: field, "*": "cpsmon"}
        escaped = {key: name.translate(str.maketrans(_ESCAPES)) for key, name in names.items()}
        return "/".join([level.fill(escaped) for level in self._levels] or ["cpsmon"])


def _level(text: str) -> TextPattern:
    if text == "+":
        return TextPattern("*")
    if "+" in text or "#" in text:
        raise ValueError("+ must fill a level of the topic, and # must be the last level")
    return TextPattern(text, wildcard=False)


def _joined(placeholders: Sequence[str], parts: Sequence[str]) -> list[str | None]:
    """The subsystem and the field; None for one that has no placeholder."""
    pairs = list(zip(placeholders, parts, strict=True))
    return [
        ".".join(part for each, part in pairs if each == wanted) if wanted in placeholders else None
        for wanted in (SUBSYSTEM, FIELD)
    ]


def _unescaped(name: str | None) -> str | None:
    return name and _ESCAPED.sub(lambda code: _UNESCAPES[code[0]], name)
