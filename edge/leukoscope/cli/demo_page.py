"""`leukoscope demo --serve`: the service and its page, on the virtual microscope."""

import argparse
import sys

from leukoscope.errors import InputError


def serve_demo(args: argparse.Namespace) -> int:
    """Run until interrupted. Reviews are kept for next time, apart from those of a real device."""
    from leukoscope.config.rig import Config
    from leukoscope.service.run import running_service, serve_until_stopped

    if args.broker or args.report or args.json:
        raise InputError(
            "--serve does not go with --broker, --report or --json; `leukoscope serve` can publish"
        )
    cells, *more = args.cells or [None]
    if more:
        raise InputError("--serve takes one --cells folder")
    config = Config.model_validate(
        {
            "version": 1,
            "model": args.model,
            "camera": {"driver": "simulated"},
            "stage": {"driver": "simulated"},
            "simulator": {"rig": args.rig, "seed": args.seed, "cells": cells},
            "scan": {"target_cells": args.target},
            "web": {"port": args.serve},
        }
    )
    config = config.model_copy(update={"state_dir": config.state_dir / "demo"})
    print(f"Scans are kept in {config.state_dir}. Ctrl-C stops the demo.", file=sys.stderr)
    serve_until_stopped(running_service(config))
    return 0
