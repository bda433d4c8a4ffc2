"""Telling an image's scale from its red cells, which are much the same size in everyone."""

import cv2
import numpy as np

from leukoscope.vision.density import glass, lit_area, quantile
from leukoscope.vision.image import Floats, Image, as_mask
from leukoscope.vision.patch import PATCH_UM, resize

# The circle that fits inside a red cell; cells are a little oval, so it is less than their mean 7.5 µm.
_RED_CELL_UM = 6.7
_RING = np.exp(2j * np.pi * np.arange(16) / 16)
_WINDOW_PX = 4096


def estimate_um_per_px(field: Image) -> float | None:
    """The scale of a field, or None where too few red cells show."""
    top, left = (max(0, (side - _WINDOW_PX) // 2) for side in field.shape[:2])
    diameters_px = _red_cell_diameters_px(field[top : top + _WINDOW_PX, left : left + _WINDOW_PX], 320)
    if len(diameters_px) < 3 or np.median(diameters_px) < min(max(field.shape), _WINDOW_PX) / 25:
        # Cells this small need more pixels.
        diameters_px = _red_cell_diameters_px(field[top : top + _WINDOW_PX, left : left + _WINDOW_PX], 1024)
    return _RED_CELL_UM / float(np.median(diameters_px)) if len(diameters_px) >= 3 else None


def single_cell_um_per_px(image: Image) -> float:
    """The scale of one cell's picture: as analysers frame it, unless its red cells clearly say otherwise."""
    framed: float = PATCH_UM / min(image.shape[:2])
    diameters_px = _red_cell_diameters_px(image, 90, least_share=0.33)
    if len(diameters_px) < 3:
        return framed
    # A few cells vary, and anaemias shrink or swell them all, so even the doubtful ones must disagree with the frame.
    low, middle, high = (_RED_CELL_UM / quantile(diameters_px, share) for share in (0.8, 0.5, 0.2))
    return middle if low > 1.4 * framed or high < framed / 1.6 else framed


def _red_cell_diameters_px(image: Image, working_px: int, least_share: float = 0.03) -> Floats:
    """The diameters of the round things that lie mostly free, specks left out.

    There are none unless they make up `least_share` of all that is stained: a few small ones are platelets.
    """
    zoom = min(1.0, working_px / max(image.shape[:2]))
    height, width = (max(1, round(side * zoom)) for side in image.shape[:2])
    green = resize(cv2.extractChannel(image, 1), width, height)
    cells, lit = _cell_mask(green)
    depth = cv2.distanceTransform(
        cv2.copyMakeBorder(cells, 1, 1, 1, 1, cv2.BORDER_CONSTANT, value=(0,)), cv2.DIST_L2, cv2.DIST_MASK_5
    )[1:-1, 1:-1]
    rows, columns = np.nonzero((depth >= cv2.dilate(depth, np.ones((5, 5), np.uint8))) & (depth > 2.5))
    radii = depth[rows, columns]
    ring = (columns + 1j * rows)[:, None] + (1.25 * radii + 1)[:, None] * _RING
    x, y = np.rint(ring.real).astype(int), np.rint(ring.imag).astype(int)
    in_view = ((x >= 0) & (x < width) & (y >= 0) & (y < height)).all(axis=1) & (lit[rows, columns] > 0)
    free = (cells[y.clip(0, height - 1), x.clip(0, width - 1)] == 0).mean(axis=1) >= 0.55
    keep = in_view & free
    # A flat-topped cell has several equal peaks; one is enough.
    _, first = np.unique((rows[keep] // 4) * width + columns[keep] // 4, return_index=True)
    radii = np.sort(radii[keep][first])
    if not len(radii):
        return radii
    typical = radii[np.searchsorted(np.cumsum(radii), radii.sum() / 2)]
    radii = radii[(radii > 0.65 * typical) & (radii < 1.4 * typical)]
    enough = np.pi * (radii**2).sum() >= least_share * cv2.countNonZero(cells)
    return np.asarray(2 * radii / zoom if enough else [])


def _cell_mask(green: Image) -> tuple[Image, Image]:
    """The cells with their pale centres filled, and the field of view."""
    bare = glass(green, max(green.shape) / 6)
    lit = lit_area(green, max(green.shape) // 40 + 4)
    absorbed = cv2.bitwise_and(cv2.divide(cv2.subtract(bare, green), bare, scale=255), lit)
    sample = absorbed[::3, ::3][lit[::3, ::3] > 0]
    stained = sample[sample > 14]
    # Nuclei are far darker than red cells; left as they are, they would draw the threshold up to them.
    ceiling = quantile(stained, 0.6) if len(stained) else 255
    threshold, _ = cv2.threshold(
        np.minimum(np.append(sample, 0), ceiling).astype(np.uint8), 0, 1, cv2.THRESH_OTSU
    )
    cells = as_mask(absorbed > max(int(threshold), 12))
    outlines, family = cv2.findContours(cells, cv2.RETR_CCOMP, cv2.CHAIN_APPROX_SIMPLE)
    # Pale centres are convex, and gaps between cells are not.
    centres = [
        outline
        for index, outline in enumerate(outlines)
        if family[0, index, 3] >= 0
        and cv2.contourArea(outline) >= 0.85 * cv2.contourArea(cv2.convexHull(outline))
    ]
    return cv2.drawContours(cells, centres, -1, (255,), cv2.FILLED), lit
