"""The public images and their truth, found through $LEUKOSCOPE_DATA."""

import csv
import os
import sys
from collections import defaultdict
from collections.abc import Iterable, Sequence
from pathlib import Path
from typing import NamedTuple
from xml.etree import ElementTree

import cv2
import numpy as np

from leukoscope.api import Model, count
from leukoscope.images import images_in, read_image
from leukoscope.parallel import in_parallel
from leukoscope.vision.patch import cut_patch
from leukoscope_trainer.data.cells import Cells

Box = tuple[float, float, float, float]

BCCD_UM_PER_PX = 0.074
BCISC_UM_PER_PX = 0.165
_UNBOXED_BCCD_FIELDS = (133, 135, 171, 178, 228, 327)


class TrueField(NamedTuple):
    path: Path
    boxes: list[Box]
    tuning: bool
    """Whether it lies in the half that may guide our choices."""


def data_folder() -> Path:
    if "LEUKOSCOPE_DATA" not in os.environ:
        sys.exit("Set LEUKOSCOPE_DATA to the folder of public images; see docs/training.md.")
    return Path(os.environ["LEUKOSCOPE_DATA"])


def bccd_fields(data: Path) -> list[TrueField]:
    fields = []
    for path in images_in(data / "fields/bccd/images"):
        number = int(path.stem[-5:])
        objects = ElementTree.parse(data / "fields/bccd/boxes" / f"{path.stem}.xml").iter("object")
        corners = ("xmin", "ymin", "xmax", "ymax")
        boxes = [
            tuple(float(item.findtext(f"bndbox/{corner}")) for corner in corners)
            for item in objects
            if item.findtext("name") == "WBC"
        ]
        if number in _UNBOXED_BCCD_FIELDS:
            mask = read_image(next((data / "fields/bccd/masks").glob(f"{path.stem}.*")))[..., 0] > 100
            blobs = cv2.connectedComponentsWithStats(mask.astype(np.uint8))[2][1:]
            x, y, width, height, _ = max(
                (blob for blob in blobs if not any(holds(box, *(blob[:2] + blob[2:4] / 2)) for box in boxes)),
                key=lambda blob: blob[4],
            )
            boxes.append((x, y, x + width, y + height))
        fields.append(TrueField(path, [box for box in boxes if box[2] > box[0]], number % 100 < 50))
    return fields


def bccd_types(data: Path) -> list[tuple[str, str, Box, bool]]:
    """File name, label, box and tuning half of each typed cell."""
    return _typed_boxes(data / "fields/bccd/types.csv", "image")


def _typed_boxes(table: Path, name_column: str) -> list[tuple[str, str, Box, bool]]:
    with table.open() as file:
        return [
            (
                Path(row[name_column]).name,
                row["label"],
                tuple(float(row[corner]) for corner in ("xmin", "ymin", "xmax", "ymax")),
                row["half"] == "tune",
            )
            for row in csv.DictReader(file)
        ]


def bccd_cells(data: Path, tuning: bool) -> Cells:
    """One half's typed cells, cut around their true boxes, without the doubtful eosinophils."""
    typed = [row for row in bccd_types(data) if row[3] == tuning and row[1] != "eosinophil"]
    return _cut_out(data / "fields/bccd/images", typed, BCCD_UM_PER_PX)


def _cut_out(folder: Path, typed: Sequence[tuple[str, str, Box, bool]], um_per_px: float) -> Cells:
    patches = [
        cut_patch(read_image(folder / name), *np.add(box[:2], box[2:]) / 2, um_per_px)
        for name, _, box, _ in typed
    ]
    return Cells(patches, np.array([label for _, label, _, _ in typed]), np.arange(len(typed)).astype(str))


def smartphone_fields(data: Path) -> list[TrueField]:
    fields = []
    for index, path in enumerate(images_in(data / "fields/smartphone/images")):
        size = np.array(read_image(path).shape[1::-1])
        text = (data / "fields/smartphone/labels" / f"{path.stem}.txt").read_text()
        rows = np.array(text.split(), float).reshape(-1, 5)
        boxes = [(*(size * (row[1:3] - row[3:] / 2)), *(size * (row[1:3] + row[3:] / 2))) for row in rows]
        fields.append(TrueField(path, boxes, index < 49))
    return fields


