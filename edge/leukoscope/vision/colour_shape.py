"""Colour and shape of a cell's nucleus and of the rim of cytoplasm around it."""

import cv2
import numpy as np

from leukoscope.vision.density import log_level
from leukoscope.vision.image import Floats, Image, as_mask
from leukoscope.vision.patch import CROP_PX

_SIDE_PX = CROP_PX // 2
_RADIUS_PX = np.hypot(*(np.indices((_SIDE_PX, _SIDE_PX)) - (_SIDE_PX - 1) / 2))
_MIDDLE = np.where(_RADIUS_PX < 0.36 * _SIDE_PX, 255, 0).astype(np.uint8)
# From log B, G, R to brightness, blue against green, red against green, and the basic dye's density.
_OPPONENTS = np.array([[0, 1, 0], [1, -1, 0], [0, -1, 1], [0.5, -1, -0.5]], np.float32)


def colour_shape(crop: Image) -> Floats:
    """Mean and spread of colour in the nucleus, three rims and the surroundings; then the nucleus's shape."""
    small = cv2.resize(crop, (_SIDE_PX, _SIDE_PX), interpolation=cv2.INTER_AREA)
    channels = cv2.transform(log_level(small), _OPPONENTS)
    dye = cv2.blur(cv2.extractChannel(channels, 3), (3, 3))
    least, most, _, _ = cv2.minMaxLoc(dye, _MIDDLE)
    nucleus = as_mask(dye >= least + 0.62 * (most - least))
    outlines = [
        outline
        for outline in cv2.findContours(nucleus, cv2.RETR_EXTERNAL, cv2.CHAIN_APPROX_SIMPLE)[0]
        if _RADIUS_PX[outline[:, 0, 1], outline[:, 0, 0]].min() < 0.3 * _SIDE_PX or len(outline) > 30
    ]
    nucleus &= cv2.drawContours(np.zeros_like(nucleus), outlines, -1, (255,), cv2.FILLED)
    away_px = cv2.distanceTransform(~nucleus, cv2.DIST_L2, 3)
    zones = [nucleus] + [
        cv2.inRange(away_px, np.array(near), np.array(far))
        for near, far in ((0.5, 2.5), (2.5, 5.0), (5.0, 9.0), (12.0, 99.0))
    ]
    grain = cv2.absdiff(channels, cv2.blur(channels, (3, 3)))
    colours = [np.append(cv2.meanStdDev(channels, mask=zone), cv2.mean(grain, zone)) for zone in zones]
    return np.concatenate([*colours, _shape(nucleus, outlines)]).astype(np.float32)


def _shape(nucleus: Image, outlines: list[Image]) -> list[float]:
    if not outlines:
        return [0.0] * 7
    area = cv2.countNonZero(nucleus) + 1
    points = np.vstack(outlines)
    hull = cv2.contourArea(cv2.convexHull(points)) + 1
    perimeter = sum(cv2.arcLength(outline, True) for outline in outlines)
    short, long = sorted(cv2.minAreaRect(points)[1])
    thickness = float(cv2.distanceTransform(nucleus, cv2.DIST_L2, 3).max())
    size = np.sqrt(area)
    return [
        size,
        min(area / hull, 1.5),
        perimeter / size,
        long,
        short,
        min(thickness, 32),
        min(len(outlines), 5),
    ]
