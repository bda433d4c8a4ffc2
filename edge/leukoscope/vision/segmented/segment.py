"""Cutting out the cell in the middle of a crop: cluster the hue, split at necks, refine with a snake."""

from collections.abc import Sequence
from typing import NamedTuple

import cv2
import numpy as np

from leukoscope.vision.density import log_level
from leukoscope.vision.image import Floats, Image
from leukoscope.vision.patch import PATCH_UM_PER_PX, WHITE
from leukoscope.vision.segmented.snake import gradient_vector_flow, snake

_BLUR_PX = 1.0
_STAINED_BELOW = 0.91 * WHITE
_DISTINCT_HUES_DEG = 20.0
_CYTOPLASM_HUES_DEG = 45.0
_RED_CELL_SATURATION_MARGIN = 1.5
_NECK_SHARE = 0.55
_NUCLEUS_LEVEL = 0.3
_CENTRE_REACH_PX = 6.0 / PATCH_UM_PER_PX
_SMALLEST_PART_PX = 1.5 / PATCH_UM_PER_PX**2
_FLOW_ITERATIONS = 12
_SNAKE_STEPS = 10
_NUCLEUS_SNAKE = {"tension": 0.05, "rigidity": 0.1}
_CELL_SNAKE = {"tension": 0.3, "rigidity": 4.0}
_IMAGE_EDGE_SHARE = 0.4
_SUBPIXEL_BITS = 4
# From log B, G, R to the basic dye's density, which eosinophil granules lack however saturated they are.
_BASIC_DYE = np.array([[1, -1, -0.5]], np.float32)
# From B, G, R to the plane in which the angle is HSI's hue, turned so that violet lies at 0° and red at 90°.
_HUE_PLANE = np.array([[3**0.5 / 2, -(3**0.5) / 2, 0], [-0.5, -0.5, 1]], np.float32)


class Segmentation(NamedTuple):
    """Closed outlines, as rows of x, y. A nucleus may have several, holes among them; a blank crop has none."""

    nucleus: Sequence[Floats]
    cell: Sequence[Floats]


def segment(crop: Image) -> Segmentation:
    """Outline the white cell in the middle of a crop, and its nucleus."""
    blurred = cv2.GaussianBlur(crop, (0, 0), _BLUR_PX)
    smooth = blurred.astype(np.float32)
    blue, green, red = cv2.split(smooth)
    darkest = cv2.min(cv2.min(blue, green), red)
    saturation = 1 - 3 * darkest / (blue + green + red + 1e-3)
    stained = darkest < _STAINED_BELOW
    middle = np.hypot(*(np.indices(darkest.shape) - len(crop) / 2)) < _CENTRE_REACH_PX
    if (stained & middle).sum() < _SMALLEST_PART_PX:
        return Segmentation([], [])

    chromatin = stained & middle & (saturation >= 0.7 * np.percentile(saturation[stained & middle], 90))
    leukocyte = stained & ~_red_cells(smooth, saturation, stained) | chromatin
    body = central_body(_mask(leukocyte), chromatin)
    inside = body > 0
    dye = cv2.transform(log_level(blurred), _BASIC_DYE)
    low, high = two_means(dye[inside])
    nuclear = inside & (dye > low + _NUCLEUS_LEVEL * (high - low))
    # Capping flattens the edges within the chromatin and around the cell, which would draw the snake away.
    capped = np.clip(dye, low - 0.4 * (high - low), high)
    return Segmentation(
        _refined(_mask(nuclear), capped, _NUCLEUS_SNAKE),
        _refined(body, np.clip(darkest, 0.75 * WHITE, WHITE), _CELL_SNAKE),
    )


def filled(outlines: Sequence[Floats], shape: Sequence[int]) -> Image:
    """The mask of the pixels whose centres the outlines enclose."""
    # Drawn at the same size, every pixel that an outline touches would count as inside.
    fine = np.zeros((3 * shape[0], 3 * shape[1]), np.uint8)
    corners = [np.rint((3 * outline + 1) * 2**_SUBPIXEL_BITS).astype(np.int32) for outline in outlines]
    if corners:
        cv2.fillPoly(fine, corners, (255,), shift=_SUBPIXEL_BITS)
    return np.ascontiguousarray(fine[1::3, 1::3])


