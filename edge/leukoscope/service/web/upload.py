"""Counting saved fields that a browser sends.

A count is stored by a second request, so that one whose sender has given up, or gone, is never stored.
"""

import hashlib
import tempfile
import threading
from collections.abc import Iterator
from contextlib import contextmanager
from dataclasses import dataclass, field
from pathlib import Path
from typing import cast

from flask import Blueprint, current_app, request
from pydantic import Field, Json

from leukoscope.analysis.analysers import analysers_for
from leukoscope.domain.cell import Cell
from leukoscope.domain.field import Place
from leukoscope.domain.request import ScanRequest
from leukoscope.domain.result import Ending, Result
from leukoscope.errors import InputError
from leukoscope.run import Count, Listener, MemoryRecord, run
from leukoscope.service.control.controller import BusyError
from leukoscope.service.web.context import Body, controller
from leukoscope.sources.files import image_files
from leukoscope.store.recording import StoredRecord
from leukoscope.store.scans import Store

MAX_UPLOAD_BYTES = 500_000_000
MAX_UPLOAD_FILES = 500
_LONGEST_NAME = 200
_WINDING_DOWN_S = 60

views = Blueprint("upload", __name__)


class _Form(Body):
    sample: Json[ScanRequest]
    um_per_px: float | None = Field(default=None, ge=0.01, le=2)


@dataclass
class _Count(Listener):
    key: str
    """Chosen by the sender, who can therefore cancel before the first answer."""
    cancelled: bool = False
    sample: ScanRequest = field(default_factory=ScanRequest)
    cells: list[Cell] = field(default_factory=list)
    result: Result | None = None
    scan_id: str | None = None

    def on_field(self, *_: object) -> None:
        if self.cancelled:
            raise InputError("this count was cancelled")

    def on_cell(self, cell: Cell, place_um: Place | None) -> None:
        self.cells.append(cell)


class Uploads:
    """The count under way, and the last one finished."""

    def __init__(self) -> None:
        self._running: _Count | None = None
        self._finished: _Count | None = None
        self._counting = threading.Lock()
        self._deciding = threading.Lock()

    @contextmanager
    def counting(self, key: str) -> Iterator[_Count]:
        """One at a time. Only a cancelled count is waited for."""
        running = self._running
        if not self._counting.acquire(timeout=_WINDING_DOWN_S if running and running.cancelled else 0):
            raise BusyError("other saved fields are being counted; try again when they are done")
        try:
            self._running = _Count(key)
            yield self._running
            self._finished = self._running
        finally:
            self._running = None
            self._counting.release()

    def keep(self, key: str, store: Store) -> str:
        """Store a finished count as a scan, and return its id."""
        with self._deciding:
            count = self._finished
            if not count or count.key != key or count.cancelled:
                raise InputError("this count was cancelled or has lapsed; send the images again")
            count.scan_id = count.scan_id or _store(count, store)
            count.cells = []
            return count.scan_id

    def cancel(self, key: str) -> str | None:
        """Drop a count. If it has been stored already, return the scan's id."""
        with self._deciding:
            for count in (self._running, self._finished):
                if count and count.key == key:
                    count.cancelled = True
                    return count.scan_id
            return None


@views.post("/api/uploads/<key>")
def upload(key: str) -> dict[str, int]:
    """Count the fields. The images themselves are not kept."""
    with _uploads().counting(key) as count:
        request.max_content_length = MAX_UPLOAD_BYTES
        form = _Form.model_validate(
            {"sample": "{}", **{name: text for name, text in request.form.items() if text}}
        )
        with tempfile.TemporaryDirectory() as folder:
            count.sample, count.result = form.sample, _count(count, _save_files(Path(folder)), form.um_per_px)
        return {"total": count.result["total"]}


@views.post("/api/uploads/<key>/keep")
def keep(key: str) -> dict[str, str]:
    return {"id": _uploads().keep(key, controller().store)}


@views.post("/api/uploads/<key>/cancel")
def cancel(key: str) -> dict[str, str | None]:
    return {"id": _uploads().cancel(key)}


def _uploads() -> Uploads:
    return cast(Uploads, current_app.extensions["uploads"])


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


def _count(count: _Count, names: dict[Path, str], um_per_px: float | None) -> Result:
    model = controller().models.current()
    result = run(image_files(names, um_per_px), analysers_for(model), MemoryRecord(model.identity), count)
    for ours, theirs in (*names.items(), ("--um-per-px", "the µm per pixel")):
        result["errors"] = [error.replace(str(ours), theirs) for error in result["errors"]]
    if not result["fields"]:
        raise InputError(result["errors"][0])
    return result


def _store(counted: _Count, store: Store) -> str:
    result = counted.result
    assert result

    def replay(count: Count) -> Ending:
        for cell in counted.cells:
            count.add_cell(cell)
        count.details = {
            "fields": result["fields"],
            "um_per_px": result["um_per_px"],
            "errors": result["errors"],
        }
        return Ending(result["status"], result["reason"])

    return run(replay, (), StoredRecord(store, counted.sample, result["model"]))["id"]
