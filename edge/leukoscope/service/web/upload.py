"""Counting saved fields that a browser sends."""

import hashlib
import tempfile
import threading
from dataclasses import replace
from pathlib import Path

from flask import Blueprint, request
from pydantic import Field, Json

from leukoscope.errors import InputError
from leukoscope.fields import CountedField, count_fields, fields_document
from leukoscope.results.document import utc_now
from leukoscope.results.request import ScanRequest
from leukoscope.results.store import PlacedCell
from leukoscope.service.controller import BusyError
from leukoscope.service.web.context import Body, controller

MAX_UPLOAD_BYTES = 500_000_000
MAX_UPLOAD_FILES = 500
_LONGEST_NAME = 200

views = Blueprint("upload", __name__)
_counting = threading.Lock()


class _Form(Body):
    sample: Json[ScanRequest]
    um_per_px: float | None = Field(default=None, ge=0.01, le=2)


@views.post("/api/uploads")
def upload() -> dict[str, str]:
    """Store the fields' cells as a scan. The images themselves are not kept."""
    if not _counting.acquire(blocking=False):
        raise BusyError("other saved fields are being counted; try again when they are done")
    try:
        request.max_content_length = MAX_UPLOAD_BYTES
        form = _Form.model_validate(
            {"sample": "{}", **{key: text for key, text in request.form.items() if text}}
        )
        with tempfile.TemporaryDirectory() as folder:
            return {"id": _count(_save_files(Path(folder)), form)}
    finally:
        _counting.release()


def _save_files(folder: Path) -> dict[Path, str]:
    """The sender's name for each file. On disk it is named by its content, so one sent twice counts once."""
    files = request.files.getlist("fields")
    if not 1 <= len(files) <= MAX_UPLOAD_FILES:
        raise InputError(f"choose 1 to {MAX_UPLOAD_FILES} images")
    names: dict[Path, str] = {}
    for file in files:
        with file.stream:
            content = file.read()
        path = folder / hashlib.sha256(content).hexdigest()
        path.write_bytes(content)
        names.setdefault(path, (file.filename or "unnamed")[:_LONGEST_NAME])
    return names


def _count(names: dict[Path, str], form: _Form) -> str:
    store, model, started_utc = controller().store, controller().models.current(), utc_now()
    fields: list[CountedField] = []
    errors = []
    outcomes = count_fields(list(names), model, form.um_per_px, keep_patches=True)
    for (path, name), outcome in zip(names.items(), outcomes, strict=True):
        if isinstance(outcome, InputError):
            errors.append(str(outcome).replace(str(path), name).replace("--um-per-px", "the µm per pixel"))
        else:
            fields.append(outcome._replace(cells=[replace(cell, field=name) for cell in outcome.cells]))
    if not fields:
        raise InputError(errors[0])
    count = fields_document(fields, errors, model, started_utc)
    scan_id = store.begin(form.sample, model.identity)
    for field in fields:
        for cell in field.cells:
            store.add_cell(scan_id, PlacedCell(cell))
    extra = {key: count[key] for key in ("fields", "um_per_px", "errors")}
    store.finish(scan_id, count["status"], count["reason"], **extra)
    return scan_id
