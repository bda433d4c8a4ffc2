"""`leukoscope count`: the differential of saved fields."""

import argparse
import json
import sys
from collections import Counter
from pathlib import Path
from typing import TYPE_CHECKING

from leukoscope.cli import options
from leukoscope.cli.dispatch import complain
from leukoscope.cli.quiet import quiet_decoders
from leukoscope.cli.report_option import add_report
from leukoscope.errors import InputError
from leukoscope.progress import progress

if TYPE_CHECKING:
    from leukoscope.sources.files import CountedField


def add_arguments(parser: argparse.ArgumentParser) -> None:
    parser.add_argument("paths", nargs="+", type=Path, metavar="PATH", help="images, or folders of them")
    parser.add_argument("--marked", type=Path, metavar="DIR", help="save the fields there, with cells marked")
    options.add_model(parser)
    options.add_scale(parser)
    add_report(parser)
    options.add_json(parser)


@quiet_decoders()
def run(args: argparse.Namespace) -> int:
    from leukoscope.domain.result import utc_now
    from leukoscope.images import image_paths
    from leukoscope.model.classifier import load_model
    from leukoscope.reports.text import result_table
    from leukoscope.sources.files import count_fields, fields_document

    started_utc = utc_now()
    model = load_model(args.model)
    paths = image_paths(args.paths)
    if args.marked:
        _prepare(args.marked, args.paths)
    fields, errors = [], []
    counted = count_fields(paths, model, args.um_per_px, keep_patches=bool(args.report))
    for field in progress(counted, "fields", len(paths)):
        if isinstance(field, InputError):
            complain(field)
            errors.append(str(field))
            continue
        fields.append(field)
        if args.marked:
            _save_marked(field, args.marked)
    if not args.um_per_px:
        for scale, count in Counter(field.um_per_px for field in fields if field.um_per_px).most_common():
            print(f"Scale from the red cells: {scale:.3f} µm/px in {count} of the fields.", file=sys.stderr)
    document = fields_document(fields, errors, model, started_utc)
    if args.json:
        print(json.dumps(document))
    elif fields:
        print(result_table(document))
    if args.report:
        from leukoscope.reports.formats import write_report

        write_report(args.report, document, [cell for field in fields for cell in field.cells])
    return int(bool(errors))


def _prepare(folder: Path, inputs: list[Path]) -> None:
    if any(folder.resolve().is_relative_to(path.resolve()) for path in inputs):
        raise InputError(f"{folder}: marked copies there would be counted next time; choose a folder outside")
    folder.mkdir(parents=True, exist_ok=True)


def _save_marked(field: "CountedField", folder: Path) -> None:
    from leukoscope.images import read_image, write_image
    from leukoscope.reports.marks import marked

    # Fields from different folders may share a name, and nothing is overwritten.
    target, number = folder / f"{field.path.stem}.marked.jpg", 1
    while target.exists():
        number += 1
        target = folder / f"{field.path.stem}.marked-{number}.jpg"
    write_image(target, marked(read_image(field.path), field.cells))
