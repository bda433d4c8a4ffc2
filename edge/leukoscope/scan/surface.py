"""Predicting the height of focus from the fields seen so far."""

import numpy as np

from leukoscope.vision.image import Floats

_NEAREST = 60
_SLOPE_UM_PER_MM = 40.0
_DOME_UM_PER_MM2 = 5.0
_TWIST_UM_PER_MM2 = 0.5
_RIPPLE_UM = 0.9
_RIPPLE_MM = 0.3


class FocusSurface:
    """Kriging: a tilted, domed trend through the nearest fields, and a ripple that fades with distance.

    The constants above say how large each is expected to be, so the fit is sound from the first field on.
    """

    def __init__(self) -> None:
        self._rows: list[tuple[float, float, float, float]] = []

    def __len__(self) -> int:
        return len(self._rows)

    def add(self, x_um: float, y_um: float, z_um: float, error_um: float) -> None:
        """Focus lay at this height, give or take the error."""
        self._rows.append((x_um, y_um, z_um, error_um))

    def predict(self, x_um: float, y_um: float) -> float:
        """The likeliest height of focus. There must be at least one field."""
        rows = np.array(self._rows)
        offsets_mm = (rows[:, :2] - (x_um, y_um)) / 1000
        nearest = np.argsort(np.hypot(*offsets_mm.T))[:_NEAREST]
        heights, errors = rows[nearest, 2], rows[nearest, 3]
        places = np.vstack([offsets_mm[nearest], (0, 0)]) - offsets_mm[nearest[0]]
        covariance = _covariance(places)
        weights = np.linalg.solve(covariance[:-1, :-1] + np.diag(errors**2), covariance[:-1, -1])
        return float(heights[0] + weights @ (heights - heights[0]))


def _covariance(places_mm: Floats) -> Floats:
    x, y = places_mm.T
    trend = np.column_stack(
        [
            np.full_like(x, 100),
            _SLOPE_UM_PER_MM * places_mm,
            _DOME_UM_PER_MM2 * (x**2 + y**2),
            _TWIST_UM_PER_MM2 * np.column_stack([x**2 - y**2, 2 * x * y]),
        ]
    )
    squared_mm2 = (x - x[:, None]) ** 2 + (y - y[:, None]) ** 2
    covariance: Floats = trend @ trend.T + _RIPPLE_UM**2 * np.exp(-squared_mm2 / (2 * _RIPPLE_MM**2))
    return covariance
