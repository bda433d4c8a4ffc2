"""A result as CSV: a row for each class or finding, each complete in itself so that files can be stacked."""

import csv
import io

from leukoscope.domain.result import Result
from leukoscope.reports.content import Content, FilmLine, Line, Measure, cautions
from leukoscope.reports.text import NOTICE

_FORMULA_STARTS = ("=", "+", "-", "@")


def report_table(document: Result, content: Content) -> str:
    """The CSV text, with the byte-order mark by which Excel knows UTF-8."""
    rows = [_row(document, content, line) for line in content.lines]
    rows += [_film_row(document, content, line) for line in content.film]
    text = io.StringIO()
    # With all text quoted, a spreadsheet that splits at semicolons cannot find a formula inside a cell.
    writer = csv.writer(text, quoting=csv.QUOTE_NONNUMERIC)
    writer.writerow(rows[0])
    writer.writerows(map(_inert, row.values()) for row in rows)
    return "\ufeff" + text.getvalue()


def _row(document: Result, content: Content, line: Line) -> dict[str, object]:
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
        "comment": document.get("comment"),
        "finished_utc": document["finished_utc"],
        "result_id": document["id"],
        "model_id": document["model"]["id"],
        "notice": " ".join([*cautions(document), *content.notes, *document.get("notes", []), NOTICE]),
        "schema": document["schema"],
        "wbc_10e9_per_l": content.wbc and content.wbc.given,
        "corrected_wbc_10e9_per_l": content.wbc and content.wbc.corrected,
        "files_not_counted": "\n".join(document.get("errors", [])),
        "wbc_mark": content.wbc and content.wbc.mark,
        "part_of": line.part_of,
        "finding": None,
        "ranges": content.ranges_name,
        "countersigned_by": document.get("countersigned_by"),
        "countersigned_utc": document.get("countersigned_utc"),
    }


def _film_row(document: Result, content: Content, line: FilmLine) -> dict[str, object]:
    absolute = line.measure if line.ucum == "10*9/L" else None
    return _row(document, content, Line(line.name, line.title, None, absolute=absolute)) | {
        "finding": line.text
    }


def _measured(name: str, measure: Measure | None) -> dict[str, object]:
    value, limits, mark = measure or (None, None, None)
    low, high = limits or (None, None)
    return {name: value, f"{name}_range_low": low, f"{name}_range_high": high, f"{name}_mark": mark}


def _inert(value: object) -> object:
    """A spreadsheet would run text that starts like a formula, and some start a new row at each line of a cell."""
    if not isinstance(value, str):
        return value
    return "\n".join(
        f"'{line}" if line.lstrip().startswith(_FORMULA_STARTS) else line for line in value.splitlines()
    )
