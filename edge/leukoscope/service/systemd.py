"""The few words that a `Type=notify` service says to systemd."""

import os
import socket


def notify(message: str) -> None:
    """Tell systemd, if it started us."""
    if address := os.environ.get("NOTIFY_SOCKET"):
        with socket.socket(socket.AF_UNIX, socket.SOCK_DGRAM) as channel:
            # A leading "@" stands for the zero byte of an abstract address.
            channel.sendto(message.encode(), "\0" + address[1:] if address.startswith("@") else address)


def feeding_interval_s() -> float:
    """How often to check our health and feed the watchdog."""
    return min(5.0, int(os.environ.get("WATCHDOG_USEC", 60_000_000)) / 4e6)
