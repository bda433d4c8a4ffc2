"""The options by which `fit` and `study` vary a recipe."""

import argparse
from collections.abc import Iterable
from dataclasses import replace
from pathlib import Path

from leukoscope.model.recipe import Recipe
from leukoscope_trainer.cli.inputs import read_network


def add_variations(parser: argparse.ArgumentParser, usual_search: str) -> None:
    """Everything but the recipe's name."""
    parser.add_argument(
        "--as-published", action="store_true", help="take paper 1's own settings, its full search among them"
    )
    parser.add_argument(
        "--search",
        choices=("none", "coarse", "full"),
        help=f"choose the kernel, C and γ from 12 settings or from paper 1's 132 (default: {usual_search})",
    )
    parser.set_defaults(usual_search=usual_search)
    parser.add_argument(
        "--balance",
        choices=("none", "weights", "borderline-smote", "svm-smote"),
        default="none",
        help="make up for rare classes (default: none)",
    )
    parser.add_argument(
        "--embedding", type=Path, metavar="FILE", help="a network from `embed` (default: the shipped model's)"
    )


def chosen_recipe(name: str, args: argparse.Namespace) -> Recipe:
    """The named recipe, as the options vary it."""
    from leukoscope_trainer.training.variants import named_recipe

    recipe = named_recipe(name, as_published=args.as_published)
    search = args.search or (args.usual_search if recipe.search == "none" else recipe.search)
    return replace(recipe, search=search, balance=args.balance)


def chosen_network(recipes: Iterable[Recipe], args: argparse.Namespace) -> bytes | None:
    """The embedding network, if any of the recipes needs one."""
    from leukoscope.model.classifier import load_model
    from leukoscope.model.features import EMBEDDING

    if not any(block.kind == EMBEDDING for recipe in recipes for block in recipe.blocks):
        return None
    return read_network(args.embedding) if args.embedding else load_model().file.graphs[EMBEDDING]
