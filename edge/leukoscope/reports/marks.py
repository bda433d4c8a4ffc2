"""Drawing the found cells on their field."""

import re
from collections import defaultdict
from collections.abc import Iterable
from pathlib import Path

import cv2

from leukoscope.domain.cell import Cell
from leukoscope.domain.classes import UNIDENTIFIED
from leukoscope.domain.field import Field
from leukoscope.images import write_image
from leukoscope.progress import progress
from leukoscope.run import Listener, Picture
from leukoscope.vision.image import Image

# A page's or a frame's number follows its file's suffix.
_SUFFIX = re.compile(r"\.[A-Za-z]\w*(?=$| page | at )")
_SURE_BGR = (40, 110, 0)
_DOUBTFUL_BGR = (0, 90, 230)


class MarkedCopies(Listener):
    """Remembers where each field's picture is, to draw on it once all its cells are known."""

    def __init__(self) -> None:
        self._pictures: dict[str | int, Picture] = {}

    def on_field(self, field: Field, picture: Picture) -> None:
        self._pictures[field.name or field.number] = picture

    def save(self, folder: Path, cells: Iterable[Cell]) -> None:
        """Write a copy of every field. Fields from different folders may share a name, and nothing is overwritten."""
        by_field = defaultdict(list)
        for cell in cells:
            by_field[cell.field].append(cell)
        for name, picture in progress(self._pictures.items(), "marked copies"):
            stem, number = _SUFFIX.sub("", Path(str(name)).name), 1
            target = folder / f"{stem}.marked.jpg"
            while target.exists():
                number += 1
                target = folder / f"{stem}.marked-{number}.jpg"
            write_image(target, marked(picture(), by_field[name]))


def marked(field: Image, cells: Iterable[Cell]) -> Image:
    """A copy of the field with each cell ringed and named."""
    field = field.copy()
    for cell in cells:
        colour = _DOUBTFUL_BGR if cell.label == UNIDENTIFIED else _SURE_BGR
        x, y, radius = round(cell.x_px), round(cell.y_px), round(cell.radius_px)
        size = min(max(radius / 130, 0.4), 3.0)
        weight = max(1, round(2 * size))
        cv2.circle(field, (x, y), radius, colour, weight, cv2.LINE_AA)
        text = f"{cell.label} {cell.confidence:.2f}"
        (width, height), drop = cv2.getTextSize(text, cv2.FONT_HERSHEY_SIMPLEX, size, weight)
        left = max(0, min(x - width // 2, field.shape[1] - width))
        base = y - radius - drop if y - radius - drop > height else y + radius + height + drop
        cv2.rectangle(field, (left, base - height - 2), (left + width, base + drop), colour, cv2.FILLED)
        cv2.putText(
            field, text, (left, base), cv2.FONT_HERSHEY_SIMPLEX, size, (255, 255, 255), weight, cv2.LINE_AA
        )
    return field
