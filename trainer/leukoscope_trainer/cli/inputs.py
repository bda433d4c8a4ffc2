"""The options by which commands take labelled cells and write their result."""

import argparse
from dataclasses import replace
from pathlib import Path
from typing import TYPE_CHECKING

from leukoscope.cli import options
from leukoscope.cli.dispatch import complain
from leukoscope.cli.quiet import quiet_decoders
from leukoscope.errors import InputError, ModelError

if TYPE_CHECKING:
    from leukoscope_trainer.cells import Cells


def add_data(parser: argparse.ArgumentParser) -> None:
    """`DATA…` and its scale."""
    parser.add_argument(
        "data",
        nargs="+",
        type=Path,
        metavar="DATA",
        help="a folder for each class, or a CSV of path and label",
    )
    options.add_scale(parser)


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


@quiet_decoders()
def read_cells(args: argparse.Namespace) -> tuple["Cells", int]:
    """The cells that can be read, and the exit status: 1 if any could not, each of which is reported."""
    from leukoscope_trainer.cells import load_cells
    from leukoscope_trainer.dataset import list_samples

    cells, errors = load_cells(list_samples(args.data), args.um_per_px)
    for error in errors:
        complain(error)
    return cells, int(bool(errors))


def read_training_cells(args: argparse.Namespace) -> tuple["Cells", int]:
    """The same, with whatever `add_training`'s options add."""
    import numpy as np

    from leukoscope.simulator.patches import drawn_patches
    from leukoscope_trainer.artefacts import artefacts, bare_smears, empty_patches
    from leukoscope_trainer.cells import require_enough

    require_writable(args.out)
    cells, status = read_cells(args)
    require_enough(cells.labels, data_name(args))
    rng = np.random.default_rng(args.seed)
    if args.empty_fields:
        empty = empty_patches(args.empty_fields, rng)
        cells = replace(cells, surroundings=bare_smears(cells.patches, empty, len(empty), rng))
        cells = cells.with_made(artefacts(cells.patches, empty, rng))
    if args.drawn_cells:
        known = set(cells.labels)
        if drawn := [pair for pair in drawn_patches(args.drawn_cells, args.seed) if pair[0] in known]:
            cells = cells.with_made(drawn)
    return cells, status


def require_writable(path: Path) -> None:
    """Fail before a long run, not after it."""
    if path.is_dir():
        raise InputError(f"{path}: is a folder; name a file")
    path.parent.mkdir(parents=True, exist_ok=True)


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
