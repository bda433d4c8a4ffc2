"""`leukoscope-train study`: compare recipes by cross-validation, and write a report."""

import argparse
import json
from contextlib import nullcontext
from pathlib import Path
from typing import TYPE_CHECKING, Any

from leukoscope.cli import options
from leukoscope.domain.classes import class_name
from leukoscope.errors import InputError
from leukoscope.outputs import STUDY
from leukoscope_trainer.cli import inputs, recipe_options

if TYPE_CHECKING:
    from leukoscope_trainer.data.cells import Cells

PAPER_1 = ["sift", "ofast", "censure", "gus", "lus", "fs", "mlus", "hlus"]


def add_arguments(parser: argparse.ArgumentParser) -> None:
    inputs.add_data(parser)
    parser.add_argument(
        "--recipes", nargs="+", default=PAPER_1, metavar="NAME", help=f"default: {' '.join(PAPER_1)}"
    )
    parser.add_argument("--classes", nargs="+", metavar="NAME", help="study only these (default: all)")
    parser.add_argument(
        "--folds", type=options.between(int, 2, 20), default=5, metavar="N", help="default: 5"
    )
    parser.add_argument("--five-by-two", action="store_true", help="add the 5×2cv test: ten more folds")
    recipe_options.add_variations(parser, usual_search="coarse")
    parser.add_argument("--dask", metavar="ADDRESS", help="work on this Dask scheduler's cluster")
    parser.add_argument(
        "--out", type=Path, default=Path("study.html"), metavar="FILE", help="default: study.html"
    )
    inputs.add_seed(parser)
    options.add_json(parser)


def run(args: argparse.Namespace) -> int:
    from leukoscope.durable import write_durably
    from leukoscope_trainer.study.cluster import on_cluster
    from leukoscope_trainer.study.protocol import plan_study, run_study
    from leukoscope_trainer.study.report import study_report
    from leukoscope_trainer.study.summary import summarise

    named = [recipe_options.chosen_recipe(name, args) for name in _listed(args.recipes, "--recipes")]
    recipes = list({recipe.name: recipe for recipe in named}.values())
    network = recipe_options.chosen_network(recipes, args)
    inputs.prepare_output(args.out, STUDY, args.embedding, *args.data)
    with on_cluster(args.dask) if args.dask else nullcontext():
        cells, status = _read(args)
        plan = plan_study(cells, args.folds, args.seed, five_by_two=args.five_by_two)
        trials = run_study(cells, recipes, plan, args.seed, network)
    study = {
        **summarise(cells, recipes, plan, trials, network),
        "data": inputs.data_name(args),
        "seed": args.seed,
        "caveats": _caveats(args, cells, uses_network=network is not None),
    }
    write_durably(args.out, study_report(study, cells, recipes).encode(errors="replace"))
    print(
        json.dumps({"path": str(args.out), **study}) if args.json else f"{_table(study)}\n\nWrote {args.out}."
    )
    return status


def _listed(words: list[str], option: str) -> list[str]:
    """Names may be parted by commas as well as by spaces."""
    if not (names := [name for word in words for name in word.split(",") if name.strip()]):
        raise InputError(f"{option} names nothing")
    return names


def _read(args: argparse.Namespace) -> tuple["Cells", int]:
    import numpy as np

    from leukoscope_trainer.data.cells import require_enough

    cells, status = inputs.read_cells(inputs.listed_samples(args), args)
    if args.classes:
        wanted = [class_name(name) for name in _listed(args.classes, "--classes")]
        if absent := [label for label in wanted if label not in cells.labels]:
            raise InputError(f"{inputs.data_name(args)}: holds no {' and no '.join(absent)}")
        cells = cells.where(np.isin(cells.labels, wanted))
    require_enough(cells.labels, inputs.data_name(args))
    return cells, status


def _caveats(args: argparse.Namespace, cells: "Cells", *, uses_network: bool) -> list[str]:
    caveats = [
        f"Every {label} comes from one group, so the fold that tests them has none to learn from."
        for label in sorted(set(cells.labels))
        if len(set(cells.groups[cells.labels == label])) == 1
    ]
    if uses_network:
        seen = (
            f"the cells that {args.embedding} was trained on"
            if args.embedding
            else "the public train folders"
        )
        caveats.append(
            f"The embedding network is not retrained in each fold, and has seen {seen}. "
            "On any of those cells, recipes that use it score too high."
        )
    return caveats


def _table(study: dict[str, Any]) -> str:
    width = max(map(len, ["recipe", *study["recipes"]]))
    lines = [
        f"{'recipe':<{width}}{'accuracy':>10}{'precision':>11}{'recall':>8}{'F1':>7}{'MCC':>7}{'ms a cell':>11}"
    ]
    lines += [
        f"{name:<{width}}{row['accuracy']:>10.1%}{row['precision']:>11.1%}{row['recall']:>8.1%}"
        f"{row['f1']:>7.3f}{row['mcc']:>7.3f}{row['ms_per_cell']:>11.1f}"
        for name, row in study["recipes"].items()
    ]
    return "\n".join([*lines, *study["caveats"]])
