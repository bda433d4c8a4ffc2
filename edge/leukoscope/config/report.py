"""The `[report]` table of the rig file."""

from typing import Annotated, Any, Self

from pydantic import AfterValidator, Field, field_validator, model_validator

from leukoscope.config.hl7 import Hl7Section
from leukoscope.config.section import Section, refuse_unknown_keys
from leukoscope.domain.classes import CLASSES, NOT_COUNTED, UNIDENTIFIED, is_white_cell
from leukoscope.domain.limits import USUAL_LIMITS, WBC, Limits

Range = tuple[float, float]
_Line = Annotated[str, Field(min_length=1, max_length=60)]
_RANGED = [label for label in CLASSES if label not in (*NOT_COUNTED, UNIDENTIFIED)]


_Limit = Annotated[float, Field(ge=0, strict=True)]


class CriticalLimits(Section):
    """`[report.critical]`. A table that is given replaces the default one of that name."""

    below_10e9_per_l: dict[str, _Limit] = Field(default=dict(USUAL_LIMITS.below_10e9_per_l))
    above_10e9_per_l: dict[str, _Limit] = Field(default=dict(USUAL_LIMITS.above_10e9_per_l))
    above_percent: dict[str, _Limit] = Field(default=dict(USUAL_LIMITS.above_percent))

    @field_validator("below_10e9_per_l", "above_10e9_per_l")
    @classmethod
    def _have_concentrations(cls, limits: dict[str, float]) -> dict[str, float]:
        refuse_unknown_keys(limits, [WBC, "platelet", *filter(is_white_cell, _RANGED)])
        return limits

    @field_validator("above_percent")
    @classmethod
    def _have_shares(cls, limits: dict[str, float]) -> dict[str, float]:
        refuse_unknown_keys(limits, _RANGED)
        return limits


def _checked(ranges: dict[str, Range]) -> dict[str, Range]:
    refuse_unknown_keys(ranges, _RANGED)
    for label, (low, high) in ranges.items():
        if not 0 <= low <= high <= 100:
            raise ValueError(f"{label} must be [low, high], from 0 to 100")
    return ranges


_Ranges = Annotated[dict[str, Range], AfterValidator(_checked)]


class RangeSet(Section):
    """`[report.range_sets.NAME]`: ranges that a reviewer may choose for a slide."""

    percent: _Ranges = Field(default={})
    absolute_10e9_per_l: _Ranges = Field(default={})
    critical: CriticalLimits | None = None
    """None takes the laboratory's."""


# Neutrophils and lymphocytes, from the paediatric appendix of the University of Iowa's pathology handbook.
_CHILDREN = {
    f"default ranges, {age}": RangeSet(
        absolute_10e9_per_l={"neutrophil": neutrophils, "lymphocyte": lymphocytes}
    )
    for age, neutrophils, lymphocytes in (
        ("under 1 month", (1, 20), (2, 11)),
        ("1 to 3 months", (1, 9), (2.5, 16.5)),
        ("3 to 6 months", (1, 8.5), (4, 13.5)),
        ("6 to 12 months", (1.5, 8.5), (4, 10.5)),
        ("1 to 2 years", (1.5, 8.5), (3, 9.5)),
        ("2 to 5 years", (1.5, 8.5), (2, 8)),
        ("5 to 18 years", (1.7, 7.5), (1.25, 7)),
    )
}


class ReportSection(Section):
    """Whose report it is, and the reference ranges that it holds results against."""

    laboratory: _Line | None = None
    order_code: Annotated[str, Field(pattern=r"^[0-9]{1,7}-[0-9]$")] = "24318-8"
    """The LOINC code of the DiagnosticReport."""
    ranges_name: _Line = "default adult ranges"
    percent: _Ranges = Field(
        default={
            # Bands are counted as neutrophils, so their 0–5% joins the 45–79% of segmented cells.
            "neutrophil": (45, 84),
            "band_neutrophil": (0, 5),
            "lymphocyte": (16, 47),
            "monocyte": (0, 9),
            "eosinophil": (0, 6),
            "basophil": (0, 2),
        }
    )
    absolute_10e9_per_l: _Ranges = Field(
        default={
            "neutrophil": (2, 7),
            "lymphocyte": (1, 3),
            "monocyte": (0.2, 1),
            "eosinophil": (0, 0.5),
            "basophil": (0, 0.1),
        }
    )
    hl7: Hl7Section = Hl7Section()
    critical: CriticalLimits = CriticalLimits()
    range_sets: dict[_Line, RangeSet] = Field(default=_CHILDREN)

    @model_validator(mode="before")
    @classmethod
    def _own_ranges_replace_all(cls, table: Any) -> Any:
        # A children's laboratory must not find an adult range in whatever it left out.
        if isinstance(table, dict) and table.keys() & {"percent", "absolute_10e9_per_l"}:
            nothing: dict[str, Any] = {"percent": {}, "absolute_10e9_per_l": {}, "range_sets": {}}
            return {"ranges_name": "the laboratory's own", **nothing, **table}
        return table

    @model_validator(mode="after")
    def _names_differ(self) -> Self:
        if self.ranges_name in self.range_sets:
            raise ValueError(f"{self.ranges_name!r} names both the default ranges and one of range_sets")
        return self

    @property
    def set_names(self) -> list[str]:
        """The sets that a reviewer chooses from, the default first."""
        return [self.ranges_name, *self.range_sets]

    def range_set(self, name: str | None) -> RangeSet:
        """None is the default. A set that has since left the rig file has no ranges, and never another's."""
        if name in (None, self.ranges_name):
            return RangeSet.model_construct(
                percent=self.percent, absolute_10e9_per_l=self.absolute_10e9_per_l
            )
        return self.range_sets.get(name or "", RangeSet())

    def limits(self, name: str | None = None) -> Limits:
        """What raises the flags of a slide under this set."""
        ranges = self.range_set(name)
        critical = ranges.critical.model_dump(exclude_unset=True) if ranges.critical else {}
        return Limits(
            **self.critical.model_dump() | critical, reference_10e9_per_l=ranges.absolute_10e9_per_l
        )


DEFAULT_SETTINGS = ReportSection()
