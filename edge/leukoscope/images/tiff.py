"""TIFF files: their pages, the scale that they state, and windows of a whole slide."""

import io
import logging
import re
import threading
from collections.abc import Iterator
from contextlib import contextmanager
from itertools import product
from pathlib import Path
from typing import Any
from xml.etree import ElementTree

import cv2
import numpy as np
import simplejpeg
from numpy.typing import NDArray
from tifffile import COMPRESSION, PHOTOMETRIC, RESUNIT, TiffFile, TiffPage

from leukoscope.errors import InputError
from leukoscope.images.decoding import (
    Decoded,
    decoding,
    eight_bit,
    microscopic,
    require_within_limit,
    upright,
)
from leukoscope.vision.image import Image

_UM = {"nm": 1e-3, "µm": 1.0, "um": 1.0, "micron": 1.0, "microns": 1.0, "\\u00B5m": 1.0, "mm": 1e3, "cm": 1e4}
_RESOLUTION_UM: dict[int, float] = {
    RESUNIT.INCH: 25_400.0,
    RESUNIT.CENTIMETER: 1e4,
    RESUNIT.MILLIMETER: 1e3,
    RESUNIT.MICROMETER: 1.0,
}
_LARGEST_PHOTOGRAPH_PX = 50_000_000


class _Complaints(logging.Handler):
    """tifffile logs a broken chain of pages and goes on with what it has. Each thread hears of its own files."""

    def __init__(self) -> None:
        super().__init__(logging.ERROR)
        self.heard = threading.local()

    def emit(self, record: logging.LogRecord) -> None:
        self.heard.message = record.getMessage()


_complaints = _Complaints()
logging.getLogger("tifffile").addHandler(_complaints)


@contextmanager
def _opened(file: Path | io.BytesIO, name: str) -> Iterator[TiffFile]:
    _complaints.heard.message = None
    with decoding(name), TiffFile(file) as tiff:
        yield tiff
        if _complaints.heard.message:
            raise ValueError(_complaints.heard.message)


def picture_pages(path: Path, name: str) -> list[int] | None:
    """The numbers of the pages that are pictures in their own right. None if the file is a whole slide."""
    with _opened(path, name) as tiff:
        return None if _is_slide(tiff) else _pictures(tiff)


def read_page(path: Path, number: int, name: str) -> Decoded:
    """One of those pages."""
    with _opened(path, name) as tiff:
        return _decode(tiff, number, name)


def only_picture(data: bytes, name: str) -> Decoded:
    """The picture in a file that must hold just one."""
    with _opened(io.BytesIO(data), name) as tiff:
        first, *others = _pictures(tiff)
        if others or _is_slide(tiff):
            what = "is a whole slide" if _is_slide(tiff) else f"has {1 + len(others)} pages"
            raise InputError(f"{name}: {what}, which only `leukoscope count` reads")
        return _decode(tiff, first, name)


def _pictures(tiff: TiffFile) -> list[int]:
    return [number for number, page in enumerate(tiff.pages) if not page.aspage().is_reduced] or [0]


def _is_slide(tiff: TiffFile) -> bool:
    page = tiff.pages.first
    large = page.imagewidth * page.imagelength > _LARGEST_PHOTOGRAPH_PX
    return bool(page.is_tiled and (large or page.is_svs or page.is_ndpi or tiff.series[0].is_pyramidal))


def _decode(tiff: TiffFile, number: int, name: str) -> Decoded:
    page = tiff.pages[number].aspage()
    if page.photometric in (PHOTOMETRIC.CFA, PHOTOMETRIC.LINEAR_RAW) or page.is_dng or page.is_reduced:
        raise InputError(f"{name}: is a camera's raw file, or only a preview; save it as JPEG, PNG or TIFF")
    require_within_limit(page.imagewidth, page.imagelength, name)
    image = _as_bgr(_window(page, 0, 0, page.imagewidth, page.imagelength), page, name)
    return Decoded(upright(image, page.tags.valueof("Orientation", 1)), _stated_um_per_px(tiff, page))


