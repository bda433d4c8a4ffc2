"""Keypoint detectors, besides the quick oFAST of `vision.keypoints`."""

from collections.abc import Sequence

import cv2

from leukoscope.vision.image import Image
from leukoscope.vision.patch import resize

_EVERY_CORNER = 20_000


def sift_keypoints(
    grey: Image, *, peak: float, edge: float, layers: int, doubled: bool, blur_px: float
) -> Sequence[cv2.KeyPoint]:
    """Extrema of the difference of Gaussians that reach `peak` grey levels, over as many octaves as fit."""
    # OpenCV always doubles the image for its first octave, and divides its threshold among the layers.
    shrink = 1 if doubled else 2
    detector = cv2.SIFT.create(0, layers, peak / 255 * layers, edge, blur_px)
    found = detector.detect(resize(grey, len(grey) // shrink, len(grey) // shrink), None)
    return [cv2.KeyPoint(p.pt[0] * shrink, p.pt[1] * shrink, p.size * shrink, p.angle) for p in found]


def harris_ofast_keypoints(
    grey: Image, *, points: int, threshold: float, harris_k: float, levels: int, scale_factor: float
) -> Sequence[cv2.KeyPoint]:
    """The FAST-9 corners of a pyramid with the highest Harris response. `threshold` is a share of white."""
    # OpenCV's own ranking fixes k at 0.04, so it only finds and orients the corners.
    detector = cv2.ORB.create(
        _EVERY_CORNER,
        scale_factor,
        levels,
        scoreType=cv2.ORB_FAST_SCORE,
        fastThreshold=round(255 * threshold),
    )
    corners = detector.detect(grey, None)
    sides_px = {level: round(len(grey) / scale_factor**level) for level in {c.octave for c in corners}}
    harris = {
        level: cv2.cornerHarris(cv2.resize(grey, (side_px, side_px)), 3, 3, harris_k)
        for level, side_px in sides_px.items()
    }

    def response(corner: cv2.KeyPoint) -> float:
        zoom = scale_factor**corner.octave
        return float(harris[corner.octave][round(corner.pt[1] / zoom), round(corner.pt[0] / zoom)])

    return sorted(corners, key=response, reverse=True)[:points]


def censure_keypoints(
    grey: Image, *, shape: str, scales: Sequence[int], threshold: float, line_threshold: float
) -> Sequence[cv2.KeyPoint]:
    """Extrema of a centre-surround filter, `STAR` or `DoB` (boxes). They have no orientation."""
    # Only this detector needs scikit-image, which a device does not otherwise have.
    from skimage.feature import CENSURE

    detector = CENSURE(*scales, shape, threshold, line_threshold)
    detector.detect(grey)
    return [
        cv2.KeyPoint(float(column), float(row), float(scale), 0)
        for (row, column), scale in zip(detector.keypoints, detector.scales, strict=True)
    ]
