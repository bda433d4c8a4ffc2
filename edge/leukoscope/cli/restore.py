"""`leukoscope restore`: put a backup onto this device."""

import argparse
from pathlib import Path

from leukoscope.cli.stored import add_config


def add_arguments(parser: argparse.ArgumentParser) -> None:
    parser.add_argument("file", type=Path, metavar="FILE", help="a file that `backup` or the page made")
    add_config(parser)
    parser.add_argument(
        "--replace",
        action="store_true",
        help="take the backup's rig file, scans and other files where this device has others, and keep those aside",
    )


def run(args: argparse.Namespace) -> int:
    from leukoscope.service.backup.restore import restore
    from leukoscope.store.outbox import LIS, MQTT

    made_utc, state_dir, store, notes = restore(args.file, args.config, replace=args.replace)
    print(f"Restored the backup of {made_utc:%Y-%m-%d %H:%M} UTC to {state_dir}.")
    if store:
        print(f"Scans: {store.scans:,}. The next is number {store.next_sequence}.")
        if held := store.held[LIS.name]:
            print(f"Held for the LIS, which may have them: {len(held)}. Send or dismiss them on the page.")
        if held := store.held[MQTT.name]:
            print(
                f"Held for the broker, which may have them: {len(held)}. "
                f"A consumer that lacks them asks for `resend` with after_sequence {held[0] - 1}."
            )
    for note in notes:
        print(note)
    return 0
