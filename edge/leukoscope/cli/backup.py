"""`leukoscope backup`: all of a device's state in one file."""

import argparse
import sys
from pathlib import Path

from leukoscope.cli.stored import add_config


def add_arguments(parser: argparse.ArgumentParser) -> None:
    parser.add_argument("file", type=Path, metavar="FILE", help="a new file, or an earlier backup to replace")
    add_config(parser)


def run(args: argparse.Namespace) -> int:
    from leukoscope.durable import write_durably
    from leukoscope.outputs import check_output
    from leukoscope.service.backup.contents import BACKUP
    from leukoscope.service.backup.save import taking_backup

    check_output(args.file, BACKUP)
    with taking_backup(args.config, args.file.resolve().parent) as backup:
        write_durably(args.file, backup.pieces, private=True)
    for path, reason in backup.left_out.items():
        print(f"warning: {path} is not in the backup, as {reason}", file=sys.stderr)
    if args.file.stat().st_mode & 0o077:
        print(f"warning: this disk cannot keep other users from reading {args.file}", file=sys.stderr)
    print(f"Saved {args.file}, {args.file.stat().st_size / 1e6:,.1f} MB. It holds sample ids and passwords.")
    return 0
