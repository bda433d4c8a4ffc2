"""The review of one slide, and its reports."""

from dataclasses import replace
from typing import Any

from flask import Blueprint, Response, abort, g, render_template, request
from markupsafe import escape
from pydantic import Field
from werkzeug.utils import secure_filename

from leukoscope.domain.cell import Cell
from leukoscope.domain.classes import urgency
from leukoscope.domain.request import ScanRequest
from leukoscope.domain.result import Result, without_cells
from leukoscope.images import decode_image
from leukoscope.reports import MEDIA_TYPES
from leukoscope.reports.content import cautions, content_of
from leukoscope.reports.formats import report_text
from leukoscope.reports.gallery import shown_cells
from leukoscope.reports.page import PAPER_POLICY
from leukoscope.reports.text import title
from leukoscope.review.draft import labels_on_offer, obstacle_to_signing, relabelled
from leukoscope.review.editor import MAX_COMMENT_LETTERS, ConflictError, ReviewEditor, namesakes, undoable
from leukoscope.review.record import Review, read_review
from leukoscope.service.web.context import Body, body, controller
from leukoscope.service.web.once import once
from leukoscope.vision.patch import PATCH_UM

views = Blueprint("review", __name__)


class _Step(Body):
    version: int


class _Labels(_Step):
    labels: dict[int, str]


class _Comment(_Step):
    comment: str


class _Sample(_Step):
    sample: ScanRequest


class _Signature(_Step):
    reviewer: str
    """The name that the signer saw. It is taken on trust only where the page has no accounts."""
    beside: list[int] = Field(default_factory=list)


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


@views.get("/api/scans/<scan_id>/namesakes")
def other_scans(scan_id: str) -> list[Result]:
    """Apart from the state, because it searches every scan."""
    return namesakes(controller().store, stored_review(scan_id).document)


@views.post("/api/scans/<scan_id>/labels")
@once
def label(scan_id: str) -> dict[str, Any]:
    step = body(_Labels)
    return _state(_editor(scan_id, step).label(step.labels))


@views.post("/api/scans/<scan_id>/comment")
@once
def comment(scan_id: str) -> dict[str, Any]:
    step = body(_Comment)
    return _state(_editor(scan_id, step).comment(step.comment))


@views.post("/api/scans/<scan_id>/sample")
@once
def describe(scan_id: str) -> dict[str, Any]:
    step = body(_Sample)
    return _state(_editor(scan_id, step).describe(step.sample))


@views.post("/api/scans/<scan_id>/undo")
@once
def undo(scan_id: str) -> dict[str, Any]:
    return _state(_editor(scan_id, body(_Step)).undo())


@views.post("/api/scans/<scan_id>/sign")
@once
def sign(scan_id: str) -> dict[str, Any]:
    step = body(_Signature)
    if g.user and step.reviewer != g.user:
        raise ConflictError(f"{g.user} is logged in, and cannot sign under another name")
    return _state(replace(_editor(scan_id, step), reviewer=step.reviewer).sign(step.beside))


@views.get("/scans/<scan_id>/cells/<int(max=9223372036854775807):cell>.png")
def picture(scan_id: str, cell: int) -> Response:
    """Like every answer it is never cached, so that none is left in the browser after logging out."""
    return Response(controller().store.patch_png(cell) or abort(404), mimetype="image/png")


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
    if g.user and ending == "html":
        _tie_to_the_session(response)
    return response


def _tie_to_the_session(report: Response) -> None:
    """A report left open in a tab goes at logout, like any other view."""
    policy = f"{PAPER_POLICY}; script-src 'self'; connect-src 'self'"
    page = report.get_data(as_text=True).replace(escape(PAPER_POLICY), escape(policy), 1)
    report.set_data(page.replace("</head>", f"{render_template('session.html')}</head>", 1))
    report.headers["Content-Security-Policy"] = policy


def _editor(scan_id: str, step: _Step) -> ReviewEditor:
    return ReviewEditor(controller().store, scan_id, step.version, g.user)


def _state(review: Review) -> dict[str, Any]:
    document = review.document
    content = content_of(document, controller().config.report)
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
            for line in content.lines
        ],
        "wbc": content.wbc and (content.wbc.corrected or content.wbc.given),
        "flags": {title(flag): meaning for flag, meaning in content.flags.items()},
        "obstacle": obstacle_to_signing(document),
        "next_revision": len(review.issued),
        "undoable": [edit.old.labels | edit.old.details for edit in undoable(review)],
        "cells": [cell_json(review, key) for key in review.cells],
    }


def _pictured(review: Review, document: Result) -> list[Cell]:
    """The cells that this revision's report shows, with their patches."""
    labels = {cell["id"]: cell["label"] for cell in document["cells"]}
    cells = relabelled({key: review.cells[key] for key in labels}, labels)
    keys = {id(cell): key for key, cell in cells.items()}
    pngs = ((cell, controller().store.patch_png(keys[id(cell)])) for cell in shown_cells(cells.values()))
    return [replace(cell, patch=decode_image(png, "a stored cell")) for cell, png in pngs if png]
