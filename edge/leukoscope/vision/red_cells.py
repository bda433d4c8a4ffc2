"""Counting red cells. One that lies free is one; a cluster holds as many as its haemoglobin and area make up."""

from typing import NamedTuple

import cv2
import numpy as np

from leukoscope.vision.density import quantile
from leukoscope.vision.image import Floats, Image, as_mask

_USUAL_UM2 = 30.0
_USUAL_WEIGHT = 3
"""The usual size counts as this many free cells, and so decides only where a field shows few."""
_SMALLEST_UM2, _LARGEST_UM2 = 9.0, 100.0
_LARGEST_PALLOR_UM2 = 32.0
_SPLIT_ABOVE, _DROP_BELOW = 1.45, 0.45
_ROUNDS = 5


class RedCells(NamedTuple):
    """A cell that the frame cuts is counted if most of it shows."""

    places: Floats
    """n × 2, as x and y."""
    free: int
    covered: float
    """The share of the picture that they cover."""


def find_red_cells(green: Floats, red_cell: float, elsewhere: Image, um_per_px: float) -> RedCells:
    """From the density in green light, and a typical red cell's. None lies `elsewhere`."""
    # A pale cell's outline lies at half its own density, and not at half its neighbours'.
    darkest_near = cv2.dilate(green, np.ones((round(2 / um_per_px) | 1,) * 2, np.uint8))
    outline = np.clip(0.5 * darkest_near, max(0.17 * red_cell, 0.025), 0.45 * red_cell)
    mask = _filled(as_mask((green > outline) & (elsewhere == 0)), um_per_px)
    count, pieces, stats, centres = cv2.connectedComponentsWithStats(mask, connectivity=4)
    depth = cv2.distanceTransform(mask, cv2.DIST_L2, cv2.DIST_MASK_5)
    side = round(3 / um_per_px) | 1
    peaks = np.flatnonzero(
        (depth >= cv2.dilate(depth, np.ones((side, side), np.uint8))) & (depth * um_per_px > 1)
    )
    piece_of_peak, radius = pieces.ravel()[peaks].astype(np.intp), np.zeros(count)
    np.maximum.at(radius, piece_of_peak, depth.ravel()[peaks])
    left, top, width, height, area = stats.T
    whole = (left > 0) & (top > 0) & (left + width < mask.shape[1]) & (top + height < mask.shape[0])
    area_um2 = area * um_per_px**2
    free = whole & (area < 1.25 * np.pi * radius**2) & (area_um2 > _SMALLEST_UM2) & (area_um2 < _LARGEST_UM2)

    # Every other pixel is enough. Where cells overlap, their densities add up; their areas do not.
    rows, columns = (2 * each for each in np.divmod(np.flatnonzero(mask[::2, ::2]), (mask.shape[1] + 1) // 2))
    piece = pieces[rows, columns]
    weight = (0.45 + 0.55 * np.minimum(green[rows, columns] / red_cell, 2.5)) * (2 * um_per_px) ** 2
    mass = np.bincount(piece, weight, count)
    one_cell = quantile(np.append(mass[free], [_USUAL_UM2] * _USUAL_WEIGHT), 0.4)
    single = (area_um2 > _SMALLEST_UM2) & (mass > np.where(whole, 0.2, 0.5) * one_cell)
    cluster = single & ~free & (mass > _SPLIT_ABOVE * one_cell)
    seeds = np.column_stack(np.divmod(peaks[cluster[piece_of_peak]], mask.shape[1])[::-1])
    inside = cluster[piece]
    points = np.column_stack([columns[inside], rows[inside]]) // 2
    shared = _shared_out(points, weight[inside] / one_cell, seeds // 2, mask[::2, ::2].shape) * 2
    places = np.vstack([centres[single & ~cluster], shared]).astype(np.float32)
    return RedCells(places, int(free.sum()), cv2.countNonZero(mask) / mask.size)


def _filled(mask: Image, um_per_px: float) -> Image:
    """Pale centres are convex, and the gaps between cells are not."""
    outlines, family = cv2.findContours(mask, cv2.RETR_CCOMP, cv2.CHAIN_APPROX_SIMPLE)
    holes = [outlines[index] for index in np.flatnonzero(family[0, :, 3] >= 0).tolist()] if outlines else []
    centres = [
        hole
        for hole in holes
        if 0.85 * cv2.contourArea(cv2.convexHull(hole))
        <= cv2.contourArea(hole)
        < _LARGEST_PALLOR_UM2 / um_per_px**2
    ]
    return cv2.drawContours(mask, centres, -1, (255,), cv2.FILLED)


def _shared_out(points: Floats, cells: Floats, seeds: Floats, shape: tuple[int, ...]) -> Floats:
    """Centres that each hold about one cell, given how much of a cell lies at each point."""
    x, y = points.T.astype(np.float64)
    for turn in range(_ROUNDS + 1):
        if not len(seeds):
            break
        bare = np.ones(shape, np.uint8)
        bare[tuple(np.rint(seeds).astype(int).clip(0, np.array(shape[::-1]) - 1).T[::-1])] = 0
        # Seeds that touch are one.
        owner = cv2.distanceTransformWithLabels(bare, cv2.DIST_L2, cv2.DIST_MASK_5)[1][
            points[:, 1], points[:, 0]
        ]
        held = np.bincount(owner, cells)
        mean_x, mean_y, xx, yy, xy = (
            np.bincount(owner, cells * each) / np.maximum(held, 1e-9) for each in (x, y, x * x, y * y, x * y)
        )
        # Of two seeds in one cell, the lesser goes first, and the other then holds enough.
        kept = held > _DROP_BELOW * min(1.0, 0.7 + 0.15 * turn)
        split = kept & (held > _SPLIT_ABOVE) & (turn < _ROUNDS)
        angle = np.arctan2(2 * (xy - mean_x * mean_y), xx - mean_x**2 - yy + mean_y**2) / 2
        centre, step = np.column_stack([mean_x, mean_y]), 2 * np.column_stack([np.cos(angle), np.sin(angle)])
        seeds = np.vstack([centre[kept & ~split], (centre + step)[split], (centre - step)[split]])
    return seeds
