"""Attendance: which subsystems were sending at some moment, and how many rows each had."""

from dataclasses import dataclass


@dataclass(frozen=True)
class Presence:
    rows: int
    rows_seen: int
    labelled: int  # a running count of the rows that entered its window
    warm_rows: int  # the rows that it needs for a verdict
    silent_for: float | None  # None unless it is silent while others report
    target_vanished: bool  # its rows have lost their target, and its peers' have not

    @property
    def warm(self) -> bool:
        return self.rows >= self.warm_rows


@dataclass(frozen=True)
class Attendance:
    subsystems: dict[str, Presence]
    no_data_for: float | None  # None unless the whole fleet is silent
