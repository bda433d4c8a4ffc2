"""Reading the film that a scan kept: its fields, where its cells lie, and their pictures."""

import json
import math
from typing import NamedTuple

from leukoscope.domain.field import Matrix, on_slide
from leukoscope.store.database import Database, Transaction
from leukoscope.store.scans import scan_row
from leukoscope.vision.jpeg import decoded, jpeg
from leukoscope.vision.patch import PATCH_PX, PATCH_UM, cut_patch

_GUTTER = 1.04


class FilmField(NamedTuple):
    """A counted field. `matrix` takes its pixels to µm on the film."""

    number: int
    name: str | None
    size_px: tuple[int, int]
    um_per_px: float
    matrix: Matrix
    full: bool
    """Whether it was also kept at the camera's resolution."""


class FilmPlace(NamedTuple):
    """Where a cell lies, in its field and on the film."""

    field: int
    x_px: float
    y_px: float
    x_um: float
    y_um: float


class Film(NamedTuple):
    """Both are empty for a scan that kept no fields."""

    fields: list[FilmField]
    cells: dict[int, FilmPlace]


def film_of(database: Database, scan_id: str) -> Film:
    """A scan's film, without its pictures."""
    with database.reading() as sql:
        return read_film(sql, scan_row(sql, scan_id)["sequence"])


def read_film(sql: Transaction, sequence: int) -> Film:
    """The same, within a transaction. Fields with no known place are laid out in a grid, below the others."""
    rows = sql.execute(
        """SELECT number, name, width_px, height_px, um_per_px, matrix,
                  number IN (SELECT number FROM full_fields WHERE scan = :scan) AS whole
           FROM field_pictures WHERE scan = :scan ORDER BY number""",
        {"scan": sequence},
    ).fetchall()
    matrices = {row["number"]: tuple(json.loads(row["matrix"])) for row in rows if row["matrix"]}
    width_um, height_um = (
        _GUTTER * max((row[side] * row["um_per_px"] for row in rows), default=0)
        for side in ("width_px", "height_px")
    )
    top_um = max((matrix[5] + width_um + height_um for matrix in matrices.values()), default=0)
    loose = [row for row in rows if not row["matrix"]]
    for index, row in enumerate(loose):
        down, across = divmod(index, math.ceil(math.sqrt(len(loose))))
        scale = row["um_per_px"]
        matrices[row["number"]] = (scale, 0, 0, scale, across * width_um, top_um + down * height_um)
    fields = [
        FilmField(number, name, (width, height), scale, matrices[number], bool(whole))
        for number, name, width, height, scale, _, whole in rows
    ]
    by_key = {field.name or field.number: field for field in fields}
    cells = sql.execute(
        "SELECT id, field, x_px, y_px FROM cells WHERE scan = ? AND from_scan IS NULL", (sequence,)
    )
    return Film(
        fields,
        {
            cell: FilmPlace(by_key[key].number, x_px, y_px, *on_slide(by_key[key].matrix, x_px, y_px))
            for cell, key, x_px, y_px in cells
            if key in by_key
        },
    )


def field_jpeg(database: Database, scan_id: str, number: int, full: bool = False) -> bytes | None:
    """A field's overview, which has fewer pixels than its `size_px`, or the field in full."""
    source = "jpeg FROM full_fields" if full else "overview FROM field_pictures"
    with database.reading() as sql:
        key = (scan_row(sql, scan_id)["sequence"], number)
        row = sql.execute(f"SELECT {source} WHERE scan = ? AND number = ?", key).fetchone()
    return row[0] if row else None


def field_marks(database: Database, scan_id: str, number: int) -> dict[str, list[list[int]]] | None:
    """The x and y of a full field's `red_cells`, `platelets` and `platelet_clumps`, if it was measured."""
    with database.reading() as sql:
        key = (scan_row(sql, scan_id)["sequence"], number)
        row = sql.execute("SELECT marks FROM full_fields WHERE scan = ? AND number = ?", key).fetchone()
    return json.loads(row[0]) if row and row[0] else None


def cell_picture(database: Database, cell_id: int) -> tuple[bytes, str] | None:
    """The finest picture of a cell, `PATCH_UM` wide, and its media type."""
    with database.reading() as sql:
        own = sql.execute(
            """SELECT jpeg, 'image/jpeg' AS type FROM close_ups WHERE cell = :cell
               UNION ALL SELECT png, 'image/png' FROM patches WHERE cell = :cell ORDER BY type""",
            {"cell": cell_id},
        ).fetchone()
        if own:
            return own[0], own[1]
        cut_out = cut_from_field(sql, cell_id)
    return (cut_out, "image/jpeg") if cut_out else None


def cut_from_field(sql: Transaction, cell_id: int) -> bytes | None:
    """For a cell with no picture of its own, a JPEG from the best one of its field."""
    row = sql.execute(
        """SELECT x_px, y_px, width_px, um_per_px, coalesce(jpeg, overview) AS picture
           FROM cells JOIN field_pictures USING (scan) LEFT JOIN full_fields USING (scan, number)
           WHERE id = ? AND field = coalesce(name, number) AND from_scan IS NULL""",
        (cell_id,),
    ).fetchone()
    if not row:
        return None
    field = decoded(row["picture"])
    zoom = field.shape[1] / row["width_px"]
    um_per_px = row["um_per_px"] / zoom
    side_px = max(PATCH_PX, round(PATCH_UM / um_per_px))
    return jpeg(cut_patch(field, row["x_px"] * zoom, row["y_px"] * zoom, um_per_px, side_px))
