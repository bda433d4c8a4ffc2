"""The scanned film, and what a reviewer reports of it."""

from typing import Any

from flask import Blueprint, Response, abort, request

from leukoscope.service.web.context import controller
from leukoscope.service.web.once import once
from leukoscope.service.web.review import Step, save
from leukoscope.store.film import field_jpeg, field_marks, film_of

views = Blueprint("film", __name__)

_FIELD = "fields/<int(max=9223372036854775807):number>"


class _Missed(Step):
    field: int
    x_px: float
    y_px: float
    label: str


class _Grades(Step):
    grades: dict[str, str | None]


class _Platelets(Step):
    accepted: bool
    rbc_10e12_per_l: float | None


@views.get("/api/scans/<scan_id>/fields")
def fields(scan_id: str) -> list[dict[str, Any]]:
    return [field._asdict() for field in film_of(controller().store.database, scan_id).fields]


@views.get(f"/scans/<scan_id>/{_FIELD}.jpg")
def picture(scan_id: str, number: int) -> Response:
    """The overview, or with `?full` the camera's own pixels."""
    jpeg = field_jpeg(controller().store.database, scan_id, number, "full" in request.args)
    return Response(jpeg or abort(404), mimetype="image/jpeg")


@views.get(f"/api/scans/<scan_id>/{_FIELD}/marks")
def marks(scan_id: str, number: int) -> dict[str, list[list[int]]]:
    return field_marks(controller().store.database, scan_id, number) or {}


@views.post("/api/scans/<scan_id>/add")
@once
def add(scan_id: str) -> dict[str, Any]:
    return save(scan_id, _Missed, lambda editor, at: editor.add_cell(at.field, at.x_px, at.y_px, at.label))


@views.post("/api/scans/<scan_id>/grades")
@once
def grade(scan_id: str) -> dict[str, Any]:
    return save(scan_id, _Grades, lambda editor, step: editor.grade(step.grades))


@views.post("/api/scans/<scan_id>/platelets")
@once
def platelets(scan_id: str) -> dict[str, Any]:
    return save(
        scan_id, _Platelets, lambda editor, step: editor.accept_platelets(step.accepted, step.rbc_10e12_per_l)
    )
