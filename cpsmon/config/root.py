"""The configuration file as a whole."""

import os
import re
from importlib.util import find_spec
from pathlib import Path
from typing import Self

from pydantic import Field, field_validator, model_validator

from cpsmon.config.base import Duration, Name, Section
from cpsmon.config.fleet import FleetConfig
from cpsmon.config.http import HttpConfig
from cpsmon.config.limits import Limits
from cpsmon.config.mqtt import MqttConfig
from cpsmon.config.notifications import Receivers
from cpsmon.errors import suggestion


def default_state_dir() -> Path:
    """The state directory that systemd provides, or else the user's own."""
    home = os.environ.get("XDG_STATE_HOME") or "~/.local/state"
    return Path(os.environ.get("STATE_DIRECTORY") or f"{home}/cpsmon")


class Config(Section):
    mqtt: MqttConfig = MqttConfig()
    http: HttpConfig = HttpConfig()
    notify: Receivers = ()
    state_dir: Path = Field(default_factory=default_state_dir)
    cycle_timeout: Duration = 300.0
    dask_scheduler: Name | None = None  # such as tcp://host:8786
    limits: Limits = Limits()
    fleets: dict[str, FleetConfig] = Field(min_length=1)

    @field_validator("dask_scheduler")
    @classmethod
    def _dask_can_be_used(cls, address: str) -> str:
        if not re.fullmatch(r"(tcp|tls)://[^\s/@]+:\d+", address):
            raise ValueError("write it as tcp://host:port or tls://host:port")
        if find_spec("distributed") is None:
            raise ValueError("this needs Dask; install cpsmon with its dask extra")
        return address

    @field_validator("fleets")
    @classmethod
    def _names_suit_topics_and_routes(
        cls, fleets: dict[str, FleetConfig]
    ) -> dict[str, FleetConfig]:
        for name in fleets:
            if not re.fullmatch(r"\w[\w.-]*", name):
                raise ValueError(f"the name {name!r} may hold only letters, digits, _, . and -")
        return fleets

    @model_validator(mode="after")
    def _receivers_name_fleets(self) -> Self:
        for name in (name for receiver in self.notify for name in receiver.fleets or ()):
            if name not in self.fleets:
                raise ValueError(
                    f"notify: there is no fleet {name!r}{suggestion(name, self.fleets)}"
                )
        return self
