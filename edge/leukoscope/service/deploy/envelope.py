"""A signed order to install a model or roll one back, as the trainer seals it and the device opens it.

The bytes are a line of JSON, a line with that line's Ed25519 signature in base64, and then the model.
"""

import base64
import binascii
import hashlib
from collections.abc import Sequence
from typing import Literal

from cryptography.exceptions import InvalidSignature
from cryptography.hazmat.primitives.asymmetric.ed25519 import Ed25519PrivateKey, Ed25519PublicKey
from pydantic import BaseModel, ConfigDict, Field, ValidationError

from leukoscope.errors import ModelError
from leukoscope.model.file import MAX_MODEL_BYTES
from leukoscope.service.mqtt.commands import CommandId

MAX_HEADER_BYTES = 1024

Action = Literal["install", "rollback"]


class Order(BaseModel):
    """What the signature covers."""

    model_config = ConfigDict(frozen=True, extra="forbid")

    format: Literal["leukoscope.model/1"] = Field(alias="schema")
    id: CommandId
    action: Action
    device: str
    challenge: str
    """Chosen by the device and good for one order. It stops replays with no need of a clock."""
    size_bytes: int = Field(ge=0)
    sha256: str = Field(pattern="^[0-9a-f]{64}$")


def seal(key: Ed25519PrivateKey, order_id: str, device: str, challenge: str, model: bytes | None) -> bytes:
    """The message that installs a model on one device, or with None rolls it back."""
    body = model or b""
    order = Order(
        schema="leukoscope.model/1",
        id=order_id,
        action="rollback" if model is None else "install",
        device=device,
        challenge=challenge,
        size_bytes=len(body),
        sha256=hashlib.sha256(body).hexdigest(),
    )
    header = order.model_dump_json(by_alias=True).encode()
    return b"\n".join((header, base64.b64encode(key.sign(header)), body))


def public_key_text(key: Ed25519PrivateKey) -> str:
    """The key as `trusted_keys` lists it."""
    return base64.b64encode(key.public_key().public_bytes_raw()).decode()


def unseal(payload: bytes, trusted_keys: Sequence[str], device: str, challenge: str) -> tuple[Action, bytes]:
    """Return the action and the model of a genuine, fresh and whole order, or raise ModelError."""
    if len(payload) > MAX_MODEL_BYTES + MAX_HEADER_BYTES:
        raise ModelError(f"the message has {len(payload)} bytes; a model may have {MAX_MODEL_BYTES}")
    try:
        header, signature, body = payload.split(b"\n", 2)
    except ValueError:
        raise ModelError("the message is not a signed model") from None
    if not any(_signed_by(key, header, signature) for key in trusted_keys):
        raise ModelError("the signature is not by a key that this device trusts")
    try:
        order = Order.model_validate_json(header)
    except ValidationError:
        raise ModelError("the order is in a format that this release cannot read") from None
    if order.device != device:
        raise ModelError(f"the order is for the device {order.device}")
    if order.challenge != challenge:
        raise ModelError("the order is stale or replayed; deploy again")
    if len(body) != order.size_bytes:
        raise ModelError(f"the model has {len(body)} bytes, but {order.size_bytes} were signed")
    if hashlib.sha256(body).hexdigest() != order.sha256:
        raise ModelError("the model is not the one that was signed")
    return order.action, body


def _signed_by(key: str, header: bytes, signature: bytes) -> bool:
    try:
        Ed25519PublicKey.from_public_bytes(base64.b64decode(key)).verify(base64.b64decode(signature), header)
    except (InvalidSignature, binascii.Error):
        return False
    return True
