"""`leukoscope-train fit`: train a model and write its file."""

import argparse
import json
from dataclasses import replace
from pathlib import Path

from leukoscope.cli import options
from leukoscope.errors import InputError, ModelError
from leukoscope_trainer.cli import inputs


def add_arguments(parser: argparse.ArgumentParser) -> None:
    inputs.add_training(parser)
    parser.add_argument("--recipe", default="default", metavar="NAME", help="default: default")
    parser.add_argument(
        "--embedding", type=Path, metavar="FILE", help="a network from `embed` (default: the shipped model's)"
    )
    parser.add_argument(
        "--credit", default="", metavar="TEXT", help="whose data this is, for the model's card"
    )
    options.add_json(parser)


def run(args: argparse.Namespace) -> int:
    from leukoscope.model.classifier import Model
    from leukoscope.model.features import EMBEDDING
    from leukoscope_trainer.fit import fit_model
    from leukoscope_trainer.recipes import RECIPES

    if args.recipe not in RECIPES:
        raise InputError(f"no recipe is named {args.recipe}; choose from {', '.join(RECIPES)}")
    recipe = RECIPES[args.recipe]
    network = _network(args.embedding) if any(block.kind == EMBEDDING for block in recipe.blocks) else None
    cells, status = inputs.read_training_cells(args)
    file = fit_model(cells, recipe, args.seed, network)
    card = {**file.card, "credit": args.credit}
    data = replace(file, card=card).to_bytes()
    model = Model.from_bytes(data, str(args.out))
    inputs.write_whole(args.out, data)
    if args.json:
        print(json.dumps({"path": str(args.out), "model": model.identity, **card}))
    else:
        print(
            f"Wrote {args.out} ({len(data) / 1e6:.1f} MB): {recipe.name}, {len(file.classes)} classes, "
            f"{card['held_out_accuracy']:.1%} right on {card['held_out_cells']} held-out cells."
        )
    return status


def _network(path: Path | None) -> bytes:
    import numpy as np

    from leukoscope.model.classifier import load_model
    from leukoscope.model.features import EMBEDDING, measurer
    from leukoscope.model.recipe import Block
    from leukoscope.vision.patch import CROP_PX

    if path is None:
        return load_model().file.graphs[EMBEDDING]
    network = path.read_bytes()
    try:
        measurer(Block(EMBEDDING), network)(np.zeros((CROP_PX, CROP_PX, 3), np.uint8))
    except Exception as error:  # onnxruntime's exceptions have no narrower root
        raise ModelError(f"{path}: damaged, or not a network from `leukoscope-train embed`") from error
    return network
