"""The `[web]` table of the rig file."""

import ipaddress
from typing import Annotated, Self

from pydantic import Field, StringConstraints, field_validator, model_validator

from leukoscope.config.broker import is_loopback
from leukoscope.config.section import ConfigPath, Section

_HostName = Annotated[str, StringConstraints(to_lower=True, pattern=r"^[A-Za-z0-9.-]{1,253}$")]


class WebSection(Section):
    """Where the page listens, and how it is protected there."""

    enabled: bool = True
    host: str = "127.0.0.1"
    port: Annotated[int, Field(ge=0, le=65535)] = 8642
    names: tuple[_HostName, ...] = ()
    """Further host names that browsers may use, such as that of a proxy."""
    certificate_file: ConfigPath | None = None
    key_file: ConfigPath | None = None
    waive_tls: bool = False

    @field_validator("host")
    @classmethod
    def _is_an_address(cls, host: str) -> str:
        try:
            return "127.0.0.1" if host == "localhost" else str(ipaddress.ip_address(host))
        except ValueError:
            raise ValueError('must be an IP address, such as "127.0.0.1" or "0.0.0.0"') from None

    @model_validator(mode="after")
    def _is_private(self) -> Self:
        if bool(self.certificate_file) != bool(self.key_file):
            raise ValueError("certificate_file and key_file go together")
        if not (is_loopback(self.host) or self.certificate_file or self.waive_tls):
            raise ValueError(
                f"{self.host} is not loopback, so it needs certificate_file and key_file unless waive_tls = true"
            )
        return self

    @property
    def exposed(self) -> bool:
        """Whether other machines can reach the page, directly or through a proxy."""
        return not all(map(is_loopback, (self.host, *self.names)))
