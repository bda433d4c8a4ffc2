"""Telling the lobes of one nucleus from the nuclei of touching cells."""

import math
from typing import NamedTuple

import cv2
import numpy as np

from leukoscope.vision.image import Floats, Image

_NECK_SHARE = 0.58
_WIDEST_LOBED_NUCLEUS_UM = 17.0
_WHOLE_NUCLEUS_RADIUS_UM = 3.2
_TWO_WHOLE_NUCLEI_UM = 14.0
_REACH_UM = 20.0
_SPECK_UM2 = 2.5
_WIDEST_CELL_UM = 27.0
_SLIVER_SHARE = 0.25
_SLIVER_REACH_UM = 4.0
_SLIVER_RADIUS_UM = 2.1


class _Piece(NamedTuple):
    points: Floats
    core: Floats
    core_radius: float


def separate_nuclei(mask: Image, um_per_px: float) -> list[Floats]:
    """Group a mask's pixels by cell, as arrays of x, y: split at every neck, then join what fits in one cell."""
    pieces = _split_at_necks(mask, um_per_px)
    owner = list(range(len(pieces)))
    cores = np.array([piece.core for piece in pieces]).reshape(-1, 2)
    bodies = cv2.connectedComponents(mask.astype(np.uint8))[1]
    body = [bodies[piece.core[1], piece.core[0]] for piece in pieces]
    # Lobes that hang together join first and specks last, or a platelet could make a nucleus too wide for a lobe.
    pairs = [
        (
            len(piece.points) * um_per_px**2 < _SPECK_UM2,
            body[index] != body[other],
            _width_px(piece, pieces[other]),
            index,
            other,
        )
        for index, piece in enumerate(pieces)
        for other in np.flatnonzero(
            np.hypot(*(cores[:index] - piece.core).T) < _REACH_UM / um_per_px
        ).tolist()
    ]
    for *_, first, second in sorted(pairs):
        first, second = _root(owner, first), _root(owner, second)
        if first != second and _one_cell(pieces[first], pieces[second], um_per_px):
            # Pieces come in order of thickness, so the earlier one's core stands for both.
            first, second = sorted((first, second))
            pieces[first] = pieces[first]._replace(
                points=np.vstack([pieces[first].points, pieces[second].points])
            )
            owner[second] = first
    return [piece.points for index, piece in enumerate(pieces) if owner[index] == index]


def _root(owner: list[int], index: int) -> int:
    while owner[index] != index:
        index = owner[index]
    return index


def _width_px(first: _Piece, second: _Piece) -> float:
    return 2 * cv2.minEnclosingCircle(np.vstack([first.points, second.points]))[1]


def _one_cell(first: _Piece, second: _Piece, um_per_px: float) -> bool:
    width_um = _width_px(first, second) * um_per_px
    small, large = sorted((first, second), key=lambda piece: len(piece.points))
    small_centre, small_radius = cv2.minEnclosingCircle(small.points)
    large_centre, large_radius = cv2.minEnclosingCircle(large.points)
    beyond_um = (math.dist(small_centre, large_centre) - max(small_radius, large_radius)) * um_per_px
    # Cells lie side by side, so a piece centred within another is part of it, as a pale nucleus is of its dark rim.
    # Granules and bits of that rim come off as slivers, which may lie a little further out.
    is_sliver = (
        len(small.points) < _SLIVER_SHARE * len(large.points)
        and small.core_radius * um_per_px < _SLIVER_RADIUS_UM
    )
    if beyond_um < (_SLIVER_REACH_UM if is_sliver else 0):
        return width_um <= _WIDEST_CELL_UM
    thinner_um = min(first.core_radius, second.core_radius) * um_per_px
    both_whole = thinner_um >= _WHOLE_NUCLEUS_RADIUS_UM and width_um >= _TWO_WHOLE_NUCLEI_UM
    return not both_whole and width_um <= _WIDEST_LOBED_NUCLEUS_UM


def _split_at_necks(mask: Image, um_per_px: float) -> list[_Piece]:
    """One piece for each peak of the distance transform that a neck parts from every higher one."""
    padded = np.pad(mask.astype(np.uint8), 1)
    outlines, family = cv2.findContours(padded, cv2.RETR_CCOMP, cv2.CHAIN_APPROX_SIMPLE)
    # Nucleoli and gaps in the chromatin would look like necks.
    specks = [
        outline
        for index, outline in enumerate(outlines)
        if family[0, index, 3] >= 0 and cv2.contourArea(outline) * um_per_px**2 < 60
    ]
    cv2.drawContours(padded, specks, -1, (1,), cv2.FILLED)
    depth = cv2.distanceTransform(padded, cv2.DIST_L2, cv2.DIST_MASK_5)[1:-1, 1:-1]
    peaks = np.argwhere((depth >= cv2.dilate(depth, np.ones((5, 5), np.uint8))) & (depth > 0))
    peaks = peaks[np.argsort(-depth[tuple(peaks.T)], kind="stable")]
    reach_px = round(_REACH_UM / um_per_px)
    steps = np.linspace(0, 1, reach_px)[:, None, None]
    nearest, owner = np.full(depth.shape, np.inf), np.zeros(depth.shape, int)
    cores = peaks[:0]
    for peak in peaks:
        near = cores[np.abs(cores - peak).max(axis=1, initial=0) < reach_px]
        paths = np.rint(peak + steps * (near - peak)).astype(int)
        radius = depth[tuple(peak)]
        if (depth[paths[..., 0], paths[..., 1]].min(axis=0) > _NECK_SHARE * radius).any():
            continue
        cores = np.vstack([cores, peak])
        low, high = np.maximum(peak - reach_px, 0), np.minimum(peak + reach_px, depth.shape)
        box = np.s_[low[0] : high[0], low[1] : high[1]]
        rows, columns = np.ogrid[box]
        distance = np.hypot(rows - peak[0], columns - peak[1]) - radius
        owner[box][distance < nearest[box]] = len(cores)
        np.minimum(nearest[box], distance, out=nearest[box])
    rows, columns = np.nonzero(depth)
    points, owners = np.column_stack([columns, rows]).astype(np.float32), owner[rows, columns]
    return [
        _Piece(points[owners == number], core[::-1], float(depth[tuple(core)]))
        for number, core in enumerate(cores, 1)
        if (owners == number).any()
    ]
