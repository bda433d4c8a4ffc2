"""Serving the page from threads of the service's own process."""

import logging
import threading
from collections.abc import Iterable, Iterator
from contextlib import contextmanager
from functools import partial
from wsgiref.types import StartResponse, WSGIApplication, WSGIEnvironment

from cheroot import wsgi
from cheroot.ssl.builtin import BuiltinSSLAdapter

from leukoscope.errors import ConfigError
from leukoscope.service.control.controller import Controller
from leukoscope.service.web.app import create_app
from leukoscope.service.web.upload import MAX_UPLOAD_BYTES
from leukoscope.store.accounts import Accounts

log = logging.getLogger(__name__)

# A browser opens six connections, and an idle one holds its thread until it times out.
_THREADS = 24
_PIECE_BYTES = 65_536


@contextmanager
def serve_page(controller: Controller) -> Iterator[str]:
    """Listen as `[web]` says, and give the page's address."""
    settings = controller.config.web
    if settings.exposed and not Accounts(controller.store.database).all():
        raise ConfigError(
            "[web] opens the page to other machines, so it needs an account: leukoscope users add NAME"
        )
    app = partial(_read_to_the_end, create_app(controller))
    server = wsgi.Server((settings.host, settings.port), app, numthreads=_THREADS, request_queue_size=64)
    server.max_request_header_size = _PIECE_BYTES
    server.max_request_body_size = MAX_UPLOAD_BYTES
    if settings.certificate_file:
        try:
            server.ssl_adapter = BuiltinSSLAdapter(
                str(settings.certificate_file), str(settings.key_file), private_key_password=""
            )
        except OSError as error:
            files = f"{settings.certificate_file} and {settings.key_file}"
            raise ConfigError(f"{files} are not a PEM certificate and its unencrypted key: {error}") from None
    try:
        server.prepare()
    except OSError as error:
        raise ConfigError(
            f"the page cannot listen on port {settings.port}; choose another ({error})"
        ) from None
    thread = threading.Thread(target=server.serve, name="page", daemon=True)
    thread.start()
    try:
        host = f"[{settings.host}]" if ":" in settings.host else settings.host
        address = f"{'https' if settings.certificate_file else 'http'}://{host}:{server.bind_addr[1]}"
        log.info("the page is at %s", address)
        yield address
    finally:
        server.stop()
        thread.join()


def _read_to_the_end(app: WSGIApplication, environ: WSGIEnvironment, start: StartResponse) -> Iterable[bytes]:
    """cheroot would read what is left of a refused upload into memory, all at once."""
    response = app(environ, start)
    while "HTTP_TRANSFER_ENCODING" not in environ and environ["wsgi.input"].read(_PIECE_BYTES):
        pass
    return response
