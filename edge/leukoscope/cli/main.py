"""Entry point of `leukoscope`."""

from collections.abc import Sequence

from leukoscope.cli.dispatch import dispatch

COMMANDS = {
    "demo": "scan a smear on the virtual microscope",
    "classify": "label images of single cells",
    "count": "give the differential of saved fields",
    "scan": "scan a slide on this microscope",
    "calibrate": "measure this microscope's optics and stage",
    "doctor": "check this device and name the remedy for each fault",
    "serve": "run the device as a service",
    "watch": "show every device on a broker, live",
    "users": "manage the accounts of the review page",
    "export": "save the reviewed cells as training data",
    "backup": "save all of this device's state in one file",
    "restore": "put a backup onto this device",
    "agree": "compare the device with a laboratory's manual differentials",
}


def main(argv: Sequence[str] | None = None) -> int:
    """Run the command line and return its exit status."""
    return dispatch("leukoscope", "leukoscope.cli", COMMANDS, argv)
