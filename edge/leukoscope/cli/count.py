"""`leukoscope count`: the differential of saved fields."""

import argparse
import json
from functools import partial
from pathlib import Path

from leukoscope.cli import options
from leukoscope.cli.quiet import quiet_decoders
from leukoscope.cli.report_option import add_report
from leukoscope.errors import InputError
from leukoscope.progress import progress


def add_arguments(parser: argparse.ArgumentParser) -> None:
    parser.add_argument("paths", nargs="+", type=Path, metavar="PATH", help="images, or folders of them")
    parser.add_argument("--marked", type=Path, metavar="DIR", help="save the fields there, with cells marked")
    options.add_model(parser)
    options.add_scale(parser)
    add_report(parser)
    options.add_json(parser)


@quiet_decoders()
def run(args: argparse.Namespace) -> int:
    from leukoscope.analysis.analysers import analysers_for
    from leukoscope.cli.count_listeners import Commentary
    from leukoscope.images import image_paths
    from leukoscope.model.classifier import load_model
    from leukoscope.reports.gallery import Gallery
    from leukoscope.reports.marks import MarkedCopies
    from leukoscope.reports.text import result_table
    from leukoscope.run import MemoryRecord, run
    from leukoscope.sources.files import image_files

    model, paths = load_model(args.model), image_paths(args.paths)
    if args.marked:
        _prepare(args.marked, args.paths)
    bar = partial(progress, doing="fields", total=len(paths))
    source = image_files({path: str(path) for path in paths}, args.um_per_px, bar)
    record, commentary, copies, gallery = (
        MemoryRecord(model.identity),
        Commentary(),
        MarkedCopies(),
        Gallery(),
    )
    document = run(source, analysers_for(model), record, commentary, copies, gallery)
    if not args.um_per_px:
        commentary.tell_scales()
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
