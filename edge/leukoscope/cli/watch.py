"""`leukoscope watch`."""

import argparse
import contextlib
import shutil
import sys

from leukoscope.cli.broker_options import add_broker, chosen_broker

_REFRESH_S = 0.5
_CLEAR_SCREEN = "\x1b[H\x1b[J"


def add_arguments(parser: argparse.ArgumentParser) -> None:
    parser.add_argument(
        "--once", action="store_true", help="listen for two seconds, print the table and exit"
    )
    add_broker(parser, required=True)


def run(args: argparse.Namespace) -> int:
    from leukoscope.service.mqtt.overview import LEAVES, DeviceOverview
    from leukoscope.service.mqtt.subscriber import Subscriber
    from leukoscope.service.mqtt.topics import ANY_DEVICE, topic

    broker, overview, shown = chosen_broker(args), DeviceOverview(), None
    subscriber = Subscriber(broker, *(topic(ANY_DEVICE, leaf) for leaf in LEAVES))
    with subscriber, contextlib.suppress(KeyboardInterrupt):
        while True:
            for message in subscriber.messages(2.0 if args.once else _REFRESH_S):
                overview.hear(message)
            table = overview.table()
            if not subscriber.connection.connected.is_set():
                table += f"\nBroker {broker} is out of reach, so this may be out of date."
            if args.once:
                print(table)
                break
            if table != shown:
                _show(shown := table)
    return 0


def _show(table: str) -> None:
    if sys.stdout.isatty():
        columns = shutil.get_terminal_size().columns
        print(_CLEAR_SCREEN + "\n".join(line[:columns] for line in table.splitlines()), flush=True)
    else:
        print(table, end="\n\n", flush=True)
