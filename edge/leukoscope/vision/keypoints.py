"""oFAST keypoints and their SIFT descriptors."""

from collections.abc import Sequence

import cv2
import numpy as np

from leukoscope.vision.image import Image

DESCRIPTOR_SIZE = 128


def stretched_grey(crop: Image) -> Image:
    """Grey from black to white, so that one corner threshold suits pale and dense stains."""
    grey = cv2.cvtColor(crop, cv2.COLOR_BGR2GRAY)
    return cv2.normalize(grey, grey, 0, 255, cv2.NORM_MINMAX)


def ofast_keypoints(grey: Image, points: int, threshold: int, levels: int) -> Sequence[cv2.KeyPoint]:
    """The strongest FAST corners, each with the orientation of its surroundings."""
    detector = cv2.ORB.create(
        nfeatures=points,
        scaleFactor=1.5,
        nlevels=levels,
        edgeThreshold=15,
        patchSize=15,
        fastThreshold=threshold,
        scoreType=cv2.ORB_FAST_SCORE,
    )
    return detector.detect(grey, None)


def sift_descriptors(
    grey: Image, keypoints: Sequence[cv2.KeyPoint], window_px: float, blur_px: float
) -> Image:
    """One 8-bit row for each keypoint, describing the square of `window_px` around it."""
    if not keypoints:
        return np.empty((0, DESCRIPTOR_SIZE), np.uint8)
    # SIFT would take ORB's pyramid level for so many halvings and describe nothing, hence octave 0.
    flat = [cv2.KeyPoint(point.pt[0], point.pt[1], window_px / 6, point.angle, 0, 0) for point in keypoints]
    return cv2.SIFT.create(0, 1, 0.04, 10, blur_px, cv2.CV_8U).compute(grey, flat)[1]


def ofast_descriptors(
    crop: Image, *, points: int, threshold: int, levels: int, window_px: float, blur_px: float
) -> Image:
    """SIFT descriptors at the crop's oFAST keypoints."""
    grey = stretched_grey(crop)
    return sift_descriptors(grey, ofast_keypoints(grey, points, threshold, levels), window_px, blur_px)
