"""Reviewed cells as training data: a folder for each class, and a labels.csv."""

import csv
import io
import re
import zipfile
from collections.abc import Iterable, Iterator, Sequence
from typing import Any, NamedTuple

from leukoscope.domain.classes import OTHER, UNIDENTIFIED
from leukoscope.errors import InputError
from leukoscope.review import EXPORT_LIMIT
from leukoscope.store.scans import Store
from leukoscope.vision.patch import PATCH_UM_PER_PX


class ReviewedCell(NamedTuple):
    """One cell that a person vouches for."""

    id: int
    label: str
    group: str
    """The same for all cells of one sample, without giving the sample id away."""
    basis: str
    """`labelled` by a person, or left as the model called it on a slide that was `signed`."""


def reviewed_cells(store: Store, with_simulated: bool, limit: int = EXPORT_LIMIT) -> list[ReviewedCell]:
    """Cells labelled one by one, then those of signed slides; of each kind the newest first."""
    with store.database.reading() as sql:
        rows = sql.execute(
            """WITH reviewed AS MATERIALIZED (
                   SELECT sequence, id, json_extract(details, '$.sample_id') AS sample,
                          json_extract(reviews.document, '$.review') = 'signed' AS signed
                   FROM reviews JOIN scans ON scan = sequence WHERE simulated <= :with_simulated)
               SELECT cells.id, coalesce(labels.label, cells.label) AS final, reviewed.id AS scan_id, sample,
                      labels.label IS NOT NULL AS labelled
               FROM reviewed JOIN cells ON scan = sequence LEFT JOIN labels ON cell = cells.id
               WHERE (labelled OR signed) AND final NOT IN (:unidentified, :other)
                 AND cells.id IN (SELECT cell FROM patches)
               ORDER BY labelled DESC, cells.id DESC LIMIT :limit""",
            {"with_simulated": with_simulated, "unidentified": UNIDENTIFIED, "other": OTHER, "limit": limit},
        ).fetchall()
    if not rows:
        raise InputError("no cell has been reviewed yet; label cells or sign a slide on the page")
    groups: dict[str, str] = {}
    return [
        ReviewedCell(
            row["id"],
            re.sub(r"\W", "_", row["final"]),
            groups.setdefault(row["sample"] or row["scan_id"], row["scan_id"]),
            "labelled" if row["labelled"] else "signed",
        )
        for row in rows
    ]


def training_files(store: Store, cells: Sequence[ReviewedCell]) -> Iterator[tuple[str, bytes]]:
    """Each file's relative path and content."""
    table = io.StringIO()
    writer = csv.writer(table)
    writer.writerow(("path", "label", "group", "um_per_px", "basis"))
    for cell in cells:
        # A retention rule may have removed the scan since it was listed.
        if png := store.patch_png(cell.id):
            path = f"{cell.label}/{cell.group[:8]}-{cell.id}.png"
            writer.writerow((path, cell.label, cell.group, PATCH_UM_PER_PX, cell.basis))
            yield path, png
    yield "labels.csv", table.getvalue().encode()


class _Pipe(io.RawIOBase):
    """Cannot seek, which makes zipfile write an archive front to back."""

    def __init__(self) -> None:
        self._written = bytearray()

    def write(self, data: Any) -> int:
        self._written += data
        return len(data)

    def take(self) -> bytes:
        taken, self._written = bytes(self._written), bytearray()
        return taken


def zipped(files: Iterable[tuple[str, bytes]]) -> Iterator[bytes]:
    """A ZIP archive piece by piece, so that a Pi need not hold it all."""
    pipe = _Pipe()
    with zipfile.ZipFile(pipe, "w") as archive:
        for path, content in files:
            archive.writestr(path, content)
            yield pipe.take()
    yield pipe.take()
