"""The download of a backup."""

import threading
from contextlib import ExitStack
from datetime import UTC, datetime

from flask import Blueprint, Response, render_template

from leukoscope.errors import InputError
from leukoscope.service.backup.save import taking_backup
from leukoscope.service.control.controller import BusyError
from leukoscope.service.web.context import controller

views = Blueprint("backup", __name__)

# Each download keeps a copy of the store on the card.
_downloading = threading.Lock()


@views.get("/backup")
def page() -> str:
    return render_template("backup.html")


@views.get("/backup.zip")
def download() -> Response:
    if not (rig := controller().config.file):
        raise InputError("this device runs without a rig file, so it has no backup")
    with ExitStack() as taken:
        if not _downloading.acquire(blocking=False):
            raise BusyError("another backup is being downloaded")
        taken.callback(_downloading.release)
        # Whoever may review slides may not therefore pose as the device.
        backup = taken.enter_context(taking_backup(rig, secrets=False))
        response = Response(backup.pieces, mimetype="application/zip")
        name = f"leukoscope-backup-{datetime.now(UTC):%Y-%m-%d-%H%M}.zip"
        response.headers.set("Content-Disposition", "attachment", filename=name)
        response.call_on_close(taken.pop_all().close)
    return response
