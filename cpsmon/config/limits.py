"""Bounds on what the wire can make the daemon hold. Each is far above real use."""

from pydantic import Field, PositiveInt

from cpsmon.config.base import Section


class Limits(Section):
    message_bytes: PositiveInt = 8 * 2**20
    request_bytes: PositiveInt = 8 * 2**20
    row_bytes: PositiveInt = 64 * 2**10  # as compact JSON
    nesting: int = Field(32, ge=2)  # a batch of rows is two deep
    subsystems: PositiveInt = 10_000  # per fleet, as are the three below
    features: PositiveInt = 1000
    classes: PositiveInt = 100
    categories: PositiveInt = 1000  # per feature
