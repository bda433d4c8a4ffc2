"""The cells most worth labelling, and the download of all that were reviewed."""

from typing import Any

from flask import Blueprint, Response, render_template

from leukoscope.review import EXPORT_LIMIT
from leukoscope.review.export import reviewed_cells, training_files, zipped
from leukoscope.review.teaching import most_worth_labelling, unlabelled_cells
from leukoscope.service.web.context import controller
from leukoscope.service.web.review import cell_json, gallery_json, stored_review

views = Blueprint("teach", __name__)

_BATCH = 40


def _takes_simulated() -> bool:
    """Drawn cells must not find their way into a real microscope's model."""
    return controller().config.stage.driver == "simulated"


@views.get("/teach")
def page() -> str:
    return render_template("teach.html", limit=EXPORT_LIMIT)


@views.get("/api/teach")
def batch() -> dict[str, Any]:
    chosen = most_worth_labelling(unlabelled_cells(controller().store.database, _takes_simulated()), _BATCH)
    reviews = {scan_id: stored_review(scan_id) for scan_id in {cell.scan_id for cell in chosen}}
    return {
        **gallery_json({cell.id: reviews[cell.scan_id].cells[cell.id] for cell in chosen}),
        "cells": [cell_json(reviews[cell.scan_id], cell.id) for cell in chosen],
        "versions": {scan_id: review.version for scan_id, review in reviews.items()},
    }


@views.get("/reviewed-cells.zip")
def download() -> Response:
    store = controller().store
    lessons = reviewed_cells(store, _takes_simulated())
    headers = {"Content-Disposition": "attachment; filename=reviewed-cells.zip"}
    files = ((f"reviewed-cells/{path}", content) for path, content in training_files(store, lessons))
    return Response(zipped(files), mimetype="application/zip", headers=headers)
