"""What keeps other web sites, open in the same browser, from working the microscope or reading results."""

import ipaddress
import socket
from urllib.parse import urlsplit

from flask import Request, Response, abort

from leukoscope.config.broker import is_loopback
from leukoscope.config.web import WebSection

OWN_HEADER = "X-Leukoscope"

_HEADERS = {
    "Content-Security-Policy": "default-src 'self'; img-src 'self' blob:; base-uri 'none'; form-action 'self'",
    "X-Frame-Options": "DENY",
    "X-Content-Type-Options": "nosniff",
    "Cross-Origin-Resource-Policy": "same-origin",
    "Referrer-Policy": "same-origin",
    "Cache-Control": "no-store",
}


def refuse_strangers(request: Request, settings: WebSection) -> None:
    """Abort unless the request is for this host, and any change was asked for by our own page."""
    if not is_our_name(request.host, settings):
        abort(403, "this host name is not one of the device's; add it to names under [web]")
    # No browser sends one, and cheroot would hold each chunk in memory whatever our limit.
    if "Transfer-Encoding" in request.headers:
        abort(411)
    if request.method in ("GET", "HEAD"):
        return
    # A browser sends a header of our own for another site only after a preflight, which we never grant.
    origin = request.headers.get("Origin")
    if OWN_HEADER not in request.headers or (
        origin and origin.partition("://")[2] != request.headers["Host"]
    ):
        abort(403, "a change must come from the device's own page")


def is_our_name(host: str, settings: WebSection) -> bool:
    """DNS rebinding needs a name that its author controls, so addresses pass and unknown names do not."""
    try:
        name = urlsplit(f"//{host}").hostname or ""
        if is_loopback(name) or name in settings.names:
            return True
        machine = socket.gethostname().lower()
        return settings.exposed and bool(name in (machine, f"{machine}.local") or ipaddress.ip_address(name))
    except ValueError:
        return False


def add_headers(response: Response) -> Response:
    """Forbid framing, embedding, caching and foreign scripts, unless the view said otherwise."""
    for name, value in _HEADERS.items():
        response.headers.setdefault(name, value)
    return response
