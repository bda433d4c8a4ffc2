"""The service's tables in the rig file."""

import base64
import os
from pathlib import Path
from typing import Annotated, Self

from pydantic import Field, field_validator, model_validator

from leukoscope.config.broker import Broker, MqttVersion, checked_device_id, default_port, read_password
from leukoscope.config.peer import Host, PeerSection, Port
from leukoscope.config.section import ConfigPath, Section
from leukoscope.errors import ConfigError

PASSWORD_CREDENTIAL = "mqtt-password"
_ED25519_KEY_BYTES = 32


class MqttSection(PeerSection):
    """`[mqtt]`. Without this table the device contacts no broker."""

    host: Host
    device: str
    """No default: two devices of one name would both obey each command."""
    port: Port | None = None
    username: str | None = None
    password_file: ConfigPath | None = None
    version: MqttVersion = "5"
    home_assistant: bool = False

    @field_validator("device")
    @classmethod
    def _fits_a_topic(cls, device: str) -> str:
        return checked_device_id(device)

    @model_validator(mode="after")
    def _password_has_a_user(self) -> Self:
        if self.password_file and not self.username:
            raise ValueError("password_file needs a username")
        return self

    def broker(self) -> Broker:
        """The broker, with the password read from its file."""
        port = self.port or default_port(self.uses_tls)
        password = read_password(self.password_path()) if self.username else None
        return Broker(self.host, port, self.uses_tls, self.ca_file, self.username, password, self.version)

    def password_path(self) -> Path:
        """The file that holds the password."""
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
