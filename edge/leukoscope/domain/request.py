"""What a person asks of a scan."""

import unicodedata
from typing import Annotated

from pydantic import BaseModel, ConfigDict, Field, StringConstraints, ValidationError, field_validator

from leukoscope import MAX_TARGET_CELLS


class ScanRequest(BaseModel):
    """Checked in one place, whether it came by MQTT, from the page or from the button."""

    model_config = ConfigDict(frozen=True, extra="forbid", allow_inf_nan=False)

    sample_id: (
        Annotated[str, StringConstraints(strip_whitespace=True, min_length=1, max_length=64)] | None
    ) = None
    target: Annotated[int, Field(ge=1, le=MAX_TARGET_CELLS)] | None = None
    """White cells to count; None takes the device's default."""
    wbc_10e9_per_l: Annotated[float, Field(gt=0, le=1000)] | None = None
    """The white-cell concentration, measured elsewhere. It turns shares into absolute counts."""
    wbc_includes_erythroblasts: bool = False
    """True if that measurement took nucleated red cells for white ones, so that it is ours to correct."""
    quality_control: bool = False
    """True for the normal film of the daily check, which is no patient's result."""

    @field_validator("sample_id")
    @classmethod
    def _visible(cls, sample_id: str | None) -> str | None:
        # Two ids that look alike must be alike, and none may steer a terminal.
        if sample_id and not sample_id.isprintable():
            raise ValueError("must not hold control or invisible characters")
        return sample_id and unicodedata.normalize("NFC", sample_id)


def first_problem(error: ValidationError) -> str:
    """One short line on what is wrong with a request."""
    problem = error.errors()[0]
    where = f"{problem['loc'][-1]}: " if problem["loc"] else ""
    return f"{where}{problem['msg']}"[:200]
