"""The topics' JSON Schemas, from their types: `python -m leukoscope.service.mqtt.schemas docs/schemas`."""

import json
import sys
from pathlib import Path
from typing import Any

from pydantic import ConfigDict, TypeAdapter
from pydantic.json_schema import GenerateJsonSchema
from typing_extensions import is_typeddict

from leukoscope.config.broker import DEVICE_ID
from leukoscope.domain.result import Result
from leukoscope.service.deploy.envelope import Order
from leukoscope.service.mqtt.commands import MAX_COMMAND_BYTES, Command
from leukoscope.service.mqtt.messages import Availability, Challenge, ProgressMessage, Reply, State
from leukoscope.service.mqtt.topics import ROOT

Schema = dict[str, Any]

_CLOSED = {"additionalProperties": False}


class _Untitled(GenerateJsonSchema):
    def field_title_should_be_set(self, schema: Any) -> bool:
        return False


def schema_files() -> dict[str, str]:
    """Each file's name and text."""
    result = _from_the_device("result", Result)
    del result["properties"]["report"], result["properties"]["superseded_by"], result["$defs"]["CellEntry"]
    result["properties"]["cells"] = False
    stored = ["revision", "sample_id", "target", "absolute", "simulated", "clock_synchronised"]
    has_a_reason = {"if": {"properties": {"status": {"const": "ok"}}}, "else": {"required": ["reason"]}}
    schemas = {
        "availability": _of(Availability, "Plain text, not JSON. Retained, and the last will."),
        "challenge": _from_the_device("challenge", Challenge) | _CLOSED,
        "command": _of(Command, f"At most {MAX_COMMAND_BYTES:,} bytes, and never retained."),
        "model": _of(
            Order, "The first line of the message. Its signature in base64 follows, then the model."
        ),
        "progress": _from_the_device("progress", ProgressMessage),
        "reply": _from_the_device("reply", Reply) | _CLOSED | has_a_reason,
        "result": result | {"dependentRequired": {"sequence": stored}},
        "state": _from_the_device("state", State) | _CLOSED,
    }
    return {
        f"{leaf}.json": json.dumps(
            {"$schema": _Untitled.schema_dialect, **schema, "title": f"{ROOT}/<device>/{leaf}"}, indent=2
        )
        + "\n"
        for leaf, schema in schemas.items()
    }


def _of(kind: Any, description: str | None = None) -> Schema:
    # A TypedDict takes its configuration only from what holds it.
    holder = TypeAdapter(list[kind], config=ConfigDict(use_attribute_docstrings=True))
    whole = holder.json_schema(schema_generator=_Untitled)
    parts, schema = whole.get("$defs", {}), whole["items"]
    if "$ref" in schema:
        schema = parts.pop(schema["$ref"].rpartition("/")[2])
    # pydantic misses the docstrings of inherited keys.
    for base in filter(is_typeddict, getattr(kind, "__orig_bases__", ())):
        schema["properties"] |= _of(base)["properties"]
    return {
        **schema,
        **({"description": description} if description else {}),
        **({"$defs": parts} if parts else {}),
    }


def _from_the_device(leaf: str, kind: Any) -> Schema:
    schema = _of(kind)
    schema["properties"] |= {
        "schema": {"const": f"leukoscope.{leaf}/1"},
        "device": {"type": "string", "pattern": f"^{DEVICE_ID}$"},
    }
    schema["required"] = sorted({"schema", "device", *schema["required"]})
    return schema


if __name__ == "__main__":
    for name, text in schema_files().items():
        Path(sys.argv[1], name).write_text(text, encoding="utf-8")
