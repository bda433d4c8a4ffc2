"""The store of the device that a rig file describes, for commands that may run beside the service."""

import argparse
from pathlib import Path
from typing import TYPE_CHECKING

from leukoscope.errors import InputError

if TYPE_CHECKING:
    from leukoscope.config.rig import Config
    from leukoscope.store.scans import Store


def add_config(parser: "argparse._ActionsContainer", *, required: bool = True) -> None:
    """`--config`."""
    parser.add_argument(
        "--config", type=Path, required=required, metavar="RIG.toml", help="the device's rig file"
    )


def existing_store(config: "Config") -> "Store":
    """The store, or InputError if the device has never made one."""
    from leukoscope.store.database import was_made
    from leukoscope.store.scans import FILE_NAME, Store

    if not was_made(config.state_dir / FILE_NAME):
        raise InputError(f"{config.state_dir} holds no scans")
    return Store(config.state_dir)
