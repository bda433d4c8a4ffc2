"""The part of step 2 that needs the rig file: fixing the reports that 0.1.0 issued but did not store.

They are worked out by that release's rounding, marks and default ranges, so that a reprint matches the paper.
"""

import json
import sqlite3
from collections.abc import Mapping

from leukoscope.config.report import Range, ReportSection
from leukoscope.domain.result import Result
from leukoscope.reports.content import Concentration, Content, Measure, content_of

_MEANINGS = {"immature_granulocytes": "over 2% of the white cells look immature"}
_DEFAULT_RANGES = {
    "percent": {
        "neutrophil": (45, 79),
        "lymphocyte": (16, 47),
        "monocyte": (0, 9),
        "eosinophil": (0, 6),
        "basophil": (0, 2),
    },
    "absolute_10e9_per_l": {
        "neutrophil": (2, 7),
        "lymphocyte": (1, 3),
        "monocyte": (0.2, 1),
        "eosinophil": (0.02, 0.5),
        "basophil": (0.02, 0.1),
    },
}


def store_first_reports(sql: sqlite3.Connection, settings: ReportSection) -> None:
    """Give a report to each issued result that lacks one. Every later release stores its own."""
    if "percent" not in settings.model_fields_set:
        settings = settings.model_copy(update=_DEFAULT_RANGES)
    rows = sql.execute(
        """SELECT * FROM (SELECT sequence AS scan, 0 AS revision, document FROM scans WHERE document IS NOT NULL
                          UNION ALL SELECT scan, revision, document FROM revisions) AS issued
           WHERE NOT EXISTS (SELECT 1 FROM reports WHERE scan = issued.scan AND revision = issued.revision)"""
    )
    reports = [
        (scan, revision, _content(json.loads(document), settings).model_dump_json())
        for scan, revision, document in rows
    ]
    sql.executemany("INSERT INTO reports VALUES (?, ?, ?)", reports)


def _content(document: Result, settings: ReportSection) -> Content:
    total, absolute, content = document["total"], document["absolute"], content_of(document, settings)
    shares = {label: 100 * count / total if total else None for label, count in document["counts"].items()}
    per_litre = absolute["counts_10e9_per_l"] if absolute else {}
    lines = [
        line._replace(
            percent=_measure(
                shares if line.label in shares else document["per_100_wbc"], line.label, settings.percent, 1
            ),
            absolute=_measure(per_litre, line.label, settings.absolute_10e9_per_l, 2),
        )
        for line in content.lines
    ]
    wbc = content.wbc
    if wbc and absolute and absolute["corrected_for_erythroblasts"]:
        wbc = Concentration(wbc.given, round(absolute["wbc_10e9_per_l"], 2))
    flags = {flag: _MEANINGS.get(flag, meaning) for flag, meaning in content.flags.items()}
    return content.model_copy(update={"lines": lines, "wbc": wbc, "flags": flags})


def _measure(
    values: Mapping[str, float | None], label: str, ranges: dict[str, Range], digits: int
) -> Measure | None:
    if (exact := values.get(label)) is None:
        return None
    value, limits = round(exact, digits), ranges.get(label)
    if limits and value > limits[1]:
        return Measure(value, limits, "H")
    is_low = limits and round(exact + (values.get("unidentified") or 0), digits) < limits[0]
    return Measure(value, limits, "L" if is_low else None)
