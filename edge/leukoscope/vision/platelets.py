"""Finding platelets, and the white cells that must not be taken for them."""

from collections.abc import Callable, Sequence
from typing import Literal, NamedTuple

import cv2
import numpy as np

from leukoscope.vision.absorbance import Absorbance
from leukoscope.vision.density import quantile
from leukoscope.vision.image import Floats, Image, as_mask
from leukoscope.vision.locate import Location

_LEAST_DYE = 0.08
_NEEDED_BY_GLASS = ((0.25, 0.45, 0.8), (0.26, 0.14, 0.085))
"""Shares of a spot's surroundings that are bare glass, and how far its dye must then stand out."""
_LEAST_MAGENTA = 0.25
_NOISE_MULTIPLE = 2.0
_LEAST_VIOLET = 0.15
"""Of its own density in green. Black dirt has less."""
_BLUR_UM = 0.35
_APART_UM = 2.2
_SPECK_UM, _SMALL_RADIUS_UM, _LARGE_RADIUS_UM, _SURROUND_UM = 0.6, 1.3, 2.1, 2.5
_RING = np.exp(2j * np.pi * np.arange(12) / 12)
_GRAIN_UM = 2.8
_LOBE_UM = 3.6
_LEAST_NUCLEUS_UM2 = 20.0
_LARGEST_PLATELET_UM2 = 45.0
_TOUCHING_UM = 4.4
_FEWEST_IN_A_CLUMP = 5


def basic_dye(density: Floats, red_cell: Floats) -> Floats:
    """How much violet each pixel holds. Neither haemoglobin nor grey dirt shows, as both absorb blue too."""
    blue_weight = float(np.clip((red_cell[1] + red_cell[2]) / 2 / max(red_cell[0], 1e-3), 1.0, 3.0))
    return cv2.transform(density, np.array([[-blue_weight, 0.5, 0.5]], np.float32))


Opinion = Literal["platelet", "cell", "neither"]


class Platelets(NamedTuple):
    """Places are n × 2, as x and y. The platelets that can be told apart in a clump are among them."""

    places: Floats
    clumps: Floats
    taken: Image
    """A mask of the white cells, the giant platelets and the tight clumps."""


def find_platelets(
    dye: Floats,
    stain: Absorbance,
    nuclei: Sequence[Location],
    opinion: Callable[[Location], Opinion],
    um_per_px: float,
) -> Platelets:
    """Of the things as large as a nucleus, a model's `opinion` is asked of those that their shape leaves in doubt."""
    spots = _spots(dye, stain, um_per_px)
    taken, own = np.zeros(dye.shape, np.uint8), _are_cut_lobes(spots, dye.shape, um_per_px)
    giants: list[tuple[int, int]] = []
    tight_clumps: list[tuple[int, int]] = []
    for nucleus in nuclei:
        x, y, radius = round(nucleus.x_px), round(nucleus.y_px), round(nucleus.radius_px)
        window = np.s_[max(y - radius, 0) : y + radius, max(x - radius, 0) : x + radius]
        level, outwards = quantile(dye[window], 0.95), np.hypot(*(spots - (x, y)).T) / radius
        stained = as_mask(dye[window] > 0.45 * level)
        area_um2 = min(nucleus.area_um2, cv2.countNonZero(stained) * um_per_px**2)
        if area_um2 < _LEAST_NUCLEUS_UM2 and (outwards < 1).any():
            continue
        solid = cv2.morphologyEx(stained, cv2.MORPH_OPEN, _disc(_LOBE_UM / um_per_px))
        giant = area_um2 < _LARGEST_PLATELET_UM2
        # A neutrophil has as many grains as a clump, but fewer round ones, or a lobe wider than a platelet.
        if (outwards < 1).sum() >= _FEWEST_IN_A_CLUMP and not solid.any() and opinion(nucleus) != "cell":
            tight_clumps.append((x, y))
        elif (giant or _is_grainy(stain.density[window], stained, um_per_px)) and opinion(
            nucleus
        ) == "platelet":
            (giants if giant else tight_clumps).append((x, y))
            radius = round(0.7 * radius)
            own |= outwards < 0.7
        else:
            # A pale spot at the rim is a platelet that touches the cell.
            own |= (outwards < 1) & ((outwards < 0.75) | (dye[spots[:, 1], spots[:, 0]] > 0.6 * level))
        cv2.circle(taken, (x, y), radius, (255,), cv2.FILLED)
    places = np.vstack([spots[~own], np.array(giants, np.intp).reshape(-1, 2)])
    loose = _clumps_among(places[taken[places[:, 1], places[:, 0]] == 0], um_per_px)
    return Platelets(places, np.vstack([loose, np.reshape(tight_clumps, (-1, 2))]), taken)


def _are_cut_lobes(spots: Floats, shape: tuple[int, ...], um_per_px: float) -> Floats:
    """A sliver of a white cell is not located, and shows as spots side by side at the frame's edge."""
    at_the_edge = np.minimum(spots, np.array(shape[::-1]) - spots).min(axis=1) * um_per_px < _LOBE_UM
    beside = (_apart_px(spots) * um_per_px < 2 * _LOBE_UM) & at_the_edge
    return np.asarray(at_the_edge & (beside.sum(axis=1) > 1))


