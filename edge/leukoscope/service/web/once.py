"""A save whose answer was lost is sent again, and must not be made twice or taken for someone else's."""

import threading
from collections import OrderedDict
from collections.abc import Callable
from functools import wraps
from typing import Any

from flask import Response, current_app, g, jsonify, request

_REMEMBERED = 16


class Answers:
    """What the latest saves were answered, by their `Idempotency-Key`."""

    def __init__(self) -> None:
        self._given: OrderedDict[tuple[str | None, ...], bytes] = OrderedDict()
        # The repeat may arrive while the first is still being saved.
        self._saving = threading.Lock()

    def to(self, key: tuple[str | None, ...], save: Callable[[], dict[str, Any]]) -> bytes:
        """The JSON that `save` gave for this key, calling it only the first time."""
        with self._saving:
            if key not in self._given:
                self._given[key] = jsonify(save()).get_data()
                if len(self._given) > _REMEMBERED:
                    self._given.popitem(last=False)
            return self._given[key]


def once(view: Callable[..., dict[str, Any]]) -> Callable[..., Response]:
    """Make a view safe to repeat. A repeat that has been forgotten is refused as stale, which is safe too."""

    @wraps(view)
    def answer(**arguments: str) -> Response:
        if not (key := request.headers.get("Idempotency-Key")):
            return jsonify(view(**arguments))
        # Read first, so that a slow sender holds up nobody else.
        request.get_data()
        answers: Answers = current_app.extensions["answers"]
        given = answers.to((g.user, request.path, key), lambda: view(**arguments))
        return Response(given, mimetype="application/json")

    return answer
