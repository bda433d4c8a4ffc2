"""Sorting the nuclei of many pictures, given in any order, by the cell that each belongs to.

A matrix product ranks all earlier sightings against a new one, and only the likeliest few are then compared in
earnest. The product grows with the sightings, but stays small beside the cost of decoding a picture.
"""

import cmath
import math
from collections.abc import Iterator

import cv2
import numpy as np
from numpy.lib.stride_tricks import sliding_window_view

from leukoscope.vision.image import Floats, Image
from leukoscope.vision.surroundings import (
    SHIFT_PX,
    UNSEEN,
    Seam,
    Surroundings,
    is_same_cell,
    levels,
    middle,
    turned,
)

Turn = tuple[float, float]
"""An angle in degrees, and a zoom."""

_UNTURNED = (0.0, 1.0)
_FOLLOWED_UM = 15.0
_REACH_PX = 11
_LEAST_AREA_PX = 40
_STRIP_PX = 240
_CANDIDATES, _STRIP_CANDIDATES = 3, 8
_TURNED_CANDIDATES = 2
_ANGLES, _HARMONICS = 128, 16
_ZOOM_STEP, _ZOOM_STEPS = 1.035, 5
_RADII_PX = 4.0 * _ZOOM_STEP ** np.arange(44)
_RINGS = (_RADII_PX[:, None] * np.exp(2j * np.pi * np.arange(_ANGLES) / _ANGLES)).astype(np.complex64)
_LEAST_TURNED_CORRELATION = 0.35
_SEAM_SHIFT_PX = 6
_SEAM_PX_PER_FACT = 3
# In standard deviations of chance. A count tries millions of alignments, and must be fooled by none.
_LEAST_SEAM_EVIDENCE = 7.5
_CLOSEST_LINES = 0.97


class SameCells:
    """Numbers each sighting from zero, and knows which are of one cell."""

    def __init__(self) -> None:
        self._views: list[Surroundings] = []
        self._pictures: list[range] = []
        self._earlier: list[int] = []
        self._patterns, self._seen, self._signatures = _Rows(), _Rows(), _Rows()
        self._seams: list[tuple[list[tuple[int, Seam]], _Rows]] = [([], _Rows()) for _ in range(4)]

    def add_picture(self, views: list[Surroundings]) -> range:
        """Take in one picture's sightings, and return their numbers."""
        numbers = range(len(self._views), len(self._views) + len(views))
        self._earlier += numbers
        spectra = [_ring_spectra(view) for view in views]
        links: dict[range, tuple[int, int, Turn]] = {}
        for number, view, spectrum in zip(numbers, views, spectra, strict=True):
            for other, turn in self._recognise(number, view, spectrum) if self._views else ():
                self._join(number, other)
                links[self._pictures[other]] = number, other, turn
        for link in links.values():
            self._follow(dict(zip(numbers, views, strict=True)), *link)
        for number, view, spectrum in zip(numbers, views, spectra, strict=True):
            self._views.append(view)
            self._pictures.append(numbers)
            self._patterns.append(levels(middle(view.coarse, _REACH_PX)))
            self._seen.append(_seen(view))
            self._signatures.append(_signature(spectrum))
            for seam in view.seams:
                self._seams[seam.side][0].append((number, seam))
                self._seams[seam.side][1].append(seam.lines[0, _SEAM_SHIFT_PX:-_SEAM_SHIFT_PX])
        return numbers

    def cell(self, sighting: int) -> int:
        """The number of the first sighting of the same cell."""
        while self._earlier[sighting] != sighting:
            self._earlier[sighting] = sighting = self._earlier[self._earlier[sighting]]
        return sighting

    def _join(self, sighting: int, other: int) -> None:
        first, second = sorted((self.cell(sighting), self.cell(other)))
        self._earlier[second] = first

    def _recognise(self, number: int, view: Surroundings, spectrum: Floats) -> Iterator[tuple[int, Turn]]:
        """Earlier sightings of the cell. A whole one may join several parts that had nothing in common."""
        sums = self._patterns.all @ _shifted(view).T
        shared_px = 4 * self._seen.all @ _seen(view).ravel()
        scores = sums.max(axis=1) / np.sqrt(shared_px + _LEAST_AREA_PX)
        # A strip holds little evidence, and would be crowded out by chance likenesses between whole windows.
        narrow = shared_px < _STRIP_PX
        for among, most in ((~narrow, _CANDIDATES), (narrow, _STRIP_CANDIDATES)):
            for other in self._likeliest(number, scores * among, most):
                if is_same_cell(view, self._views[other], _best_shift(sums[other])):
                    yield other, _UNTURNED
        for other in self._likeliest(number, self._signatures.all @ _signature(spectrum), _TURNED_CANDIDATES):
            turn = _turn(spectrum, _ring_spectra(self._views[other]))
            if turn and is_same_cell(turned(view, *turn), self._views[other], (0, 0)):
                yield other, turn
        for seam in view.seams:
            yield from ((other, _UNTURNED) for other in self._across(seam))

    def _follow(self, ours: dict[int, Surroundings], anchor: int, other: int, turn: Turn) -> None:
        """Two pictures that share one cell may share others, too cut or too turned to have been ranked."""
        degrees, zoom = turn
        to_theirs = cmath.rect(zoom, -math.radians(degrees))
        theirs = self._pictures[other]
        centres_um = np.array([self._views[each].centre_um for each in theirs]) - self._views[other].centre_um
        for number, view in ours.items():
            apart_um = np.abs(centres_um - to_theirs * (view.centre_um - ours[anchor].centre_um))
            nearest = theirs[apart_um.argmin()]
            if apart_um.min() < _FOLLOWED_UM and self.cell(nearest) != self.cell(number):
                view = turned(view, *turn)
                shift_px = _best_shift(_shifted(view) @ self._patterns.all[nearest])
                if is_same_cell(view, self._views[nearest], shift_px):
                    self._join(number, nearest)

    def _likeliest(self, number: int, scores: Floats, most: int) -> Iterator[int]:
        """The best sighting of each of the likeliest cells that this one is not yet known to be."""
        tried: set[int] = set()
        for other in np.argsort(-scores):
            if len(tried) == most or scores[other] <= 0:
                return
            if (cell := self.cell(other)) not in tried:
                tried.add(cell)
                if cell != self.cell(number):
                    yield int(other)

    def _across(self, seam: Seam) -> Iterator[int]:
        """The other parts of a cell, in pictures that touch this one and share next to nothing with it."""
        facing, outermost = self._seams[seam.side ^ 1]
        if not facing:
            return
        ours = sliding_window_view(seam.lines, outermost.all.shape[1], axis=1).reshape(
            -1, outermost.all.shape[1]
        )
        our_seen, their_seen = (
            (ours.T != UNSEEN).astype(np.float32),
            (outermost.all != UNSEEN).astype(np.float32),
        )
        ours, theirs = levels(ours.T), levels(outermost.all)
        correlation = theirs @ ours / np.sqrt((theirs**2 @ our_seen) * (their_seen @ ours**2) + 1)
        # Bare glass agrees with bare glass, so the length is that which shows detail.
        facts = (np.abs(theirs) > 8).astype(np.float32) @ our_seen / _SEAM_PX_PER_FACT
        evidence = np.arctanh(correlation.clip(0, _CLOSEST_LINES)) * np.sqrt(facts)
        for index in np.flatnonzero(evidence.max(axis=1) >= _LEAST_SEAM_EVIDENCE).tolist():
            other, its_seam = facing[index]
            if seam.cuts_nucleus or its_seam.cuts_nucleus:
                yield other


