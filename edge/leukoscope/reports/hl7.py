"""A result as an HL7 v2.5.1 ORU^R01 message."""

import hashlib
import re
from collections.abc import Iterator
from datetime import datetime
from decimal import Decimal
from typing import Literal, NamedTuple

import hl7

from leukoscope.config.hl7 import Hl7Section
from leukoscope.domain.result import Result
from leukoscope.reports.content import Content, is_correction, is_signed
from leukoscope.reports.findings import Finding, findings, remarks

Status = Literal["R", "F", "C"]
"""Table 0123: not yet verified, final, corrected. P would say that a person had verified it."""

_Field = str | int | tuple["_Field", ...] | None
"""Plain text, or a tuple of components, each of which may be a tuple of subcomponents."""

_HEADER = "MSH|^~\\&"
_DELIMITERS = hl7.parse(f"{_HEADER}|")
_CONTROL_ID_LETTERS = 20
_TEST_NAME = "White-cell differential"


class Issued(NamedTuple):
    """A result, and what its report says."""

    document: Result
    content: Content


class Message(NamedTuple):
    """Its text, and the id that its acknowledgement must bear."""

    control_id: str
    text: str


def standalone_message(result: Issued, settings: Hl7Section) -> Message:
    """For a file, of whose reader we know nothing: the status follows from the result alone."""
    document = result.document
    status: Status = "R" if not is_signed(document) else "C" if is_correction(document) else "F"
    return _result_message(result, status, [], settings)


def result_message(result: Issued, replacing: Issued | None, settings: Hl7Section) -> Message:
    """A signed result, for a LIS that holds `replacing` under the same sample id, or else nothing."""
    if not replacing:
        return _result_message(result, "F", [], settings)
    # A LIS corrects observation by observation, so it would keep one that is merely not repeated.
    kept = {finding.key for finding in _observations(result, settings)}
    gone = [finding for finding in _observations(replacing, settings) if finding.key not in kept]
    return _result_message(result, "C" if is_correction(result.document) else "F", gone, settings)


def withdrawal_message(wrong: Issued, successor: Result, settings: Hl7Section) -> Message:
    """Take back a result that went out under another sample's id."""
    note = f"Withdrawn: the result of Leukoscope scan {successor['sequence']} is not of this sample."
    body = [
        _segment("NTE", {1: 1, 2: "L", 3: note}),
        *(
            _observation(number, finding, "W", successor, settings)
            for number, finding in enumerate(_observations(wrong, settings), 1)
        ),
    ]
    signed_anew: Result = {**successor, "sample_id": wrong.document["sample_id"]}
    return _message(Issued(signed_anew, wrong.content), "C", body, settings)


def _result_message(result: Issued, status: Status, gone: list[Finding], settings: Hl7Section) -> Message:
    lines = [line for remark in remarks(*result) for line in remark.splitlines() if line.strip()]
    body = [_segment("NTE", {1: number, 2: "L", 3: line}) for number, line in enumerate(lines, 1)]
    observations = _observations(result, settings)
    for number, finding in enumerate([*observations, *gone], 1):
        stands = number <= len(observations)
        body.append(_observation(number, finding, status if stands else "D", result.document, settings))
        if stands and finding.note:
            body.append(_segment("NTE", {1: 1, 2: "L", 3: finding.note}))
    return _message(result, status, body, settings)


def _observations(result: Issued, settings: Hl7Section) -> list[Finding]:
    every = [*findings(*result), *_in_words(result)]
    return [finding for finding in every if settings.codes.get(finding.key) != ""]


def _in_words(result: Issued) -> Iterator[Finding]:
    """These are among the notes too, but some listeners read nothing but observations."""
    texts = {"flags": ", ".join(result.content.flags), "comment": result.document.get("comment")}
    for key, text in texts.items():
        if text:
            yield Finding(key, key.capitalize(), None, None, text=text)


