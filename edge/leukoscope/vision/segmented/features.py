"""One vector of whatever is measured within a cell's outlines, so that the cell is cut out only once."""

from collections.abc import Sequence

import cv2
import numpy as np

from leukoscope.vision.image import Floats, Image
from leukoscope.vision.segmented.geometry import geometry
from leukoscope.vision.segmented.mean_shift import mean_shift_texture
from leukoscope.vision.segmented.segment import filled, segment
from leukoscope.vision.segmented.texture import co_occurrence, haralick, local_binary_patterns, pattern_shares


def segmented_features(
    crop: Image,
    *,
    bandwidths_px: Sequence[float] = (),
    glcm_distances_px: Sequence[int] = (),
    lbp_radii_px: Sequence[float] = (),
    colour: bool = False,
) -> Floats:
    """Geometry, then each kind of texture for which scales are given, then the mean and spread of colour."""
    outlines = segment(crop)
    cell = filled(outlines.cell, crop.shape)
    nucleus: Image = filled(outlines.nucleus, crop.shape) & cell
    left, top, width, height = cv2.boundingRect(cell)
    box = np.s_[max(top - 4, 0) : top + height + 4, max(left - 4, 0) : left + width + 4]
    crop, nucleus, cell = (np.ascontiguousarray(image[box]) for image in (crop, nucleus, cell))
    grey = cv2.cvtColor(crop, cv2.COLOR_BGR2GRAY)
    zones = (nucleus, cv2.subtract(cell, nucleus))

    features = geometry(nucleus, cell) + mean_shift_texture(grey, nucleus, cell, bandwidths_px)
    for distance_px in glcm_distances_px:
        features += [value for zone in zones for value in haralick(co_occurrence(grey, zone, distance_px))]
    for radius_px in lbp_radii_px:
        codes = local_binary_patterns(grey, radius_px)
        features += [share for zone in zones for share in np.sqrt(pattern_shares(codes, zone))]
    if colour:
        lab = cv2.cvtColor(crop, cv2.COLOR_BGR2LAB)
        features += [float(value) for zone in zones for value in np.ravel(cv2.meanStdDev(lab, mask=zone))]
    return np.array(features, np.float32)
