"""A report as a list of coded observations and remarks, which is how other systems take it."""

from collections.abc import Iterator
from typing import NamedTuple

from leukoscope.domain.classes import cell_class
from leukoscope.domain.result import Result
from leukoscope.reports.content import Content, Measure, cautions, is_signed
from leukoscope.reports.text import NOTICE

_WBC_CODE = "26464-8"
_CORRECTED_WBC_CODE = "12227-5"


class Finding(NamedTuple):
    """One observation. It has a `measure` or a `text`."""

    key: str
    """Our own code for it, which never changes."""
    name: str
    loinc: str | None
    measure: Measure | None
    ucum: str = ""
    note: str | None = None
    text: str | None = None
    at_least: bool = False
    """True where the measure is only a lower bound."""


def findings(document: Result, content: Content) -> Iterator[Finding]:
    """The white cells, the WBC, and then the film."""
    yield Finding(
        "white_cells", "White cells counted", None, Measure(document["total"], None, None), "{cells}"
    )
    for line in content.lines:
        row = cell_class(line.label)
        if line.percent:
            note = line.interval95 and "95% interval {:.1f} to {:.1f}%".format(*line.interval95)
            ucum = "/100{WBCs}" if line.cells is None else "%"
            name = f"{line.title} per 100 white cells"
            yield Finding(f"{line.label}_percent", name, row.percent_loinc, line.percent, ucum, note)
        if line.absolute:
            name = f"{line.title}, absolute count"
            yield Finding(f"{line.label}_absolute", name, row.absolute_loinc, line.absolute, "10*9/L")
    if wbc := content.wbc:
        given = Measure(wbc.given, None, wbc.mark if wbc.corrected is None else None)
        yield Finding("wbc", "WBC, measured elsewhere", _WBC_CODE, given, "10*9/L")
        if wbc.corrected is not None:
            name, corrected = "WBC, corrected for erythroblasts", Measure(wbc.corrected, None, wbc.mark)
            yield Finding("corrected_wbc", name, _CORRECTED_WBC_CODE, corrected, "10*9/L")
    for each in content.film:
        if each.measure:
            at_least = document["platelet_estimate"]["lower_bound"]
            yield Finding(
                each.name, each.title, each.loinc, each.measure, each.ucum, each.text, None, at_least
            )
        else:
            yield Finding(each.name, each.title, each.loinc, None, text=each.text)


def remarks(document: Result, content: Content) -> list[str]:
    """All that a report says in sentences."""
    countersigner = document.get("countersigned_by")
    sentences = [
        f"Signed, revision {document['revision']}." if is_signed(document) else "This result is unreviewed.",
        countersigner and f"Countersigned by {countersigner}.",
        *cautions(document),
        *content.notes,
        *(f"Not counted: {error}." for error in document.get("errors", [])),
        *document.get("notes", []),
        *(f"Flag: {meaning}." for meaning in content.flags.values()),
        document.get("ranges") and f"Reference ranges: {content.ranges_name}.",
        document.get("comment"),
        f"Pre-classified by model {document['model']['id']}.",
        NOTICE,
    ]
    return [sentence for sentence in sentences if sentence]
