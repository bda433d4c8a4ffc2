"""What the tables for a broker and for a LIS have in common: another machine, reached in private."""

from typing import Annotated, Self

from pydantic import AfterValidator, Field, model_validator

from leukoscope.config.broker import is_loopback, parse_broker
from leukoscope.config.section import ConfigPath, Section
from leukoscope.errors import InputError


def _only_a_host(host: str) -> str:
    if host.count(":") == 1:
        raise ValueError("must be a bare name or address; the port has a key of its own")
    try:
        return parse_broker(f"[{host}]" if ":" in host else host).host
    except InputError:
        raise ValueError(f"{host!r} is not a host's name or address") from None


Host = Annotated[str, AfterValidator(_only_a_host)]
Port = Annotated[int, Field(ge=1, le=65535)]


class PeerSection(Section):
    """Off loopback it needs TLS, unless that is waived."""

    host: Host | None = None
    tls: bool | None = None
    waive_tls: bool = False
    ca_file: ConfigPath | None = None

    @model_validator(mode="after")
    def _is_private(self) -> Self:
        if self._needs_tls and not self.uses_tls:
            raise ValueError(f"{self.host} is not on loopback, so it needs TLS unless waive_tls = true")
        if self.ca_file and not self.uses_tls:
            raise ValueError("ca_file is set, but TLS is off")
        return self

    @property
    def uses_tls(self) -> bool:
        """As `tls` says; left out, TLS is off only on loopback or by waiver, and then only with no CA."""
        return (self.ca_file is not None or self._needs_tls) if self.tls is None else self.tls

    @property
    def _needs_tls(self) -> bool:
        return not (self.host is None or is_loopback(self.host) or self.waive_tls)
