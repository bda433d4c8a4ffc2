"""Entry point of `leukoscope-train`."""

from collections.abc import Sequence

from leukoscope.cli.dispatch import dispatch

COMMANDS = {
    "fit": "train a model on labelled cells and export it",
    "evaluate": "score a model on labelled cells",
    "adapt": "fit a model to your microscope from a few labelled cells",
    "embed": "fine-tune the embedding network (needs PyTorch)",
    "study": "compare recipes by cross-validation",
    "deploy": "send a signed model to devices over MQTT",
}


def main(argv: Sequence[str] | None = None) -> int:
    """Run the command line and return its exit status."""
    return dispatch("leukoscope-train", "leukoscope_trainer.cli", COMMANDS, argv)
