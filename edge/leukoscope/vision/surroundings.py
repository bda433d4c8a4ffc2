"""Whether two pictures show the same cell, told from the red cells around it.

No two places on a smear have the same red cells around them, while two white cells can look much alike.
"""

import math
from collections.abc import Sequence
from typing import NamedTuple

import cv2
import numpy as np

from leukoscope.vision.coverage import THUMBNAIL_UM_PER_PX
from leukoscope.vision.density import glass, lit_area, log_level
from leukoscope.vision.image import Floats, Image
from leukoscope.vision.locate import Location
from leukoscope.vision.patch import resize
from leukoscope.vision.registration import is_match, pattern

UNSEEN = -128
"""Stands in a pattern for whatever lies beyond the frame or the eyepiece's circle."""
SHIFT_PX = 4
"""How far apart, in a coarse pattern, two pictures may put the centre of a nucleus. Either may show only part of it."""

_BINNING = 3
_FINE_UM_PER_PX = THUMBNAIL_UM_PER_PX / _BINNING
_COARSE_REACH_PX, _NEAR_REACH_PX, _FINE_REACH_PX, _BODY_REACH_PX = 32, 18, 48, 24
_GLASS_REACH_PX = 15
_RIM_UM = 4.0
_SLIVER_UM = 1.5
_SEAM_REACH_PX, _SEAM_DEPTH_PX = 75, 14
_WORTH_A_CLOSER_LOOK = 0.33
_LEAST_LIKENESS = 0.6


class Seam(NamedTuple):
    """The lines of pixels along an edge that cuts a cell, from the outermost inwards, with the cell in their middle."""

    side: int
    """0 to 3 for left, right, top and bottom, so that `side ^ 1` faces it."""
    lines: Image
    cuts_nucleus: bool


class Surroundings(NamedTuple):
    """Patterns centred on one nucleus."""

    coarse: Image
    """At the scale by which scans register. It outlasts a change of focus."""
    fine: Image
    """It holds enough evidence even where two pictures share only a strip."""
    body: Image
    """The cell itself, which the other patterns blank out."""
    seams: tuple[Seam, ...]
    centre_um: complex
    """Its place in the picture, as x + iy."""
    nucleus_radius_um: float
    room_um: float
    """From its centre to the edge of the view."""
    cut: bool


class _Picture(NamedTuple):
    whole_green: Image
    green: Image
    """At the fine scale, as is the mask of the field of view."""
    lit: Image


def surroundings(image: Image, um_per_px: float, locations: Sequence[Location]) -> list[Surroundings]:
    """Those of each location in a picture."""
    if not locations:
        return []
    size_px = np.array(image.shape[1::-1])
    small = resize(image, *np.maximum(np.rint(size_px * um_per_px / _FINE_UM_PER_PX), 1).astype(int).tolist())
    blue, green, red = cv2.split(small)
    lit = lit_area(cv2.max(blue, red), round(_RIM_UM / _FINE_UM_PER_PX))
    zoom = np.array(green.shape[::-1]) / size_px
    picture = _Picture(image[..., 1], green, lit)
    return [_around(at, zoom * (at.x_px, at.y_px) - 0.5, picture, um_per_px) for at in locations]


