"""The list of stored scans."""

from urllib.parse import urlencode

from flask import Blueprint, render_template, request
from pydantic import TypeAdapter

from leukoscope.domain.flags import MEANINGS
from leukoscope.service.web.context import controller
from leukoscope.store.search import Search, find_scans

views = Blueprint("history", __name__)

_PAGE = 50
_SEARCH = TypeAdapter(Search)


@views.get("/scans")
def page() -> str:
    asked = {key: text for key, text in request.args.items() if text}
    search = _SEARCH.validate_python(asked)
    scans = find_scans(controller().store.database, search, _PAGE + 1)
    older = len(scans) > _PAGE and f"?{urlencode({**asked, 'before': scans[_PAGE - 1]['sequence']})}"
    return render_template("history.html", scans=scans[:_PAGE], search=search, older=older, flags=MEANINGS)
