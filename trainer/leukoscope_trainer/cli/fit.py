"""`leukoscope-train fit`: train a model and write its file."""

import argparse
import json
from dataclasses import replace

from leukoscope.cli import options
from leukoscope.outputs import MODEL
from leukoscope_trainer.cli import inputs, recipe_options


def add_arguments(parser: argparse.ArgumentParser) -> None:
    inputs.add_training(parser)
    parser.add_argument(
        "--recipe",
        default="default",
        metavar="NAME",
        help="such as classic, mlus-colour or ofast+hlus (default: default)",
    )
    recipe_options.add_variations(parser, usual_search="none")
    parser.add_argument(
        "--credit", default="", metavar="TEXT", help="whose data this is, for the model's card"
    )
    options.add_json(parser)


def run(args: argparse.Namespace) -> int:
    from leukoscope.durable import write_durably
    from leukoscope.model.classifier import Model
    from leukoscope_trainer.training.fit import fit_model

    recipe = recipe_options.chosen_recipe(args.recipe, args)
    network = recipe_options.chosen_network([recipe], args)
    inputs.prepare_output(args.out, MODEL, args.embedding, *args.data)
    cells, status = inputs.read_training_cells(args)
    file = fit_model(cells, recipe, args.seed, network)
    card = {**file.card, "credit": args.credit}
    data = replace(file, card=card).to_bytes()
    model = Model.from_bytes(data, str(args.out))
    write_durably(args.out, data)
    if args.json:
        print(json.dumps({"path": str(args.out), "model": model.identity, **card}))
    else:
        print(
            f"Wrote {args.out} ({len(data) / 1e6:.1f} MB): {recipe.name}, {len(file.classes)} classes, "
            f"{card['held_out_accuracy']:.1%} right on {card['held_out_cells']} held-out cells."
        )
    return status
