"""What a user can say about a signal."""

import math
from dataclasses import dataclass
from fnmatch import fnmatchcase
from typing import Annotated, Literal

from pydantic import BeforeValidator

from cpsmon.config.base import Section


@dataclass(frozen=True)
class Tolerance:
    quantity: float = 0.0  # in the signal's unit
    share: float = 0.0  # of the expected value


def _tolerance(value: object) -> Tolerance:
    """
    >>> _tolerance(5), _tolerance("3 %")
    (Tolerance(quantity=5.0, share=0.0), Tolerance(quantity=0.0, share=0.03))
    """
    if isinstance(value, Tolerance):
        return value
    text = str(value).strip()
    try:
        number = float(text.removesuffix("%"))
    except ValueError:
        number = math.nan
    if not 0 <= number < math.inf:
        raise ValueError(f"{text!r} is neither a quantity such as 5 nor a share such as 3%")
    return Tolerance(share=number / 100) if text.endswith("%") else Tolerance(quantity=number)


class SignalConfig(Section):
    bad: Literal["high", "low", "both"] = "both"
    tolerance: Annotated[Tolerance, BeforeValidator(_tolerance)] = Tolerance()
    unit: str = ""

    def tolerates(self, departure: float, expected: float) -> bool:
        harmless = self.bad == ("low" if departure > 0 else "high")
        allowed = self.tolerance.quantity + self.tolerance.share * abs(expected)
        return harmless or abs(departure) < allowed


def matches(name: str, pattern: str) -> bool:
    """A name such as `temp [C]` is itself, although a glob would read its brackets."""
    return name == pattern or fnmatchcase(name, pattern)
