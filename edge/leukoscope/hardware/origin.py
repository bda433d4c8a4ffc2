"""The place where the operator last saw the smear in focus."""

from pathlib import Path
from typing import Literal

from pydantic import ValidationError

from leukoscope.config.section import Section
from leukoscope.durable import write_durably
from leukoscope.errors import ConfigError
from leukoscope.hardware.protocols import Position


class Origin(Section):
    """Where scans start. It stops being confirmed when the objective is retracted for another slide."""

    version: Literal[1] = 1
    position: Position
    confirmed: bool


def read_origin(path: Path) -> Origin | None:
    """The saved origin, if there is one."""
    try:
        return Origin.model_validate_json(path.read_bytes())
    except FileNotFoundError:
        return None
    except ValidationError:
        raise ConfigError(
            f"{path} is damaged or of another version; delete it and load the slide again"
        ) from None


def write_origin(path: Path, origin: Origin) -> None:
    """Save it for after a restart."""
    write_durably(path, origin.model_dump_json().encode())
