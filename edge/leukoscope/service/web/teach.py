"""The cells most worth labelling, and the download of all that were reviewed."""

from collections.abc import Callable
from typing import Any

from flask import Blueprint, Response, g, render_template, request

from leukoscope import EXPORT_LIMIT
from leukoscope.review.editor import ConflictError, ReviewEditor
from leukoscope.review.export import training_files, zipped
from leukoscope.review.record import Review
from leukoscope.review.teaching import most_worth_labelling
from leukoscope.service.web.context import Body, body, controller
from leukoscope.service.web.once import once
from leukoscope.service.web.review import stored_review
from leukoscope.service.web.state import cell_json, gallery_json
from leukoscope.store.teaching import reviewed_cells, unlabelled_cells

views = Blueprint("teach", __name__)

_BATCH = 40


class _Slide(Body):
    version: int
    labels: dict[int, str]


class _Step(Body):
    slides: dict[str, _Slide]


def _takes_simulated() -> bool:
    """Drawn cells must not find their way into a real microscope's model."""
    return controller().config.simulated


@views.get("/teach")
def page() -> str:
    return render_template("teach.html", limit=EXPORT_LIMIT)


@views.get("/api/teach")
def batch() -> dict[str, Any]:
    skipped = set(request.args.getlist("skip", type=int))
    unlabelled = unlabelled_cells(controller().store.database, _takes_simulated())
    chosen = most_worth_labelling((cell for cell in unlabelled if cell.id not in skipped), _BATCH)
    reviews = {scan_id: stored_review(scan_id) for scan_id in {cell.scan_id for cell in chosen}}
    return {
        **gallery_json({cell.id: reviews[cell.scan_id].cells[cell.id] for cell in chosen}),
        "cells": [cell_json(reviews[cell.scan_id], cell.id) for cell in chosen],
        "versions": {scan_id: review.version for scan_id, review in reviews.items()},
    }


@views.post("/api/teach/labels")
@once
def label() -> dict[str, Any]:
    return _on_every_slide(lambda editor, slide: editor.label(slide.labels))


@views.post("/api/teach/undo")
@once
def undo() -> dict[str, Any]:
    return _on_every_slide(lambda editor, _: editor.undo())


def _on_every_slide(act: Callable[[ReviewEditor, _Slide], Review]) -> dict[str, Any]:
    """One transaction, so that a selection is saved whole or not at all."""
    store, step, versions = controller().store, body(_Step), {}
    with store.database.writing() as sql:
        for scan_id, slide in step.slides.items():
            review = act(ReviewEditor(store, scan_id, slide.version, g.user, sql), slide)
            if len(review.issued) > 1:
                raise ConflictError("a slide that has been signed is changed only on its own page")
            versions[scan_id] = review.version
    return {"versions": versions}


@views.get("/reviewed-cells.zip")
def download() -> Response:
    store = controller().store
    cells = reviewed_cells(store, _takes_simulated())
    headers = {"Content-Disposition": "attachment; filename=reviewed-cells.zip"}
    files = ((f"reviewed-cells/{path}", content) for path, content in training_files(store, cells))
    return Response(zipped(files), mimetype="application/zip", headers=headers)
