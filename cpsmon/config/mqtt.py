"""How to reach the broker.

Invariant: the URL holds no secret, so it may be shown, and no error quotes a password.
"""

import ssl
from typing import Annotated, Literal, Self
from urllib.parse import urlsplit

from pydantic import BeforeValidator, Field, SecretStr, field_validator, model_validator

from cpsmon.config.base import Name, Section
from cpsmon.config.secrets import SecretFile, read_secret
from cpsmon.errors import InputError

_DEFAULT_PORTS = {"mqtt": 1883, "mqtts": 8883, "ws": 80, "wss": 443}


class MqttConfig(Section):
    url: str = "mqtt://localhost:1883"
    protocol: Annotated[Literal["3.1.1", "5"], BeforeValidator(str)] = "3.1.1"
    username: Name | None = None
    password: SecretStr | None = None
    password_file: SecretFile | None = None
    ca_file: SecretFile | None = None  # if unset, the system's authorities are trusted
    cert_file: SecretFile | None = None
    key_file: SecretFile | None = None  # otherwise the key is in cert_file
    client_id: Name | None = None  # otherwise made up once, and kept in the store
    prefix: Annotated[str, Field(pattern=r"^[^+#$/][^+#]*$")] = "cpsmon"  # of published topics

    @field_validator("url")
    @classmethod
    def _url_is_usable(cls, url: str) -> str:
        if "@" in url or "?" in url:
            raise ValueError("credentials belong in mqtt.username and mqtt.password, not the URL")
        try:
            parts = urlsplit(url)
            host = (parts.hostname or "").encode("idna")
            if parts.scheme in _DEFAULT_PORTS and host and parts.port != 0:
                return url
        except ValueError:
            pass
        raise ValueError("write it as mqtt://host or mqtt://host:port, or with mqtts, ws or wss")

    @model_validator(mode="after")
    def _credentials_are_usable(self) -> Self:
        if self.password and self.password_file:
            raise ValueError("give password or password_file, not both")
        if (self.password or self.password_file) and not self.username:
            raise ValueError("a password needs a username")
        if self.key_file and not self.cert_file:
            raise ValueError("key_file needs cert_file")
        if self.ca_file or self.cert_file:
            if not self.uses_tls:
                raise ValueError("ca_file and cert_file need a URL with mqtts:// or wss://")
            self.tls_context()
        return self

    @property
    def address(self) -> tuple[str, int]:
        parts = urlsplit(self.url)
        return str(parts.hostname), parts.port or _DEFAULT_PORTS[parts.scheme]

    @property
    def uses_tls(self) -> bool:
        return urlsplit(self.url).scheme in ("mqtts", "wss")

    @property
    def websocket_path(self) -> str | None:
        parts = urlsplit(self.url)
        return (parts.path or "/mqtt") if parts.scheme in ("ws", "wss") else None

    def read_password(self) -> str | None:
        if self.password_file:
            return read_secret(self.password_file)
        return self.password.get_secret_value() if self.password else None

    def tls_context(self) -> ssl.SSLContext:
        try:
            context = ssl.create_default_context(cafile=self.ca_file)
        except OSError:
            raise InputError(f"ca_file {self.ca_file} holds no certificate in PEM form") from None
        try:
            if self.cert_file:  # with no password at all, OpenSSL would ask at the terminal
                context.load_cert_chain(self.cert_file, self.key_file, password="")
        except OSError:
            raise InputError(
                "cert_file and key_file must be a certificate and its own key, in PEM form "
                "and without a passphrase"
            ) from None
        return context
