"""Counting saved fields that a browser sends.

A count is stored by a second request, so that one whose sender has given up, or gone, is never stored.
"""

import hashlib
import tempfile
import threading
from collections.abc import Callable, Iterable, Iterator, Sequence
from contextlib import contextmanager
from dataclasses import dataclass, field
from pathlib import Path
from typing import Any, cast

from flask import Blueprint, current_app, request
from pydantic import Field, Json

from leukoscope.analysis.analysers import analysers_for
from leukoscope.domain.cell import Cell, Rejected
from leukoscope.domain.field import Field as SeenField
from leukoscope.domain.field import Place
from leukoscope.domain.request import ScanRequest
from leukoscope.domain.result import Ending, Result
from leukoscope.errors import InputError
from leukoscope.run import Count, Listener, MemoryRecord, Picture, Reading, run
from leukoscope.service.control.controller import BusyError
from leukoscope.service.web.context import Body, controller
from leukoscope.sources.files import saved_files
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
    folder: tempfile.TemporaryDirectory[str] = field(default_factory=tempfile.TemporaryDirectory)
    """Holds the files until the count is stored with pictures of its fields, or dropped."""
    heard: list[Callable[[Count], None]] = field(default_factory=list)
    """Each step of the count, to be taken again into the store."""
    result: Result | None = None
    scan_id: str | None = None

    def until_cancelled(self, steps: Iterable[Any], doing: str, total: int | None) -> Iterator[Any]:
        for step in steps:
            if self.cancelled:
                raise InputError("this count was cancelled")
            yield step

    def on_cell(self, cell: Cell, place_um: Place | None) -> None:
        self.heard.append(lambda count: count.add_cell(cell))

    def on_rejected(self, find: Cell) -> None:
        self.heard.append(lambda count: count.add_rejected(find))

    def on_measured(self, field: SeenField, picture: Picture, measurements: Sequence[Reading]) -> None:
        marks = [each for each in measurements if not isinstance(each, Rejected)]
        self.heard.append(lambda count: count.add_field(field, picture, marks))

    def forget_pictures(self) -> None:
        self.heard = []
        self.folder.cleanup()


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
        count = None
        try:
            self._running = count = _Count(key)
            yield count
            with self._deciding:
                if not count.cancelled:
                    self._finished, count = count, self._finished
        finally:
            if count:
                count.forget_pictures()
            self._running = None
            self._counting.release()

    def keep(self, key: str, store: Store) -> str:
        """Store a finished count as a scan, and return its id."""
        with self._deciding:
            count = self._finished
            if not count or count.key != key or count.cancelled:
                raise InputError("this count was cancelled or has lapsed; send the images again")
            count.scan_id = count.scan_id or _store(count, store)
            count.forget_pictures()
            return count.scan_id

    def cancel(self, key: str) -> str | None:
        """Drop a count. If it has been stored already, return the scan's id."""
        with self._deciding:
            for count in (self._running, self._finished):
                if count and count.key == key:
                    count.cancelled = True
                    if count is self._finished:
                        count.forget_pictures()
                    return count.scan_id
            return None


@views.post("/api/uploads/<key>")
def upload(key: str) -> dict[str, int]:
    """Count the photographs, the video or the slide."""
    with _uploads().counting(key) as count:
        request.max_content_length = MAX_UPLOAD_BYTES
        form = _Form.model_validate(
            {"sample": "{}", **{name: text for name, text in request.form.items() if text}}
        )
        count.sample, count.result = form.sample, _count(count, Path(count.folder.name), form.um_per_px)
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
            file.save(arriving := folder / "arriving")
        with arriving.open("rb") as saved:
            path = arriving.replace(folder / hashlib.file_digest(saved, "sha256").hexdigest())
        # A phone calls every picture that it takes for a page image.jpg.
        name, taken = (file.filename or "unnamed")[-_LONGEST_NAME:], names.values()
        names.setdefault(path, f"({len(names) + 1}) {name}" if name in taken else name)
    return names


def _count(count: _Count, folder: Path, um_per_px: float | None) -> Result:
    model = controller().models.current()
    source = saved_files(_save_files(folder), folder, um_per_px, shown=count.until_cancelled)
    result = run(source, analysers_for(model), MemoryRecord(model.identity), count)
    result["errors"] = [error.replace("--um-per-px", "the µm per pixel") for error in result["errors"]]
    if not result["fields"]:
        raise InputError(result["errors"][0])
    return result


def _store(counted: _Count, store: Store) -> str:
    result = counted.result
    assert result

    def replay(count: Count) -> Ending:
        for step in counted.heard:
            step(count)
        count.details |= {
            "fields": result["fields"],
            "um_per_px": result["um_per_px"],
            "errors": result["errors"],
            "notes": result.get("notes", []),
        }
        return Ending(result["status"], result["reason"])

    return run(replay, (), StoredRecord(store, counted.sample, result["model"]))["id"]
