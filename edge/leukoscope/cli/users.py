"""`leukoscope users`: the accounts of the review page."""

import argparse
import getpass
import sys

from leukoscope.cli.stored import add_config
from leukoscope.errors import InputError


def add_arguments(parser: argparse.ArgumentParser) -> None:
    parser.add_argument(
        "action",
        choices=["add", "remove", "list", "unlock"],
        help="add also changes a password; unlock drops the login once no account is left",
    )
    parser.add_argument("name", nargs="?", metavar="NAME", help="the name that reports will bear")
    add_config(parser)


def run(args: argparse.Namespace) -> int:
    from leukoscope.config.file import load_config
    from leukoscope.store.accounts import Accounts, checked_name
    from leukoscope.store.scans import Store

    if (args.action in ("add", "remove")) != (args.name is not None):
        raise InputError("add and remove take a NAME, and list and unlock take none")
    with Store(load_config(args.config).state_dir) as store:
        accounts = Accounts(store.database)
        if args.action == "add":
            accounts.put(checked_name(args.name), _new_password())
        elif args.action == "remove":
            accounts.remove(args.name)
        elif args.action == "unlock":
            accounts.unlock()
        for account in accounts.all().values():
            print(account.name)
        if accounts.locks_the_page() and not accounts.all():
            print(
                "No account is left. The page is locked until `users add` or `users unlock`.", file=sys.stderr
            )
    return 0


def _new_password() -> str:
    """Never an argument, which other users could read in the list of processes."""
    if not sys.stdin.isatty():
        return sys.stdin.readline().rstrip("\r\n")
    try:
        password, again = getpass.getpass(), getpass.getpass("Again: ")
    except EOFError:
        raise InputError("no password was given") from None
    if password != again:
        raise InputError("the two passwords differ")
    return password
