"""`leukoscope classify`: one label for each image of a single cell."""

import argparse
import json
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
    from leukoscope.analysis import classify_cell
    from leukoscope.images import image_paths, read_colour_image
    from leukoscope.model.classifier import load_model
    from leukoscope.parallel import each

    model = load_model(args.model)
    paths = image_paths(args.paths)
    calls = each(lambda path: classify_cell(read_colour_image(path), model, args.um_per_px), paths)
    failed = False
    for path, call in zip(paths, calls, strict=True):
        if isinstance(call, InputError):
            complain(call)
            failed = True
        elif args.json:
            print(json.dumps({"path": str(path), **call._asdict(), "confidence": round(call.confidence, 4)}))
        else:
            doubt = f"perhaps {call.best_label}" if call.readable else "stain, focus or scale is unreadable"
            note = "" if call.label == call.best_label else f"\t{doubt}"
            print(f"{path}\t{call.label}\t{call.confidence:.2f}{note}")
    return int(failed)
