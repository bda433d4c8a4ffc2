"""The `[report.hl7]` table of the rig file."""

from typing import Annotated

from pydantic import Field, StringConstraints, field_validator

from leukoscope.config.section import Section, refuse_unknown_keys
from leukoscope.domain.classes import CLASSES
from leukoscope.domain.morphology import FINDINGS

# HL7 2.5.1 gives a name in the header, and a code, 20 characters.
_Name = Annotated[str, StringConstraints(strip_whitespace=True, max_length=20)]

_OBSERVATIONS = (
    "white_cells",
    *(f"{label}_{form}" for label in CLASSES for form in ("percent", "absolute")),
    "wbc",
    "corrected_wbc",
    *FINDINGS,
    "platelets_per_1000_red_cells",
    "platelet_estimate",
    "flags",
    "comment",
)


class Hl7Section(Section):
    """What the laboratory's system calls itself, this device and each observation."""

    sending_application: _Name = "Leukoscope"
    sending_facility: _Name = ""
    receiving_application: _Name = ""
    receiving_facility: _Name = ""
    order_code: _Name = ""
    """The laboratory's own code for the test. Empty takes the report's LOINC code."""
    codes: dict[str, _Name] = Field(default_factory=dict)
    """By an observation's key. An empty code leaves that observation out."""

    @field_validator("codes")
    @classmethod
    def _one_code_each(cls, codes: dict[str, str]) -> dict[str, str]:
        refuse_unknown_keys(codes, _OBSERVATIONS)
        given = [code for code in codes.values() if code]
        if shared := next((code for code in given if given.count(code) > 1), None):
            raise ValueError(f"{shared} is the code of two observations, so one would overwrite the other")
        return codes
