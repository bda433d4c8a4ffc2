"""A result as a FHIR R4 DiagnosticReport that contains its Specimen and Observations."""

from collections.abc import Iterator
from typing import Any, NamedTuple

from leukoscope.domain.classes import cell_class
from leukoscope.domain.result import Result
from leukoscope.reports.content import Content, Measure, cautions, is_signed
from leukoscope.reports.text import NOTICE

Resource = dict[str, Any]

_LOINC = "http://loinc.org"
_HL7 = "http://terminology.hl7.org/CodeSystem"

_WBC_CODE = "26464-8"
_CORRECTED_WBC_CODE = "12227-5"


class _Finding(NamedTuple):
    name: str
    loinc: str | None
    measure: Measure
    ucum: str
    note: str | None = None


def diagnostic_report(document: Result, content: Content) -> Resource:
    """`partial` until it is signed, then `final`, and `corrected` from the second revision."""
    signed = is_signed(document)
    status = "partial" if not signed else "final" if document["revision"] == 1 else "corrected"
    common = {"effectiveDateTime": document["finished_utc"], "issued": document.get("signed_utc")}
    observations = [
        _observation(number, finding, status if signed else "preliminary", common)
        for number, finding in enumerate(_findings(document, content), 1)
    ]
    specimen = _present(
        resourceType="Specimen",
        id="specimen",
        accessionIdentifier=_present(value=document.get("sample_id")),
        type=_concept(f"{_HL7}/v2-0487", "BLD", "Blood film"),
    )
    return _present(
        resourceType="DiagnosticReport",
        id=document["id"],
        meta=document.get("simulated")
        and {"security": [{"system": f"{_HL7}/v3-ActReason", "code": "HTEST"}]},
        contained=[specimen, *observations],
        identifier=[{"system": "urn:ietf:rfc:3986", "value": f"urn:uuid:{document['id']}"}],
        status=status,
        category=[_concept(f"{_HL7}/v2-0074", "HM", "Hematology")],
        code=_concept(_LOINC, content.order_code, "White-cell differential"),
        **common,
        performer=content.laboratory and [{"display": content.laboratory}],
        resultsInterpreter=signed and [{"display": document["reviewer"]}],
        specimen=[{"reference": "#specimen"}],
        result=[{"reference": f"#{observation['id']}"} for observation in observations],
        conclusion=_conclusion(document, content),
    )


def _findings(document: Result, content: Content) -> Iterator[_Finding]:
    yield _Finding("White cells counted", None, Measure(document["total"], None, None), "{cells}")
    for line in content.lines:
        if line.percent:
            note = line.interval95 and "95% interval {:.1f} to {:.1f}%".format(*line.interval95)
            ucum = "/100{WBCs}" if line.cells is None else "%"
            name = f"{line.title} per 100 white cells"
            yield _Finding(name, cell_class(line.label).percent_loinc, line.percent, ucum, note)
        if line.absolute:
            name = f"{line.title}, absolute count"
            yield _Finding(name, cell_class(line.label).absolute_loinc, line.absolute, "10*9/L")
    if wbc := content.wbc:
        yield _Finding("WBC, measured elsewhere", _WBC_CODE, Measure(wbc.given, None, None), "10*9/L")
        if wbc.corrected is not None:
            name = "WBC, corrected for erythroblasts"
            yield _Finding(name, _CORRECTED_WBC_CODE, Measure(wbc.corrected, None, None), "10*9/L")


def _observation(number: int, finding: _Finding, status: str, common: Resource) -> Resource:
    def quantity(value: float) -> Resource:
        return {
            "value": value,
            "unit": finding.ucum,
            "system": "http://unitsofmeasure.org",
            "code": finding.ucum,
        }

    value, limits, mark = finding.measure
    return _present(
        resourceType="Observation",
        id=f"observation-{number}",
        status=status,
        category=[_concept(f"{_HL7}/observation-category", "laboratory")],
        code=_concept(_LOINC, finding.loinc, finding.name),
        **common,
        valueQuantity=quantity(value),
        interpretation=mark and [_concept(f"{_HL7}/v3-ObservationInterpretation", mark)],
        note=finding.note and [{"text": finding.note}],
        specimen={"reference": "#specimen"},
        referenceRange=limits and [{"low": quantity(limits[0]), "high": quantity(limits[1])}],
    )


def _conclusion(document: Result, content: Content) -> str:
    sentences = [
        f"Signed, revision {document['revision']}." if is_signed(document) else "This result is unreviewed.",
        *cautions(document),
        *(f"Not counted: {error}." for error in document.get("errors", [])),
        *(f"Flag: {meaning}." for meaning in content.flags.values()),
        document.get("comment"),
        f"Pre-classified by model {document['model']['id']}.",
        NOTICE,
    ]
    return "\n".join(filter(None, sentences))


def _concept(system: str, code: str | None, text: str | None = None) -> Resource:
    return _present(coding=code and [{"system": system, "code": code}], text=text)


def _present(**elements: Any) -> Resource:
    """FHIR allows no empty element."""
    return {name: value for name, value in elements.items() if value}
