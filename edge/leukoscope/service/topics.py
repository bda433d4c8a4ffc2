"""Where each message goes."""

import re
from typing import Literal

from leukoscope.errors import InputError

ROOT = "leukoscope"
ANY_DEVICE = "+"
DEVICE_ID = r"[A-Za-z0-9_-]{1,64}"

Leaf = Literal["availability", "state", "progress", "result", "command", "reply", "model", "challenge", "+"]


def topic(device: str, leaf: Leaf) -> str:
    """`leukoscope/<device>/<leaf>`."""
    return f"{ROOT}/{device}/{leaf}"


def split_topic(name: str) -> tuple[str, str]:
    """The device and the leaf of one of our topics."""
    _, device, leaf = name.split("/")
    return device, leaf


def checked_device_id(device: str) -> str:
    """Refuse an id that would change the meaning of a topic."""
    if not re.fullmatch(DEVICE_ID, device):
        raise InputError(f"device id {device!r} must be 1 to 64 letters, digits, '-' or '_'")
    return device
