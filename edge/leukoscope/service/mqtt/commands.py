"""The commands that arrive over MQTT, as types. Their limits are checked here, before anything acts."""

import re
from typing import Annotated, Literal

from pydantic import BaseModel, ConfigDict, Field, StringConstraints, TypeAdapter, ValidationError

from leukoscope.domain.request import ScanRequest, first_problem
from leukoscope.errors import InputError
from leukoscope.service.mqtt.subscriber import json_object

MAX_COMMAND_BYTES = 4096
MAX_RESEND = 1000
COMMAND_ID = r"[A-Za-z0-9_.:+-]{1,64}"

CommandId = Annotated[str, StringConstraints(pattern=f"^{COMMAND_ID}$")]
_Distance = Annotated[float, Field(ge=-100_000, le=100_000)]


class _Command(BaseModel):
    model_config = ConfigDict(frozen=True, extra="forbid", allow_inf_nan=False)

    id: CommandId


class Start(_Command, ScanRequest):
    """Scan the loaded slide."""

    command: Literal["start"]


class Move(_Command):
    """Move by so much."""

    command: Literal["move"]
    x_um: _Distance = 0.0
    y_um: _Distance = 0.0
    z_um: _Distance = 0.0


class Resend(_Command):
    """Publish stored results again."""

    command: Literal["resend"]
    result_id: CommandId | None = None
    after_sequence: Annotated[int, Field(ge=0, le=2**53)] = 0
    limit: Annotated[int, Field(ge=1, le=MAX_RESEND)] = 100


class Plain(_Command):
    """The commands that take no argument."""

    command: Literal["cancel", "home", "retract", "load", "status"]


Command = Start | Move | Resend | Plain
_COMMAND: TypeAdapter[Command] = TypeAdapter(Annotated[Command, Field(discriminator="command")])


def parse_command(payload: bytes) -> Command:
    """Read a command, or raise InputError. Nothing is coerced: "5" and true are no distances."""
    if len(payload) > MAX_COMMAND_BYTES:
        raise InputError(f"the command has {len(payload)} bytes; the limit is {MAX_COMMAND_BYTES}")
    try:
        return _COMMAND.validate_json(payload, strict=True)
    except ValidationError as error:
        raise InputError(first_problem(error)) from None


def claimed_id(payload: bytes) -> str | None:
    """The id to answer to, even where the rest of the command is unusable."""
    claimed = json_object(payload).get("id") if len(payload) <= MAX_COMMAND_BYTES else None
    return claimed if isinstance(claimed, str) and re.fullmatch(COMMAND_ID, claimed) else None
