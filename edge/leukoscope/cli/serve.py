"""`leukoscope serve`."""

import argparse
from pathlib import Path


def add_arguments(parser: argparse.ArgumentParser) -> None:
    parser.add_argument(
        "--config", type=Path, required=True, metavar="RIG.toml", help="this device's rig file"
    )
    parser.add_argument("--check", action="store_true", help="only check the rig file")


def run(args: argparse.Namespace) -> int:
    from leukoscope.config.file import load_config

    config = load_config(args.config)
    if args.check:
        print(f"{args.config} is valid")
        return 0

    from leukoscope.service.run import running_service, serve_until_stopped

    serve_until_stopped(running_service(config))
    return 0
