"""`leukoscope-train embed`: fine-tune the embedding network and save it as ONNX, for `fit --embedding`."""

import argparse
import sys
from collections.abc import Callable, Sequence
from typing import Any

from leukoscope.cli import options
from leukoscope.durable import write_durably
from leukoscope.outputs import NETWORK
from leukoscope_trainer.cli import inputs


def add_arguments(parser: argparse.ArgumentParser) -> None:
    inputs.add_training(parser)
    parser.add_argument("--epochs", type=options.between(int, 1, 1000), default=16, help="default: 16")
    parser.add_argument("--threads", type=options.between(int, 1, 256), default=1, help="default: 1")


def run(args: argparse.Namespace) -> int:
    import numpy as np

    from leukoscope.vision.patch import centre_crop
    from leukoscope_trainer.data.cells import held_out
    from leukoscope_trainer.network.fine_tune import fine_tune

    checkpoint = args.out.with_name(f"{args.out.name}.checkpoint")
    inputs.prepare_output(args.out, NETWORK, *args.data)
    cells, status = inputs.read_training_cells(args)
    held = held_out(cells)
    training, validation = cells.where(~held), cells.where(held)

    def report(epoch: int, scores: Callable[[Sequence[Any]], Any]) -> None:
        answers = np.unique(training.labels)[
            scores([centre_crop(p) for p in validation.patches]).argmax(axis=1)
        ]
        print(
            f"\nepoch {epoch}: {np.mean(answers == validation.labels):.1%} of held-out cells", file=sys.stderr
        )

    network = fine_tune(
        training,
        epochs=args.epochs,
        seed=args.seed,
        threads=args.threads,
        checkpoint=checkpoint,
        after_epoch=report,
    )
    write_durably(args.out, network)
    print(f"Wrote {args.out} ({len(network) / 1e6:.1f} MB).")
    return status
