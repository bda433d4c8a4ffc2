"""A result as a FHIR R4 DiagnosticReport that contains its Specimen and Observations."""

from typing import Any

from leukoscope.domain.result import Result
from leukoscope.reports.content import Content, is_correction, is_signed
from leukoscope.reports.findings import Finding, findings, remarks

Resource = dict[str, Any]

_LOINC = "http://loinc.org"
_HL7 = "http://terminology.hl7.org/CodeSystem"


def diagnostic_report(document: Result, content: Content) -> Resource:
    """`partial` until it is signed, then `final`, and `corrected` once a signed result is changed."""
    signed = is_signed(document)
    status = "partial" if not signed else "corrected" if is_correction(document) else "final"
    issued = document.get("countersigned_utc") or document.get("signed_utc")
    common = {"effectiveDateTime": document["finished_utc"], "issued": issued}
    signers = (document.get("reviewer"), document.get("countersigned_by"))
    observations = [
        _observation(number, finding, status if signed else "preliminary", common)
        for number, finding in enumerate(findings(document, content), 1)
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
        resultsInterpreter=signed and [{"display": name} for name in signers if name],
        specimen=[{"reference": "#specimen"}],
        result=[{"reference": f"#{observation['id']}"} for observation in observations],
        conclusion="\n".join(remarks(document, content)),
    )


def _observation(number: int, finding: Finding, status: str, common: Resource) -> Resource:
    def quantity(value: float) -> Resource:
        return {
            "value": value,
            "unit": finding.ucum,
            "system": "http://unitsofmeasure.org",
            "code": finding.ucum,
        }

    value, limits, mark = finding.measure or (None, None, None)
    return _present(
        resourceType="Observation",
        id=f"observation-{number}",
        status=status,
        category=[_concept(f"{_HL7}/observation-category", "laboratory")],
        code=_concept(_LOINC, finding.loinc, finding.name),
        **common,
        valueQuantity=value is not None and quantity(value) | _present(comparator=finding.at_least and ">="),
        valueString=finding.text,
        interpretation=mark and [_concept(f"{_HL7}/v3-ObservationInterpretation", mark)],
        note=finding.note and [{"text": finding.note}],
        specimen={"reference": "#specimen"},
        referenceRange=limits and [{"low": quantity(limits[0]), "high": quantity(limits[1])}],
    )


def _concept(system: str, code: str | None, text: str | None = None) -> Resource:
    return _present(coding=code and [{"system": system, "code": code}], text=text)


def _present(**elements: Any) -> Resource:
    """FHIR allows no empty element."""
    return {name: value for name, value in elements.items() if value}