def _is_grainy(density: Floats, stained: Image, um_per_px: float) -> bool:
    """Whether there are enough dark middles for a clump, each a platelet's width from the next."""
    smooth = cv2.GaussianBlur(density[..., 1], (0, 0), _BLUR_UM / um_per_px)
    middles = (smooth >= cv2.dilate(smooth, _disc(_GRAIN_UM / um_per_px))) & (stained > 0)
    return bool(middles.sum() >= _FEWEST_IN_A_CLUMP)


def _clumps_among(platelets: Floats, um_per_px: float) -> Floats:
    """The middle of each group of platelets that touch."""
    touching = _apart_px(platelets) * um_per_px < _TOUCHING_UM
    count, group = len(platelets), np.arange(len(platelets))
    while count and ((joined := np.where(touching, group, count).min(axis=1)) != group).any():
        group = joined
    large = np.flatnonzero(np.bincount(group) >= _FEWEST_IN_A_CLUMP)
    return np.array([platelets[group == each].mean(axis=0) for each in large], np.float32).reshape(-1, 2)


def _spots(dye: Floats, stain: Absorbance, um_per_px: float) -> Floats:
    """Round spots of dye. The lobes of nuclei pass too."""
    smooth = cv2.GaussianBlur(dye, (0, 0), _BLUR_UM / um_per_px)
    noise = 1.48 * quantile(np.abs(basic_dye(stain.bare[None], stain.red_cell)), 0.5)
    least = max(_LEAST_DYE, _NOISE_MULTIPLE * noise)
    side = round(_APART_UM / um_per_px) | 1
    peaks = (smooth >= cv2.dilate(smooth, np.ones((side, side), np.uint8))) & (smooth > least)
    rows, columns = np.divmod(np.flatnonzero(peaks), dye.shape[1])

    def ring(values: Floats, radius_um: float) -> Floats:
        y, x = (np.rint(radius_um / um_per_px * part).astype(int) for part in (_RING.imag, _RING.real))
        at = (rows[:, None] + y).clip(0, len(dye) - 1), (columns[:, None] + x).clip(0, dye.shape[1] - 1)
        return np.asarray(values[at])

    def across(values: Floats, radius_um: float) -> Floats:
        """The mean of two opposite sides, in the direction in which it is highest."""
        sides = ring(values, radius_um)
        return np.asarray((sides[:, :6] + sides[:, 6:]).max(axis=1) / 2)

    height, red_cell = smooth[rows, columns], float(stain.red_cell[1])
    greens, reds = stain.density[..., 1], stain.density[..., 2]
    _, green, red = (ring(stain.density, 0.3).mean(axis=1) + stain.density[rows, columns]).T / 2
    # Lenses give red cells a blue fringe. It is a line and no spot, and is no darker in red light than its sides.
    roundness = height - np.minimum(across(smooth, _SMALL_RADIUS_UM), across(smooth, _LARGE_RADIUS_UM))
    darker = red - np.median(ring(reds, _LARGE_RADIUS_UM), axis=1)
    on_glass = (ring(greens, _SURROUND_UM) < np.maximum(0.4 * red_cell, 0.25 * green)[:, None]).mean(axis=1)
    # The more red cell lies around a spot, and the darker the stain, the more a fringe or a glint can show.
    needed = np.interp(on_glass, *_NEEDED_BY_GLASS) * np.where(
        on_glass > 0.8, 1, np.clip(red_cell / 0.35, 1, 1.5)
    )
    blue = (roundness > needed) & (darker > 0.8 * np.minimum(needed, 0.15) + 0.03)
    # Where the stain is magenta, a platelet has little dye by this measure, but is dark and alone.
    magenta = (on_glass > 0.6) & (green - across(greens, _LARGE_RADIUS_UM) > _LEAST_MAGENTA)
    speck = ring(greens, _SPECK_UM).mean(axis=1) < 0.4 * green
    kept = (blue | magenta) & ~speck & (green > 0.3 * height) & (height > _LEAST_VIOLET * green)
    return _one_for_each(np.column_stack([columns, rows])[kept], height[kept], smooth, um_per_px)


def _one_for_each(places: Floats, height: Floats, smooth: Floats, um_per_px: float) -> Floats:
    """A large platelet has several peaks, with no valley between them."""
    first, second = np.nonzero(np.triu(_apart_px(places) * um_per_px < _TOUCHING_UM, 1))
    x, y = ((places[first] + places[second]) // 2).T
    joined = smooth[y, x] > 0.7 * np.minimum(height[first], height[second])
    lower = np.where(height[first] < height[second], first, second)
    return np.asarray(np.delete(places, lower[joined], axis=0))


def _apart_px(places: Floats) -> Floats:
    points = (places[:, 0] + 1j * places[:, 1]).astype(np.complex64)
    return np.asarray(np.abs(points[:, None] - points))


def _disc(width_px: float) -> Image:
    return cv2.getStructuringElement(cv2.MORPH_ELLIPSE, (round(width_px) | 1,) * 2)
