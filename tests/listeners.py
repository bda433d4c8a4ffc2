"""A LIS on loopback, built on hl7apy, which shares no code with the library that the device uses."""

import re
import threading
import time
from typing import NamedTuple

from hl7apy.consts import VALIDATION_LEVEL
from hl7apy.mllp import AbstractHandler, MLLPServer
from hl7apy.parser import parse_message

_ESCAPES = {"F": "|", "S": "^", "T": "&", "R": "~", "E": "\\", "X2222": '""'}


def validated(text):
    """Raises unless it is an ORU^R01 by the structure, data types and required fields of version 2.5.1."""
    message = parse_message(text, validation_level=VALIDATION_LEVEL.STRICT, find_groups=True)
    assert (message.version, message.name) == ("2.5.1", "ORU_R01")
    assert message.validate()
    assert message.to_er7() + "\r" == text, "the parser dropped or changed something"
    return Heard(text)


def plain(field):
    return re.sub(r"\\(\w+)\\", lambda escape: _ESCAPES[escape[1]], field)


class Heard(NamedTuple):
    text: str

    def segments(self, name):
        """Each as a list in which field n has index n."""
        lines = [line.split("|") for line in self.text.split("\r") if line.startswith(name)]
        return [[name, "|", *line[1:]] if name == "MSH" else line + [""] * 40 for line in lines]

    @property
    def control_id(self):
        return self.segments("MSH")[0][10]

    @property
    def sample(self):
        return plain(self.segments("OBR")[0][3])

    @property
    def status(self):
        return self.segments("OBR")[0][25]

    @property
    def observations(self):
        return {obx[3].split("^")[0]: obx for obx in self.segments("OBX")}

    @property
    def notes(self):
        return [plain(nte[3]) for nte in self.segments("NTE")]


def acknowledgement(control_id, code="AA", more=""):
    header = "MSH|^~\\&|LIS||||20270101000000||ACK^R01^ACK|1|P|2.5.1"
    return f"\x0b{header}\rMSA|{code}|{control_id}{more}\r\x1c\r"


def accept(heard):
    return acknowledgement(heard.control_id)


def drop(_):
    raise ConnectionError


class Listener:
    """`answer` takes what was heard and returns the bytes to send, as text; raising drops the connection."""

    def __init__(self, answer=accept, port=0, tls=None):
        self.answer, self.heard, listener = answer, [], self

        class Handler(AbstractHandler):
            def reply(self):
                listener.heard.append(heard := Heard(self.incoming_message))
                return listener.answer(heard)

        self._server = MLLPServer("127.0.0.1", port, {"ORU^R01^ORU_R01": (Handler,)})
        self._server.daemon_threads = True
        self._server.handle_error = lambda *_: None
        if tls:
            self._server.socket = tls.wrap_socket(self._server.socket, server_side=True)
        self.port = self._server.server_address[1]

    def __enter__(self):
        threading.Thread(target=self._server.serve_forever, args=(0.02,), daemon=True).start()
        return self

    def __exit__(self, *_):
        self._server.shutdown()
        self._server.server_close()

    def table(self, **more):
        """The `[lis]` table of a device that sends here."""
        return {"host": "127.0.0.1", "port": self.port, "retry_s": 0.05, **more}

    def distinct(self):
        """Without the repeats, in the order of first arrival."""
        return list(dict.fromkeys(self.heard))


def late(seconds, answer=accept):
    def delayed(heard):
        time.sleep(seconds)
        return answer(heard)

    return delayed
