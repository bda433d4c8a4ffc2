"""What every table of the rig file is built from."""

import difflib
from collections.abc import Collection
from pathlib import Path
from typing import Annotated, Any, get_args

from pydantic import AfterValidator, BaseModel, ConfigDict, ValidationInfo, model_validator


def suggestion(word: str, choices: Collection[str]) -> str:
    """Name the choice nearest to a wrong word, or all of them when none is near."""
    word = word.lower()
    near = difflib.get_close_matches(word, choices, n=1) or [c for c in choices if c.startswith(f"{word}_")]
    return f"did you mean {near[0]}?" if near else f"choose from {', '.join(choices)}"


def refuse_unknown_keys(table: object, keys: Collection[str]) -> None:
    """Raise ValueError, naming the nearest right key."""
    for key in table if isinstance(table, dict) else ():
        if key not in keys:
            raise ValueError(f"unknown key {key!r}; {suggestion(key, keys)}")


class Section(BaseModel):
    """A table of the rig file. It cannot change, and an unknown key is an error."""

    model_config = ConfigDict(frozen=True, extra="forbid", allow_inf_nan=False)

    @model_validator(mode="before")
    @classmethod
    def _fitting_keys(cls, table: Any) -> Any:
        # Runs first, so that a misspelt key is reported as such and not as a missing one.
        refuse_unknown_keys(table, cls.model_fields)
        for key, value in table.items() if isinstance(table, dict) else ():
            kind = cls.model_fields[key].annotation
            # pydantic would read true as the number 1.
            if isinstance(value, bool) and bool not in (kind, *get_args(kind)):
                raise ValueError(f"{key} cannot be true or false")
        return table


def _beside_rig_file(path: Path, info: ValidationInfo) -> Path:
    folder: Path = (info.context or {}).get("folder", Path())
    if "\0" in str(path):
        raise ValueError("a path cannot hold a null character")
    try:
        return folder / path.expanduser()
    except RuntimeError:
        raise ValueError("names a home folder that does not exist") from None


ConfigPath = Annotated[Path, AfterValidator(_beside_rig_file)]
"""A path in the rig file. A relative one starts from that file's folder."""
