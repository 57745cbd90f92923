"""Attendance: which subsystems were sending at some moment, and how many rows each had."""

from dataclasses import dataclass

_ROWS_TO_BELONG = 36


@dataclass(frozen=True)
class Presence:
    rows: int
    rows_seen: int
    labelled: int  # a running count of the rows that entered its window
    warm_rows: int  # the rows that it needs for a verdict
    silent_for: float | None  # None unless it is silent while others report
    target_vanished: bool  # its rows have lost their target, and its peers' have not
    refusal: str | None = None  # why its rows were refused, if any were since its last good one

    @property
    def warm(self) -> bool:
        return self.rows >= self.warm_rows

    @property
    def belongs(self) -> bool:
        """Whether it has sent enough rows to be a member of the fleet, and not a stray name."""
        return self.rows_seen >= min(self.warm_rows, _ROWS_TO_BELONG)


@dataclass(frozen=True)
class Attendance:
    time: float
    subsystems: dict[str, Presence]
    no_data_for: float | None  # None unless the whole fleet is silent
    target: str | None
    fields: tuple[str, ...]  # the field names of some rows that lacked the target
    no_data_cause: str | None = None  # why no rows arrive, if that is known
