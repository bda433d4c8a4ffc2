"""Where each message goes."""

from typing import Literal

ROOT = "leukoscope"
ANY_DEVICE = "+"

Leaf = Literal["availability", "state", "progress", "result", "command", "reply", "model", "challenge", "+"]


def topic(device: str, leaf: Leaf) -> str:
    """`leukoscope/<device>/<leaf>`."""
    return f"{ROOT}/{device}/{leaf}"


def split_topic(name: str) -> tuple[str, str]:
    """The device and the leaf of one of our topics."""
    _, device, leaf = name.split("/")
    return device, leaf
