"""Clumps composed of real white cells, with known centres."""

import cv2
import numpy as np

from leukoscope.vision.patch import PATCH_PX, PATCH_UM_PER_PX, WHITE
from pictures import red_cells

SIDE_PX = 520


def lattice_um(count, apart_um, rng, hexagonal=False):
    """Places packed around the field's middle, turned at random."""
    across = int(np.ceil(np.sqrt(count)))
    rows, columns = np.divmod(np.arange(count), across)
    places = (columns + 0.5 * (rows % 2) + 0.866j * rows if hexagonal else columns + 1j * rows) * apart_um
    places = (places - places.mean()) * np.exp(2j * np.pi * rng.random())
    return np.column_stack([places.real, places.imag]) + SIDE_PX * PATCH_UM_PER_PX / 2


def clump(patches, places_um, radius_um):
    """Each place shows its own patch's middle, out to the radius or halfway to its neighbours."""
    field = red_cells(SIDE_PX, SIDE_PX)
    y_um, x_um = np.indices(field.shape[:2]) * PATCH_UM_PER_PX
    distances_um = np.array([np.hypot(x_um - x, y_um - y) for x, y in places_um])
    field[distances_um.min(axis=0) < radius_um + 1.5] = 235
    for index, (patch, place_um) in enumerate(zip(patches, places_um, strict=True)):
        shift = np.column_stack([np.eye(2), place_um / PATCH_UM_PER_PX - PATCH_PX / 2])
        moved = cv2.warpAffine(patch, shift, field.shape[1::-1], borderValue=(WHITE,) * 3)
        own = (distances_um.argmin(axis=0) == index) & (distances_um[index] < radius_um)
        field[own] = moved[own]
    return cv2.GaussianBlur(field, (0, 0), 0.6)
