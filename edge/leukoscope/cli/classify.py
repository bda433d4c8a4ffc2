"""`leukoscope classify`: one label for each image of a single cell."""

import argparse
import json
import sys
from pathlib import Path

from leukoscope.cli import options
from leukoscope.cli.dispatch import complain
from leukoscope.cli.quiet import quiet_decoders
from leukoscope.errors import InputError


def add_arguments(parser: argparse.ArgumentParser) -> None:
    parser.add_argument("paths", nargs="+", type=Path, metavar="PATH", help="images, or folders of them")
    options.add_model(parser)
    options.add_scale(parser)
    options.add_json(parser)


@quiet_decoders()
def run(args: argparse.Namespace) -> int:
    from leukoscope.analysis.batch import classify_files
    from leukoscope.images import image_paths
    from leukoscope.model.classifier import load_model

    model, paths = load_model(args.model), image_paths(args.paths)
    answers = classify_files([(path, args.um_per_px) for path in paths], model, args.model)
    failed = unscaled = 0
    for path, answer in zip(paths, answers, strict=True):
        if isinstance(answer, InputError):
            complain(answer)
            failed += 1
            continue
        call = answer.call
        unscaled += not answer.um_per_px and call.label != call.best_label
        if args.json:
            print(json.dumps({"path": str(path), **call._asdict(), "confidence": round(call.confidence, 4)}))
        else:
            doubt = f"perhaps {call.best_label}" if call.readable else "stain, focus or scale is unreadable"
            note = "" if call.label == call.best_label else f"\t{doubt}"
            print(f"{path}\t{call.label}\t{call.confidence:.2f}{note}")
    if unscaled:
        print(
            f"{unscaled} of the pictures show too little of the red cells to tell the scale; give --um-per-px.",
            file=sys.stderr,
        )
    return int(bool(failed))
