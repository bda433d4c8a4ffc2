"""`leukoscope scan`: one slide on this microscope, kept in the device's store."""

import argparse
import json
from pathlib import Path
from typing import TYPE_CHECKING

from leukoscope import MAX_TARGET_CELLS
from leukoscope.cli import options
from leukoscope.cli.dispatch import complain
from leukoscope.cli.report_option import add_report
from leukoscope.errors import InputError

if TYPE_CHECKING:
    from leukoscope.domain.request import ScanRequest
    from leukoscope.domain.result import Result
    from leukoscope.instrument.assembly import Instrument
    from leukoscope.model.classifier import Model
    from leukoscope.run import Listener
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


def exit_status(document: "Result") -> int:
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
    from leukoscope.domain.quality import CHECK_WARNINGS
    from leukoscope.domain.request import ScanRequest, first_problem
    from leukoscope.instrument.assembly import open_instrument
    from leukoscope.reports.formats import write_report
    from leukoscope.reports.gallery import Gallery
    from leukoscope.reports.text import result_table
    from leukoscope.service.deploy.models import InstalledModels
    from leukoscope.store.quality import quality_state
    from leukoscope.store.recording import open_store

    config, gallery = load_config(args.config), Gallery()
    try:
        request = ScanRequest(sample_id=args.sample_id, target=args.target, wbc_10e9_per_l=args.wbc)
    except ValidationError as error:
        raise InputError(first_problem(error)) from None
    with open_store(config) as store:
        model = InstalledModels(config.state_dir, config.model).current()
        check = quality_state(store.database, model.identity["id"], config.simulated)["location_check"]
        if check in CHECK_WARNINGS:
            complain(f"{CHECK_WARNINGS[check]} See Quality on the device's page.")
        with open_instrument(config) as instrument:
            if not args.loaded:
                prompt_loading(instrument)
            elif instrument.loader and instrument.loader.state != "ready":
                instrument.loader.confirm()
            document = _scan(instrument, model, store, request, gallery)
            # Printed before the hardware is closed, which may fail too if it is what ended the scan.
            print(json.dumps(document) if args.json else result_table(document))
            if config.simulated and not args.json:
                print("The microscope and its smear were simulated.")
            if "scan" in document and (why := document["scan"].get("sweep_ended")):
                complain(f"The scan went back to stopping at every field: {why}.")
            if args.report:
                write_report(args.report, document, gallery.cells, config.report)
            return exit_status(document)


def _scan(
    instrument: "Instrument",
    model: "Model",
    store: "Store",
    request: "ScanRequest",
    gallery: "Listener",
) -> "Result":
    from leukoscope.analysis.analysers import analysers_for
    from leukoscope.cli.scan_progress import progress_bar
    from leukoscope.instrument.scanning import InstrumentScan
    from leukoscope.run import run
    from leukoscope.scan.cancel import Cancel
    from leukoscope.store.recording import StoredRecord

    instrument.check_ready()
    cancel, simulated = Cancel(), instrument.config.simulated
    scan = InstrumentScan(instrument, request, cancel)
    with (
        cancel.on_signals(),
        progress_bar(scan.target, simulated=simulated, manual=not instrument.stage) as bar,
    ):
        record = StoredRecord(store, scan.request, model.identity, simulated=simulated)
        return run(scan, analysers_for(model), record, bar, gallery)
