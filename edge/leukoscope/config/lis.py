"""The `[lis]` table of the rig file."""

from typing import Annotated, Self

from pydantic import Field, model_validator

from leukoscope.config.peer import PeerSection, Port
from leukoscope.config.section import ConfigPath


class LisSection(PeerSection):
    """How signed results reach the laboratory information system. Without this table, none is sent."""

    port: Port = 2575
    certificate_file: ConfigPath | None = None
    """With the next, how this device proves itself to a listener that asks."""
    key_file: ConfigPath | None = None
    timeout_s: Annotated[float, Field(gt=0, le=600)] = 30.0
    retry_s: Annotated[float, Field(gt=0, le=3600)] = 10.0
    folder: ConfigPath | None = None
    send_simulated: bool = False

    @model_validator(mode="after")
    def _is_one_way(self) -> Self:
        if (self.host is None) == (self.folder is None):
            raise ValueError("give either host or folder")
        if self.folder and (idle := self.model_fields_set - {"folder", "retry_s", "send_simulated"}):
            raise ValueError(f"{min(idle)} goes with host, not with folder")
        if bool(self.certificate_file) != bool(self.key_file):
            raise ValueError("certificate_file and key_file go together")
        if self.certificate_file and not self.uses_tls:
            raise ValueError("certificate_file is set, but TLS is off")
        return self
