"""`leukoscope classify`: one label for each image of a single cell."""

import argparse
import json
from functools import cache, partial
from pathlib import Path
from typing import TYPE_CHECKING

from leukoscope.cli import options
from leukoscope.cli.dispatch import complain
from leukoscope.cli.quiet import quiet_decoders
from leukoscope.errors import InputError

if TYPE_CHECKING:
    from leukoscope.model.classifier import Model
    from leukoscope.model.decision import Call


def add_arguments(parser: argparse.ArgumentParser) -> None:
    parser.add_argument("paths", nargs="+", type=Path, metavar="PATH", help="images, or folders of them")
    options.add_model(parser)
    options.add_scale(parser)
    options.add_json(parser)


@quiet_decoders()
def run(args: argparse.Namespace) -> int:
    from leukoscope.images import image_paths
    from leukoscope.parallel import each_in_processes

    _model.cache_clear()
    _model(args.model)  # a damaged model is one error, not one for each image
    paths = image_paths(args.paths)
    calls = each_in_processes(partial(_classify, args.model, args.um_per_px), paths)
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


@cache
def _model(path: Path | None) -> "Model":
    """Loaded once in each process."""
    from leukoscope.model.classifier import load_model

    return load_model(path)


def _classify(model_path: Path | None, um_per_px: float | None, path: Path) -> "Call":
    from leukoscope.analysis import classify_cell
    from leukoscope.images import read_colour_image

    return classify_cell(read_colour_image(path), _model(model_path), um_per_px)
