"""The `[report.hl7]` table of the rig file."""

from typing import Annotated

from pydantic import Field, StringConstraints

from leukoscope.config.section import Section

# HL7 2.5.1 gives a name in the header, and a code, 20 characters.
_Name = Annotated[str, StringConstraints(strip_whitespace=True, max_length=20, pattern=r"^[ -~]*$")]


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
