"""The review of one slide, and its reports."""

from dataclasses import replace
from typing import Any

from flask import Blueprint, Response, abort, g, render_template, request
from werkzeug.utils import secure_filename

from leukoscope.images import decode_image
from leukoscope.reports import MEDIA_TYPES
from leukoscope.reports.content import cautions, lines_of
from leukoscope.reports.formats import report_text
from leukoscope.reports.gallery import shown_cells
from leukoscope.reports.page import PAPER_POLICY
from leukoscope.results.cell import Cell
from leukoscope.results.document import Document, without_cells
from leukoscope.results.flags import MEANINGS
from leukoscope.results.request import ScanRequest
from leukoscope.review.desk import MAX_COMMENT_LETTERS, Desk, undoable
from leukoscope.review.draft import obstacle_to_signing, relabelled
from leukoscope.review.labels import labels_on_offer, title, urgency
from leukoscope.review.record import Review, read_review
from leukoscope.service.web.context import Body, body, controller
from leukoscope.vision.patch import PATCH_UM

views = Blueprint("review", __name__)


class _Step(Body):
    version: int
    reviewer: str | None = None
    """Taken on trust, and only where the page has no accounts."""


class _Labels(_Step):
    labels: dict[int, str]


class _Comment(_Step):
    comment: str


class _Sample(_Step):
    sample: ScanRequest


def stored_review(scan_id: str) -> Review:
    """A review, read in a transaction of its own."""
    with controller().store.database.reading() as sql:
        return read_review(sql, scan_id)


def gallery_json(cells: dict[int, Cell]) -> dict[str, Any]:
    """What the gallery needs besides the cells themselves."""
    keys = labels_on_offer(cells.values())
    return {"keys": keys, "order": sorted(keys, key=urgency), "patch_um": PATCH_UM}


def cell_json(review: Review, key: int) -> dict[str, Any]:
    """A cell as the model called it, with the label that a person has `given`, if any."""
    cell = review.cells[key]
    return {
        **cell.to_json(),
        "id": key,
        "scan_id": review.document["id"],
        "given": review.labels.get(key),
        "readable": cell.readable,
        "cut": cell.cut,
    }


@views.get("/scans/<scan_id>")
def page(scan_id: str) -> str:
    review = stored_review(scan_id)
    return render_template("review.html", result=review.document, max_comment=MAX_COMMENT_LETTERS)


@views.get("/api/scans/<scan_id>")
def state(scan_id: str) -> dict[str, Any]:
    return _state(stored_review(scan_id))


@views.post("/api/scans/<scan_id>/labels")
def label(scan_id: str) -> dict[str, Any]:
    step = body(_Labels)
    return _state(_desk(scan_id, step).label(step.labels))


@views.post("/api/scans/<scan_id>/comment")
def comment(scan_id: str) -> dict[str, Any]:
    step = body(_Comment)
    return _state(_desk(scan_id, step).comment(step.comment))


@views.post("/api/scans/<scan_id>/sample")
def describe(scan_id: str) -> dict[str, Any]:
    step = body(_Sample)
    return _state(_desk(scan_id, step).describe(step.sample))


@views.post("/api/scans/<scan_id>/undo")
def undo(scan_id: str) -> dict[str, Any]:
    return _state(_desk(scan_id, body(_Step)).undo())


@views.post("/api/scans/<scan_id>/sign")
def sign(scan_id: str) -> dict[str, Any]:
    return _state(_desk(scan_id, body(_Step)).sign())


@views.get("/scans/<scan_id>/cells/<int(max=9223372036854775807):cell>.png")
def picture(scan_id: str, cell: int) -> Response:
    """The scan's id is in the address only to keep the browser's cache right when a store is replaced."""
    png = controller().store.patch_png(cell) or abort(404)
    return Response(png, mimetype="image/png", headers={"Cache-Control": "private, max-age=3600"})


@views.get("/scans/<scan_id>/trail")
def trail(scan_id: str) -> str:
    return render_template("trail.html", review=stored_review(scan_id))


@views.get("/scans/<scan_id>/report.<ending>")
def report(scan_id: str, ending: str) -> Response:
    """The result as it stands, or with `?revision=N` as it was issued."""
    media_type = MEDIA_TYPES.get(ending) or abort(404)
    review = stored_review(scan_id)
    number = request.args.get("revision", type=int)
    document = review.document if number is None else review.revision(number)
    cells = _pictured(review, document) if ending == "html" else []
    response = Response(report_text(ending, document, cells, controller().config.report), mimetype=media_type)
    standing = f"revision-{document['revision']}" if document["review"] == "signed" else document["review"]
    name = secure_filename(f"{document['sample_id'] or ''} scan-{review.sequence} {standing}.{ending}")
    response.headers.set("Content-Disposition", "inline" if ending == "html" else "attachment", filename=name)
    response.headers["Content-Security-Policy"] = PAPER_POLICY
    return response


def _desk(scan_id: str, step: _Step) -> Desk:
    return Desk(controller().store, scan_id, step.version, g.user or step.reviewer)


def _state(review: Review) -> dict[str, Any]:
    document = review.document
    return {
        **gallery_json(review.cells),
        "version": review.version,
        "result": without_cells(document),
        "details": review.details,
        "cautions": [*cautions(document), *document.get("errors", [])],
        "lines": [
            {
                **line._asdict(),
                "percent": line.percent and line.percent._asdict(),
                "absolute": line.absolute and line.absolute._asdict(),
            }
            for line in lines_of(document, controller().config.report)
        ],
        "flags": {title(flag): MEANINGS[flag] for flag in document["flags"]},
        "obstacle": obstacle_to_signing(document),
        "next_revision": len(review.issued),
        "can_undo": bool(undoable(review)),
        "cells": [cell_json(review, key) for key in review.cells],
    }


def _pictured(review: Review, document: Document) -> list[Cell]:
    """The cells that this revision's report shows, with their patches."""
    labels = {cell["id"]: cell["label"] for cell in document["cells"]}
    cells = relabelled({key: review.cells[key] for key in labels}, labels)
    keys = {id(cell): key for key, cell in cells.items()}
    pngs = ((cell, controller().store.patch_png(keys[id(cell)])) for cell in shown_cells(cells.values()))
    return [replace(cell, patch=decode_image(png, "a stored cell")) for cell, png in pngs if png]
