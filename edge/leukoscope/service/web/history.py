"""The list of stored scans."""

from dataclasses import replace
from urllib.parse import urlencode

from flask import Blueprint, redirect, render_template, request
from flask.typing import ResponseReturnValue
from pydantic import TypeAdapter

from leukoscope.domain.flags import MEANINGS
from leukoscope.service.web.context import controller
from leukoscope.store.search import Search, list_scans, next_to_review

views = Blueprint("history", __name__)

_PAGE = 50
_SEARCH = TypeAdapter(Search)


@views.get("/scans")
def page() -> str:
    asked = {key: text for key, text in request.args.items() if text}
    search, database = _SEARCH.validate_python(asked), controller().store.database
    scans = list_scans(database, search, _PAGE)
    conditions = {key: text for key, text in asked.items() if key not in ("before", "after")}
    pages = {}
    if scans:
        first, last = scans[0].result["sequence"], scans[-1].result["sequence"]
        if list_scans(database, replace(search, before=None, after=first), 1):
            pages["Newer"] = urlencode({**conditions, "after": first})
        if list_scans(database, replace(search, before=last, after=None), 1):
            pages["Older"] = urlencode({**conditions, "before": last})
    room = controller().store.slides_left()
    return render_template("history.html", scans=scans, search=search, pages=pages, flags=MEANINGS, room=room)


@views.get("/next")
def next_slide() -> ResponseReturnValue:
    scan_id = next_to_review(controller().store.database, request.args.get("after", ""))
    return redirect(f"/scans/{scan_id}") if scan_id else render_template("none_waiting.html")
