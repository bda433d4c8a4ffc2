"""Takes signed models from the broker."""

import logging
import secrets
from collections.abc import Callable, Sequence

from leukoscope.config.broker import Broker
from leukoscope.domain.result import ModelIdentity
from leukoscope.errors import LeukoscopeError, ModelError
from leukoscope.service.deploy.envelope import MAX_HEADER_BYTES, unseal
from leukoscope.service.deploy.models import InstalledModels
from leukoscope.service.deploy.trial import cells_for_trial
from leukoscope.service.mqtt.commands import claimed_id
from leukoscope.service.mqtt.connection import Connection, Message
from leukoscope.service.mqtt.messages import Reply
from leukoscope.service.mqtt.publisher import encode
from leukoscope.service.mqtt.topics import topic
from leukoscope.store.scans import Store

log = logging.getLogger(__name__)


class Updates:
    """Has a connection of its own, so that a cancel never queues behind megabytes of model.

    The challenge is retained only while that connection is up, which tells `deploy` who is listening.
    """

    def __init__(
        self,
        broker: Broker,
        device: str,
        trusted_keys: Sequence[str],
        models: InstalledModels,
        store: Store,
        changed: Callable[[], None],
    ) -> None:
        self._device = device
        self._trusted_keys = trusted_keys
        self._models = models
        self._store = store
        self._changed = changed
        self._challenge = secrets.token_hex(16)
        # No device id holds a ".", so this client id cannot be another device's.
        self.connection = Connection(
            broker, f"leukoscope-{device}.model", will=(topic(device, "challenge"), "")
        )
        self.connection.subscribe(topic(device, "model"), self._on_order)
        self.connection.when_connected(self._publish_challenge)

    def _publish_challenge(self) -> None:
        payload = encode(self._device, "challenge", {"challenge": self._challenge})
        self.connection.publish(topic(self._device, "challenge"), payload, retain=True)

    def _on_order(self, message: Message) -> None:
        if not message.payload:
            return
        order_id = claimed_id(message.payload[:MAX_HEADER_BYTES].partition(b"\n")[0])
        reply: Reply
        try:
            model = self._carry_out(message)
            reply = {"id": order_id, "status": "ok", "model": model}
            log.info("order %s: the model is now %s", order_id, model["id"])
            self._changed()
        except Exception as error:
            expected = isinstance(error, LeukoscopeError | OSError)
            log.warning("order %s was refused: %r", order_id, str(error), exc_info=not expected)
            reply = {"id": order_id, "status": "refused", "reason": str(error)}
        self.connection.publish(topic(self._device, "reply"), encode(self._device, "reply", reply), qos=1)

    def _carry_out(self, message: Message) -> ModelIdentity:
        if message.retained:
            raise ModelError("a retained order is never obeyed")
        action, data = unseal(message.payload, self._trusted_keys, self._device, self._challenge)
        self._challenge = secrets.token_hex(16)
        self._publish_challenge()
        model = (
            self._models.install(data, cells_for_trial(self._store))
            if action == "install"
            else self._models.roll_back()
        )
        return model.identity
