"""`leukoscope scan`: one slide on this microscope, kept in the device's store."""

import argparse
import json
from pathlib import Path
from typing import TYPE_CHECKING

from leukoscope import MAX_TARGET_CELLS
from leukoscope.cli import options
from leukoscope.cli.dispatch import complain
from leukoscope.cli.report_option import add_report
from leukoscope.errors import HardwareError, InputError

if TYPE_CHECKING:
    from leukoscope.domain.request import ScanRequest
    from leukoscope.domain.result import Document
    from leukoscope.instrument.assembly import Instrument
    from leukoscope.model.classifier import Model
    from leukoscope.scan.report import Observer
    from leukoscope.store.scans import Store


def add_target(parser: argparse.ArgumentParser, default: int | None) -> None:
    """`--target`."""
    parser.add_argument(
        "--target",
        type=options.between(int, 1, MAX_TARGET_CELLS),
        default=default,
        metavar="N",
        help=f"white cells to count (default: {default or 'as the rig file says'})",
    )


def exit_status(document: "Document") -> int:
    """Zero for a complete scan. Any other also gets its reason on standard error."""
    if document["status"] == "complete":
        return 0
    complain(document["reason"])
    return 1


def add_arguments(parser: argparse.ArgumentParser) -> None:
    parser.add_argument(
        "--config", type=Path, required=True, metavar="RIG.toml", help="this device's rig file"
    )
    add_target(parser, default=None)
    parser.add_argument("--sample-id", metavar="ID", help="kept with the result")
    parser.add_argument(
        "--wbc", type=float, metavar="F", help="white cells in 10⁹/L, measured elsewhere, for absolute counts"
    )
    parser.add_argument(
        "--loaded", action="store_true", help="ask nothing: scan from the saved origin, or else from here"
    )
    options.add_json(parser)
    add_report(parser)


def run(args: argparse.Namespace) -> int:
    from pydantic import ValidationError

    from leukoscope.cli.loading import prompt_loading
    from leukoscope.config.file import load_config
    from leukoscope.domain.request import ScanRequest, first_problem
    from leukoscope.instrument.assembly import open_instrument
    from leukoscope.reports.formats import write_report
    from leukoscope.reports.gallery import Gallery
    from leukoscope.reports.text import result_table
    from leukoscope.service.deploy.models import InstalledModels
    from leukoscope.store.recording import open_store

    config, gallery = load_config(args.config), Gallery()
    try:
        request = ScanRequest(sample_id=args.sample_id, target=args.target, wbc_10e9_per_l=args.wbc)
    except ValidationError as error:
        raise InputError(first_problem(error)) from None
    with open_store(config) as store:
        model = InstalledModels(config.state_dir, config.model).current()
        with open_instrument(config) as instrument:
            if not args.loaded:
                prompt_loading(instrument)
            elif instrument.loader and instrument.loader.state != "ready":
                instrument.loader.confirm()
            document = _scan(instrument, model, store, request, [gallery] if args.report else [])
            # Printed before the hardware is closed, which may fail too if it is what ended the scan.
            print(json.dumps(document) if args.json else result_table(document))
            if instrument.simulation and not args.json:
                print("The microscope and its smear were simulated.")
            if args.report:
                write_report(args.report, document, gallery.cells, config.report)
            return exit_status(document)


def _scan(
    instrument: "Instrument",
    model: "Model",
    store: "Store",
    request: "ScanRequest",
    observers: "list[Observer]",
) -> "Document":
    from leukoscope.cli.scan_progress import progress_bar
    from leukoscope.instrument.scanning import scan_instrument
    from leukoscope.scan.cancel import Cancel
    from leukoscope.scan.report import Observers
    from leukoscope.store.recording import Recorder

    instrument.check_ready()
    target = request.target or instrument.config.scan.target_cells
    cancel, simulated = Cancel(), instrument.simulation is not None
    with cancel.on_signals(), progress_bar(target, simulated=simulated, manual=not instrument.stage) as bar:
        scan_id = store.begin(
            request.model_copy(update={"target": target}), model.identity, simulated=simulated
        )
        with store.closed_on_failure(scan_id):
            recorder = Recorder(store, scan_id, instrument.geometry.um_per_px)
            everyone = Observers(recorder, bar, *observers)
            try:
                result = scan_instrument(instrument, model, target, everyone, cancel)
            except HardwareError as error:
                return store.abandon(scan_id, error, cancel.reason)
            return recorder.finish(result)
