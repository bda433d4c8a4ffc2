"""`leukoscope count`: the differential of saved fields."""

import argparse
import json
import sys
import tempfile
from pathlib import Path

from leukoscope.cli import options
from leukoscope.cli.quiet import quiet_decoders
from leukoscope.cli.report_option import add_report
from leukoscope.errors import InputError
from leukoscope.progress import progress


def add_arguments(parser: argparse.ArgumentParser) -> None:
    parser.add_argument(
        "paths",
        nargs="+",
        type=Path,
        metavar="PATH",
        help="one sample's pictures, videos or folders of them, or a whole-slide file",
    )
    parser.add_argument(
        "--target",
        type=options.between(int, 1, 10_000),
        metavar="N",
        help="white cells to count on a whole slide; default: 200",
    )
    parser.add_argument("--marked", type=Path, metavar="DIR", help="save the fields there, with cells marked")
    options.add_model(parser)
    options.add_scale(parser)
    add_report(parser)
    options.add_json(parser)


@quiet_decoders()
def run(args: argparse.Namespace) -> int:
    from leukoscope.analysis.analysers import analysers_for
    from leukoscope.cli.count_listeners import Complaints
    from leukoscope.domain.flags import ROUTINE_COUNT
    from leukoscope.model.classifier import load_model
    from leukoscope.reports.gallery import Gallery
    from leukoscope.reports.marks import MarkedCopies
    from leukoscope.reports.text import result_table
    from leukoscope.run import MemoryRecord, run
    from leukoscope.sources.files import saved_files
    from leukoscope.sources.listing import sample_files

    files, notes = sample_files(args.paths)
    model = load_model(args.model)
    if args.marked:
        _prepare(args.marked, args.paths)
    record, copies, gallery = (
        MemoryRecord(model.identity, args.target or ROUTINE_COUNT),
        MarkedCopies(),
        Gallery(),
    )
    with tempfile.TemporaryDirectory() as scratch:
        source = saved_files(
            {path: str(path) for path in files}, Path(scratch), args.um_per_px, args.target, progress
        )
        document = run(source, analysers_for(model), record, Complaints(), copies, gallery)
        document["notes"] = [*notes, *document.get("notes", [])]
        for note in document["notes"]:
            print(note, file=sys.stderr)
        if args.json:
            print(json.dumps(document))
        elif document["fields"]:
            print(result_table(document))
        if args.report:
            from leukoscope.reports.formats import write_report

            write_report(args.report, document, gallery.cells)
        if args.marked:
            copies.save(args.marked, record.cells)
    return int(bool(document["errors"]))


def _prepare(folder: Path, inputs: list[Path]) -> None:
    if any(folder.resolve().is_relative_to(path.resolve()) for path in inputs):
        raise InputError(f"{folder}: marked copies there would be counted next time; choose a folder outside")
    folder.mkdir(parents=True, exist_ok=True)
