"""`--report FILE`. The path is checked at once, so that a long scan does not end in a typing mistake."""

import argparse
import os
from pathlib import Path

from leukoscope.errors import InputError
from leukoscope.outputs import REPORTS, check_output
from leukoscope.reports import report_ending


def add_report(parser: argparse.ArgumentParser) -> None:
    """The option."""
    parser.add_argument(
        "--report", type=_report_file, metavar="FILE", help="save a report: .html, .csv, .json or .fhir.json"
    )


def writable_file(text: str) -> Path:
    """An argparse type for a file that is written later."""
    path = Path(text)
    if not path.parent.is_dir():
        raise argparse.ArgumentTypeError(f"there is no folder {path.parent}")
    if path.is_dir() or not os.access(path if path.exists() else path.parent, os.W_OK):
        raise argparse.ArgumentTypeError(f"{path} cannot be written")
    return path


def _report_file(text: str) -> Path:
    try:
        check_output(Path(text), REPORTS[report_ending(text)])
    except InputError as error:
        raise argparse.ArgumentTypeError(str(error)) from None
    return Path(text)
