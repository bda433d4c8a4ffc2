"""The controller on MQTT: commands in; replies, state and progress out."""

import logging
from concurrent.futures import Future
from contextlib import suppress
from typing import cast

from leukoscope import __version__
from leukoscope.errors import InputError, LeukoscopeError, LimitError, MoveCancelledError
from leukoscope.hardware.safe_stage import NotReadyError
from leukoscope.service.control.controller import BusyError, Controller, Status
from leukoscope.service.mqtt.commands import Command, Move, Resend, Start, claimed_id, parse_command
from leukoscope.service.mqtt.connection import Message
from leukoscope.service.mqtt.messages import Answer, ReplyStatus, StagePosition, State
from leukoscope.service.mqtt.publisher import Publisher
from leukoscope.service.mqtt.summary import StoreSummary
from leukoscope.service.mqtt.topics import topic
from leukoscope.store.clock import clock_is_synchronised
from leukoscope.store.commands import remember, was_seen
from leukoscope.store.database import StoreError
from leukoscope.store.outbox import MQTT

log = logging.getLogger(__name__)


class CommandHandler:
    """Commands are taken one by one on the network thread, so a cancel cannot overtake its start."""

    def __init__(self, controller: Controller, publisher: Publisher, summary: StoreSummary) -> None:
        self._summary = summary
        self._controller = controller
        self._store = controller.store
        self._publisher = publisher
        publisher.connection.subscribe(topic(publisher.device, "command"), self._on_command)
        controller.watch(self._on_status)

    def _on_status(self, status: Status) -> None:
        self._publisher.state(**self._state(status))
        if status.scan_id and status.progress:
            self._publisher.progress(status.scan_id, status.progress, status.sample_id)

    def _on_command(self, message: Message) -> None:
        if not message.payload:
            return  # This is how a retained command is erased.
        command_id = claimed_id(message.payload)
        try:
            if message.retained:
                raise InputError("a retained command is never obeyed; erase it and send it unretained")
            outcome = self._obey(parse_command(message.payload))
        except Exception as error:
            self._reply_failure(command_id, error, "refused")
            return
        if isinstance(outcome, Future):
            outcome.add_done_callback(lambda move: self._on_arrival(command_id, move))
        else:
            self._publisher.reply(command_id, "ok", **outcome)

    def _obey(self, command: Command) -> Answer | Future[None]:
        if was_seen(self._store.database, command.id):
            raise InputError(f"the id {command.id} has been used before")
        if command.command in ("cancel", "status"):
            # These must not wait for the disk, and must work when it is full.
            outcome: Answer = (
                {"stopped": self._controller.cancel()} if command.command == "cancel" else self._status()
            )
            with suppress(StoreError):
                remember(self._store.database, command.id)
            return outcome
        remember(self._store.database, command.id)
        if isinstance(command, Start):
            return {"result_id": self._controller.start(command)}
        if isinstance(command, Move):
            return self._controller.move(command.x_um, command.y_um, command.z_um)
        if isinstance(command, Resend):
            return self._resend(command)
        return self._controller.take(command.command)

    def _status(self) -> Answer:
        status = self._controller.status()
        return {
            **cast(Answer, self._state(status)),
            "sample_id": status.sample_id,
            "version": __version__,
            "free_mb": self._store.free_mb(),
            "results_waiting": self._store.outbox(MQTT).waiting(),
            "clock_synchronised": clock_is_synchronised(),
        }

    def _resend(self, command: Resend) -> Answer:
        sequences = self._store.outbox(MQTT).put_again(
            command.result_id, command.after_sequence, command.limit
        )
        if command.result_id and not sequences:
            raise InputError(f"there is no stored result {command.result_id}")
        return {"queued": len(sequences), "last_sequence": max(sequences, default=None)}

    def _on_arrival(self, command_id: str | None, move: Future[None]) -> None:
        if error := move.exception():
            never_moved = isinstance(error, LimitError | NotReadyError)
            self._reply_failure(command_id, error, "refused" if never_moved else "failed")
        else:
            self._publisher.reply(
                command_id, "ok", position=self._state(self._controller.status())["position"]
            )

    def _reply_failure(self, command_id: str | None, error: BaseException, status: ReplyStatus) -> None:
        if isinstance(error, BusyError):
            status = "busy"
        elif isinstance(error, MoveCancelledError):
            status = "cancelled"
        elif not isinstance(error, LeukoscopeError):
            log.error("command %s failed", command_id, exc_info=error)
            status = "failed"
        log.info("command %s: %s: %r", command_id, status, str(error))
        self._publisher.reply(command_id, status, reason=str(error))

    def _state(self, status: Status) -> State:
        """The broker keeps this on its disk, for anyone and after we are gone, so it names no sample."""
        position = status.position and {axis: round(um, 2) for axis, um in status.position._asdict().items()}
        return {
            "state": status.state,
            "problem": status.problem,
            "slide": status.slide,
            "position": cast(StagePosition | None, position),
            "model": status.model,
            "result_id": status.scan_id,
            **self._summary.latest,
        }