def _window(page: TiffPage, left: int, top: int, width: int, height: int) -> NDArray[Any]:
    """Height × width × samples, from only the tiles or strips that the window touches."""
    rows, columns = (
        (page.tilelength, page.tilewidth) if page.is_tiled else (page.rowsperstrip, page.imagewidth)
    )
    down, across, planes = -(-page.imagelength // rows), -(-page.imagewidth // columns), page.shaped[0]
    pixels = np.zeros((height, width, page.samplesperpixel), page.dtype)
    for plane, row, column in product(
        range(planes),
        range(top // rows, (top + height - 1) // rows + 1),
        range(left // columns, (left + width - 1) // columns + 1),
    ):
        # Scanners store no tile where they saw no smear.
        if (tile := _segment(page, (plane * down + row) * across + column)) is not None:
            y, x = row * rows - top, column * columns - left
            part = tile[max(-y, 0) : height - y, max(-x, 0) : width - x]
            pixels[max(y, 0) :, max(x, 0) :, plane:][: part.shape[0], : part.shape[1], : part.shape[2]] = part
    return pixels


def _segment(page: TiffPage, index: int) -> NDArray[Any] | None:
    if not (size := page.databytecounts[index]):
        return None
    file = page.parent.filehandle
    with file.lock:
        file.seek(page.dataoffsets[index])
        data = file.read(size)
    if len(data) < size:
        raise EOFError
    if page.compression == COMPRESSION.JPEG and page.bitspersample == 8 and not page.jpegheader:
        # tifffile's decoder conceals damage. Decoding at an eighth of the size finds it for little.
        whole = page.jpegtables[:-2] + data[2:] if page.jpegtables else data
        simplejpeg.decode_jpeg(whole, "GRAY", min_height=1, min_width=1, strict=True)
    decoded, _, _ = page.decode(data, index, jpegtables=page.jpegtables, jpegheader=page.jpegheader)
    tile: NDArray[Any] = np.asarray(decoded)[0]
    return tile


def _as_bgr(pixels: NDArray[Any], page: TiffPage, name: str) -> Image:
    if page.photometric == PHOTOMETRIC.PALETTE and page.colormap is not None:
        pixels = page.colormap.T[pixels[..., 0]]
    elif page.photometric not in (PHOTOMETRIC.MINISWHITE, PHOTOMETRIC.MINISBLACK, PHOTOMETRIC.RGB) and not (
        page.photometric == PHOTOMETRIC.YCBCR and page.compression in (COMPRESSION.JPEG, COMPRESSION.OJPEG)
    ):
        raise InputError(
            f"{name}: its colours are stored as {PHOTOMETRIC(page.photometric).name}; save it as RGB"
        )
    if pixels.shape[2] < 3:
        return cv2.cvtColor(eight_bit(pixels[..., 0], name), cv2.COLOR_GRAY2BGR)
    # Aperio's first JPEG 2000 codec holds luma and chroma, though the file says RGB.
    if page.compression == COMPRESSION.APERIO_JP2000_YCBC:
        return cv2.cvtColor(pixels[..., [0, 2, 1]], cv2.COLOR_YCrCb2BGR)
    return cv2.cvtColor(eight_bit(pixels[..., :3], name), cv2.COLOR_RGB2BGR)


def _stated_um_per_px(tiff: TiffFile, page: TiffPage) -> float | None:
    """As OME, Aperio, ImageJ or TIFF itself states it."""
    if tiff.ome_metadata:
        pixels = ElementTree.fromstring(tiff.ome_metadata).find(".//{*}Pixels[@PhysicalSizeX]")
        if pixels is not None:
            size, unit = float(pixels.attrib["PhysicalSizeX"]), pixels.get("PhysicalSizeXUnit", "µm")
            return microscopic(size * _UM.get(unit, 0))
    if aperio := re.search(r"\|\s*MPP = (\d+[.,]\d+)", page.description):
        return microscopic(float(aperio[1].replace(",", ".")))
    imagej_unit = (tiff.imagej_metadata or {}).get("unit", "")
    unit_um = _UM.get(imagej_unit) or _RESOLUTION_UM.get(page.resolutionunit, 0)
    pixels_per_unit, units = page.tags.valueof("XResolution", (0, 1))
    return microscopic(unit_um * units / pixels_per_unit) if pixels_per_unit else None


class Slide:
    """A whole-slide file, open for reading windows of it from any thread."""

    def __init__(self, path: Path, name: str) -> None:
        self.name = name
        with decoding(name):
            self._tiff = TiffFile(path)
            self._tiff.filehandle.set_lock(True)
            self._page = self._tiff.pages.first
            self.stated_um_per_px = _stated_um_per_px(self._tiff, self._page)
        self.width, self.height = self._page.imagewidth, self._page.imagelength

    def name_at(self, left: int, top: int) -> str:
        """That of the window with this corner."""
        return f"{self.name} at {left}, {top}"

    def window(self, left: int, top: int, width: int, height: int) -> Image:
        """Part of the slide at its full resolution. What was not scanned is black."""
        with decoding(self.name_at(left, top), "slide file"):
            return _as_bgr(_window(self._page, left, top, width, height), self._page, self.name)

    def close(self) -> None:
        """Let go of the file."""
        self._tiff.close()