def _around(location: Location, centre: Floats, picture: _Picture, um_per_px: float) -> Surroundings:
    _, green, lit = picture
    side = _BINNING * (2 * _COARSE_REACH_PX + 1)
    window, seen = _window(green, lit, centre, (side, side))
    binned = cv2.resize(window, None, fx=1 / _BINNING, fy=1 / _BINNING, interpolation=cv2.INTER_AREA)
    bare = glass(binned, _GLASS_REACH_PX).astype(np.float32) + 1
    fine = middle(window, _FINE_REACH_PX) / middle(cv2.resize(bare, (side, side)), _FINE_REACH_PX)
    density = log_level(middle(window, _BODY_REACH_PX))
    body = cv2.GaussianBlur(density, (0, 0), 1.0) - cv2.GaussianBlur(density, (0, 0), 3.0)
    room_um = float(_radii_px(side // 2)[~seen].min(initial=side)) * _FINE_UM_PER_PX
    chromatin = location.chromatin_um / _FINE_UM_PER_PX
    radius_um = location.radius_px * um_per_px
    gaps = np.column_stack([chromatin.min(axis=0), green.shape[::-1] - chromatin.max(axis=0)]).ravel()
    rooms = np.column_stack([centre, green.shape[::-1] - centre]).ravel()
    return Surroundings(
        _where_seen(pattern(binned / bare), seen[1::_BINNING, 1::_BINNING]),
        _where_seen(pattern(fine), middle(seen, _FINE_REACH_PX)),
        _where_seen(body * (127 / max(np.abs(body).max(), 0.01)), middle(seen, _BODY_REACH_PX)),
        tuple(
            Seam(edge, _seam_lines(picture, centre, edge), bool(gaps[edge] < 2))
            for edge in np.flatnonzero(rooms * _FINE_UM_PER_PX < radius_um).tolist()
        ),
        complex(location.x_px, location.y_px) * um_per_px,
        float(np.hypot(*(chromatin - chromatin.mean(axis=0)).T).max()) * _FINE_UM_PER_PX,
        room_um,
        room_um < radius_um,
    )


def _seam_lines(picture: _Picture, centre: Floats, side: int) -> Image:
    def from_the_edge(image: Image) -> Image:
        across = image.T if side < 2 else image
        return (across[::-1] if side % 2 else across)[:_SEAM_DEPTH_PX].copy()

    along, length = centre[1 if side < 2 else 0], 2 * (2 * _SEAM_REACH_PX + 1)
    place = np.array([along, (_SEAM_DEPTH_PX - 1) / 2])
    whole, green, lit = map(from_the_edge, picture)
    # Tiles that only abut agree in their very last pixels, and hardly deeper.
    green[0] = cv2.resize(whole[:1], (green.shape[1], 1), interpolation=cv2.INTER_AREA)
    band, seen = _window(green, lit, place, (length, _SEAM_DEPTH_PX))
    band = cv2.GaussianBlur(band, (7, 1), 1.2)
    levels = (band[:, ::2] + band[:, 1::2].astype(np.float32)) / 2
    clipped = np.maximum(levels / max(float(levels.max()), 1), 0.5)
    detail = clipped - cv2.GaussianBlur(clipped, (21, 1), 4.0)
    return _where_seen(detail * (127 / max(np.abs(detail).max(), 0.01)), seen[:, ::2] & seen[:, 1::2])


def _window(green: Image, lit: Image, centre: Floats, size: tuple[int, int]) -> tuple[Image, Image]:
    """The pixels around a point, and which of them are in view."""
    shift = np.column_stack([np.eye(2), (np.array(size) - 1) / 2 - centre])
    seen = cv2.warpAffine(lit, shift, size, flags=cv2.INTER_NEAREST) > 0
    return cv2.warpAffine(green, shift, size, borderMode=cv2.BORDER_REPLICATE), seen


def _where_seen(levels: Floats, seen: Image) -> Image:
    return np.where(seen, levels, UNSEEN).astype(np.int8)


def _radii_px(reach_px: int) -> Floats:
    axis = np.arange(-reach_px, reach_px + 1, dtype=np.float32) ** 2
    radii: Floats = np.sqrt(axis + axis[:, None])
    return radii


def middle(window: Image, reach_px: int) -> Image:
    """The part of a square window that lies within reach of its centre."""
    margin = len(window) // 2 - reach_px
    return window[margin : len(window) - margin, margin : len(window) - margin]


def levels(window: Image) -> Floats:
    """A pattern as numbers to correlate, with zero for what is unseen."""
    return np.asarray(window * (window != UNSEEN), np.float32)


def turned(view: Surroundings, degrees: float, zoom: float) -> Surroundings:
    """As a camera would have shown them that was held at another angle and distance."""

    def turn(window: Image) -> Image:
        matrix = cv2.getRotationMatrix2D((len(window) // 2,) * 2, degrees, zoom)
        seen = cv2.warpAffine((window != UNSEEN).astype(np.float32), matrix, window.shape) > 0.9
        return _where_seen(cv2.warpAffine(levels(window), matrix, window.shape), seen)

    return view._replace(coarse=turn(view.coarse), fine=turn(view.fine), body=turn(view.body))


def is_same_cell(first: Surroundings, second: Surroundings, shift_px: tuple[int, int]) -> bool:
    """Given where, roughly, the second's centre lies in the first's coarse pattern."""
    wide = _shared(first.coarse, second.coarse, shift_px)
    # A slight difference of angle or scale spoils the match far from the centre first.
    near = middle(wide[0], _NEAR_REACH_PX), middle(wide[1], _NEAR_REACH_PX)
    if max(_correlation(*wide), _correlation(*near)) < _WORTH_A_CLOSER_LOOK:
        return False
    fine_shift = _refined(first, second, shift_px)
    # A sliver's centre lies within the whole nucleus, but the centres of two slivers need not lie in each other.
    radii_um = first.nucleus_radius_um, second.nucleus_radius_um
    reach_um = (
        sum(radii_um) if first.cut and second.cut else max(radii_um) + _SLIVER_UM * (first.cut or second.cut)
    )
    if math.hypot(*fine_shift) * _FINE_UM_PER_PX > reach_um:
        return False
    if not (is_match(*wide) or is_match(*near) or is_match(*_shared(first.fine, second.fine, fine_shift))):
        return False
    nucleus = _radii_px(_BODY_REACH_PX) * _FINE_UM_PER_PX < second.nucleus_radius_um + 1
    bodies = _shared(first.body, second.body, fine_shift)
    return _correlation(bodies[0] * nucleus, bodies[1] * nucleus) >= _LEAST_LIKENESS


def _refined(first: Surroundings, second: Surroundings, shift_px: tuple[int, int]) -> tuple[int, int]:
    """The shift in fine pixels."""
    x, y = (_BINNING * step for step in shift_px)
    reach_px = 2 * _NEAR_REACH_PX
    searched = middle(levels(_moved(first.fine, (x, y))), reach_px + _BINNING)
    sums = cv2.matchTemplate(searched, middle(levels(second.fine), reach_px), cv2.TM_CCORR)
    column, row = cv2.minMaxLoc(sums)[3]
    return x + column - _BINNING, y + row - _BINNING


def _moved(window: Image, shift_px: tuple[int, int]) -> Image:
    """The window with that point for its centre."""
    (x, y), side = shift_px, len(window)
    moved = np.full_like(window, UNSEEN)
    moved[max(-y, 0) : side - max(y, 0), max(-x, 0) : side - max(x, 0)] = window[
        max(y, 0) : side + min(y, 0), max(x, 0) : side + min(x, 0)
    ]
    return moved


def _shared(first: Image, second: Image, shift_px: tuple[int, int]) -> tuple[Floats, Floats]:
    """What both show, about the second's centre."""
    first = _moved(first, shift_px)
    both = ((first != UNSEEN) & (second != UNSEEN)).astype(np.float32)
    return first * both, second * both


def _correlation(first: Floats, second: Floats) -> float:
    return float((first * second).sum() / max(np.sqrt((first**2).sum() * (second**2).sum()), 1))
