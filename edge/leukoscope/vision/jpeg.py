"""The pictures that are kept for people to look at, as JPEG within a size."""

import cv2
import numpy as np

from leukoscope.vision.image import Image
from leukoscope.vision.patch import PATCH_UM, PATCH_UM_PER_PX, cut_patch, resize

_QUALITIES = (88, 75, 60, 45)
_CLOSE_UP_BYTES = 22_000
_OVERVIEW_UM_PER_PX, _BESIDE_CLOSE_UPS_UM_PER_PX = 0.6, 0.85
"""Close-ups take some of the room that overviews would have."""
_FINER_THAN_PATCHES_UM_PER_PX = 0.95 * PATCH_UM_PER_PX
_OVERVIEW_QUALITY = 55


def jpeg(image: Image, quality: int = _QUALITIES[0]) -> bytes:
    """The image, encoded."""
    return cv2.imencode(".jpg", image, (cv2.IMWRITE_JPEG_QUALITY, quality))[1].tobytes()


def decoded(picture: bytes) -> Image:
    """The pixels of a picture that we encoded."""
    return np.asarray(cv2.imdecode(np.frombuffer(picture, np.uint8), cv2.IMREAD_COLOR))


def jpeg_within(image: Image, most_bytes: int) -> bytes:
    """Every pixel, at the best quality that fits; if none does, at the lowest that still shows granules."""
    for quality in _QUALITIES:
        if len(encoded := jpeg(image, quality)) <= most_bytes:
            break
    return encoded


def close_up(image: Image, x_px: float, y_px: float, um_per_px: float) -> bytes | None:
    """What a patch shows, at the camera's resolution. None where the patch itself holds as much."""
    if um_per_px > _FINER_THAN_PATCHES_UM_PER_PX:
        return None
    return jpeg_within(cut_patch(image, x_px, y_px, um_per_px, round(PATCH_UM / um_per_px)), _CLOSE_UP_BYTES)


def overview(field: Image, um_per_px: float) -> bytes:
    """A field, fine enough to see that a white cell was missed."""
    coarse = _OVERVIEW_UM_PER_PX if um_per_px > _FINER_THAN_PATCHES_UM_PER_PX else _BESIDE_CLOSE_UPS_UM_PER_PX
    return jpeg(_zoomed(field, min(1.0, um_per_px / coarse)), _OVERVIEW_QUALITY)


def shrunk(picture: bytes, share: float) -> bytes:
    """The same view with fewer pixels, in at most this share of the bytes, or as small as it gets."""
    image, most_bytes, zoom = decoded(picture), share * len(picture), 1.0
    while len(picture) > most_bytes and zoom * min(image.shape[:2]) > 16:
        zoom *= 0.95 * (most_bytes / len(picture)) ** 0.5
        picture = jpeg(_zoomed(image, zoom), _OVERVIEW_QUALITY)
    return picture


def _zoomed(image: Image, zoom: float) -> Image:
    return resize(image, max(1, round(image.shape[1] * zoom)), max(1, round(image.shape[0] * zoom)))
