"""Telling an image's scale from its red cells, which are much the same size in everyone."""

import cv2
import numpy as np

from leukoscope.vision.density import glass, lit_area, quantile
from leukoscope.vision.image import Floats, Image, as_mask
from leukoscope.vision.patch import PATCH_UM, resize

# The circle that fits inside a red cell; cells are a little oval, so it is less than their mean 7.5 µm.
_RED_CELL_UM = 6.7
_RED_CELL_OUTLINE_RADIUS_UM = 3.5
_FEWEST_IN_A_WIDE_FRAME = 6
_OUTLINE_PX = 96
_OUTLINE_TO_CONFIRM, _OUTLINE_TO_MEASURE = 8, 20  # points of outline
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


def framed_um_per_px(image: Image) -> float:
    """The scale of one cell's picture, if it is framed as analysers do."""
    framed: float = PATCH_UM / min(image.shape[:2])
    return framed


def single_cell_um_per_px(image: Image) -> float | None:
    """The scale of one cell's picture: as analysers frame it, unless its red cells clearly say otherwise.

    None where too little of any red cell shows, as in a tight crop.
    """
    framed, radii_px = framed_um_per_px(image), _outline_radii_px(image)
    if len(radii_px) >= _OUTLINE_TO_CONFIRM:
        # A few cells vary, and anaemias shrink or swell them all, so the frame gets the benefit of the doubt.
        outlined = _RED_CELL_OUTLINE_RADIUS_UM / quantile(radii_px, 0.5)
        if 0.78 * framed < outlined < 1.3 * framed:
            return framed
        if outlined < framed and len(radii_px) >= _OUTLINE_TO_MEASURE:
            return outlined
    # In a frame wider than an analyser's, red cells show whole.
    diameters_px = _red_cell_diameters_px(image, 90, least_share=0.33)
    if len(diameters_px) < 3:
        return None
    low, middle = (_RED_CELL_UM / quantile(diameters_px, share) for share in (0.8, 0.5))
    if low <= 1.4 * framed:
        return framed
    return middle if len(diameters_px) >= _FEWEST_IN_A_WIDE_FRAME else None  # a few could be granules


def _outline_radii_px(image: Image) -> Floats:
    """The radius at each point where a red cell's outline bends evenly. A sliver of a cell is enough."""
    zoom = _OUTLINE_PX / min(image.shape[:2])
    height, width = (min(round(side * zoom), 4 * _OUTLINE_PX) for side in image.shape[:2])
    green = cv2.extractChannel(image, 1)
    top, left = (
        max(0, round((side - kept / zoom) / 2))
        for side, kept in zip(green.shape, (height, width), strict=True)
    )
    green = resize(green[top : len(green) - top, left : green.shape[1] - left], width, height)
    white, rim = quantile(green[::2, ::2], 0.95), _OUTLINE_PX // 8
    outer = np.concatenate(
        [part.ravel() for part in (green[:rim], green[-rim:], green[:, :rim], green[:, -rim:])]
    )
    if len(red_cells := outer[outer < 0.9 * white]) < 30:
        return np.empty(0)
    cells = as_mask(green < (white + quantile(red_cells, 0.4)) / 2)
    outlines = [
        each for each in cv2.findContours(cells, cv2.RETR_LIST, cv2.CHAIN_APPROX_NONE)[0] if len(each) > 24
    ]
    # One row of points for all outlines, with a gap that no arc can span after each, and at the frame's edge.
    x, y = np.vstack(
        [np.zeros((20, 2)), *(part for each in outlines for part in (each[:, 0], np.zeros((7, 2))))]
    ).T
    points = np.where((x % (width - 1) == 0) | (y % (height - 1) == 0), np.nan, x + 1j * y)
    points = (points[:-2] + points[1:-1] + points[2:]) / 3
    behind, here, ahead = points[:-12], points[6:-6], points[12:]
    behind, ahead = behind - here, ahead - here
    turn = (behind.conj() * ahead).imag
    with np.errstate(all="ignore"):
        inwards = (abs(behind) ** 2 * ahead - abs(ahead) ** 2 * behind) / (2j * turn)
        radii, centres = abs(inwards)[3:-3], here + inwards
        wander = np.maximum(abs(centres[3:-3] - centres[:-6]), abs(centres[3:-3] - centres[6:]))
        off_centre = (
            abs(centres[3:-3] - (width + 1j * height) / 2) > 0.27 * _OUTLINE_PX
        )  # not the white cell's own
        even = (
            (turn[3:-3] > 0) & (wander < 0.3 * radii) & off_centre & (radii > 5) & (radii < 0.4 * _OUTLINE_PX)
        )
    return np.asarray(radii[even] / zoom)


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
