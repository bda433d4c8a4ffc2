"""Sending a signed model to devices, and the key that signs it."""

import os
import uuid
from collections.abc import Iterator, Sequence
from contextlib import closing
from pathlib import Path
from typing import NamedTuple

from cryptography.exceptions import UnsupportedAlgorithm
from cryptography.hazmat.primitives import serialization
from cryptography.hazmat.primitives.asymmetric.ed25519 import Ed25519PrivateKey

from leukoscope.config.broker import Broker, BrokerError, checked_device_id
from leukoscope.errors import InputError
from leukoscope.service.deploy.envelope import seal
from leukoscope.service.mqtt.connection import Connection
from leukoscope.service.mqtt.overview import printable
from leukoscope.service.mqtt.subscriber import Subscriber, json_object
from leukoscope.service.mqtt.topics import split_topic, topic

_ROLL_CALL_S = 5.0


class Outcome(NamedTuple):
    """What became of one device's order."""

    device: str
    status: str
    """`ok` or `refused` from the device; otherwise `offline`, `unsent` or `silent`."""
    detail: str
    """The id of the model now in use, or the reason."""


def create_key(path: Path) -> Ed25519PrivateKey:
    """Write a new key that only its owner can read. An existing one is never replaced."""
    key = Ed25519PrivateKey.generate()
    pem = key.private_bytes(
        serialization.Encoding.PEM, serialization.PrivateFormat.PKCS8, serialization.NoEncryption()
    )
    path.parent.mkdir(parents=True, exist_ok=True)
    try:
        with open(path, "xb", opener=lambda name, flags: os.open(name, flags, 0o600)) as file:
            file.write(pem)
    except FileExistsError:
        raise InputError(f"{path} exists already; --show-key prints its public half") from None
    return key


def load_key(path: Path) -> Ed25519PrivateKey:
    """Read a private key."""
    try:
        key = serialization.load_pem_private_key(path.read_bytes(), password=None)
    except FileNotFoundError:
        raise InputError(f"there is no key at {path}; make one with --new-key") from None
    except (ValueError, TypeError, UnsupportedAlgorithm):
        key = None
    if not isinstance(key, Ed25519PrivateKey):
        raise InputError(f"{path} is not an Ed25519 private key in PEM form without a passphrase")
    return key


def deploy(
    broker: Broker, key: Ed25519PrivateKey, devices: Sequence[str], model: bytes | None, patience_s: float
) -> Iterator[Outcome]:
    """Install a model on each device, or with None roll each back. One that fails does not stop the rest."""
    devices = [checked_device_id(device) for device in dict.fromkeys(devices)]
    challenges = _roll_call(broker, devices)
    orders: dict[str, str] = {}
    with Subscriber(broker, *(topic(device, "reply") for device in devices)) as subscriber:
        for device in devices:
            if device not in challenges:
                yield Outcome(device, "offline", "it is not connected, or its rig file lists no trusted key")
                continue
            order_id = str(uuid.uuid4())
            try:
                _send(broker, device, seal(key, order_id, device, challenges[device], model), patience_s)
                orders[device] = order_id
            except BrokerError as error:
                yield Outcome(device, "unsent", str(error))
        replies = subscriber.messages(patience_s)
        while orders and (heard := next(replies, None)):
            device, reply = split_topic(heard.topic)[0], json_object(heard.payload)
            if device in orders and reply.get("id") == orders[device]:
                del orders[device]
                detail = reply["model"]["id"] if reply["status"] == "ok" else reply["reason"]
                yield Outcome(device, printable(reply["status"]), printable(detail))
    for device in orders:
        yield Outcome(device, "silent", f"no reply in {patience_s:g} s; `leukoscope watch` shows its model")


def _send(broker: Broker, device: str, message: bytes, patience_s: float) -> None:
    # A broker hangs up on a message that it finds too large, so replies must come by another connection.
    with closing(Connection(broker)) as connection:
        connection.open()
        connection.deliver(topic(device, "model"), message, patience_s)


def _roll_call(broker: Broker, devices: Sequence[str]) -> dict[str, str]:
    """The challenge of each device that is listening."""
    challenges = {}
    with Subscriber(broker, *(topic(device, "challenge") for device in devices)) as subscriber:
        for message in subscriber.messages(_ROLL_CALL_S):
            if challenge := json_object(message.payload).get("challenge"):
                challenges[split_topic(message.topic)[0]] = str(challenge)
            if len(challenges) == len(devices):
                break
    return challenges
