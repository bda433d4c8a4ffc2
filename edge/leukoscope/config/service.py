"""The service's tables in the rig file."""

import base64
import os
from pathlib import Path
from typing import Annotated, Self

from pydantic import Field, field_validator, model_validator

from leukoscope.config.broker import (
    Broker,
    MqttVersion,
    checked_device_id,
    default_port,
    is_loopback,
    parse_broker,
    read_password,
)
from leukoscope.config.section import ConfigPath, Section
from leukoscope.errors import ConfigError

PASSWORD_CREDENTIAL = "mqtt-password"
_ED25519_KEY_BYTES = 32


class MqttSection(Section):
    """`[mqtt]`. Without this table the device contacts no broker."""

    host: str
    device: str
    """No default: two devices of one name would both obey each command."""
    port: Annotated[int, Field(ge=1, le=65535)] | None = None
    tls: bool | None = None
    waive_tls: bool = False
    ca_file: ConfigPath | None = None
    username: str | None = None
    password_file: ConfigPath | None = None
    version: MqttVersion = "5"
    home_assistant: bool = False

    @field_validator("device")
    @classmethod
    def _fits_a_topic(cls, device: str) -> str:
        return checked_device_id(device)

    @field_validator("host")
    @classmethod
    def _is_only_a_host(cls, host: str) -> str:
        if host.count(":") == 1:
            raise ValueError("must be a bare name or address; the port has a key of its own")
        return parse_broker(f"[{host}]" if ":" in host else host).host

    @model_validator(mode="after")
    def _is_private(self) -> Self:
        if not (self.uses_tls or is_loopback(self.host) or self.waive_tls):
            raise ValueError(f"{self.host} is not on loopback, so it needs TLS unless waive_tls = true")
        if self.ca_file and not self.uses_tls:
            raise ValueError("ca_file is set, but TLS is off")
        if self.password_file and not self.username:
            raise ValueError("password_file needs a username")
        return self

    @property
    def uses_tls(self) -> bool:
        """As `tls` says; left out, TLS is off only on loopback or by waiver, and then only with no CA."""
        if self.tls is not None:
            return self.tls
        return self.ca_file is not None or not (is_loopback(self.host) or self.waive_tls)

    def broker(self) -> Broker:
        """The broker, with the password read from its file."""
        port = self.port or default_port(self.uses_tls)
        password = read_password(self._password_path()) if self.username else None
        return Broker(self.host, port, self.uses_tls, self.ca_file, self.username, password, self.version)

    def _password_path(self) -> Path:
        if self.password_file:
            return self.password_file
        if credentials := os.environ.get("CREDENTIALS_DIRECTORY"):
            return Path(credentials, PASSWORD_CREDENTIAL)
        raise ConfigError(
            f"[mqtt] username needs password_file, or systemd's credential {PASSWORD_CREDENTIAL}"
        )


class ServiceSection(Section):
    """`[service]`."""

    button_pin: Annotated[int, Field(ge=0, le=27)] | None = None
    stall_s: Annotated[float, Field(gt=0, le=3600)] = 300.0
    """Work that shows no sign of life for this long counts as hung. It must outlast the longest move."""


class StoreSection(Section):
    """`[store]`. With neither `keep_` key, nothing is ever deleted."""

    min_free_mb: Annotated[int, Field(ge=0)] = 200
    keep_scans: Annotated[int, Field(ge=1, le=10**9)] | None = None
    keep_days: Annotated[int, Field(ge=1, le=36_500)] | None = None


class DeploySection(Section):
    """`[deploy]`. With no key, the device takes no model over MQTT."""

    trusted_keys: tuple[str, ...] = ()

    @field_validator("trusted_keys")
    @classmethod
    def _are_keys(cls, keys: tuple[str, ...]) -> tuple[str, ...]:
        try:
            if all(len(base64.b64decode(key, validate=True)) == _ED25519_KEY_BYTES for key in keys):
                return keys
        except ValueError:
            pass
        raise ValueError("each must be a public key as `leukoscope-train deploy --show-key` prints it")
