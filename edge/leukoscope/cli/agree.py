"""`leukoscope agree`: the device against a laboratory's manual differentials."""

import argparse
import json
from pathlib import Path
from typing import TYPE_CHECKING

from leukoscope.cli import options
from leukoscope.cli.stored import add_config, existing_store
from leukoscope.errors import InputError

if TYPE_CHECKING:
    from leukoscope.quality.agreement.device import DeviceCount


def add_arguments(parser: argparse.ArgumentParser) -> None:
    parser.add_argument(
        "manual", type=Path, metavar="MANUAL.csv", help="a row for each count: sample, and a column a class"
    )
    source = parser.add_mutually_exclusive_group(required=True)
    add_config(source, required=False)
    source.add_argument(
        "--results", type=Path, nargs="+", metavar="PATH", help="JSON results, or folders of them"
    )
    parser.add_argument("--signed", action="store_true", help="compare signed results, not the model's own")
    parser.add_argument(
        "--cells", type=options.between(int, 1, 10_000), metavar="N", help="cells in each manual count"
    )
    parser.add_argument("--ignore", action="append", default=[], metavar="COLUMN", help="pass over a column")
    parser.add_argument("--report", type=Path, metavar="FILE.html", help="save a page with plots")
    options.add_json(parser)


def run(args: argparse.Namespace) -> int:
    from leukoscope.config.file import load_config
    from leukoscope.config.report import DEFAULT_SETTINGS
    from leukoscope.durable import write_durably
    from leukoscope.outputs import AGREEMENT, check_output
    from leukoscope.quality.agreement.compare import compare
    from leukoscope.quality.agreement.device import counts_by_sample, some_of
    from leukoscope.quality.agreement.manual import read_manual
    from leukoscope.quality.agreement.screening import missed_blasts, screening
    from leukoscope.quality.agreement.study import Study

    if args.report:
        if args.report.suffix.lower() != ".html":
            raise InputError(f"{args.report} must end in .html")
        check_output(args.report, AGREEMENT, [args.manual])
    manual, manual_notes = read_manual(args.manual, args.cells, args.ignore)
    results, file_notes = _results(args)
    device, device_notes = counts_by_sample(results, manual, args.signed)
    device_notes += file_notes
    if missing := [sample for sample in manual if sample not in device]:
        device_notes.append(
            f"No device result for {len(missing)} of {len(manual)} samples: {some_of(missing)}."
        )
    if not device:
        raise InputError(" ".join(["nothing to compare; sample ids must match exactly.", *device_notes]))
    report = load_config(args.config).report if args.config else DEFAULT_SETTINGS
    study = Study(
        args.signed,
        compare(manual, device),
        screening(manual, device, report.percent),
        missed_blasts(manual, device),
        [f"Reference ranges: {report.ranges_name}.", *manual_notes, *device_notes],
    )
    print(json.dumps(study.to_json()) if args.json else study.text())
    if args.report:
        write_durably(args.report, study.page().encode(errors="replace"))
    return 0


def _results(args: argparse.Namespace) -> "tuple[list[DeviceCount], list[str]]":
    from leukoscope.config.file import load_config
    from leukoscope.quality.agreement.device import saved_results, stored_results

    if args.results:
        return saved_results(args.results)
    with existing_store(load_config(args.config)) as store:
        return list(stored_results(store.database, args.signed)), []
