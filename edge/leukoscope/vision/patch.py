"""Cutting one cell out of an image, at one scale and on one white, whatever the microscope.

A patch is the cell with its surroundings, as stored, shown and trained on. A crop is the middle of a patch:
the part that a model reads.
"""

import cv2
import numpy as np

from leukoscope.vision.image import Floats, Image

PATCH_UM_PER_PX = 0.2
PATCH_PX = 180
PATCH_UM = PATCH_PX * PATCH_UM_PER_PX
CROP_PX = 128
WHITE = 240
_NEAR_ENOUGH = 0.01


def cut_patch(image: Image, x_px: float, y_px: float, um_per_px: float, patch_px: int = PATCH_PX) -> Image:
    """The patch around a point of the image. Whatever lies beyond the frame is left blank."""
    height, width = image.shape[:2]
    side_px = max(1, round(PATCH_UM / um_per_px))
    zoom = patch_px / side_px
    left, top = round(x_px - side_px / 2), round(y_px - side_px / 2)
    seen = image[max(top, 0) : min(top + side_px, height), max(left, 0) : min(left + side_px, width)]
    column, row = round(max(-left, 0) * zoom), round(max(-top, 0) * zoom)
    columns = min(max(round(seen.shape[1] * zoom), 1), patch_px - column)
    rows = min(max(round(seen.shape[0] * zoom), 1), patch_px - row)
    patch = np.full((patch_px, patch_px, 3), WHITE, np.uint8)
    patch[row : row + rows, column : column + columns] = white_balance(resize(seen, columns, rows))
    return patch


def centre_crop(patch: Image) -> Image:
    """The part of a patch that a model reads."""
    margin = (PATCH_PX - CROP_PX) // 2
    return patch[margin : margin + CROP_PX, margin : margin + CROP_PX]


def resize(image: Image, width: int, height: int) -> Image:
    """Resample without aliasing. OpenCV averages areas quickly only by whole factors, so halve first."""
    while image.shape[1] >= 2 * width and image.shape[0] >= 2 * height:
        rows, columns = image.shape[0] // 2, image.shape[1] // 2
        image = cv2.resize(image[: 2 * rows, : 2 * columns], (columns, rows), interpolation=cv2.INTER_AREA)
    method = cv2.INTER_CUBIC if width > image.shape[1] else cv2.INTER_LINEAR
    return cv2.resize(image, (width, height), interpolation=method)


def background_colour(image: Image) -> Floats:
    """The B, G and R of bare glass: the bright pixels, less the very brightest, which may be glints."""
    step = max(1, max(image.shape[:2]) // 40)
    pixels = image[::step, ::step].reshape(-1, 3)
    # Every stain here absorbs green.
    order = np.argsort(pixels[:, 1], kind="stable")
    bright = order[int(0.85 * len(order)) : int(0.97 * len(order)) + 1]
    colour: Floats = np.maximum(pixels[bright].mean(axis=0, dtype=np.float32), 1)
    return colour


def white_balance(image: Image) -> Image:
    """Scale each channel so that bare glass is `WHITE`. Doing so again, as to an exported patch, changes nothing."""
    gains = WHITE / background_colour(image)
    return image if np.abs(gains - 1).max() < _NEAR_ENOUGH else cv2.transform(image, np.diag(gains))
