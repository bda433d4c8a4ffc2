"""Taking apart a mass of chromatin in which round nuclei are pressed together, with no neck between them."""

import cv2
import numpy as np

from leukoscope.vision.image import Floats

_LEAST_FILLED = 0.72
_MOST_NUCLEI = 200


def solidity(chromatin_um: Floats, grid_um: float) -> float:
    """The share of its convex hull that the chromatin fills. One round or oval nucleus fills nearly all."""
    mask, _ = _mask(chromatin_um, grid_um, 1)
    hull = cv2.fillConvexPoly(np.zeros(mask.shape, np.uint8), cv2.convexHull(cv2.findNonZero(mask)), (1,))
    return float(mask.sum() / hull.sum())


def round_nuclei(chromatin_um: Floats, grid_um: float, radius_um: float) -> list[Floats]:
    """The chromatin shared out among discs of this size.

    Discs are peeled off from the outside in, each where it stands out most, so that the outline's bumps place them.
    """
    radius = radius_um / grid_um
    reach = int(1.5 * radius) + 1
    left, corner_um = _mask(chromatin_um, grid_um, reach)
    left = left.astype(np.float32)
    outwards = np.hypot(*(np.indices((2 * reach + 1,) * 2) - reach)) / radius
    disc, ring = (
        zone.astype(np.float32) / zone.sum() for zone in (outwards < 0.9, abs(outwards - 1.25) < 0.2)
    )
    centres = []
    for _ in range(_MOST_NUCLEI):
        filled = cv2.filter2D(left, -1, disc)
        standing_out = np.where(filled >= _LEAST_FILLED, 2 * filled - cv2.filter2D(left, -1, ring), 0)
        _, best, _, centre = cv2.minMaxLoc(standing_out)
        if not best:
            break
        centres.append(centre)
        cv2.circle(left, centre, round(0.95 * radius), (0,), cv2.FILLED)
    if not centres:
        return []
    centres_um = corner_um + np.array(centres) * grid_um
    nearest = np.linalg.norm(chromatin_um[:, None] - centres_um, axis=2).argmin(axis=1)
    return [chromatin_um[nearest == index] for index in np.unique(nearest)]


def _mask(chromatin_um: Floats, grid_um: float, margin: int) -> tuple[Floats, Floats]:
    """The chromatin as a picture, and where that picture's corner lies."""
    corner_um = chromatin_um.min(axis=0) - margin * grid_um
    columns, rows = np.rint((chromatin_um - corner_um) / grid_um).astype(int).T
    mask = np.zeros((rows.max() + margin + 1, columns.max() + margin + 1), np.uint8)
    mask[rows, columns] = 1
    return mask, corner_um
