"""Whether results have reached the LIS."""

from typing import Any

from flask import Blueprint, abort, g, render_template

from leukoscope.domain.result import Result
from leukoscope.reports.page import to_the_minute
from leukoscope.review.record import review_of
from leukoscope.service.lis.standing import Standing, dismiss, send_again, standing_of
from leukoscope.service.web.context import controller
from leukoscope.store.outbox import LIS

views = Blueprint("lis", __name__)

# Each state's words, and its colour.
_SHOWN = {
    "not_sent": ("Not sent to the LIS", ""),
    "waiting": ("Waiting for the LIS", "warn"),
    "arrived": ("Arrived at the LIS", "good"),
    "held": ("Held from the LIS", "bad"),
    "dismissed": ("Not sent to the LIS", ""),
}


@views.app_template_global()
def delivery(result: Result) -> dict[str, Any] | None:
    """A slide's delivery as the page shows it; None on a device with no LIS."""
    lis = controller().config.lis
    return _shown(standing_of(controller().store, result, lis)) if lis else None


@views.app_template_global()
def held_from_lis() -> int:
    """How many results need a person."""
    return controller().store.outbox(LIS).held()


@views.app_template_global()
def shows_lis() -> bool:
    """What is held must stay within reach when the LIS is taken out of the rig file."""
    return bool(controller().config.lis or held_from_lis())


@views.get("/lis")
def page() -> str:
    return render_template("lis.html", lis=controller().config.lis)


@views.get("/api/lis")
def queue() -> list[dict[str, Any]]:
    store = controller().store
    with store.database.reading() as sql:
        last = {entry.document["id"]: entry for entry in store.outbox(LIS).entries(sql)}
    return [
        {
            **_shown(Standing("held", held) if held else Standing("waiting")),
            **{key: document.get(key) for key in ("id", "sequence", "sample_id", "revision")},
        }
        for _, document, held in sorted(last.values(), key=lambda entry: not entry.held)
    ]


@views.get("/api/scans/<scan_id>/delivery")
def state(scan_id: str) -> dict[str, Any]:
    return delivery(review_of(controller().store, scan_id).document) or abort(404)


@views.post("/api/scans/<scan_id>/delivery/send")
def send(scan_id: str) -> dict[str, Any]:
    send_again(controller().store, review_of(controller().store, scan_id).sequence)
    return {}


@views.post("/api/scans/<scan_id>/delivery/dismiss")
def give_up(scan_id: str) -> dict[str, Any]:
    dismiss(controller().store, review_of(controller().store, scan_id).sequence, g.user)
    return {}


def _shown(standing: Standing) -> dict[str, Any]:
    words, tone = _SHOWN[standing.state]
    problem = controller().store.outbox(LIS).problem if standing.state == "waiting" else None
    detail = f"{problem[0].upper()}{problem[1:]}." if problem else standing.detail
    when = standing.at_utc and to_the_minute(standing.at_utc)
    return {"state": standing.state, "words": words, "tone": tone, "detail": detail, "when": when}
