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
    from leukoscope.sources.pictures import TOO_COARSE
    from leukoscope.vision.legibility import COARSEST_UM_PER_PX

    model, paths = load_model(args.model), image_paths(args.paths)
    answers = classify_files([(path, args.um_per_px) for path in paths], model, args.model)
    failed = unscaled = coarse = 0
    for path, answer in zip(paths, answers, strict=True):
        if isinstance(answer, InputError):
            complain(answer)
            failed += 1
            continue
        call = answer.call
        unscaled += not answer.um_per_px and call.label != call.best_label
        is_coarse = (answer.um_per_px or 0) > COARSEST_UM_PER_PX
        coarse += is_coarse
        if args.json:
            print(json.dumps({"path": str(path), **call._asdict(), "confidence": round(call.confidence, 4)}))
        else:
            fault = "the magnification is too low" if is_coarse else "stain, focus or scale is unreadable"
            doubt = f"perhaps {call.best_label}" if call.readable else fault
            note = "" if call.label == call.best_label else f"\t{doubt}"
            print(f"{path}\t{call.label}\t{call.confidence:.2f}{note}")
    if unscaled:
        print(
            f"{unscaled} of the pictures show too little of the red cells to tell the scale; give --um-per-px.",
            file=sys.stderr,
        )
    if coarse:
        print(f"In {coarse} of the pictures {TOO_COARSE}.", file=sys.stderr)
    return int(bool(failed))
