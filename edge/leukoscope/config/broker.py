"""How to reach an MQTT broker, and what a device may be called there."""

import ipaddress
import re
import ssl
from dataclasses import dataclass, field
from pathlib import Path
from typing import Literal
from urllib.parse import urlsplit

from leukoscope.errors import ConfigError, InputError, LeukoscopeError

DEVICE_ID = r"[A-Za-z0-9_-]{1,64}"
MqttVersion = Literal["5", "3.1.1"]


class BrokerError(LeukoscopeError):
    """A broker cannot be reached, or refuses us."""


def is_loopback(host: str) -> bool:
    """Whether a host is this machine, judged without asking DNS."""
    try:
        return ipaddress.ip_address(host).is_loopback
    except ValueError:
        return host.lower() == "localhost"


def default_port(tls: bool) -> int:
    """MQTT's registered ports."""
    return 8883 if tls else 1883


@dataclass(frozen=True)
class Broker:
    """An address and the credentials for it."""

    host: str
    port: int
    tls: bool = False
    ca_file: Path | None = None
    """The authority that signed the broker's certificate; None trusts the system's."""
    username: str | None = None
    password: str | None = field(default=None, repr=False)
    version: MqttVersion = "3.1.1"
    """Every broker speaks 3.1.1, but only version 5 says when it refuses a message."""

    def __str__(self) -> str:
        return f"[{self.host}]:{self.port}" if ":" in self.host else f"{self.host}:{self.port}"

    def tls_context(self) -> ssl.SSLContext:
        """For a connection to this broker."""
        return verifying_context(self.ca_file)


def verifying_context(ca_file: Path | None) -> ssl.SSLContext:
    """A TLS context that verifies both the certificate and the host name."""
    try:
        return ssl.create_default_context(cafile=ca_file)
    except OSError as error:
        raise ConfigError(f"{ca_file}: not a usable CA certificate ({error.strerror})") from None


def parse_broker(address: str, tls: bool | None = None) -> Broker:
    """Read `HOST[:PORT]`. Unless `tls` says otherwise, only a broker on loopback goes without TLS."""
    try:
        parts = urlsplit(f"//{address}")
        host, port = parts.hostname, parts.port
        if not host or port == 0 or parts.netloc != address or "@" in address or " " in address:
            raise ValueError
        host.encode("idna")
    except ValueError:
        raise InputError(f"broker {address!r} is not HOST or HOST:PORT") from None
    tls = not is_loopback(host) if tls is None else tls
    return Broker(host, port or default_port(tls), tls)


def read_password(path: Path) -> str:
    """The first line of a file."""
    try:
        return path.read_text(encoding="utf-8-sig").splitlines()[0]
    except (UnicodeDecodeError, IndexError):
        raise ConfigError(f"{path}: a password file must hold one line of UTF-8 text") from None


def checked_device_id(device: str) -> str:
    """Refuse an id that would change the meaning of a topic."""
    if not re.fullmatch(DEVICE_ID, device):
        raise InputError(f"device id {device!r} must be 1 to 64 letters, digits, '-' or '_'")
    return device
