"""The two ways to a LIS: MLLP, and a folder."""

import asyncio
import os
import ssl
from collections.abc import AsyncIterator, Callable
from contextlib import asynccontextmanager, suppress
from functools import partial
from pathlib import Path

import hl7
from hl7.mllp import HL7StreamReader, HL7StreamWriter, InvalidBlockError, open_hl7_connection

from leukoscope.config.broker import verifying_context
from leukoscope.config.lis import LisSection
from leukoscope.durable import write_durably
from leukoscope.errors import ConfigError, LeukoscopeError
from leukoscope.reports.hl7 import Message

Link = Callable[[Message, int], str | None]
"""Takes a message and its place in the queue. Returns None once it has arrived, or why it was rejected."""

_ACCEPTED = ("AA", "CA")
_REJECTED = ("AE", "AR", "CE", "CR")
_LONGEST_REASON = 300
# The text of MSA, the error's name, its diagnosis and its words for the user; and its name before version 2.5.
_REASON_FIELDS = ("MSA.F3", "ERR.F3.R1.C2", "ERR.F7", "ERR.F8", "ERR.F1.R1.C4.S2")


class UnreachableError(LeukoscopeError):
    """No message can get to the LIS."""


class UnansweredError(LeukoscopeError):
    """This message was not acknowledged. It may have arrived."""


def link_to(lis: LisSection) -> Link:
    """As the rig file says. Nothing is contacted yet."""
    return partial(_drop, lis.folder) if lis.folder else Mllp(lis).send


def check_link(lis: LisSection) -> str:
    """Say that messages have a way out, or raise UnreachableError. None is sent."""
    if lis.folder:
        _require(lis.folder)
        return f"{lis.folder} can be written"
    asyncio.run(Mllp(lis).call())
    return f"{lis.host} answers on port {lis.port}"


def _require(folder: Path) -> None:
    # Making it would fill the mount point of a share that is not mounted, where nobody looks.
    if not folder.is_dir():
        raise UnreachableError(f"there is no folder {folder}")
    if not os.access(folder, os.W_OK):
        raise UnreachableError(f"cannot write in {folder}")


def _drop(folder: Path, message: Message, number: int) -> None:
    _require(folder)
    try:
        write_durably(folder / f"{number:010}-{message.control_id}.hl7", message.text.encode())
    except OSError as error:
        raise UnreachableError(f"cannot write in {folder}: {error.strerror}") from None


class Mllp:
    """Each message has a connection of its own, so none finds a dead one, or another's late answer."""

    def __init__(self, lis: LisSection) -> None:
        self._lis = lis
        self._tls = _tls_context(lis) if lis.uses_tls else None

    def send(self, message: Message, _number: int) -> str | None:
        """A `Link`."""
        return asyncio.run(self._exchange(message))

    async def call(self) -> None:
        """Connect, and leave."""
        async with self._connection():
            pass

    async def _exchange(self, message: Message) -> str | None:
        heard = "no acknowledgement"
        try:
            async with self._connection() as (reader, writer), asyncio.timeout(self._lis.timeout_s):
                writer.writeblock(message.text.encode())
                while True:
                    code, control_id, reason = _acknowledgement(await reader.readblock())
                    if control_id == message.control_id and code in (*_ACCEPTED, *_REJECTED):
                        return None if code in _ACCEPTED else f"{reason or 'no reason given'} ({code})"
                    heard = "an answer that does not acknowledge this message"
        except TimeoutError:
            raise UnansweredError(f"the LIS gave {heard} in {self._lis.timeout_s:g} s") from None
        except (OSError, EOFError):
            raise UnansweredError(f"the LIS closed the connection with {heard}") from None
        except (InvalidBlockError, ValueError):
            raise UnansweredError("the LIS answered with something that is not MLLP") from None

    @asynccontextmanager
    async def _connection(self) -> AsyncIterator[tuple[HL7StreamReader, HL7StreamWriter]]:
        lis = self._lis
        try:
            async with asyncio.timeout(lis.timeout_s):
                reader, writer = await open_hl7_connection(lis.host, lis.port, ssl=self._tls)
        except OSError as error:
            cause = str(error) or "no answer"
            raise UnreachableError(f"cannot reach {lis.host} on port {lis.port}: {cause}") from None
        try:
            yield reader, writer
        finally:
            writer.close()
            with suppress(OSError):
                await asyncio.wait_for(writer.wait_closed(), 1.0)


def _acknowledgement(block: bytes) -> tuple[str, str, str]:
    """Its code, the id that it answers and its reason; each is empty if it is not there."""

    def field(key: str) -> str:
        with suppress(LookupError, ValueError):
            return str(answer[key]).strip()
        return ""

    try:
        answer = hl7.parse("\r".join(filter(None, block.decode(errors="replace").splitlines())))
    except (hl7.ParseException, LookupError, ValueError, AssertionError):
        return "", "", ""
    reason = "; ".join(dict.fromkeys(filter(None, map(field, _REASON_FIELDS))))
    return field("MSA.F1"), field("MSA.F2"), reason[:_LONGEST_REASON]


def _tls_context(lis: LisSection) -> ssl.SSLContext:
    context = verifying_context(lis.ca_file)
    if lis.certificate_file:
        try:
            context.load_cert_chain(lis.certificate_file, lis.key_file, password="")
        except OSError as error:
            files = f"{lis.certificate_file} and {lis.key_file}"
            raise ConfigError(f"{files} are not a PEM certificate and its unencrypted key: {error}") from None
    return context
