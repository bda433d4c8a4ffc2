"""The check on a path that a user gives for output: only an earlier output of the same kind is replaced."""

import os
import re
from collections.abc import Iterable
from pathlib import Path
from typing import NamedTuple

from leukoscope.errors import InputError

_HEAD_BYTES = 4096


class OutputKind(NamedTuple):
    """A kind of file that we write, known by its first bytes, since a name proves nothing."""

    name: str
    signature: bytes
    """A regular expression."""


MODEL = OutputKind("a Leukoscope model", rb"\APK\x03\x04.{26}manifest\.json")
NETWORK = OutputKind("an ONNX network", rb"\A\x08[\x03-\x1f]\x12")
PLOT = OutputKind("a plot", rb"Matplotlib")
STUDY = OutputKind("a Leukoscope study", rb"<title>Leukoscope study")
AGREEMENT = OutputKind("a Leukoscope agreement report", rb"<title>Agreement with")
REPORTS = {
    "html": OutputKind("a Leukoscope report", rb'href="data:,">\s*<title>Differential '),
    "csv": OutputKind("a Leukoscope report", rb'\A\xef\xbb\xbf"sample_id","review","status","class"'),
    "fhir.json": OutputKind("a Leukoscope report", rb'"resourceType": "Specimen",\s*"id": "specimen"'),
    "hl7": OutputKind("a Leukoscope report", rb"\AMSH\|.*\rOBR\|[^\r]*\^White-cell differential\^"),
    "json": OutputKind("a Leukoscope report", rb'\A\{\s*"schema": "leukoscope\.result/'),
}
"""By the ending of the file's name."""


def check_output(path: Path, kind: OutputKind, inputs: Iterable[Path | None] = ()) -> None:
    """Raise InputError if `path` cannot be written, is one of the inputs, or holds something else.

    Call it before the work begins, and write with `write_durably`.
    """
    folder = path.resolve().parent
    if not folder.is_dir():
        raise InputError(f"there is no folder {folder}")
    exists = path.exists()
    if not os.access(folder, os.W_OK) or (exists and not (path.is_file() and os.access(path, os.W_OK))):
        raise InputError(f"{path} cannot be written")
    if not exists:
        return
    if any(source and source.exists() and path.samefile(source) for source in inputs):
        raise InputError(
            f"{path} is an input of this command, so it will not be replaced; choose another name"
        )
    with path.open("rb") as file:
        head = file.read(_HEAD_BYTES)
    if head and not re.search(kind.signature, head, re.DOTALL):
        raise InputError(f"{path} is not {kind.name}, so it will not be replaced; choose another name")
