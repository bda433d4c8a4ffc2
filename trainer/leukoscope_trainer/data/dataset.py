"""Listing labelled images: a folder for each class, a CSV file, or a labelling tool's export."""

import re
from collections.abc import Iterable, Mapping
from pathlib import Path
from typing import NamedTuple

from leukoscope import UM_PER_PX_RANGE
from leukoscope.domain.classes import UNIDENTIFIED, class_name
from leukoscope.errors import InputError
from leukoscope.images import images_in
from leukoscope.spreadsheet import Row, read_table
from leukoscope_trainer.data.boxes import Box, box_columns, box_in, exported_cells

_LABELS_FILE = "labels.csv"
_BOXED_FOR_OTHER_ENDS = ("", "rbc", "rbcs", "red_cell", "red_blood_cell", "erythrocyte")
_OTHER_COLUMN_NAMES = {"um_px": "um_per_px", "patient": "group", "patient_id": "group"}


class Sample(NamedTuple):
    """One labelled image of a cell."""

    path: Path
    label: str
    group: str | None = None
    """Usually the patient. A group is never split between training and validation."""
    um_per_px: float | None = None
    site: str = ""
    """The DATA that lists it, which is taken to be one microscope."""
    box: Box | None = None
    """Where the cell lies, if the image is a whole field."""


def list_samples(sources: Iterable[Path], meanings: Mapping[str, str] | None = None) -> list[Sample]:
    """The samples of every source, each cell once. Cells labelled `unidentified` teach nothing and are left out.

    `meanings` gives the class that a label of the user's stands for.
    """
    samples: dict[tuple[Path, Box | None], Sample] = {}
    for source in sources:
        found = _listed_in(source)
        found = [sample._replace(label=(meanings or {}).get(sample.label, sample.label)) for sample in found]
        if not (found := [sample for sample in found if _teaches(sample)]):
            raise InputError(
                f"{source}: holds no labelled image; give a folder for each class, or a CSV file"
            )
        for sample in sorted(found, key=lambda sample: sample.path):
            first = samples.setdefault((sample.path.resolve(), sample.box), sample._replace(site=str(source)))
            if first.label != sample.label:
                raise InputError(f"{sample.path}: labelled both {first.label} and {sample.label}")
    return list(samples.values())


def _teaches(sample: Sample) -> bool:
    return sample.label != UNIDENTIFIED and not (sample.box and sample.label in _BOXED_FOR_OTHER_ENDS)


def _listed_in(source: Path) -> list[Sample]:
    if (cells := exported_cells(source)) is not None:
        return [Sample(cell.path, class_name(cell.label), box=cell.box) for cell in cells]
    return _from_folder(source) if source.is_dir() else _from_csv(source)


def _from_folder(folder: Path) -> list[Sample]:
    """A labels.csv in the folder adds groups and scales; the class folders give the labels."""
    table = folder / _LABELS_FILE
    rows = _from_csv(table) if table.exists() else []
    if any(sample.box for sample in rows):
        return rows
    listed = {sample.path: sample for sample in rows}
    samples = []
    for path in images_in(folder):
        class_folder, *rest = path.relative_to(folder).parts
        if not rest and path not in listed:
            raise InputError(f"{path}: lies outside the class folders, so it has no label")
        label = class_name(class_folder) if rest else listed[path].label
        if label in ("train", "test", "val", "valid", "validation", "training", "testing"):
            raise InputError(
                f"{folder / class_folder}: is a part of a data set, not a class; name it as DATA"
            )
        if label in ("image", "images", "jpegimages"):
            raise InputError(
                f"{folder}: has a folder of images, but no COCO, Pascal VOC or YOLO file with boxes"
            )
        sample = listed.get(path, Sample(path, label))
        if sample.label != label:
            raise InputError(f"{path}: lies in the folder for {label}, but {table} calls it {sample.label}")
        samples.append(sample)
    return samples


def _from_csv(table: Path) -> list[Sample]:
    rows = read_table(table, ("path", "label"), _column)
    if not (columns := rows and box_columns(list(rows[0].cells), table)):
        return [_sample(row, table.parent) for row in rows]
    # A field's other cells may be boxed and not yet typed.
    return [
        _sample(row, table.parent)._replace(box=box_in(row, columns)) for row in rows if row.cells["label"]
    ]


def _column(name: str) -> str:
    name = "_".join(re.findall(r"\w+", name.replace("μ", "u")))
    return _OTHER_COLUMN_NAMES.get(name, name)


def _sample(row: Row, folder: Path) -> Sample:
    for column in ("path", "label"):
        if not row.cells[column]:
            raise InputError(f"{row.place}: the {column} is empty")
    path = folder / row.cells["path"].replace("\\", "/")
    return Sample(
        path, class_name(row.cells["label"]), row.cells.get("group", "").casefold() or None, _scale(row)
    )


def _scale(row: Row) -> float | None:
    if not (typed := row.cells.get("um_per_px")):
        return None
    low, high = UM_PER_PX_RANGE
    try:
        # No scale reaches a thousand, so a comma can only be a decimal mark.
        if low <= (um_per_px := float(typed.replace(",", "."))) <= high:
            return um_per_px
    except ValueError:
        pass
    raise InputError(f"{row.place}: um_per_px is {typed!r}, not a number from {low} to {high}")
