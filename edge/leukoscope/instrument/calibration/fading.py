"""How colour fades towards the frame's edges.

The same cells are seen at two places in the frame, so whatever they look like cancels out. Comparing
different cells would not do: on real smears they differ by more than the fading does.
"""

from collections.abc import Sequence
from typing import NamedTuple

import cv2
import numpy as np

from leukoscope.instrument.calibration.file import CalibrationError
from leukoscope.instrument.calibration.light import DETAIL, detail
from leukoscope.vision.flatfield import GRID, well_lit
from leukoscope.vision.image import Floats, Image

_LUMA = np.array([0.114, 0.587, 0.299], np.float32)
_LEAST_COLOUR = 0.015
_BLUR_PX = 4
_BORDER_PX = 2 * _BLUR_PX


class Overlap(NamedTuple):
    """Two uncorrected frames that share some cells."""

    before: Image
    after: Image
    moved_px: Floats
    """How far the view moved between them, across and down."""


def measure_saturation(overlaps: Sequence[Overlap], glass: Floats) -> Floats:
    """The grid of the share of colour that each place keeps. The moves must go both across and down."""
    bare = cv2.resize(glass, DETAIL)
    rows = [_comparisons(overlap, bare) for overlap in overlaps]
    terms, ratios = (np.concatenate(column) for column in zip(*rows, strict=True))
    if len(ratios) < 0.05 * len(overlaps) * DETAIL[0] * DETAIL[1]:
        raise CalibrationError("too little colour shows; calibrate on the monolayer of a stained smear")
    log_saturation = _smooth_terms(*_places(GRID)) @ _robust_fit(terms, ratios)
    saturation: Floats = np.exp(log_saturation - log_saturation[well_lit(glass)].max()).clip(0.05, 1)
    return saturation


def _comparisons(overlap: Overlap, bare: Floats) -> tuple[Floats, Floats]:
    """For each stained spot in both frames, how its two places differ, and the log ratio of its colour."""
    moved = overlap.moved_px / overlap.before.shape[1::-1]
    back = np.column_stack([np.eye(2), moved * DETAIL])
    before, after = _colour(overlap.before, bare), cv2.warpAffine(_colour(overlap.after, bare), back, DETAIL)
    stained = np.minimum(before, after) > _LEAST_COLOUR
    x, y = (side[stained] for side in _places(DETAIL))
    terms = _smooth_terms(x, y) - _smooth_terms(x - 2 * moved[0], y - 2 * moved[1])
    # Faint colour is mostly noise, so it gets less say.
    say = np.sqrt(before[stained] * after[stained])
    return terms * say[:, None], np.log(before[stained] / after[stained]) * say


def _colour(frame: Image, bare: Floats) -> Floats:
    """How far from grey each place is. The blur forgives a change of focus and a slight misalignment."""
    passed = cv2.GaussianBlur(detail(frame) / np.maximum(bare, 1), (0, 0), _BLUR_PX)
    colour: Floats = np.linalg.norm(passed - (passed @ _LUMA)[..., None], axis=2)
    # The blur is one-sided at the border. NaN, unlike zero, cannot be blended into a neighbour.
    inner = np.pad(well_lit(bare)[_BORDER_PX:-_BORDER_PX, _BORDER_PX:-_BORDER_PX], _BORDER_PX)
    colour[~inner] = np.nan
    return colour


def _places(size: tuple[int, int]) -> Sequence[Floats]:
    """X and Y of each pixel, from -1 to 1."""
    return np.meshgrid(*((2 * np.arange(side) + 1) / side - 1 for side in size))


def _smooth_terms(x: Floats, y: Floats) -> Floats:
    """The terms of a bowl that may be off centre, oval and flat-bottomed."""
    return np.stack([x, y, x * x, y * y, x * y, x**4, y**4, (x * y) ** 2], axis=-1)


def _robust_fit(terms: Floats, values: Floats) -> Floats:
    """Least squares that leaves out what does not follow the rest, such as dust on the sensor."""
    typical = np.ones(len(values), bool)
    for _ in range(4):
        weights: Floats = np.linalg.lstsq(terms[typical], values[typical], rcond=None)[0]
        misses = np.abs(values - terms @ weights)
        typical = misses <= 4 * np.median(misses)
    return weights
