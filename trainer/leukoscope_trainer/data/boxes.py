"""Boxes around the cells of whole fields, as labelling tools export them: COCO, Pascal VOC, YOLO and CSV."""

import json
import math
import re
from collections import defaultdict
from collections.abc import Iterator, Mapping, Sequence
from contextlib import contextmanager
from pathlib import Path, PureWindowsPath
from typing import NamedTuple
from xml.etree import ElementTree

import yaml

from leukoscope.errors import InputError
from leukoscope.images import images_in
from leukoscope.spreadsheet import MAX_TABLE_BYTES, Row

_YOLO_NAME_FILES = ("data.yaml", "dataset.yaml", "classes.txt", "obj.names")
_BOX_COLUMN = re.compile(
    r"b?box\w*|left|top|(min|max|cent(er|re)|c)?_?[xy]_?(min|max|cent(er|re)|[012c]|px)?"
)
_CORNERS = (
    "xmin ymin xmax ymax", "x_min y_min x_max y_max", "x1 y1 x2 y2", "x0 y0 x1 y1", "left top right bottom"
)  # fmt: skip
_CORNER_AND_SIZE = ("left top width height", "left top w h", "bbox_x bbox_y bbox_width bbox_height")


class Box(NamedTuple):
    """The middle of a box, which is all that is needed to cut its cell out."""

    x: float
    y: float
    field_px: tuple[float, float] | None = None
    """The width and height of the field as it was labelled, if they are stated. YOLO's fields are 1 by 1."""

    def centre_px(self, width: int, height: int, path: Path) -> tuple[float, float]:
        """In the image as it is now, which may have been resized since."""
        across, down = self.field_px or (width, height)
        if self.field_px != (1, 1) and not math.isclose(across / down, width / height, rel_tol=0.02):
            raise InputError(
                f"{path}: is {width} × {height}, but was {across:g} × {down:g} when labelled; "
                "has it been turned or cropped?"
            )
        if not (0 <= self.x <= across and 0 <= self.y <= down):
            raise InputError(f"{path}: the box at {self.x:g}, {self.y:g} lies outside the image")
        return self.x * width / across, self.y * height / down


class BoxedCell(NamedTuple):
    """A box, with its label as it was typed."""

    path: Path
    label: str
    box: Box


def exported_cells(source: Path) -> list[BoxedCell] | None:
    """The cells of an export's folder, or of its COCO file. None if it is no export."""
    if not source.is_dir():
        return list(_from_coco(source, _Images(source.parent))) if source.suffix.lower() == ".json" else None
    files = sorted(path for path in source.rglob("*") if not path.name.startswith("."))
    coco = [path for path in files if path.suffix.lower() == ".json" and b'"annotations"' in _read(path)]
    voc = [path for path in files if path.suffix.lower() == ".xml" and b"<annotation" in _read(path)]
    if len(coco) > 1:
        raise InputError(f"{source}: holds {len(coco)} COCO files, such as {coco[0].name}; name one as DATA")
    images = _Images(source)
    # A folder for each class may have notes beside its images, but YOLO's files start with a class's number.
    yolo = [
        path
        for path in files
        if path.suffix.lower() == ".txt"
        and path.stem in images.by_stem
        and _read(path).strip(b"\xef\xbb\xbf \r\n")[:1].isdigit()
    ]
    if parts := {part for path in voc + yolo for part in path.relative_to(source).parts} & {
        "test",
        "valid",
        "val",
    }:
        raise InputError(
            f"{source}: holds the part {min(parts)} of a data set; name one part's folder as DATA"
        )
    if coco:
        return list(_from_coco(coco[0], images))
    if voc:
        return [cell for file in voc for cell in _from_voc(file, images)]
    if yolo:
        names = _yolo_names(source)
        return [cell for file in yolo for cell in _from_yolo(file, names, images)]
    return None


def box_columns(names: Sequence[str], table: Path) -> list[str] | None:
    """The four columns of a table that give a box, if it has any."""
    for columns in (*_CORNERS, *_CORNER_AND_SIZE):
        if set(columns.split()) <= set(names):
            return columns.split()
    if unclear := [name for name in names if _BOX_COLUMN.fullmatch(name)]:
        raise InputError(
            f"{table}: the box columns {', '.join(unclear)} could mean a corner or a centre; "
            "name them xmin, ymin, xmax, ymax or left, top, width, height"
        )
    return None


def box_in(row: Row, columns: Sequence[str]) -> Box:
    """The box in those columns."""
    with _reading(row.place, "box of four numbers"):
        # No picture is a million pixels wide, but 1,234 could be a thousand or one.
        if any(re.fullmatch(r"[1-9]\d?,\d{3}", row.cells[name]) for name in columns):
            raise InputError(f"{row.place}: write the box's numbers without a thousands separator")
        left, top, right, bottom = (float(row.cells[name].replace(",", ".")) for name in columns)
        if " ".join(columns) in _CORNER_AND_SIZE:
            right, bottom = left + right, top + bottom
        if max(right, bottom) <= 1:
            raise InputError(f"{row.place}: the box is in shares of the image; give it in pixels")
        return _between(left, top, right, bottom, None)


def _between(
    left: float, top: float, right: float, bottom: float, field_px: tuple[float, float] | None
) -> Box:
    if not (left <= right < math.inf and top <= bottom < math.inf):
        raise ValueError("the corners are out of order")
    return Box((left + right) / 2, (top + bottom) / 2, field_px if field_px and all(field_px) else None)


