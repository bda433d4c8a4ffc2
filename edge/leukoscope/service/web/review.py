"""The review of one slide, and its reports."""

from collections.abc import Callable
from dataclasses import replace
from typing import Any, TypeVar

from flask import Blueprint, Response, abort, g, render_template, request
from markupsafe import escape
from pydantic import Field
from werkzeug.utils import secure_filename

from leukoscope.domain.cell import Cell
from leukoscope.domain.film import FEWEST_RED_CELLS
from leukoscope.domain.morphology import FINDINGS, GRADE_WORDS
from leukoscope.domain.request import ScanRequest
from leukoscope.domain.result import Result
from leukoscope.images import decode_image
from leukoscope.reports import MEDIA_TYPES
from leukoscope.reports.formats import report_text
from leukoscope.reports.gallery import shown_cells
from leukoscope.reports.page import PAPER_POLICY
from leukoscope.review.draft import relabelled
from leukoscope.review.editor import MAX_COMMENT_LETTERS, ConflictError, ReviewEditor, namesakes
from leukoscope.review.record import Review, review_of
from leukoscope.service.web.context import Body, body, controller
from leukoscope.service.web.once import once
from leukoscope.service.web.state import review_json
from leukoscope.store.film import cell_picture
from leukoscope.vision.image import Image
from leukoscope.vision.patch import PATCH_PX, resize

views = Blueprint("review", __name__)


class Step(Body):
    """A change, with the version of the review that its author saw."""

    version: int


SomeStep = TypeVar("SomeStep", bound=Step)


class _Labels(Step):
    labels: dict[int, str]


class _Comment(Step):
    comment: str


class _Sample(Step):
    sample: ScanRequest


class _Smudges(Step):
    as_lymphocytes: bool


class _Ranges(Step):
    name: str | None


class _OtherScan(Step):
    other: str


class _Named(Step):
    reviewer: str
    """The name that its author saw. It is taken on trust only where the page has no accounts."""


class _Signature(_Named):
    beside: list[int] = Field(default_factory=list)


class _Referral(_Named):
    note: str | None


def stored_review(scan_id: str) -> Review:
    """A review, read in a transaction of its own."""
    return review_of(controller().store, scan_id)


def save(
    scan_id: str, kind: type[SomeStep], act: Callable[[ReviewEditor, SomeStep], Review]
) -> dict[str, Any]:
    """Take the step in the request's body, and answer with the review as it then stands."""
    step, store = body(kind), controller().store
    reviewer = step.reviewer if isinstance(step, _Named) else g.user
    if g.user and reviewer != g.user:
        raise ConflictError(f"{g.user} is logged in, and cannot sign under another name")
    return review_json(act(ReviewEditor(store, scan_id, step.version, reviewer), step), store.report, g.user)


@views.get("/scans/<scan_id>")
def page(scan_id: str) -> str:
    return render_template(
        "review.html",
        result=stored_review(scan_id).document,
        max_comment=MAX_COMMENT_LETTERS,
        findings=FINDINGS.values(),
        grade_words=GRADE_WORDS,
        fewest_red_cells=FEWEST_RED_CELLS,
    )


@views.get("/api/scans/<scan_id>")
def state(scan_id: str) -> dict[str, Any]:
    return review_json(stored_review(scan_id), controller().store.report, g.user)


@views.get("/api/scans/<scan_id>/namesakes")
def other_scans(scan_id: str) -> list[Result]:
    """Apart from the state, because it searches every scan."""
    return namesakes(controller().store, stored_review(scan_id).document)


@views.post("/api/scans/<scan_id>/labels")
@once
def label(scan_id: str) -> dict[str, Any]:
    return save(scan_id, _Labels, lambda editor, step: editor.label(step.labels))


@views.post("/api/scans/<scan_id>/comment")
@once
def comment(scan_id: str) -> dict[str, Any]:
    return save(scan_id, _Comment, lambda editor, step: editor.comment(step.comment))


@views.post("/api/scans/<scan_id>/sample")
@once
def describe(scan_id: str) -> dict[str, Any]:
    return save(scan_id, _Sample, lambda editor, step: editor.describe(step.sample))


@views.post("/api/scans/<scan_id>/smudges")
@once
def smudges(scan_id: str) -> dict[str, Any]:
    return save(
        scan_id, _Smudges, lambda editor, step: editor.count_smudges_as_lymphocytes(step.as_lymphocytes)
    )


@views.post("/api/scans/<scan_id>/ranges")
@once
def ranges(scan_id: str) -> dict[str, Any]:
    return save(scan_id, _Ranges, lambda editor, step: editor.choose_ranges(step.name))


@views.post("/api/scans/<scan_id>/combine")
@once
def combine(scan_id: str) -> dict[str, Any]:
    return save(scan_id, _OtherScan, lambda editor, step: editor.combine(step.other))


@views.post("/api/scans/<scan_id>/separate")
@once
def separate(scan_id: str) -> dict[str, Any]:
    return save(scan_id, _OtherScan, lambda editor, step: editor.separate(step.other))


@views.post("/api/scans/<scan_id>/undo")
@once
def undo(scan_id: str) -> dict[str, Any]:
    return save(scan_id, Step, lambda editor, _: editor.undo())


@views.post("/api/scans/<scan_id>/refer")
@once
def refer(scan_id: str) -> dict[str, Any]:
    return save(scan_id, _Referral, lambda editor, step: editor.refer(step.note))


@views.post("/api/scans/<scan_id>/sign")
@once
def sign(scan_id: str) -> dict[str, Any]:
    return save(scan_id, _Signature, lambda editor, step: editor.sign(step.beside))


@views.post("/api/scans/<scan_id>/countersign")
@once
def countersign(scan_id: str) -> dict[str, Any]:
    return save(scan_id, _Signature, lambda editor, _: editor.countersign())


@views.get("/scans/<scan_id>/cells/<int(max=9223372036854775807):cell>")
def picture(scan_id: str, cell: int) -> Response:
    """Like every answer it is never cached, so that none is left in the browser after logging out."""
    content, media_type = cell_picture(controller().store.database, cell) or abort(404)
    return Response(content, mimetype=media_type)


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


def _pictured(review: Review, document: Result) -> list[Cell]:
    """The cells that this revision's report shows, with their patches."""
    labels = {cell["id"]: cell["label"] for cell in document["cells"]}
    cells = relabelled({key: review.cells[key] for key in labels}, labels)
    keys = {id(cell): key for key, cell in cells.items()}
    return [replace(cell, patch=_patch(keys[id(cell)])) for cell in shown_cells(cells.values())]


def _patch(cell_id: int) -> Image | None:
    """A cell that a reviewer added has only the picture of its field."""
    store = controller().store
    content = store.patch_png(cell_id) or (cell_picture(store.database, cell_id) or (None,))[0]
    return resize(decode_image(content, "a stored cell"), PATCH_PX, PATCH_PX) if content else None
