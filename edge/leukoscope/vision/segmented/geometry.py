"""Sizes and shapes of a cell and its nucleus."""

import cv2
import numpy as np

from leukoscope.vision.image import Image
from leukoscope.vision.patch import PATCH_UM_PER_PX
from leukoscope.vision.segmented.segment import depth_map

_LOBE_DEPTH_SHARES = (0.4, 0.6)
_SMALLEST_LOBE_PX = 4


def geometry(nucleus: Image, cell: Image) -> list[float]:
    """The shape of each mask; then the nucleus's share of the cell, its distance from the centre, and its lobes."""
    nucleus_moments, cell_moments = (cv2.moments(mask, binaryImage=True) for mask in (nucleus, cell))
    share = off_centre = 0.0
    if nucleus_moments["m00"] and cell_moments["m00"]:
        share = nucleus_moments["m00"] / cell_moments["m00"]
        apart_px = [
            nucleus_moments[axis] / nucleus_moments["m00"] - cell_moments[axis] / cell_moments["m00"]
            for axis in ("m10", "m01")
        ]
        off_centre = float(np.linalg.norm(apart_px) / np.sqrt(cell_moments["m00"] / np.pi))
    return [*shape(nucleus), *shape(cell), share, off_centre, *lobes(nucleus)]


def shape(mask: Image) -> list[float]:
    """Diameter of the circle of equal area (µm), roundness, solidity, breadth over length, and thickness (µm)."""
    outlines = cv2.findContours(mask, cv2.RETR_LIST, cv2.CHAIN_APPROX_TC89_KCOS)[0]
    if not outlines:
        return [0.0] * 5
    area_px = cv2.countNonZero(mask)
    points = np.vstack(outlines)
    # Outlines run through the centres of the edge pixels, half a pixel inside the true edge.
    perimeter_px = sum(cv2.arcLength(outline, closed=True) + np.pi for outline in outlines)
    hull = cv2.convexHull(points)
    hull_px = cv2.contourArea(hull) + cv2.arcLength(hull, closed=True) / 2 + 1
    breadth_px, length_px = sorted(cv2.minAreaRect(points)[1])
    return [
        2 * np.sqrt(area_px / np.pi) * PATCH_UM_PER_PX,
        min(4 * np.pi * area_px / perimeter_px**2, 1),
        area_px / hull_px,
        (breadth_px + 1) / (length_px + 1),
        2 * float(depth_map(mask).max()) * PATCH_UM_PER_PX,
    ]


def lobes(nucleus: Image) -> list[int]:
    """The pieces into which a nucleus falls as it is worn down, a little and then further."""
    depth_px = depth_map(nucleus)
    cores = [(depth_px > share * depth_px.max()).astype(np.uint8) for share in _LOBE_DEPTH_SHARES]
    areas_px = [cv2.connectedComponentsWithStats(core)[2][1:, cv2.CC_STAT_AREA] for core in cores]
    return [int((areas >= _SMALLEST_LOBE_PX).sum()) for areas in areas_px]
