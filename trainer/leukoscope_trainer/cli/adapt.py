"""`leukoscope-train adapt`: fit a model to the user's microscope."""

import argparse
import json
import sys
from collections import Counter
from pathlib import Path

from leukoscope.cli import options
from leukoscope.durable import write_durably
from leukoscope.errors import InputError
from leukoscope.outputs import MODEL
from leukoscope_trainer.cli import inputs


def add_arguments(parser: argparse.ArgumentParser) -> None:
    inputs.add_data(parser)
    parser.add_argument("--out", type=Path, required=True, metavar="FILE")
    options.add_model(parser)
    inputs.add_seed(parser)
    options.add_json(parser)


def run(args: argparse.Namespace) -> int:
    import numpy as np

    from leukoscope.model.classifier import SHIPPED_MODEL, Model, load_model
    from leukoscope_trainer.data.cells import FEWEST_PER_CLASS
    from leukoscope_trainer.training.adapt import compare

    model = load_model(args.model)
    inputs.prepare_output(args.out, MODEL, args.model or SHIPPED_MODEL, *args.data)
    cells, status = inputs.read_cells(inputs.declared_samples(args, model.classes), args)
    # One cell of a known class is a help; a new class has to be learnt from the site's cells alone.
    for label, count in Counter(cells.labels.tolist()).items():
        if label not in model.classes and count < FEWEST_PER_CLASS:
            print(
                f"Left out {label}: a new class needs {FEWEST_PER_CLASS} cells, and it has {count}.",
                file=sys.stderr,
            )
            cells = cells.where(cells.labels != label)
    if len(cells.labels) < FEWEST_PER_CLASS:
        raise InputError(
            f"{inputs.data_name(args)}: needs at least {FEWEST_PER_CLASS} cells, and has {len(cells.labels)}"
        )
    new = ~np.isin(cells.labels, model.classes)
    adapted = compare(model, cells, args.seed)
    data = adapted.file.to_bytes()
    report = {
        "path": str(args.out),
        "model": Model.from_bytes(data, str(args.out)).identity,
        "cells": len(cells.labels),
        "accuracy_before": adapted.accuracy_before,
        "accuracy_after": adapted.accuracy_after,
        "new_classes": sorted(set(cells.labels[new].tolist())),
    }
    write_durably(args.out, data)
    if args.json:
        print(json.dumps(report))
        return status
    print(
        f"Wrote {args.out}. On your {report['cells']} cells, each held out in turn: "
        f"{adapted.accuracy_before:.1%} right before, {adapted.accuracy_after:.1%} after."
    )
    if new.any():
        print(f"New classes, counted as white cells: {', '.join(sorted(set(cells.labels[new])))}.")
    if adapted.accuracy_after < adapted.accuracy_before:
        print("It is no better than the old model: check the labels and --um-per-px before you use it.")
    return status
