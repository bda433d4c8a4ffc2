"""Read the rig file, and turn whatever is wrong with it into one line."""

import io
import tomllib
from pathlib import Path
from typing import Any

from pydantic import ValidationError
from pydantic_core import ErrorDetails

from leukoscope.config.rig import CONFIG_VERSION, Config
from leukoscope.config.section import suggestion
from leukoscope.errors import ConfigError

MAX_CONFIG_BYTES = 1_000_000


def load_config(path: Path) -> Config:
    """The checked settings of a rig file."""
    try:
        if path.stat().st_size > MAX_CONFIG_BYTES:
            raise ConfigError(f"{path} is not a rig file: it is larger than {MAX_CONFIG_BYTES:,} bytes")
        return parse_config(path.read_bytes(), path)
    except OSError as error:
        raise ConfigError(f"cannot read {path}: {error.strerror}") from None


def parse_config(data: bytes, path: Path) -> Config:
    """The settings that these bytes would give as the rig file at `path`."""
    document = _read_toml(data, path)
    if document.get("version") != CONFIG_VERSION:
        found = f"has version = {document['version']!r}" if "version" in document else "states no version"
        raise ConfigError(f"{path} {found}; this release reads files that begin `version = {CONFIG_VERSION}`")
    try:
        context = {"file": path.absolute(), "folder": path.absolute().parent}
        return Config.model_validate(document, context=context)
    except ValidationError as error:
        raise ConfigError(f"{path}: {_explain(error.errors()[0], document)}") from None


def _read_toml(data: bytes, path: Path) -> dict[str, Any]:
    try:
        return tomllib.loads(io.TextIOWrapper(io.BytesIO(data), encoding="utf-8-sig").read())
    except UnicodeDecodeError:
        raise ConfigError(f"{path} is not UTF-8 text; save it as UTF-8") from None
    except (tomllib.TOMLDecodeError, RecursionError) as error:
        raise ConfigError(f"{path} is not valid TOML: {error}") from None


def _explain(error: ErrorDetails, document: dict[str, Any]) -> str:
    key = _dotted_key(error, document)
    context = error.get("ctx", {})
    match error["type"]:
        case "missing" if isinstance(error["loc"][-1], int):
            return f"{key} has too few values"
        case "too_long":
            return f"{key} has too many values; write numbers with no commas in them"
        case "missing":
            return f"{key} is missing"
        case "union_tag_not_found":
            return f"{key}.driver is missing"
        case "union_tag_invalid":
            drivers = context["expected_tags"].replace("'", "").split(", ")
            return f"{key}: unknown driver {context['tag']!r}; {suggestion(context['tag'], drivers)}"
        case "value_error":
            return f"{key}: {context['error']}" if key else str(context["error"])
        case "model_type" | "model_attributes_type":
            return f"{key} must be a table, headed [{key}]"
        case "tuple_type":
            return f"{key} must be a list in square brackets"
    # The value is left out: it may be a password.
    return f"{key}: {error['msg'][0].lower()}{error['msg'][1:]}"


def _dotted_key(error: ErrorDetails, document: dict[str, Any]) -> str:
    """The key as the user wrote it: pydantic's location also holds driver names and list indices."""
    names: list[str] = []
    table: Any = document
    for part in error["loc"]:
        if isinstance(table, dict) and part != table.get("driver"):
            names.append(str(part))
            table = table.get(part)
    return ".".join(names)
