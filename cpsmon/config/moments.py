"""Times as people type them in flags and queries: a span from now, or a date."""

import re
from dataclasses import dataclass
from datetime import datetime, tzinfo

from cpsmon.config.base import parse_duration


@dataclass(frozen=True)
class When:
    seconds: float
    is_span: bool = False  # if not, `seconds` count from 1970 UTC

    def before(self, now: float) -> float:
        return now - self.seconds if self.is_span else self.seconds

    def after(self, now: float) -> float:
        return now + self.seconds if self.is_span else self.seconds

    def __str__(self) -> str:
        """In a form that `parse_when` reads back."""
        return f"{self.seconds:f}s" if self.is_span else f"@{self.seconds:f}"


def parse_when(text: str, zone: tzinfo | None = None) -> When:
    """A date that names no zone is in `zone`, or else in this machine's.

    >>> parse_when("7d"), parse_when("2026-03-01 08:00Z").seconds, parse_when("@250").seconds
    (When(seconds=604800.0, is_span=True), 1772352000.0, 250.0)
    """
    text = text.strip()
    try:
        if re.fullmatch(r"@\d{1,11}(\.\d+)?", text):
            return When(float(text[1:]))
        if re.match(r"\d{4}-", text):
            moment = datetime.fromisoformat(text.upper())
            return When(moment.replace(tzinfo=moment.tzinfo or zone).timestamp())
        if text[-1:].isalpha():
            return When(parse_duration(text), is_span=True)
    except (ValueError, OverflowError):
        pass
    raise ValueError(f"{text!r} is neither a span such as 7d nor a time such as 2026-03-01T08:00")
