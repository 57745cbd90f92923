"""What the user says about a table. Commands build these before they load pandas to read it."""

from collections.abc import Iterable, Sequence
from dataclasses import dataclass
from datetime import UTC, tzinfo
from pathlib import Path

from cpsmon.errors import InputError
from cpsmon.ingest.tables.text import Opener, plainly

DATE_STYLES = ("day-first", "month-first", "spreadsheet", "epoch")


@dataclass(frozen=True)
class Roles:
    """Which columns hold what."""

    target: str | None
    subsystem: str | None = None
    time: str | None = None
    features: tuple[str, ...] | None = None
    ignore: tuple[str, ...] = ()
    categorical: tuple[str, ...] = ()
    # Names that come from a configuration, which may describe more than one file holds.
    optional: frozenset[str] = frozenset()
    watch: tuple[str, ...] = ()  # names, without any globs

    def __post_init__(self) -> None:
        single = [name for name in (self.target, self.subsystem, self.time) if name is not None]
        if len(set(single)) < len(single) or self.target in (*(self.features or ()), *self.ignore):
            raise InputError(
                "the target, the subsystem and the time need a column each, "
                "and the target cannot be a feature or ignored"
            )

    @property
    def landmark(self) -> str | None:
        """A column by which the header is recognised."""
        return self.target or self.subsystem or (self.time and self.time.rpartition(",")[2])

    def features_among(self, columns: Iterable[str]) -> list[str]:
        others = {self.target, self.subsystem, self.time, *self.ignore}
        return [name for name in self.features or columns if name not in others]


@dataclass(frozen=True)
class FileOptions:
    """What the user says where a file alone is ambiguous, and how the file is opened."""

    encoding: str | None = None
    decimal: str | None = None
    dates: str | None = None
    zone: tzinfo = UTC
    sheet: str | None = None
    opener: Opener = plainly


@dataclass(frozen=True)
class Shape:
    """How the files are laid out, as the flags of the same names say."""

    columns: str | None = None
    field: str | None = None
    value: str | None = None
    file_names: str | None = None
    split: int | None = None
    join: Sequence[Path] = ()
