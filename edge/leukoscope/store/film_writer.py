"""Keeping a scan's film as it is counted, within the room that a slide may take."""

import json
import math
from collections.abc import Sequence
from dataclasses import replace

from leukoscope.domain.cell import Cell
from leukoscope.domain.field import SAME_CELL_UM, Field, Place, on_slide
from leukoscope.domain.film import FilmMarks
from leukoscope.run import Picture, Reading
from leukoscope.store.database import Transaction
from leukoscope.store.scans import SLIDE_BYTES, SLIDE_CELLS, PlacedCell, Store, insert_cell, scan_row
from leukoscope.vision.jpeg import jpeg, jpeg_within, overview, shrunk

FULL_FIELDS = 10
_FULL_FIELD_BYTES = 400_000
_REJECTED_WITH_CLOSE_UPS = 60
# What is left goes to rows, results, reports and the unused ends of SQLite's pages.
_PICTURES_SHARE = 0.92
_ROW_BYTES = 600
_LEAST_FOR_FIELDS = 0.1

_Spot = tuple[int | None, Place]
"""µm on the slide, or within the field of this number if its place is unknown."""


class FilmWriter:
    """Writes overviews and the best fields as they come. Rejected finds wait until all cells are known."""

    def __init__(self, store: Store, scan_id: str) -> None:
        self._database = store.database
        with self._database.reading() as sql:
            self._scan: int = scan_row(sql, scan_id)["sequence"]
        self._fields: dict[str | int, Field] = {}
        self._merits: dict[int, int] = {}
        self._counted: list[_Spot] = []
        self._rejected: list[Cell] = []

    def add_field(self, field: Field, picture: Picture, measurements: Sequence[Reading]) -> None:
        """Keep a counted field's overview, and the field itself while it is among the best."""
        if not field.counted or not field.um_per_px:
            return
        self._fields[field.name or field.number] = field
        marks = next((each for each in measurements if isinstance(each, FilmMarks)), None)
        image, key = picture(), (self._scan, field.number)
        matrix = json.dumps(field.matrix) if field.centre_um else None
        row = (*key, field.name, *field.size_px, field.um_per_px, matrix, overview(image, field.um_per_px))
        self._merits[field.number] = marks.free_red_cells if marks else -1
        worst = None
        if len(self._merits) > FULL_FIELDS:
            worst = min(reversed(self._merits), key=self._merits.__getitem__)
            del self._merits[worst]
        full = None if worst == field.number else jpeg_within(image, _FULL_FIELD_BYTES)
        with self._database.writing() as sql:
            sql.execute("INSERT INTO field_pictures VALUES (?, ?, ?, ?, ?, ?, ?, ?)", row)
            if full:
                sql.execute("DELETE FROM full_fields WHERE scan = ? AND number = ?", (self._scan, worst))
                sql.execute(
                    "INSERT INTO full_fields VALUES (?, ?, ?, ?)", (*key, marks and _json(marks), full)
                )

    def add_rejected(self, find: Cell) -> None:
        """Hold it as JPEG: a lossless patch is ten times the size, and a dirty slide has hundreds of these."""
        if find.field in self._fields:
            close_up = find.close_up or (None if find.patch is None else jpeg(find.patch))
            self._rejected.append(replace(find, patch=None, close_up=close_up))

    def note_counted(self, cell: Cell) -> None:
        """Another view of this cell, in which it was rejected, must not be offered for restoring."""
        if cell.field in self._fields:
            self._counted.append(self._spot(cell))

    def write_rejected(self) -> None:
        """Keep each rejected find once. Of very many, the surest are shown from their field's picture."""
        taken = list(self._counted)
        finds: list[PlacedCell] = []
        for cell in sorted(self._rejected, key=lambda cell: (cell.cut, cell.confidence)):
            frame, place = spot = self._spot(cell)
            if not any(other == frame and math.dist(at, place) < SAME_CELL_UM for other, at in taken):
                taken.append(spot)
                shown = cell if len(finds) < _REJECTED_WITH_CLOSE_UPS else replace(cell, close_up=None)
                finds.append(PlacedCell(shown, *(place if frame is None else ())))
        with self._database.writing() as sql:
            for find in finds:
                insert_cell(sql, self._scan, find)
        self._rejected = []

    def fit(self) -> None:
        """Shrink the fields' pictures if the slide takes more than its room, as when white cells are scarce."""
        with self._database.reading() as sql:
            room = _PICTURES_SHARE * SLIDE_BYTES * max(1, len(self._counted) / SLIDE_CELLS)
            for_fields = max(room - self._cells_bytes(sql), _LEAST_FOR_FIELDS * room)
            full = self._sizes(sql, "full_fields", "jpeg")
            overviews = self._sizes(sql, "field_pictures", "overview")
        if sum(full.values()) + sum(overviews.values()) <= for_fields:
            return
        # A large sensor's fields would leave the overviews nothing, so fewer of them stay in full.
        while len(full) > 1 and sum(full.values()) > max(
            for_fields / 2, for_fields - sum(overviews.values())
        ):
            worst = min(reversed(full), key=self._merits.__getitem__)
            del full[worst]
            with self._database.writing() as sql:
                sql.execute("DELETE FROM full_fields WHERE scan = ? AND number = ?", (self._scan, worst))
        for_overviews = max(for_fields - sum(full.values()), for_fields / 2) - _ROW_BYTES * len(overviews)
        if (share := max(for_overviews / sum(overviews.values()), 0.01)) < 1:
            self._shrink_overviews(list(overviews), share)

    def _shrink_overviews(self, numbers: list[int], share: float) -> None:
        # A few at a time, so that a reviewer's edit never waits long for its turn to write.
        for start in range(0, len(numbers), 50):
            batch = numbers[start : start + 50]
            with self._database.reading() as sql:
                rows = sql.execute(
                    "SELECT overview, number FROM field_pictures WHERE scan = ? AND number BETWEEN ? AND ?",
                    (self._scan, batch[0], batch[-1]),
                ).fetchall()
            smaller = [(shrunk(picture, share), self._scan, number) for picture, number in rows]
            with self._database.writing() as sql:
                sql.executemany(
                    "UPDATE field_pictures SET overview = ? WHERE scan = ? AND number = ?", smaller
                )

    def _cells_bytes(self, sql: Transaction) -> int:
        pictures = sql.execute(
            """SELECT total(length(png)) + total(length(jpeg)) + count(*) * ?
               FROM cells LEFT JOIN patches ON patches.cell = id LEFT JOIN close_ups ON close_ups.cell = id
               WHERE scan = ?""",
            (_ROW_BYTES, self._scan),
        )
        return int(pictures.fetchone()[0])

    def _sizes(self, sql: Transaction, table: str, column: str) -> dict[int, int]:
        query = f"SELECT number, length({column}) FROM {table} WHERE scan = ? ORDER BY number"
        return {row[0]: row[1] for row in sql.execute(query, (self._scan,))}

    def _spot(self, cell: Cell) -> _Spot:
        field = self._fields[cell.field]
        return None if field.centre_um else field.number, on_slide(field.matrix, cell.x_px, cell.y_px)


def _json(marks: FilmMarks) -> str:
    kinds = ("red_cells", "platelets", "platelet_clumps")
    places = {kind: getattr(marks, kind).round().astype(int).tolist() for kind in kinds}
    return json.dumps(places, separators=(",", ":"))