def _message(result: Issued, status: Status, body: list[str], settings: Hl7Section) -> Message:
    document, content = result
    sample_id, reviewer = document.get("sample_id"), document.get("reviewer")
    counted = _timestamp(document["finished_utc"])
    reported = _timestamp(_reported_utc(document))
    test = _coded(settings.order_code, content.order_code, _TEST_NAME, "")
    order: dict[int, _Field] = {1: 1, 2: sample_id, 3: sample_id, 4: test, 7: counted}
    segments = [
        _segment("OBR", order | {22: reported, 24: "HM", 25: status, 32: reviewer and (("", reviewer),)}),
        *body,
        _segment("SPM", {1: 1, 2: sample_id, 4: ("BLD", "Whole blood", "HL70487")}),
    ]
    # The same at every attempt, so that a LIS can drop repeats, and different for whatever differs.
    identity = "\r".join([document["id"], _reported_utc(document), *segments])
    control_id = hashlib.sha256(identity.encode()).hexdigest()[:_CONTROL_ID_LETTERS].upper()
    header: dict[int, _Field] = {
        3: settings.sending_application,
        4: settings.sending_facility,
        5: settings.receiving_application,
        6: settings.receiving_facility,
        7: reported,
        9: ("ORU", "R01", "ORU_R01"),
        10: control_id,
        11: "T" if document.get("simulated") or document.get("simulation") else "P",
        12: "2.5.1",
        18: "UNICODE UTF-8",
    }
    return Message(control_id, "\r".join([_segment(_HEADER, header, first=3), *segments, ""]))


def _observation(number: int, finding: Finding, status: str, document: Result, settings: Hl7Section) -> str:
    fields: dict[int, _Field] = {
        1: number,
        2: "SN" if finding.at_least else "NM" if finding.measure else "TX",
        3: _coded(settings.codes.get(finding.key), finding.loinc, finding.name, finding.key),
        11: status,
        14: _timestamp(document["finished_utc"]),
        16: (reviewer := document.get("reviewer")) and ("", reviewer),
    }
    # What is deleted or wrong has no value, since a listener that ignores the status would take it as news.
    if status not in "DW":
        fields[5] = finding.text
        if measure := finding.measure:
            fields[5] = (">=", _number(measure.value)) if finding.at_least else _number(measure.value)
            fields[6] = (finding.ucum, "", "UCUM")
            fields[7] = measure.range and "-".join(map(_number, measure.range))
            fields[8] = measure.mark
    return _segment("OBX", fields)


def _coded(own: str | None, loinc: str | None, name: str, ours: str) -> tuple[str, ...]:
    """Listeners read the first code, so the laboratory's own comes first and LOINC is its alternate."""
    standard = (loinc, name, "LN") if loinc else ()
    return (own, name, "L", *standard) if own else standard or (ours, name, "99LKS")


def _reported_utc(document: Result) -> str:
    return document.get("countersigned_utc") or document.get("signed_utc") or document["finished_utc"]


def _segment(name: str, fields: dict[int, _Field], first: int = 1) -> str:
    values = tuple(fields.get(number) for number in range(first, max(fields) + 1))
    return f"{name}|{_encoded(values, '|^&')}".rstrip("|")


def _encoded(value: _Field, separators: str) -> str:
    if isinstance(value, tuple):
        return separators[0].join(_encoded(part, separators[1:]) for part in value)
    return "" if value is None else _escaped(str(value))


def _escaped(text: str) -> str:
    """One line that holds no delimiter. The message is UTF-8, so letters beyond ASCII stay as they are."""
    if text == '""':
        return "\\X2222\\"  # bare, it would be HL7's order to delete the field
    line = re.sub(r"[\x00-\x1f\x7f-\x9f\u2028\u2029]+", " ", text).encode(errors="replace").decode()
    return re.sub(r"[ -~]+", lambda ascii_run: _DELIMITERS.escape(ascii_run[0]), line)


def _number(value: float) -> str:
    """NM has no exponent."""
    return format(Decimal(str(value)), "f")


def _timestamp(utc: str) -> str:
    return datetime.fromisoformat(utc).strftime("%Y%m%d%H%M%S%z")
