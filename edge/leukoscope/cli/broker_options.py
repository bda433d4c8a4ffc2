"""The options of commands that join a broker."""

import argparse
import dataclasses
import getpass
import sys
from pathlib import Path

from leukoscope.config.broker import Broker, parse_broker, read_password
from leukoscope.errors import InputError


def add_broker(parser: argparse.ArgumentParser, *, required: bool) -> None:
    """`--broker` and its companions."""
    group = parser.add_argument_group("broker")
    group.add_argument(
        "--broker", required=required, metavar="HOST[:PORT]", help="TLS is used unless it is on loopback"
    )
    security = group.add_mutually_exclusive_group()
    security.add_argument("--ca-file", type=Path, metavar="FILE", help="use TLS, and trust this authority")
    security.add_argument(
        "--waive-tls", action="store_true", help="send everything, password too, unencrypted"
    )
    group.add_argument("--username", metavar="NAME")
    group.add_argument(
        "--password-file", type=Path, metavar="FILE", help="(default: ask, if there is a username)"
    )
    group.add_argument("--mqtt-version", choices=["5", "3.1.1"], default="5", help="(default: 5)")


def chosen_broker(args: argparse.Namespace) -> Broker:
    """The broker that those options describe."""
    broker = parse_broker(args.broker, tls=True if args.ca_file else False if args.waive_tls else None)
    password = None
    if args.username:
        password = read_password(args.password_file) if args.password_file else _ask_password(args.username)
    return dataclasses.replace(
        broker, ca_file=args.ca_file, username=args.username, password=password, version=args.mqtt_version
    )


def _ask_password(username: str) -> str:
    if not sys.stdin.isatty():
        raise InputError("there is no terminal to ask for the password on; give --password-file")
    return getpass.getpass(f"Password for {username}: ")