def holds(box: Box, x_px: float, y_px: float) -> bool:
    return box[0] <= x_px <= box[2] and box[1] <= y_px <= box[3]


def recall_and_precision(fields: Sequence[TrueField], cells: Iterable[dict]) -> tuple[float, float]:
    """Of a result document's cells. A cell matches a box that holds its centre, and each box matches once."""
    unmatched = {field.path.name: list(field.boxes) for field in fields}
    found = matched = 0
    for cell in cells:
        if (boxes := unmatched.get(Path(cell["field"]).name)) is None:
            continue
        found += 1
        x, y = cell["x_px"], cell["y_px"]
        if holding := [box for box in boxes if holds(box, x, y)]:
            boxes.remove(_nearest(holding, x, y))
            matched += 1
    return matched / sum(len(field.boxes) for field in fields), matched / max(found, 1)


def typed_answers(
    typed: Sequence[tuple[str, str, Box, bool]], cells: Sequence[dict]
) -> list[tuple[str, str, str, bool]]:
    """Truth, label, best label and tuning half of each typed cell. One that `count` left out is `missed`."""
    answers = []
    for name, truth, box, tuning in typed:
        inside = [c for c in cells if Path(c["field"]).name == name and holds(box, c["x_px"], c["y_px"])]
        middle = np.add(box[:2], box[2:]) / 2
        cell = min(inside, key=lambda c: np.hypot(c["x_px"] - middle[0], c["y_px"] - middle[1]), default={})
        answers.append((truth, cell.get("label", "missed"), cell.get("best_label", "missed"), tuning))
    return answers


def bcisc_rows(data: Path) -> list[tuple[str, str, Box, bool]]:
    """File name, label (empty where the field holds several cells), box and tuning half of each cell."""
    return _typed_boxes(data / "fields/bcisc/cells.csv", "path")


def bcisc_fields(data: Path) -> list[TrueField]:
    boxes = defaultdict(list)
    for name, _, box, tuning in bcisc_rows(data):
        boxes[name, tuning].append(box)
    return [
        TrueField(data / "fields/bcisc/images" / name, own, tuning) for (name, tuning), own in boxes.items()
    ]


def bcisc_cells(data: Path, tuning: bool) -> Cells:
    """One half's typed cells, cut around their true boxes."""
    typed = [row for row in bcisc_rows(data) if row[3] == tuning and row[1]]
    return _cut_out(data / "fields/bcisc/images", typed, BCISC_UM_PER_PX)


def finds_by_box(fields: Sequence[TrueField], cells: Sequence[dict]) -> list[int]:
    """How many of a result's cells lie in each true box. One that lies in several belongs to the nearest."""
    finds = []
    for field in fields:
        own = [0] * len(field.boxes)
        for x, y in ((c["x_px"], c["y_px"]) for c in cells if Path(c["field"]).name == field.path.name):
            if holding := [box for box in field.boxes if holds(box, x, y)]:
                own[field.boxes.index(_nearest(holding, x, y))] += 1
        finds += own
    return finds


def _nearest(boxes: Sequence[Box], x_px: float, y_px: float) -> Box:
    return min(boxes, key=lambda box: np.hypot(box[0] + box[2] - 2 * x_px, box[1] + box[3] - 2 * y_px))


def cells_of_each_field(fields: Sequence[TrueField], model: Model, um_per_px: float) -> list[dict]:
    """The truth lists a cell in every field that shows it, where a count of the whole folder has it once."""

    def cells(field: TrueField) -> list[dict]:
        return [
            {**cell, "field": str(field.path)}
            for cell in count(read_image(field.path), model, um_per_px)["cells"]
        ]

    return [cell for found in in_parallel(cells, fields) for cell in found]
