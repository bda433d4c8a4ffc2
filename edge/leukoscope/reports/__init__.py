"""A result document as a page to print, a spreadsheet, a FHIR resource or an HL7 message."""

from leukoscope.errors import InputError

MEDIA_TYPES = {
    "html": "text/html",
    "csv": "text/csv",
    "fhir.json": "application/fhir+json",
    "hl7": "x-application/hl7-v2+er7",
    "json": "application/json",
}


def report_ending(name: str) -> str:
    """The key of `MEDIA_TYPES` that a file's name ends in."""
    for ending in MEDIA_TYPES:
        if name.lower().endswith(f".{ending}"):
            return ending
    raise InputError(f"{name} must end in one of .{', .'.join(MEDIA_TYPES)}")
