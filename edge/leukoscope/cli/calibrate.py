"""`leukoscope calibrate`."""

import argparse
import json
import sys
from pathlib import Path
from typing import TYPE_CHECKING

from leukoscope.cli.loading import ask, interrupted_by_sigterm, prompt_focus, prompt_slide_change
from leukoscope.cli.options import add_json

if TYPE_CHECKING:
    from leukoscope.instrument.assembly import Instrument


class _TerminalOperator:
    def __init__(self, instrument: "Instrument") -> None:
        self._instrument = instrument

    def tell(self, news: str) -> None:
        print(news, file=sys.stderr)

    def load_slide(self) -> None:
        self.tell("Calibration needs a stained smear with some clear glass beside it.")
        if self._instrument.loader:
            prompt_slide_change(self._instrument.loader)
        else:
            ask("Put the slide on the stage, then press Enter.")

    def show_monolayer(self) -> None:
        prompt_focus(self._instrument)

    def show_glass(self) -> None:
        ask("Push the slide along by hand until only clear glass is in view, then press Enter.")

    def nudge_slide(self) -> None:
        ask("Move the slide a little, by about ten red cells at 40× or four at 100×, then press Enter.")


def add_arguments(parser: argparse.ArgumentParser) -> None:
    """The options of `calibrate`."""
    parser.add_argument("--config", type=Path, required=True, metavar="RIG.toml", help="the rig to measure")
    add_json(parser)


def run(args: argparse.Namespace) -> int:
    """Measure the microscope, and store the result only if all of it is sound."""
    from leukoscope.config.file import load_config
    from leukoscope.doctor.access import check_state_dir
    from leukoscope.instrument.assembly import assemble
    from leukoscope.instrument.calibration.file import save_calibration
    from leukoscope.instrument.calibration.procedure import calibrate
    from leukoscope.instrument.calibration.summary import summarise, summary_text

    config = load_config(args.config)
    check_state_dir(config.state_dir)
    with interrupted_by_sigterm(), assemble(config, calibration=None).open() as instrument:
        calibration = calibrate(instrument, instrument.operator(_TerminalOperator(instrument)))
    path = save_calibration(config, calibration)
    if args.json:
        print(json.dumps({**summarise(calibration), "path": str(path)}))
    else:
        print(f"{summary_text(calibration)}\nSaved as {path}")
    return 0
