"""What a single reading means, wherever it came from.

One spelling rule serves messages, files and rule sets, so that `1`, `1.0` and `"1"` are one value.
"""

import math
import re
from numbers import Real

# scikit-learn's trees work in float32, where a window of larger numbers has no sum.
LARGEST_READING = 1e30

_NO_READING = frozenset({"", "?", "-", "na", "n/a", "#n/a", "<na>", "null", "unavailable"})


def reading(value: object) -> float | str:
    """A value as a number, as text, or as NaN if it is missing or unusable.

    >>> reading(" 61.2"), reading("ON"), reading(True), reading("null")
    (61.2, 'ON', 'true', nan)
    """
    if isinstance(value, bool):
        return "true" if value else "false"
    if isinstance(value, str):
        text = value.strip()
        folded = text.lower()
        if folded in _NO_READING:
            return math.nan
        if folded in ("true", "false"):
            return folded
        if "_" in text:  # float() would read the code 1_2 as twelve
            return text
        try:
            value = float(text)
        except ValueError:
            return text
    if isinstance(value, Real) and -LARGEST_READING < value < LARGEST_READING:  # type: ignore[operator]
        return float(value)
    return math.nan


def label(value: object) -> str | None:
    """A value as the name of a class or category, or None if it is missing.

    >>> label(1), label(1.0), label("1"), label(0.25), label(None)
    ('1', '1', '1', '0.25', None)
    """
    read = reading(value)
    if isinstance(read, str):
        return read
    if math.isnan(read):
        return None
    return str(int(read)) if read.is_integer() else repr(read)


def natural_order(name: str) -> tuple[tuple[str, int, str], ...]:
    """A sort key that puts pump2 before pump10, and never ties two names.

    >>> sorted(["p10", "p2", "10", "9"], key=natural_order)
    ['9', '10', 'p2', 'p10']
    """
    parts = re.findall(r"([^0-9]*)0*([0-9]*)", name)
    return (*((text, len(digits), digits) for text, digits in parts), (name, 0, ""))
