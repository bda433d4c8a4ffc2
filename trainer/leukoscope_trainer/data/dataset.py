"""Listing labelled images: a folder for each class, or a CSV file."""

import re
from collections.abc import Iterable, Mapping
from pathlib import Path
from typing import NamedTuple

from leukoscope import UM_PER_PX_RANGE
from leukoscope.domain.classes import UNIDENTIFIED, class_name
from leukoscope.errors import InputError
from leukoscope.images import images_in
from leukoscope.spreadsheet import Row, read_table

_LABELS_FILE = "labels.csv"
_BOX_COLUMN = re.compile(
    r"b?box\w*|left|top|(min|max|cent(er|re)|c)?_?[xy]_?(min|max|cent(er|re)|[012c]|px)?"
)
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


def list_samples(sources: Iterable[Path], meanings: Mapping[str, str] | None = None) -> list[Sample]:
    """The samples of every source, each image once. Cells labelled `unidentified` teach nothing and are left out.

    `meanings` gives the class that a label of the user's stands for.
    """
    samples: dict[Path, Sample] = {}
    for source in sources:
        found = _from_folder(source) if source.is_dir() else _from_csv(source)
        found = [sample._replace(label=(meanings or {}).get(sample.label, sample.label)) for sample in found]
        if not (found := [sample for sample in found if sample.label != UNIDENTIFIED]):
            raise InputError(
                f"{source}: holds no labelled image; give a folder for each class, or a CSV file"
            )
        for sample in sorted(found, key=lambda sample: sample.path):
            first = samples.setdefault(sample.path.resolve(), sample._replace(site=str(source)))
            if first.label != sample.label:
                raise InputError(f"{sample.path}: labelled both {first.label} and {sample.label}")
    return list(samples.values())


def _from_folder(folder: Path) -> list[Sample]:
    """A labels.csv in the folder adds groups and scales; the class folders give the labels."""
    table = folder / _LABELS_FILE
    listed = {sample.path: sample for sample in _from_csv(table)} if table.exists() else {}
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
        sample = listed.get(path, Sample(path, label))
        if sample.label != label:
            raise InputError(f"{path}: lies in the folder for {label}, but {table} calls it {sample.label}")
        samples.append(sample)
    return samples


def _from_csv(table: Path) -> list[Sample]:
    rows = read_table(table, ("path", "label"), _column)
    if boxes := [name for name in rows[0].cells if _BOX_COLUMN.fullmatch(name)] if rows else []:
        raise InputError(
            f"{table}: has the box columns {', '.join(boxes)}, but each image must show one cell in its middle; "
            "cut the cells out, or remove the columns if that is done"
        )
    return [_sample(row, table.parent) for row in rows]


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
