"""Regular samplers. Each gives rows of x, y in a square image."""

from collections.abc import Sequence
from functools import cache

import numpy as np

from leukoscope.vision.image import Floats

_REGIONS_ACROSS = 8
# Table 3, from the centre outwards: regions, the stride as a share of a region's side, and points along that side.
_FOVEAL_RINGS = ((4, 1 / 8, 7), (8, 1 / 4, 4), (20, 1 / 2, 2), (32, 1, 1))


def uniform_grid(side_px: int, region_px: int, stride_px: int) -> Floats:
    """One point for each stride of a centred square region, row by row."""
    return _lattice(_centred(region_px // stride_px, stride_px) + side_px / 2)


@cache
def foveal_grid(side_px: int) -> Floats:
    """Points that thin out with distance from the centre."""
    region_px = side_px / _REGIONS_ACROSS
    centres = _lattice(_centred(_REGIONS_ACROSS, region_px))
    nearest_first = iter(side_px / 2 + centres[np.argsort(np.hypot(*centres.T), kind="stable")])
    return np.vstack(
        [
            next(nearest_first) + _lattice(_centred(across, stride * region_px))
            for regions, stride, across in _FOVEAL_RINGS
            for _ in range(regions)
        ]
    )


def multiscale_grids(side_px: int, region_px: int, stride_px: int, windows_px: Sequence[int]) -> list[Floats]:
    """A grid for each size of window, laid out as VLFeat's PHOW lays them.

    All start at the same point, and each goes on while the centre of its window's last bin lies in the region.
    """
    reaches_px = [3 / 8 * window_px for window_px in windows_px]
    margin_px = (side_px - region_px) // 2
    return [
        _lattice(margin_px + np.arange(max(reaches_px), region_px - reach_px, stride_px))
        for reach_px in reaches_px
    ]


def _centred(points: int, stride_px: float) -> Floats:
    return (np.arange(points) - (points - 1) / 2) * stride_px


def _lattice(steps: Floats) -> Floats:
    return np.stack(np.meshgrid(steps, steps), axis=-1).reshape(-1, 2)
