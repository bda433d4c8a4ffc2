"""The page's words for what the program calls by keys."""

from pydantic import ValidationError

from leukoscope.domain.morphology import FINDINGS
from leukoscope.reports.text import title

_NAMES = {
    "sample_id": "Sample id",
    "target": "Cells to count",
    "wbc_10e9_per_l": "WBC (×10⁹/L)",
    "wbc_includes_erythroblasts": "WBC includes nucleated red cells",
    "rbc_10e12_per_l": "Red cells (×10¹²/L)",
    "platelets_accepted": "Platelet estimate accepted",
    "combined": "Combined with",
    "ranges": "Reference ranges",
    "um_per_px": "µm per pixel",
    "x_um": "The step in X",
    "y_um": "The step in Y",
    "z_um": "The focus step",
    "since": "From",
    "until": "To",
}
_DEMANDS = {
    "greater_than": "must be over {gt:g}",
    "greater_than_equal": "must be at least {ge:g}",
    "less_than_equal": "must be at most {le:g}",
    "string_too_long": "has at most {max_length} characters",
    "value_error": "{error}",
}
_LONGEST = 200


def name_of(key: str) -> str:
    """What the page calls a detail, a finding, a class or a flag."""
    return FINDINGS[key].title if key in FINDINGS else _NAMES.get(key) or title(key)


def problem_in_words(error: ValidationError) -> str:
    """One short line on the first thing that is wrong with a form."""
    problem = error.errors()[0]
    name = name_of(str(problem["loc"][-1])) if problem["loc"] else "The request"
    if demand := _DEMANDS.get(problem["type"]):
        return f"{name} {demand.format(**problem['ctx'])}"[:_LONGEST]
    return f"{name}: {problem['msg']}"[:_LONGEST]
