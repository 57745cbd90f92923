"""Who is told about alerts.

Invariant: a receiver's URL and headers are secrets. No error quotes them, and Apprise's log
goes nowhere.
"""

import logging
import os
import re
from functools import cached_property
from typing import TYPE_CHECKING, Annotated, Self
from urllib.parse import urlsplit

from pydantic import BeforeValidator, SecretStr, model_validator

from cpsmon.analysis.evidence import AlertKind, Severity
from cpsmon.config.base import Duration, Name, Section
from cpsmon.config.secrets import SecretFile, read_secret

if TYPE_CHECKING:
    from apprise import NotifyBase


_ADDRESS_KEYS = ("webhook", "webhook_file", "apprise", "apprise_file")


def _one_or_more(value: object) -> object:
    if value == []:
        raise ValueError("an empty list would let no alert through; leave the key out for all")
    return [value] if isinstance(value, str | int) else value


_ONE_OR_MORE = BeforeValidator(_one_or_more)


class ReceiverConfig(Section):
    webhook: SecretStr | None = None
    webhook_file: SecretFile | None = None
    apprise: SecretStr | None = None
    apprise_file: SecretFile | None = None
    # Which alerts it gets. By default all.
    fleets: Annotated[tuple[Name, ...], _ONE_OR_MORE] | None = None
    kinds: Annotated[tuple[AlertKind, ...], _ONE_OR_MORE] | None = None
    severity: Severity = "warning"  # the lowest that it gets
    repeat: Duration | None = None  # how often an unacknowledged critical alert is sent again
    headers: dict[str, SecretStr] = {}  # noqa: RUF012 (pydantic copies it)
    header_files: dict[str, SecretFile] = {}  # noqa: RUF012

    @model_validator(mode="before")
    @classmethod
    def _url_is_in_its_place(cls, entry: object) -> object:
        if isinstance(entry, str):
            raise ValueError("write webhook: or apprise: before the URL")
        files = (
            (v for k, v in entry.items() if str(k).endswith("_file"))
            if isinstance(entry, dict)
            else ()
        )
        if any("://" in str(file) for file in files):  # "cannot read" would quote it
            raise ValueError("a key that ends in _file takes a file's path, not the URL itself")
        return entry

    @model_validator(mode="after")
    def _has_one_usable_url(self) -> Self:
        if len(self.model_fields_set.intersection(_ADDRESS_KEYS)) != 1:
            raise ValueError(f"give each entry exactly one of {', '.join(_ADDRESS_KEYS)}")
        if not re.fullmatch(r"\w+://[^\r\n]+", self.url):
            raise ValueError("give one URL, which starts with a scheme such as https://")
        if not self.is_webhook:
            apprise_service(self.url)
        elif not _is_http_url(self.url):
            raise ValueError("a webhook is an http:// or https:// URL; for others, use apprise")
        return self

    @model_validator(mode="after")
    def _headers_can_be_sent(self) -> Self:
        if self.extra_headers and not self.is_webhook:
            raise ValueError("only a webhook takes headers")
        for name, value in self.extra_headers.items():
            if not re.fullmatch(r"[\w!#$%&'*+.^`|~-]+", name, re.ASCII):
                raise ValueError("a header's name is one word, such as Authorization")
            if not re.fullmatch(r"[ -~]+", value):
                raise ValueError(f"the header {name} must be one line of ASCII text")
        return self

    @cached_property
    def extra_headers(self) -> dict[str, str]:
        written = {name: value.get_secret_value() for name, value in self.headers.items()}
        filed = {name: read_secret(file) for name, file in self.header_files.items()}
        return {name: value.strip() for name, value in (written | filed).items()}

    def wants(self, fleet: str, kind: str, severity: str) -> bool:
        chosen = fleet in (self.fleets or [fleet]) and kind in (self.kinds or [kind])
        return chosen and self.severity in ("warning", severity)

    @property
    def is_webhook(self) -> bool:
        return self.webhook is not None or self.webhook_file is not None

    @cached_property
    def url(self) -> str:
        """A file is read once, when the configuration is loaded."""
        if file := self.webhook_file or self.apprise_file:
            return read_secret(file).strip()
        given = self.webhook or self.apprise
        return given.get_secret_value().strip() if given else ""


def apprise_service(url: str) -> "NotifyBase":
    logging.getLogger("apprise").propagate = False  # its records quote URLs
    from apprise import Apprise, AppriseAsset  # slow to load, so only if it is used

    asset = AppriseAsset(app_id="cpsmon", app_desc="cpsmon", image_url_mask="", image_url_logo="")
    if (service := Apprise.instantiate(url, asset)) is None:
        raise ValueError("Apprise does not know this URL's service, or a part of it is missing")
    return service


def _is_http_url(url: str) -> bool:
    try:
        parts = urlsplit(url)
        return parts.scheme in ("http", "https") and bool(parts.hostname) and parts.port != 0
    except ValueError:  # whose text quotes a part of the URL
        return False


def _with_the_environment(entries: object) -> object:
    """CPSMON_NOTIFY_WEBHOOK and its like each add a receiver.

    The loader hands them over as keys where the file has no list, but cannot add to a list.
    """
    if isinstance(entries, dict):
        return [{key: value} for key, value in entries.items() if value]
    if isinstance(entries, list):
        given = {k: os.environ.get(f"CPSMON_NOTIFY_{k.upper()}") for k in _ADDRESS_KEYS}
        return [*entries, *({key: value} for key, value in given.items() if value)]
    return entries


Receivers = Annotated[tuple[ReceiverConfig, ...], BeforeValidator(_with_the_environment)]
