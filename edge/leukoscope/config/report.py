"""The `[report]` table of the rig file."""

from typing import Annotated, Any

from pydantic import Field, field_validator, model_validator

from leukoscope.config.section import Section, refuse_unknown_keys
from leukoscope.domain.classes import CLASSES, NOT_COUNTED, UNIDENTIFIED

Range = tuple[float, float]
_Line = Annotated[str, Field(min_length=1, max_length=60)]
_RANGED = [label for label in CLASSES if label not in (*NOT_COUNTED, UNIDENTIFIED)]


class ReportSection(Section):
    """Whose report it is, and the reference ranges that it holds results against."""

    laboratory: _Line | None = None
    order_code: Annotated[str, Field(pattern=r"^[0-9]{1,7}-[0-9]$")] = "24318-8"
    """The LOINC code of the DiagnosticReport."""
    ranges_name: _Line = "default adult ranges"
    percent: dict[str, Range] = Field(
        default={
            # Bands are counted as neutrophils, so their 0–5% joins the 45–79% of segmented cells.
            "neutrophil": (45, 84),
            "lymphocyte": (16, 47),
            "monocyte": (0, 9),
            "eosinophil": (0, 6),
            "basophil": (0, 2),
        }
    )
    absolute_10e9_per_l: dict[str, Range] = Field(
        default={
            "neutrophil": (2, 7),
            "lymphocyte": (1, 3),
            "monocyte": (0.2, 1),
            "eosinophil": (0, 0.5),
            "basophil": (0, 0.1),
        }
    )

    @model_validator(mode="before")
    @classmethod
    def _own_ranges_replace_all(cls, table: Any) -> Any:
        # A children's laboratory must not find an adult range in whatever it left out.
        if isinstance(table, dict) and table.keys() & {"percent", "absolute_10e9_per_l"}:
            return {"ranges_name": "the laboratory's own", "percent": {}, "absolute_10e9_per_l": {}, **table}
        return table

    @field_validator("percent", "absolute_10e9_per_l")
    @classmethod
    def _are_ranges(cls, ranges: dict[str, Range]) -> dict[str, Range]:
        refuse_unknown_keys(ranges, _RANGED)
        for label, (low, high) in ranges.items():
            if not 0 <= low <= high <= 100:
                raise ValueError(f"{label} must be [low, high], from 0 to 100")
        return ranges


DEFAULT_SETTINGS = ReportSection()
