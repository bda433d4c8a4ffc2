"""What the microscope scanned last, and whether that glass is still on the stage."""

from typing import Any

from flask import Blueprint, current_app

from leukoscope.service.control.controller import Status
from leukoscope.service.web.context import controller
from leukoscope.store.search import Search, find_scans

views = Blueprint("last_scan", __name__)

_RECENT = 20


class Glass:
    """Watches the controller, so it knows of scans begun by the button or over MQTT as well."""

    def __init__(self) -> None:
        self.scanned_as: dict[str, str | None] | None = None
        """None once the stage has been retracted, and for a stage moved by hand, which cannot tell."""

    def note(self, status: Status) -> None:
        """Hear the device's status."""
        if status.slide == "retracted":
            self.scanned_as = None
        elif status.slide and status.scan_id:
            self.scanned_as = {"sample_id": status.sample_id}


@views.get("/api/last-scan")
def last_scan() -> dict[str, Any]:
    recent = find_scans(controller().store.database, Search(), _RECENT)
    return {
        # Only a count of saved fields has `fields`.
        "last": next((result for result in recent if "fields" not in result), None),
        "slides_left": controller().store.slides_left(),
        "glass": current_app.extensions["glass"].scanned_as,
    }
