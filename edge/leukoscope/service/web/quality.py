"""The Quality view: the daily check and its log, and each model's record at this site."""

from typing import Any

from flask import Blueprint, abort, g, render_template, request

from leukoscope.domain import quality as rules
from leukoscope.domain.quality import QualityState, Verification
from leukoscope.quality import charts, location, record
from leukoscope.quality.location import Entered
from leukoscope.review.editor import ConflictError
from leukoscope.service.web.context import Body, body, controller
from leukoscope.service.web.once import once
from leukoscope.store.quality import log_entries, model_records, quality_state, scanned_origin, signed_slides

views = Blueprint("quality", __name__)
views.add_app_template_filter(record.percent, "share")

_RECENT_ENTRIES = 7


class _Check(Body):
    scan_id: str
    version: int
    entered: Entered


@views.get("/quality")
def page() -> str:
    store, simulated = controller().store, controller().config.simulated
    in_use = (_model_in_use(), scanned_origin(simulated))
    with store.database.reading() as sql:
        models = {
            (model, origin): Verification.of(
                [slide.calls for slide in signed_slides(sql, model, origin, rules.WINDOW_SLIDES)]
            )
            for model, origin in dict.fromkeys([in_use, *model_records(sql)])
        }
        asked = (request.args.get("model", in_use[0]), request.args.get("origin", in_use[1]))
        shown = next((key for key in models if key == asked), None) or abort(
            404, "no slide of that model is signed"
        )
        slides = signed_slides(sql, *shown)
        log = log_entries(sql, simulated, _RECENT_ENTRIES)
        film = location.control_film(store, sql, simulated)
    return render_template(
        "quality.html",
        state=_state(),
        in_use=in_use,
        shown=shown,
        models=models,
        record=record.SiteRecord(slides),
        log=log,
        film=film,
        rules=rules,
        location=location,
        baseline_slides=charts.BASELINE_SLIDES,
        trend_slides=record.TREND_SLIDES,
    )


@views.get("/quality/log")
def whole_log() -> str:
    with controller().store.database.reading() as sql:
        return render_template("quality_log.html", log=log_entries(sql, controller().config.simulated))


@views.get("/api/quality")
def state() -> dict[str, Any]:
    now = _state()
    return {**now, "warning": rules.CHECK_WARNINGS.get(now["location_check"])}


@views.post("/api/quality/checks")
@once
def log_check() -> dict[str, Any]:
    check, device = body(_Check), controller()
    entry = location.log_check(
        device.store, device.config.simulated, check.scan_id, check.version, _own(check.entered)
    )
    device.announce()
    return entry._asdict()


@views.post("/api/quality/stain")
@once
def log_new_stain() -> dict[str, Any]:
    device = controller()
    entry = location.log_new_stain(device.store, device.config.simulated, _own(body(Entered)))
    device.announce()
    return entry._asdict()


def _own(entered: Entered) -> Entered:
    if g.user and entered.person != g.user:
        raise ConflictError(f"{g.user} is logged in, and cannot write in the log under another name")
    return entered


def _model_in_use() -> str | None:
    model = controller().status().model
    return model["id"] if model else None


def _state() -> QualityState:
    return quality_state(controller().store.database, _model_in_use(), controller().config.simulated)
