"""A result document as a page to print, a spreadsheet, or a FHIR resource."""

from leukoscope.errors import InputError

MEDIA_TYPES = {
    "html": "text/html",
    "csv": "text/csv",
    "fhir.json": "application/fhir+json",
    "json": "application/json",
}


def report_ending(name: str) -> str:
    """The key of `MEDIA_TYPES` that a file's name ends in."""
    for ending in MEDIA_TYPES:
        if name.lower().endswith(f".{ending}"):
            return ending
    raise InputError(f"{name} must end in one of .{', .'.join(MEDIA_TYPES)}")
