"""A result as CSV: a row for each class, each complete in itself so that files can be stacked."""

import csv
import io

from leukoscope.config.report import ReportSection
from leukoscope.reports.content import Line, Measure, cautions, lines_of
from leukoscope.results.document import Document
from leukoscope.results.text import NOTICE

_FORMULA_STARTS = ("=", "+", "-", "@")


def report_table(document: Document, settings: ReportSection) -> str:
    """The CSV text, with the byte-order mark by which Excel knows UTF-8."""
    rows = [_row(document, line) for line in lines_of(document, settings)]
    text = io.StringIO()
    # With all text quoted, a spreadsheet that splits at semicolons cannot find a formula inside a cell.
    writer = csv.writer(text, quoting=csv.QUOTE_NONNUMERIC)
    writer.writerow(rows[0])
    writer.writerows(map(_inert, row.values()) for row in rows)
    return "\ufeff" + text.getvalue()


def _row(document: Document, line: Line) -> dict[str, object]:
    low, high = line.interval95 or (None, None)
    return {
        "sample_id": document.get("sample_id"),
        "review": document["review"],
        "status": document["status"],
        "class": line.label,
        "cells": line.cells,
        "white_cells": document["total"],
        **_measured("per_100_wbc", line.percent),
        "interval95_low": low,
        "interval95_high": high,
        **_measured("absolute_10e9_per_l", line.absolute),
        "flags": " ".join(document["flags"]),
        "revision": document.get("revision"),
        "reviewer": document.get("reviewer"),
        "signed_utc": document.get("signed_utc"),
        "comment": " ".join(document.get("comment", "").split()),
        "finished_utc": document["finished_utc"],
        "result_id": document["id"],
        "model_id": document["model"]["id"],
        "notice": " ".join([*cautions(document), NOTICE]),
        "schema": document["schema"],
    }


def _measured(name: str, measure: Measure | None) -> dict[str, object]:
    value, limits, mark = measure or (None, None, None)
    low, high = limits or (None, None)
    return {name: value, f"{name}_range_low": low, f"{name}_range_high": high, f"{name}_mark": mark}


def _inert(value: object) -> object:
    """A spreadsheet would run text that starts like a formula."""
    return f"'{value}" if isinstance(value, str) and value.lstrip().startswith(_FORMULA_STARTS) else value
