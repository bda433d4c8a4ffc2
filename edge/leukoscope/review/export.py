"""Reviewed cells as training data: a folder for each class, and a labels.csv."""

import csv
import io
import zipfile
from collections.abc import Iterable, Iterator, Sequence
from typing import Any

from leukoscope.store.scans import Store
from leukoscope.store.teaching import ReviewedCell
from leukoscope.vision.patch import PATCH_UM_PER_PX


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


class Pipe(io.RawIOBase):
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
    pipe = Pipe()
    with zipfile.ZipFile(pipe, "w") as archive:
        for path, content in files:
            archive.writestr(path, content)
            yield pipe.take()
    yield pipe.take()
