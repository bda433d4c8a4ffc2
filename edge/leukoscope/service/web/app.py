"""The Flask application: its views, who may see them, and how a refusal is told."""

from urllib.parse import unquote

from flask import Flask, Response, g, jsonify, make_response, render_template, request
from flask.json.provider import DefaultJSONProvider
from flask.typing import ResponseReturnValue
from pydantic import ValidationError
from werkzeug.exceptions import HTTPException

from leukoscope.errors import InputError, LeukoscopeError
from leukoscope.reports.page import to_the_minute
from leukoscope.reports.text import NOTICE
from leukoscope.review.editor import ConflictError
from leukoscope.service.control.controller import Controller
from leukoscope.service.web import (
    backup,
    film,
    guards,
    history,
    instrument,
    last_scan,
    lis,
    quality,
    review,
    teach,
    trail,
    upload,
)
from leukoscope.service.web.context import Body, body
from leukoscope.service.web.focus_meter import FocusMeter
from leukoscope.service.web.once import Answers
from leukoscope.service.web.sessions import LockedError, LoginError, Sessions
from leukoscope.service.web.words import name_of, problem_in_words
from leukoscope.store.accounts import Accounts

_COOKIE = "leukoscope"
_SHOWN_USER = "X-Leukoscope-User"
_MAX_BODY_BYTES = 1_000_000
_STATUS_CODES: dict[type, int] = {InputError: 400, LoginError: 401, ConflictError: 409, LockedError: 429}
_DEVICE_REFUSES = 503


class _Login(Body):
    name: str
    password: str


class _OrderedJson(DefaultJSONProvider):
    sort_keys = False


def create_app(controller: Controller) -> Flask:
    """The page of one device."""
    app = Flask(__package__)
    app.json = _OrderedJson(app)
    app.config["MAX_CONTENT_LENGTH"] = _MAX_BODY_BYTES
    glass = last_scan.Glass()
    controller.watch(glass.note)
    app.extensions.update(controller=controller, glass=glass, answers=Answers(), uploads=upload.Uploads())
    app.extensions["focus_meter"] = FocusMeter()
    app.jinja_env.filters.update(name=name_of, minute=to_the_minute)
    app.jinja_env.globals.update(notice=NOTICE, simulated=controller.config.simulated)
    for views in (instrument, last_scan, upload, review, film, trail, history, teach, quality, lis, backup):
        app.register_blueprint(views.views)
    _add_door(app, controller)
    app.after_request(guards.add_headers)
    for refusal in (LeukoscopeError, OSError, ValidationError, HTTPException):
        app.register_error_handler(refusal, _refuse)
    return app


def _add_door(app: Flask, controller: Controller) -> None:
    settings = controller.config.web
    sessions = Sessions(Accounts(controller.store.database), always=settings.exposed)

    @app.before_request
    def admit() -> None:
        guards.refuse_strangers(request, settings)
        if request.endpoint not in ("static", "log_in"):
            g.user = sessions.user(request.cookies.get(_COOKIE, ""))
            # Tabs share one cookie, so each says whose name it shows, and acts under no other.
            shown = request.headers.get(_SHOWN_USER)
            if shown is not None and unquote(shown) != (g.user or ""):
                raise LoginError("someone else has logged in since this page was opened")

    @app.get("/api/session")
    def session() -> dict[str, str | None]:
        return {"user": g.user}

    @app.post("/api/login")
    def log_in() -> Response:
        login, response = body(_Login), jsonify({})
        token = sessions.log_in(login.name, login.password, request.remote_addr or "")
        # Behind a proxy, only the browser knows that it spoke TLS.
        secure = request.is_secure or (request.origin or "").startswith("https:")
        response.set_cookie(_COOKIE, token, secure=secure, httponly=True, samesite="Strict")
        return response

    @app.post("/api/logout")
    def log_out() -> Response:
        sessions.log_out(request.cookies.get(_COOKIE, ""))
        response = jsonify({})
        response.delete_cookie(_COOKIE)
        return response


def _refuse(error: Exception) -> ResponseReturnValue:
    if isinstance(error, HTTPException):
        message, code = error.description, error.code
    elif isinstance(error, ValidationError):
        message, code = problem_in_words(error), 400
    else:
        message, code = str(error), _STATUS_CODES.get(type(error), _DEVICE_REFUSES)
    if request.path.startswith("/api/"):
        return make_response({"error": message}, code)
    page = "login.html" if isinstance(error, LoginError) else "refusal.html"
    return make_response(render_template(page, message=message), code)
