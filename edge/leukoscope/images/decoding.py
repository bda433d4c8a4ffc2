"""What the decoders of all kinds of file share."""

from collections.abc import Iterator
from contextlib import contextmanager
from typing import Any, NamedTuple

import cv2
import numpy as np
from numpy.typing import NDArray

from leukoscope import MAX_IMAGE_PIXELS, UM_PER_PX_RANGE
from leukoscope.errors import InputError
from leukoscope.vision.image import Image

KINDS = "JPEG, PNG, BMP, TIFF, WebP or HEIC image"
PHONE_EXTRA = "needs the extra for phones: pip install 'leukoscope[phone]'"


class Decoded(NamedTuple):
    """A picture as 8-bit BGR, and the scale that its file states."""

    image: Image
    stated_um_per_px: float | None = None


@contextmanager
def enough_memory(name: str) -> Iterator[None]:
    """Name the picture for which memory ran out, so that the others can go on."""
    try:
        yield
    except (MemoryError, cv2.error) as error:
        if (
            isinstance(error, cv2.error)
            and "Insufficient memory" not in str(error)
            and "bad_alloc" not in str(error)
        ):
            raise
        raise InputError(f"{name}: there is not enough free memory for it") from error


@contextmanager
def decoding(name: str, kind: str = KINDS) -> Iterator[None]:
    """Turn a decoder's failure into an InputError. Given damaged bytes, decoders raise errors of every type."""
    try:
        with enough_memory(name):
            yield
    except InputError:
        raise
    except Exception as error:
        if isinstance(error, FileNotFoundError | PermissionError | IsADirectoryError | NotADirectoryError):
            raise InputError(f"{name}: {error.strerror}") from error
        raise InputError(f"{name}: truncated, damaged or not a {kind}") from error


def require_within_limit(width: int, height: int, name: str) -> None:
    """Refuse from the header, before any memory is taken."""
    if width * height > MAX_IMAGE_PIXELS:
        raise InputError(f"{name}: larger than the limit of {MAX_IMAGE_PIXELS // 10**6} megapixels")


def microscopic(um_per_px: float) -> float | None:
    """A stated scale, unless it is a screen's or a printer's, as most files have."""
    return um_per_px if UM_PER_PX_RANGE[0] <= um_per_px <= UM_PER_PX_RANGE[1] else None


def eight_bit(pixels: NDArray[Any], name: str) -> Image:
    """Cameras put 10, 12 or 14 bits in a 16-bit file, and the bright background shows which."""
    if pixels.dtype == np.uint16:
        bits = max(8, 2 * ((int(pixels.max()).bit_length() + 1) // 2))
        return np.asarray(np.right_shift(pixels, bits - 8), np.uint8)
    if pixels.dtype != np.uint8:
        raise InputError(f"{name}: pixels are {pixels.dtype}; save it with 8 or 16 bits a channel")
    return pixels


def upright(image: Image, orientation: int) -> Image:
    """The picture turned as EXIF's and TIFF's orientation, 1 to 8, says."""
    if orientation in (5, 6, 7, 8):
        image = cv2.transpose(image)
    axis = {2: 1, 3: -1, 4: 0, 6: 1, 7: -1, 8: 0}.get(orientation)
    return image if axis is None else cv2.flip(image, axis)
