"""The forms that a report takes, by the ending of its file's name."""

import json
from collections.abc import Sequence
from pathlib import Path

from leukoscope.config.report import DEFAULT_SETTINGS, ReportSection
from leukoscope.domain.cell import Cell
from leukoscope.domain.result import Result
from leukoscope.durable import write_durably
from leukoscope.reports import report_ending
from leukoscope.reports.content import content_of
from leukoscope.reports.fhir import diagnostic_report
from leukoscope.reports.hl7 import Issued, standalone_message
from leukoscope.reports.page import report_page
from leukoscope.reports.table import report_table
from leukoscope.reports.text import NOTICE


def report_text(ending: str, document: Result, cells: Sequence[Cell], settings: ReportSection) -> str:
    """The report in the form that one of `MEDIA_TYPES` names. Only HTML shows the cells."""
    content = content_of(document, settings)
    if ending == "html":
        return report_page(document, cells, content)
    if ending == "csv":
        return report_table(document, content)
    if ending == "hl7":
        return standalone_message(Issued(document, content), settings.hl7).text
    if ending == "json":
        result = {key: value for key, value in document.items() if key != "report"}
        return json.dumps({**result, "notice": NOTICE}, indent=1) + "\n"
    return json.dumps(diagnostic_report(document, content), indent=1) + "\n"


def write_report(
    path: Path, document: Result, cells: Sequence[Cell], settings: ReportSection = DEFAULT_SETTINGS
) -> None:
    """Save a report in the form that the file's name asks for."""
    text = report_text(report_ending(path.name), document, cells, settings)
    write_durably(path, text.encode(errors="replace"))
