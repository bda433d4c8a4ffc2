"""The instrument's view: live picture, stage, and starting a scan."""

from typing import Any, cast, get_args

import cv2
from flask import Blueprint, Response, abort, current_app, render_template

from leukoscope import MAX_TARGET_CELLS
from leukoscope.domain.request import ScanRequest
from leukoscope.hardware.loading import Step
from leukoscope.service.web.context import Body, body, controller
from leukoscope.service.web.upload import MAX_UPLOAD_BYTES, MAX_UPLOAD_FILES
from leukoscope.vision.patch import resize

views = Blueprint("instrument", __name__)

_VIEW_PX = 1000


class _Jog(Body):
    x_um: float = 0.0
    y_um: float = 0.0
    z_um: float = 0.0


@views.get("/")
def page() -> str:
    config = controller().config
    return render_template(
        "instrument.html",
        target=config.scan.target_cells,
        max_target=MAX_TARGET_CELLS,
        motorised=config.stage.driver != "manual",
        max_files=MAX_UPLOAD_FILES,
        max_bytes=MAX_UPLOAD_BYTES,
    )


@views.get("/api/status")
def status() -> dict[str, Any]:
    now = controller().status()
    return {
        **vars(now),
        "position": now.position and now.position._asdict(),
        "progress": now.progress and now.progress._asdict(),
    }


@views.post("/api/view")
def view() -> Response:
    """A POST, because looking lights the lamp."""
    if not (seen := controller().view()):
        return Response(status=204)
    height, width = seen.frame.shape[:2]
    frame = resize(seen.frame, _VIEW_PX, height * _VIEW_PX // width) if width > _VIEW_PX else seen.frame
    jpeg = cv2.imencode(".jpg", frame, (cv2.IMWRITE_JPEG_QUALITY, 85))[1].tobytes()
    bar, blurred = current_app.extensions["focus_meter"].read(seen, controller().um_per_px)
    headers = {
        "X-Sharpness": str(seen.sharpness),
        "X-Sharpness-Bar": str(bar),
        "X-Blurred": str(int(blurred)),
    }
    return Response(jpeg, mimetype="image/jpeg", headers=headers)


@views.post("/api/jog")
def jog() -> dict[str, Any]:
    controller().move(**body(_Jog).model_dump()).result()
    return status()


@views.post("/api/slide/<step>")
def slide(step: str) -> dict[str, Any]:
    if step not in get_args(Step):
        abort(404)
    controller().take(cast("Step", step)).result()
    return status()


@views.post("/api/scans")
def start() -> dict[str, str]:
    return {"id": controller().start(body(ScanRequest))}


@views.post("/api/cancel")
def cancel() -> dict[str, bool]:
    return {"cancelled": controller().cancel("cancelled on the page")}


@views.get("/api/scans/<scan_id>/map")
def scan_map(scan_id: str) -> dict[str, Any]:
    store = controller().store
    return {
        "fields": [field._asdict() for field in store.fields(scan_id)],
        "cells": [
            {"x_um": placed.x_um, "y_um": placed.y_um, "label": placed.cell.label}
            for placed in store.cells(scan_id).values()
            if placed.x_um is not None
        ],
    }