class _Rows:
    """A matrix that grows by a row at a time without being copied each time."""

    def __init__(self) -> None:
        self._room: Floats = np.empty((0, 0), np.float32)
        self.all = self._room

    def append(self, values: Floats) -> None:
        count = len(self.all)
        if count == len(self._room):
            self._room = np.resize(self._room, (2 * count + 16, values.size))
        self._room[count] = values.ravel()
        self.all = self._room[: count + 1]


def _shifted(view: Surroundings) -> Floats:
    """A row for each shift of the pattern."""
    searched = levels(middle(view.coarse, _REACH_PX + SHIFT_PX))
    return sliding_window_view(searched, (2 * _REACH_PX + 1,) * 2).reshape((2 * SHIFT_PX + 1) ** 2, -1)


def _best_shift(sums: Floats) -> tuple[int, int]:
    row, column = divmod(int(sums.argmax()), 2 * SHIFT_PX + 1)
    return column - SHIFT_PX, row - SHIFT_PX


def _seen(view: Surroundings) -> Image:
    """What is in view, at every second pixel each way."""
    return np.asarray(middle(view.coarse, _REACH_PX)[::2, ::2] != UNSEEN, np.float32)


def _ring_spectra(view: Surroundings) -> Floats:
    """The harmonics of rings around the nucleus. Turning the camera changes only their phases."""
    centre = len(view.coarse) // 2
    rings = cv2.remap(levels(view.coarse), _RINGS.real + centre, _RINGS.imag + centre, cv2.INTER_LINEAR)
    spectra: Floats = np.fft.rfft(rings)[:, 1 : 2 * _HARMONICS + 1]
    return spectra / max(float(np.linalg.norm(spectra)), 1)


def _signature(spectra: Floats) -> Floats:
    """A unit vector that stays the same at any angle: each ring's harmonics, against those of a ring further out."""
    rings = spectra[::4, :_HARMONICS]
    relative = np.concatenate([rings[:-2] * rings[2:].conj(), rings[:-4] * rings[4:].conj()]).ravel()
    relative /= np.sqrt(np.abs(relative)) + 1e-9
    signature = np.concatenate([relative.real, relative.imag]).astype(np.float32)
    return signature / max(float(np.linalg.norm(signature)), 1e-9)


def _turn(ours: Floats, theirs: Floats) -> Turn | None:
    """The turn that best takes our rings to theirs, if any does so at all well."""
    inner = theirs[_ZOOM_STEPS:-_ZOOM_STEPS]
    products = (sliding_window_view(ours, len(inner), axis=0) * inner.T.conj()).sum(axis=2)
    correlations = np.fft.irfft(np.pad(products, ((0, 0), (1, 0))), 360) * 180
    step, degrees = np.unravel_index(correlations.argmax(), correlations.shape)
    if correlations[step, degrees] < _LEAST_TURNED_CORRELATION:
        return None
    return float(degrees), float(_ZOOM_STEP ** (_ZOOM_STEPS - int(step)))
