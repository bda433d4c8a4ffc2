"""The options by which commands take labelled cells and write their result."""

import argparse
from collections.abc import Collection
from dataclasses import replace
from pathlib import Path
from typing import TYPE_CHECKING

from leukoscope.cli import options
from leukoscope.cli.dispatch import complain
from leukoscope.cli.quiet import quiet_decoders
from leukoscope.domain.classes import ARTEFACT, CLASSES, class_name
from leukoscope.errors import InputError, ModelError
from leukoscope.outputs import OutputKind, check_output

if TYPE_CHECKING:
    from leukoscope_trainer.data.cells import Cells
    from leukoscope_trainer.data.dataset import Sample

_WHITE_CELL, _NOT_COUNTED = "white-cell", "not-counted"


def add_data(parser: argparse.ArgumentParser) -> None:
    """`DATA…` and its scale."""
    parser.add_argument(
        "data",
        nargs="+",
        type=Path,
        metavar="DATA",
        help="a folder for each class, a CSV of path and label, or boxes from COCO, YOLO or Pascal VOC",
    )
    options.add_scale(parser)
    parser.add_argument(
        "--class",
        dest="meanings",
        action="append",
        default=[],
        type=_meaning,
        metavar="NAME=PART",
        help=f"what a label of yours is: one of our classes, {_NOT_COUNTED}, or {_WHITE_CELL} for a new class",
    )


def _meaning(declaration: str) -> tuple[str, str]:
    """The user's label, and the class that it stands for."""
    label, _, part = map(class_name, declaration.rpartition("="))
    parts = {class_name(_WHITE_CELL): label, class_name(_NOT_COUNTED): ARTEFACT} | {
        name: name for name in CLASSES
    }
    if not label or part not in parts:
        raise argparse.ArgumentTypeError(
            f"{declaration!r} is not NAME={_WHITE_CELL}, NAME={_NOT_COUNTED} or NAME= one of {', '.join(CLASSES)}"
        )
    return label, parts[part]


def add_seed(parser: argparse.ArgumentParser) -> None:
    """`--seed`."""
    parser.add_argument("--seed", type=options.between(int, 0, 2**32 - 1), default=0, help="default: 0")


def add_training(parser: argparse.ArgumentParser) -> None:
    """All that `fit` and `embed` share."""
    add_data(parser)
    add_seed(parser)
    parser.add_argument("--out", type=Path, required=True, metavar="FILE")
    parser.add_argument(
        "--empty-fields",
        type=Path,
        metavar="DIR",
        help="fields with no white cell: with drawn dirt, they make an artefact class",
    )
    parser.add_argument(
        "--drawn-cells",
        type=options.between(int, 0, 1000),
        default=0,
        metavar="N",
        help="add N of the simulator's cells to each class, so that the model reads the demo's smear",
    )


def data_name(args: argparse.Namespace) -> str:
    """The data, as messages name it."""
    return ", ".join(map(str, args.data))


def listed_samples(args: argparse.Namespace) -> list["Sample"]:
    """The labelled images that DATA names."""
    from leukoscope_trainer.data.dataset import list_samples

    return list_samples(args.data, dict(args.meanings))


def declared_samples(args: argparse.Namespace, known: Collection[str] = ()) -> list["Sample"]:
    """The same, for a model to learn: every class must be ours, among the `known`, or declared."""
    samples = listed_samples(args)
    declared = {*CLASSES, *known, *(meant for _, meant in args.meanings)}
    if strange := sorted({sample.label for sample in samples} - declared):
        raise InputError(
            f"{data_name(args)}: {', '.join(strange)} is no class that Leukoscope knows. Say what it is: "
            f"--class {strange[0]}=blast (or another of our classes), --class {strange[0]}={_NOT_COUNTED}, "
            f"or --class {strange[0]}={_WHITE_CELL} for a new line in the differential"
        )
    return samples


@quiet_decoders()
def read_cells(samples: list["Sample"], args: argparse.Namespace) -> tuple["Cells", int]:
    """The cells that can be read, and the exit status: 1 if any could not, each of which is reported."""
    from leukoscope_trainer.data.cells import load_cells

    cells, errors = load_cells(samples, args.um_per_px)
    for error in errors:
        complain(error)
    return cells, int(bool(errors))


def read_training_cells(args: argparse.Namespace) -> tuple["Cells", int]:
    """The same, with whatever `add_training`'s options add."""
    import numpy as np

    from leukoscope.simulator.patches import drawn_patches
    from leukoscope_trainer.data.artefacts import artefacts, bare_smears, empty_patches, platelet_clumps
    from leukoscope_trainer.data.cells import require_enough

    cells, status = read_cells(declared_samples(args), args)
    require_enough(cells.labels, data_name(args))
    rng = np.random.default_rng(args.seed)
    if args.empty_fields:
        empty = empty_patches(args.empty_fields, rng)
        cells = replace(cells, surroundings=bare_smears(cells.patches, empty, len(empty), rng))
        clumps = platelet_clumps(cells.where(cells.labels == "platelet").patches, cells.surroundings, rng)
        cells = cells.with_made(artefacts(cells.patches, empty, rng) + clumps)
    if args.drawn_cells:
        known = set(cells.labels)
        if drawn := [pair for pair in drawn_patches(args.drawn_cells, args.seed) if pair[0] in known]:
            cells = cells.with_made(drawn)
    return cells, status


def prepare_output(path: Path, kind: OutputKind, *inputs: Path | None) -> None:
    """Fail before a long run, not after it."""
    path.parent.mkdir(parents=True, exist_ok=True)
    check_output(path, kind, inputs)


def read_network(path: Path) -> bytes:
    """A network that `embed` wrote."""
    import numpy as np

    from leukoscope.model.features import EMBEDDING, measurer
    from leukoscope.model.recipe import Block
    from leukoscope.vision.patch import CROP_PX

    network = path.read_bytes()
    try:
        measurer(Block(EMBEDDING), network)(np.zeros((CROP_PX, CROP_PX, 3), np.uint8))
    except Exception as error:  # onnxruntime's exceptions have no narrower root
        raise ModelError(f"{path}: damaged, or not a network from `leukoscope-train embed`") from error
    return network