def two_means(values: Floats) -> tuple[float, float]:
    """The centres of the lower and the higher of two clusters."""
    low, high = np.percentile(values, (10, 90))
    for _ in range(8):
        above = values > (low + high) / 2
        if above.any() and not above.all():
            low, high = values[~above].mean(), values[above].mean()
    return float(low), float(high)


def central_body(mask: Image, seeds: Image) -> Image:
    """The part of a mask around the seeds: holes filled, and cut off from whatever joins it by a neck."""
    solid = cv2.drawContours(mask.copy(), _contours(mask, cv2.RETR_EXTERNAL), -1, (255,), cv2.FILLED)
    depth = depth_map(solid)
    peak = np.unravel_index(np.argmax(depth * seeds), depth.shape)
    neck_px = _NECK_SHARE * depth[peak]
    cores = cv2.connectedComponents(_mask(depth >= neck_px))[1]
    away_px = cv2.distanceTransform(_mask(cores != cores[peak]), cv2.DIST_L2, cv2.DIST_MASK_5)
    return _mask((away_px <= neck_px + 2) & (solid > 0))


def depth_map(mask: Image) -> Floats:
    """How many pixels each pixel lies inside a mask."""
    return cv2.distanceTransform(np.pad(mask, 1), cv2.DIST_L2, cv2.DIST_MASK_5)[1:-1, 1:-1]


def _red_cells(smooth: Floats, saturation: Floats, stained: Image) -> Image:
    """The redder of two clusters of hue, less what is too vivid for a red cell, as eosinophil granules are."""
    violet, red = cv2.split(cv2.transform(smooth, _HUE_PLANE))
    hue_deg = np.degrees(np.arctan2(red, violet))
    low, high = two_means(hue_deg[stained])
    # Where the clusters lie close, a neutrophil's cytoplasm is past halfway; necks part it from red cells instead.
    reddish = stained & (hue_deg > max((low + high) / 2, min(low + _CYTOPLASM_HUES_DEG, high - 5)))
    rim = np.ones_like(stained)
    rim[20:-20, 20:-20] = False
    if high - low < _DISTINCT_HUES_DEG or (reddish & rim).sum() < _SMALLEST_PART_PX:
        return np.zeros_like(stained)
    vivid = _RED_CELL_SATURATION_MARGIN * np.percentile(saturation[reddish & rim], 90)
    red_cells: Image = reddish & (saturation < vivid)
    return red_cells


def _refined(mask: Image, shade: Floats, stiffness: dict[str, float]) -> list[Floats]:
    """Snakes that start on the mask's outlines, and are drawn to them and to the edges of `shade` near them."""
    soft = cv2.GaussianBlur(mask.astype(np.float32), (0, 0), 1.5)
    near = cv2.morphologyEx(mask, cv2.MORPH_GRADIENT, np.ones((7, 7), np.uint8)) > 0
    edges = (1 - _IMAGE_EDGE_SHARE) * _steepness(soft) + _IMAGE_EDGE_SHARE * _steepness(shade) * near
    flow = gradient_vector_flow(edges, _FLOW_ITERATIONS)
    return [
        snake(contour[:, 0], flow, steps=_SNAKE_STEPS, **stiffness)
        for contour in _contours(mask, cv2.RETR_LIST)
        if cv2.contourArea(contour) >= _SMALLEST_PART_PX
    ]


def _steepness(plane: Floats) -> Floats:
    slope = cv2.magnitude(cv2.Sobel(plane, cv2.CV_32F, 1, 0), cv2.Sobel(plane, cv2.CV_32F, 0, 1))
    return slope / max(float(slope.max()), 1e-6)


def _contours(mask: Image, mode: int) -> Sequence[Image]:
    return cv2.findContours(mask, mode, cv2.CHAIN_APPROX_SIMPLE)[0]


def _mask(chosen: Image) -> Image:
    return chosen.astype(np.uint8) * np.uint8(255)
