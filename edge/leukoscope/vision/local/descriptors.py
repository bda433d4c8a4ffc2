"""From a crop to SIFT descriptors, by any sampler, in grey or in colour."""

from collections.abc import Callable, Mapping, Sequence
from typing import Any

import cv2
import numpy as np

from leukoscope.vision.image import Floats, Image
from leukoscope.vision.keypoints import ofast_keypoints, sift_descriptors, stretched_grey
from leukoscope.vision.local.dense_sift import dense_sift, turned
from leukoscope.vision.local.detectors import censure_keypoints, harris_ofast_keypoints, sift_keypoints
from leukoscope.vision.local.grids import foveal_grid, multiscale_grids, uniform_grid
from leukoscope.vision.patch import CROP_PX, resize

_DETECTORS: dict[str, Callable[..., Sequence[cv2.KeyPoint]]] = {
    "ofast": ofast_keypoints,
    "harris_ofast": harris_ofast_keypoints,
    "sift": sift_keypoints,
    "censure": censure_keypoints,
}
# From B, G, R to red against green, and yellow against blue, around mid-grey (van de Sande et al., 2010).
_OPPONENTS = np.array([[0, -1 / 2**0.5, 1 / 2**0.5, 128], [-2 / 6**0.5, 1 / 6**0.5, 1 / 6**0.5, 128]])


def local_descriptors(
    crop: Image,
    *,
    sampler: str,
    sampling: Mapping[str, Any],
    windows_px: Sequence[int],
    blur_px: float,
    faint: float = 0.0,
    turn: bool = False,
    side_px: int = CROP_PX,
    stretch: bool = True,
    colour: bool = False,
) -> Image:
    """One row for each point and size of window: 128 values, or 384 in colour.

    `sampling` holds the sampler's own settings. All sizes refer to the crop resampled to `side_px`.
    `blur_px` goes with the first window and grows in step with the others. See `dense_sift` for `faint`
    and `turned` for `turn`.
    """
    planes = [_grey(crop, side_px, stretch)]
    if colour:
        planes += cv2.split(resize(cv2.transform(crop, _OPPONENTS), side_px, side_px))
    scales = [(window_px, blur_px * window_px / windows_px[0]) for window_px in windows_px]
    if sampler in _DETECTORS:
        keypoints = _DETECTORS[sampler](planes[0], **sampling)
        rows = [[sift_descriptors(plane, keypoints, *scale) for plane in planes] for scale in scales]
    else:
        grids = zip(_grids(sampler, sampling, side_px, windows_px), scales, strict=True)
        rows = [[dense_sift(plane, grid, *scale, faint) for plane in planes] for grid, scale in grids]
    return np.block([[turned(part) if turn else part for part in parts] for parts in rows])


def sampled_points(
    crop: Image,
    *,
    sampler: str,
    sampling: Mapping[str, Any],
    windows_px: Sequence[int],
    side_px: int = CROP_PX,
    stretch: bool = True,
    **_: Any,
) -> Floats:
    """Where `local_descriptors` looks, given the same settings: rows of x, y in the crop's own pixels."""
    if sampler in _DETECTORS:
        keypoints = _DETECTORS[sampler](_grey(crop, side_px, stretch), **sampling)
        points = np.array([point.pt for point in keypoints]).reshape(-1, 2)
    else:
        points = np.vstack(_grids(sampler, sampling, side_px, windows_px))
    return np.asarray(points * len(crop) / side_px)


def _grey(crop: Image, side_px: int, stretch: bool) -> Image:
    return resize(
        stretched_grey(crop) if stretch else cv2.cvtColor(crop, cv2.COLOR_BGR2GRAY), side_px, side_px
    )


def _grids(
    sampler: str, sampling: Mapping[str, Any], side_px: int, windows_px: Sequence[int]
) -> list[Floats]:
    if sampler == "multiscale":
        return multiscale_grids(side_px, windows_px=windows_px, **sampling)
    layouts: dict[str, Callable[..., Floats]] = {"uniform": uniform_grid, "foveal": foveal_grid}
    return [layouts[sampler](side_px, **sampling)] * len(windows_px)
