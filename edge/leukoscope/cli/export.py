"""`leukoscope export`: reviewed cells, in the form that `leukoscope-train adapt` reads."""

import argparse
import json
from collections import Counter
from pathlib import Path

from leukoscope import EXPORT_LIMIT
from leukoscope.cli import options
from leukoscope.cli.stored import add_config, existing_store
from leukoscope.errors import InputError


def add_arguments(parser: argparse.ArgumentParser) -> None:
    parser.add_argument("folder", type=Path, metavar="DIR", help="a new or empty folder")
    add_config(parser)
    parser.add_argument(
        "--limit",
        type=options.between(int, 1, 10**7),
        default=EXPORT_LIMIT,
        metavar="N",
        help="at most this many cells, those labelled one by one first (default: %(default)s)",
    )
    options.add_json(parser)


def run(args: argparse.Namespace) -> int:
    from leukoscope.config.file import load_config
    from leukoscope.progress import progress
    from leukoscope.review.export import training_files
    from leukoscope.store.teaching import reviewed_cells

    config = load_config(args.config)
    # A cell relabelled since an earlier export would lie there in two classes.
    if args.folder.exists() and any(args.folder.iterdir()):
        raise InputError(f"{args.folder} is not empty; choose a new folder")
    with existing_store(config) as store:
        cells = reviewed_cells(store, config.simulated, args.limit)
        for name, content in progress(training_files(store, cells), "cells", len(cells)):
            (args.folder / name).parent.mkdir(parents=True, exist_ok=True)
            (args.folder / name).write_bytes(content)
    counts = dict(Counter(cell.label for cell in cells).most_common())
    if args.json:
        print(json.dumps({"path": str(args.folder), "cells": len(cells), "counts": counts}))
        return 0
    listed = ", ".join(f"{label} {count}" for label, count in counts.items())
    print(f"Wrote {len(cells)} cells to {args.folder}: {listed}.")
    if len(cells) == args.limit:
        print("That is the limit; raise --limit for more.")
    return 0
