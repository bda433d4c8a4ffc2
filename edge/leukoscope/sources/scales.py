"""Settling the scale of saved pictures from their red cells, their files' word and the user's."""

import math
from bisect import bisect_left, bisect_right
from collections import defaultdict
from collections.abc import Sequence
from statistics import median
from typing import NamedTuple

from leukoscope.errors import InputError
from leukoscope.vision.image import Image
from leukoscope.vision.scale import estimate_um_per_px
from leukoscope.vision.screening import grain_px

# Objectives differ by more than this, and estimates through one objective by less.
_SAME_OPTICS_RATIO = 1.4
_FEWEST_FOR_OWN_OPTICS = 0.1
# No anaemia shrinks or swells red cells so far.
_CONTRADICTION_RATIO = 1.8
_GLANCE_UM = 130

GIVEN = "as given"
Shape = tuple[int, ...]


class Estimate(NamedTuple):
    """What one field says of its own scale."""

    shape: Shape
    um_per_px: float | None
    grain_px: float | None = None


def shape_of(image: Image) -> Shape:
    """The same for a camera held upright or on its side."""
    return tuple(sorted(image.shape[:2]))


def estimate_of(image: Image) -> Estimate:
    """From all of a picture's red cells."""
    return Estimate(shape_of(image), estimate_um_per_px(image), grain_px(image))


def estimate_near(image: Image, expected_um_per_px: float) -> Estimate:
    """The same, but a glance at the middle will do if it shows what was expected. That takes a sixth of the time."""
    side = round(_GLANCE_UM / expected_um_per_px)
    if max(image.shape[:2]) > side:
        top, left = (max(length - side, 0) // 2 for length in image.shape[:2])
        glanced = estimate_um_per_px(image[top : top + side, left : left + side])
        if glanced and agree(glanced, expected_um_per_px):
            return Estimate(shape_of(image), glanced)
    return estimate_of(image)


def agree(first_um_per_px: float, second_um_per_px: float) -> bool:
    """Whether two scales could be those of one objective."""
    return _ratio(first_um_per_px, second_um_per_px) <= _SAME_OPTICS_RATIO


def _ratio(first: float, second: float) -> float:
    return max(first / second, second / first)


class Optics:
    """The objectives through which a set of fields seem taken. Each has one scale, steadier than a field's own."""

    def __init__(self, estimates: Sequence[Estimate]) -> None:
        by_shape = defaultdict(list)
        for estimate in estimates:
            if estimate.um_per_px:
                by_shape[estimate.shape].append(estimate)
        self._scales = {shape: _optics(_credible(each)) for shape, each in by_shape.items()}

    def commonest(self, shape: Shape) -> float | None:
        """The scale of most pictures of this size."""
        return self._scales[shape][0] if shape in self._scales else None

    def scale_of(self, estimate: Estimate) -> float | None:
        """The nearest to a field's own."""
        if not (own := estimate.um_per_px) or estimate.shape not in self._scales:
            return self.commonest(estimate.shape)
        return min(self._scales[estimate.shape], key=lambda scale: _ratio(scale, own))


def _credible(estimates: Sequence[Estimate]) -> list[float]:
    """Their scales, in order. Out of focus, specks can pass for red cells; but the grain then stays as it was."""
    scales = [(each.um_per_px, each.grain_px) for each in estimates if each.um_per_px]
    usual = _optics(sorted(scale for scale, _ in scales))[0]
    grains = [grain for scale, grain in scales if grain and agree(scale, usual)]

    def is_credible(scale: float, grain: float | None) -> bool:
        if agree(scale, usual) or not grain or not grains:
            return True
        return math.log(median(grains) / grain) / math.log(scale / usual) > 0.4

    return sorted(scale for scale, grain in scales if is_credible(scale, grain))


def _optics(scales: list[float]) -> list[float]:
    """The middle of each cluster of sorted scales, commonest first. Stragglers are mistakes, not objectives."""
    fewest = _FEWEST_FOR_OWN_OPTICS * len(scales)
    middles: list[float] = []
    while scales:
        spans = [
            (
                bisect_left(scales, scale / _SAME_OPTICS_RATIO),
                bisect_right(scales, scale * _SAME_OPTICS_RATIO),
            )
            for scale in scales
        ]
        start, stop = max(spans, key=lambda span: span[1] - span[0])
        if middles and stop - start < fewest:
            break
        middles.append(median(scales[start:stop]))
        scales = scales[:start] + scales[stop:]
    return middles


def check_given(given_um_per_px: float, estimates: Sequence[Estimate]) -> None:
    """Refuse a scale that the red cells plainly contradict."""
    scales = [estimate.um_per_px for estimate in estimates if estimate.um_per_px]
    finer = sum(scale * _CONTRADICTION_RATIO < given_um_per_px for scale in scales)
    coarser = sum(scale > _CONTRADICTION_RATIO * given_um_per_px for scale in scales)
    # Granules taken for red cells make one picture's estimate up to eight times too coarse. Nothing makes it too fine.
    believed = len(scales) >= 3 or all(scale > 9 * given_um_per_px for scale in scales)
    if max(finer, coarser * believed) > 0.75 * len(scales):
        raise InputError(
            f"a scale of {given_um_per_px:g} µm/px cannot be right, for the red cells show about "
            f"{median(scales):.2g}; correct it, or leave it out"
        )


def settled(stated_um_per_px: float | None, red_cells_um_per_px: float | None) -> tuple[float | None, str]:
    """The scale to use, and whose word it is. A file keeps its stated scale through resizing and new objectives."""
    if not stated_um_per_px:
        return red_cells_um_per_px, "from the red cells"
    if not red_cells_um_per_px or agree(stated_um_per_px, red_cells_um_per_px):
        return stated_um_per_px, "stated in the file"
    return red_cells_um_per_px, f"from the red cells, which contradict the file's {stated_um_per_px:.3g}"


def one_scale(
    estimates: Sequence[Estimate], given_um_per_px: float | None, stated_um_per_px: float | None = None
) -> tuple[float | None, str]:
    """As `settled`, for samples of one video or slide, and with the user's word first."""
    if given_um_per_px:
        check_given(given_um_per_px, estimates)
        return given_um_per_px, GIVEN
    return settled(stated_um_per_px, Optics(estimates).commonest(estimates[0].shape) if estimates else None)
