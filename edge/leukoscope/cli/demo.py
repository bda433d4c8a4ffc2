"""`leukoscope demo`: a whole scan on the virtual microscope, through a real MQTT broker."""

import argparse
import json
import sys
from contextlib import AbstractContextManager, nullcontext
from pathlib import Path
from tempfile import TemporaryDirectory
from typing import TYPE_CHECKING

from leukoscope.cli import options
from leukoscope.cli.broker_options import add_broker, chosen_broker
from leukoscope.cli.demo_page import serve_demo
from leukoscope.cli.report_option import add_report
from leukoscope.cli.scan import add_target, exit_status

if TYPE_CHECKING:
    from leukoscope.config.broker import Broker
    from leukoscope.domain.result import Result
    from leukoscope.model.classifier import Model
    from leukoscope.run import Listener
    from leukoscope.service.mqtt.publisher import Publisher
    from leukoscope.simulator.virtual import VirtualMicroscope

_DEVICE = "demo"


def add_arguments(parser: argparse.ArgumentParser) -> None:
    parser.add_argument(
        "--rig", choices=["leadscrew", "flexure"], default="leadscrew", help="(default: leadscrew)"
    )
    parser.add_argument(
        "--seed",
        type=options.between(int, 0, 2**32),
        default=0,
        metavar="N",
        help="another smear (default: 0)",
    )
    add_target(parser, default=100)
    parser.add_argument(
        "--cells",
        type=Path,
        action="append",
        metavar="DIR",
        help="compose the smear from real cells, a folder for each class, in their own mix (default: drawn cells)",
    )
    parser.add_argument(
        "--serve",
        nargs="?",
        const=8642,
        type=options.between(int, 0, 65535),
        metavar="PORT",
        help="work the virtual microscope from a browser",
    )
    options.add_model(parser)
    options.add_json(parser)
    add_report(parser)
    add_broker(parser, required=False)


def run(args: argparse.Namespace) -> int:
    return _demo(args) if args.serve is None else serve_demo(args)


def _demo(args: argparse.Namespace) -> int:
    from leukoscope.model.classifier import load_model
    from leukoscope.reports.formats import write_report
    from leukoscope.reports.gallery import Gallery
    from leukoscope.reports.text import result_table
    from leukoscope.service.mqtt.publisher import Publisher
    from leukoscope.service.mqtt.subscriber import ResultSubscriber

    model, scope, gallery = load_model(args.model), _microscope(args), Gallery()
    smear = (
        "is composed of real cells" if args.cells else "is drawn, so it is no evidence of accuracy on blood"
    )
    print(f"Scanning on a simulated {args.rig} microscope. The smear {smear}.", file=sys.stderr)
    with (
        _broker(args) as broker,
        ResultSubscriber(broker, _DEVICE) as subscriber,
        Publisher(broker, _DEVICE) as publisher,
    ):
        document = _scan(scope, model, publisher, gallery, args)
        received = subscriber.result(document["id"])
    if args.json:
        print(json.dumps({**received, "cells": document["cells"]}))
    else:
        print(f"\nAs a subscriber received it on leukoscope/{_DEVICE}/result, from the broker at {broker}:\n")
        print(result_table(received, received["simulation"]["truth"]))
        print(_marks(received, len(document["cells"])))
    if args.report:
        write_report(args.report, document, gallery.cells)
    return exit_status(received)


def _microscope(args: argparse.Namespace) -> "VirtualMicroscope":
    from leukoscope.simulator.clock import PI_5_CPU_FACTOR, VirtualClock
    from leukoscope.simulator.real import RealCells
    from leukoscope.simulator.rigs import RIGS
    from leukoscope.simulator.smear import Smear
    from leukoscope.simulator.virtual import VirtualMicroscope

    smear = Smear(args.seed, cells=RealCells(args.cells) if args.cells else None)
    return VirtualMicroscope(RIGS[args.rig], smear, args.seed, VirtualClock(PI_5_CPU_FACTOR))


def _broker(args: argparse.Namespace) -> "AbstractContextManager[Broker]":
    if args.broker:
        return nullcontext(chosen_broker(args))
    from leukoscope.service.mqtt.embedded_broker import embedded_broker

    return embedded_broker()


def _scan(
    scope: "VirtualMicroscope",
    model: "Model",
    publisher: "Publisher",
    gallery: "Listener",
    args: argparse.Namespace,
) -> "Result":
    from leukoscope.analysis.analysers import analysers_for
    from leukoscope.cli.scan_progress import progress_bar
    from leukoscope.config.scan import ScanSettings
    from leukoscope.domain.progress import Progress
    from leukoscope.domain.request import ScanRequest
    from leukoscope.domain.result import Ending
    from leukoscope.run import Count, Listener, run
    from leukoscope.scan.cancel import Cancel
    from leukoscope.scan.loop import Scan
    from leukoscope.service.mqtt.sender import send_waiting
    from leukoscope.simulator.truth import score
    from leukoscope.store.outbox import MQTT
    from leukoscope.store.recording import StoredRecord
    from leukoscope.store.scans import Store

    cancel = Cancel()

    def scan_and_score(count: Count) -> Ending:
        scan = Scan(scope.for_scan(), ScanSettings(target_cells=args.target), cancel)
        ending, smear = scan(count), "real cells" if args.cells else "drawn"
        marks = score(scope, scan.result).to_json()
        count.details["simulation"] = {"rig": args.rig, "seed": args.seed, "smear": smear, **marks}
        return ending

    class Announcer(Listener):
        def on_progress(self, progress: Progress) -> None:
            publisher.progress(record.scan_id, progress)

    with TemporaryDirectory() as folder, Store(Path(folder), destinations=[MQTT]) as store:
        record = StoredRecord(store, ScanRequest(target=args.target), model.identity, simulated=True)
        publisher.state("scanning", result_id=record.scan_id)
        with cancel.on_signals(), progress_bar(args.target, simulated=True) as bar:
            document = run(scan_and_score, analysers_for(model), record, bar, Announcer(), gallery)
        send_waiting(store.outbox(MQTT), publisher)
    publisher.state("idle")
    return document


def _marks(document: "Result", cells: int) -> str:
    marks, scan = document["simulation"], document["scan"]
    return (
        f"\nAgainst the simulator's truth ({marks['smear']}): {marks['labels_right']} of {cells} labels right, "
        f"{marks['missed']} missed, {marks['duplicates']} counted twice, {marks['invented']} invented.\n"
        f"{scan['fields']} fields, {scan['area_mm2']:.1f} mm², {marks['instrument_seconds']:.0f} simulated seconds."
    )
