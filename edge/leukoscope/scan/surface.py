"""Predicting the height of focus, from field to field and within a field."""

from typing import NamedTuple

import numpy as np

from leukoscope.vision.image import Floats

_NEAREST = 100
_SLOPE_UM_PER_MM = 40.0
_DOME_UM_PER_MM2 = 5.0
_TWIST_UM_PER_MM2 = 0.5
_RIPPLE_UM = 0.9
_RIPPLE_MM = 0.25
_FRAME_TILT_UM_PER_MM = 5.0
_FRAME_BOWL_UM_PER_MM2 = 15.0
_Z_REPEATS_UM = 0.15
_CENTRE = np.zeros((1, 2))


class Heights(NamedTuple):
    """What is believed of the height of focus at some places: a normal distribution."""

    mean_um: Floats
    covariance_um2: Floats

    @property
    def error_um(self) -> Floats:
        """The standard deviation at each place."""
        error: Floats = np.sqrt(np.maximum(self.covariance_um2.diagonal(), 0))
        return error


class FocusSurface:
    """Kriging. The stage adds a tilted dome, the slide a ripple, and the optics a tilt and a bowl to every frame.

    The constants above say how large each is expected to be, so the fit is sound from the first field on. A place
    is where the stage stands, and an offset from the frame's centre; both are along the stage's axes.
    """

    def __init__(self) -> None:
        self._places_mm = np.empty((0, 4))
        self._heights_um, self._errors_um = np.empty(0), np.empty(0)

    def __len__(self) -> int:
        return len(self._heights_um)

    def add(
        self,
        x_um: float,
        y_um: float,
        z_um: Floats | float,
        error_um: Floats | float,
        offsets_um: Floats = _CENTRE,
    ) -> None:
        """Focus lay at these heights, give or take the errors."""
        self._places_mm = np.vstack([self._places_mm, _places_mm(x_um, y_um, offsets_um)])
        self._heights_um = np.append(self._heights_um, z_um)
        self._errors_um = np.append(self._errors_um, np.broadcast_to(error_um, len(offsets_um)))

    def lift(self, by_um: float) -> None:
        """Z has slipped, so all that was learnt now lies this much higher."""
        self._heights_um = self._heights_um + by_um

    def predict(self, x_um: float, y_um: float) -> float:
        """The likeliest height of focus at a frame's centre. There must be at least one field."""
        return float(self.across(x_um, y_um, _CENTRE).mean_um[0])

    def across(self, x_um: float, y_um: float, offsets_um: Floats) -> Heights:
        """The heights within a frame. There must be at least one field."""
        wanted = _places_mm(x_um, y_um, offsets_um)
        nearest = np.argsort(np.hypot(*(self._places_mm - wanted[0])[:, :2].T))[:_NEAREST]
        heights, known = self._heights_um[nearest], len(nearest)
        places = np.vstack([self._places_mm[nearest], wanted])
        covariance = _covariance(places - places[0] * (1, 1, 0, 0))
        shared = covariance[:known, known:]
        weights = np.linalg.solve(
            covariance[:known, :known] + np.diag(self._errors_um[nearest] ** 2), shared
        ).T
        return Heights(
            heights[0] + weights @ (heights - heights[0]), covariance[known:, known:] - weights @ shared
        )


def _places_mm(x_um: float, y_um: float, offsets_um: Floats) -> Floats:
    places: Floats = np.column_stack([np.tile((x_um, y_um), (len(offsets_um), 1)), offsets_um]) / 1000
    return places


def _covariance(places_mm: Floats) -> Floats:
    x, y, right, down = places_mm.T
    trend = np.column_stack(
        [
            np.full_like(x, 100),
            _SLOPE_UM_PER_MM * places_mm[:, :2],
            _DOME_UM_PER_MM2 * (x**2 + y**2),
            _TWIST_UM_PER_MM2 * np.column_stack([x**2 - y**2, 2 * x * y]),
            _FRAME_TILT_UM_PER_MM * places_mm[:, 2:],
            _FRAME_BOWL_UM_PER_MM2 * (right**2 + down**2),
        ]
    )
    apart_mm2 = sum((along - along[:, None]) ** 2 for along in (x + right, y + down))
    ripple = _RIPPLE_UM**2 * np.exp(-apart_mm2 / (2 * _RIPPLE_MM**2))
    same_field = (x == x[:, None]) & (y == y[:, None])
    covariance: Floats = trend @ trend.T + ripple + _Z_REPEATS_UM**2 * same_field
    return covariance
