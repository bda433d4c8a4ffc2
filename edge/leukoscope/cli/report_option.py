"""`--report FILE`. The path is checked at once, so that a long scan does not end in a typing mistake."""

import argparse
from pathlib import Path

from leukoscope.errors import InputError
from leukoscope.outputs import REPORTS, check_output
from leukoscope.reports import report_ending


def add_report(parser: argparse.ArgumentParser) -> None:
    """The option."""
    parser.add_argument(
        "--report",
        type=_report_file,
        metavar="FILE",
        help="save a report: .html, .csv, .json, .fhir.json or .hl7",
    )


def _report_file(text: str) -> Path:
    try:
        check_output(Path(text), REPORTS[report_ending(text)])
    except InputError as error:
        raise argparse.ArgumentTypeError(str(error)) from None
    return Path(text)