class _Images:
    """Finds the image that a label means. Exports often keep a path from another computer, or none."""

    def __init__(self, folder: Path) -> None:
        self._folder = folder
        self.by_stem: dict[str, list[Path]] = defaultdict(list)
        beside = images_in(folder.parent / "images") if folder.name in ("annotations", "labels") else []
        for path in images_in(folder) or beside:
            self.by_stem[path.stem].append(path)

    def named(self, name: str, labels: Path) -> Path:
        """Of those with that name, the one whose folders agree best with the name's own, and then the labels'."""
        stated = PureWindowsPath(name)

        def agreement(path: Path) -> tuple[int, bool, int, bool]:
            return (
                len({*path.parts[-3:-1]} & {*stated.parts}),
                path.name == stated.name,
                len({*path.parts} & {*labels.parts}),
                path.parent.name.casefold() in ("images", "jpegimages"),
            )

        ranked = sorted(self.by_stem.get(stated.stem, []), key=agreement, reverse=True)
        if len(ranked) > 1 and agreement(ranked[0]) == agreement(ranked[1]):
            raise InputError(f"{labels}: could mean {ranked[0]} or {ranked[1]}")
        # A missing image gets its error when it is read, and the rest go on.
        return ranked[0] if ranked else self._folder / stated.name


def _read(path: Path) -> bytes:
    if path.stat().st_size > MAX_TABLE_BYTES:
        raise InputError(f"{path}: larger than the limit of {MAX_TABLE_BYTES // 10**6} MB for labels")
    return path.read_bytes()


@contextmanager
def _reading(place: Path | str, kind: str) -> Iterator[None]:
    try:
        yield
    except InputError:
        raise
    except OSError as error:
        raise InputError(f"{place}: {error.strerror}") from error
    except UnicodeDecodeError as error:
        raise InputError(f"{place}: not UTF-8 text") from error
    except (ValueError, LookupError, TypeError, SyntaxError, yaml.YAMLError) as error:
        cause = f"{error} is missing" if isinstance(error, KeyError) else " ".join(str(error).split())
        raise InputError(f"{place}: not a {kind}: {cause}") from error


def _from_coco(file: Path, images: _Images) -> Iterator[BoxedCell]:
    with _reading(file, "COCO file"):
        export = json.loads(_read(file))
        labels = {category["id"]: str(category["name"]) for category in export["categories"]}
        fields = {field["id"]: field for field in export["images"]}
        for annotation in export["annotations"]:
            field = fields[annotation["image_id"]]
            left, top, width, height = map(float, annotation["bbox"])
            size_px = float(field.get("width") or 0), float(field.get("height") or 0)
            box = _between(left, top, left + width, top + height, size_px)
            if not annotation.get("iscrowd"):
                yield BoxedCell(
                    images.named(field["file_name"], file), labels[annotation["category_id"]], box
                )


def _from_voc(file: Path, images: _Images) -> Iterator[BoxedCell]:
    with _reading(file, "Pascal VOC file"):
        annotation = ElementTree.fromstring(_read(file))
        # The name inside goes stale when a pair of files is renamed.
        name = file.name if file.stem in images.by_stem else annotation.findtext("filename") or file.name
        width, height = (float(annotation.findtext(f"size/{side}") or 0) for side in ("width", "height"))
        for item in annotation.findall("object"):
            left, top, right, bottom = (
                float(item.findtext(f"bndbox/{at}", "")) for at in _CORNERS[0].split()
            )
            box = _between(left, top, right, bottom, (width, height))
            yield BoxedCell(images.named(name, file), item.findtext("name", ""), box)


def _yolo_names(folder: Path) -> Mapping[int, str]:
    """Kept in the export's top folder, which may lie above the part that is named. With none, labels are numbers."""
    places = (folder, folder / "labels", *folder.resolve().parents[:2])
    for file in (place / name for place in places for name in _YOLO_NAME_FILES):
        if file.is_file():
            with _reading(file, "list of YOLO classes"):
                text = _read(file).decode("utf-8-sig")
                names = yaml.safe_load(text)["names"] if file.suffix == ".yaml" else text.strip().splitlines()
                return {
                    int(n): str(name)
                    for n, name in (names.items() if isinstance(names, dict) else enumerate(names))
                }
    return {}


def _from_yolo(file: Path, names: Mapping[int, str], images: _Images) -> Iterator[BoxedCell]:
    with _reading(file, "YOLO file"):
        lines = _read(file).decode("utf-8-sig").splitlines()
    for number, line in enumerate(lines, 1):
        with _reading(f"{file}, line {number}", "YOLO box"):
            if not line.strip():
                continue
            kind, *numbers = line.split()
            shares = [float(each) for each in numbers]
            if len(shares) < 4 or not all(-0.01 <= share <= 1.01 for share in shares):
                raise ValueError("it takes a class and four numbers from 0 to 1")
            if names and int(kind) not in names:
                raise ValueError(f"the list of classes has no number {kind}")
            x, y = shares[::2], shares[1::2]
            # Six numbers or more are an outline; a fifth is a detector's confidence.
            box = (
                _between(min(x), min(y), max(x), max(y), (1, 1))
                if len(shares) >= 6
                else Box(x[0], y[0], (1, 1))
            )
            yield BoxedCell(images.named(file.name, file), names.get(int(kind), kind), box)
