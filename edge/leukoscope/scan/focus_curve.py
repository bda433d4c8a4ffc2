"""How this smear's texture changes with defocus, learnt from one sweep, and what that says of later frames."""

from collections.abc import Mapping, Sequence

import numpy as np

from leukoscope.scan.frames import Shot
from leukoscope.scan.surface import Heights
from leukoscope.vision.image import Floats
from leukoscope.vision.sharpness import Texture

# Lengths are in depths of field.
_OFFSETS = np.linspace(-3, 3, 61)
_TRIAL_STEP = 0.1
_TRIAL_HEIGHTS = _TRIAL_STEP * np.arange(-50, 51)
_MOST_RELIEF = 2.0
KNOCK = 2.0
"""How far a knock to the stand or a missed step may throw Z."""

_HALF_TILE_UM = 25.0
_FAINTEST_DETAIL = 2e-4
_BARE_SHARE = 0.15
# How far each of a tile's two looks strays from the curve: for its cells being other ones, and from frame to frame.
_CELLS_ERROR = np.array([0.25, 0.2])
_FRAME_ERROR = np.array([0.15, 0.06])
_INDEPENDENT_TILES = 4  # a field's cells resemble each other, so more tiles than this add no certainty
_WORST_MISFIT = 6.0
_KNOCK_LOG_ODDS = 1.0


def peak_um(heights_um: Floats, values: Floats) -> float:
    """Where a curve through the highest value and two on each side peaks. A parabola would miss a skewed top."""
    best = int(values.argmax())
    around = slice(max(best - 2, 0), best + 3)
    offsets_um = heights_um[around] - heights_um[best]
    curve = np.polyfit(offsets_um, values[around], len(offsets_um) - 1)
    between_um = np.linspace(heights_um[max(best - 1, 0)], heights_um[min(best + 1, len(values) - 1)], 101)
    return float(between_um[np.polyval(curve, between_um - heights_um[best]).argmax()])


class FocusCurve:
    """On a dry smear one frame tells on which side of focus a tile lies; on a mounted one, mostly how far."""

    def __init__(self, sweep: Mapping[float, Texture], focus_um: float, depth_um: float) -> None:
        """The sweep is of one field at evenly spaced, rising heights, around the focus of its middle."""
        self._depth_um = depth_um
        heights_um = np.array(list(sweep))
        bodies = sweep[heights_um[np.abs(heights_um - focus_um).argmin()]].bodies.ravel()
        self._bare = _BARE_SHARE * float(np.percentile(bodies, 75))
        self.seen = bodies > self._bare
        """Which tiles of the sweep held cells."""
        near = np.abs(heights_um - focus_um) <= _MOST_RELIEF * depth_um
        clarity = np.array([texture.clarity.ravel()[self.seen] for texture in sweep.values()])
        self.heights_um = np.array([peak_um(heights_um[near], tile) for tile in clarity[near].T])
        """The focus of each of those."""
        looks = np.array([_looks(texture)[self.seen] for texture in sweep.values()])
        curves = [
            [np.interp(own_um + _OFFSETS * depth_um, heights_um, look) for look in tile]
            for own_um, tile in zip(self.heights_um, looks.transpose(1, 2, 0), strict=True)
        ]
        self._curves = np.median(curves, axis=0)

    def refine(self, expected: Heights, shots: Sequence[Shot]) -> Heights | None:
        """The heights, the tiles' first, given frames of their field. None if those fit no likely heights."""
        tiles = np.flatnonzero(np.max([shot.texture.bodies.ravel() for shot in shots], axis=0) > self._bare)
        if not len(tiles):
            return None
        trials_um = shots[0].z_um + _TRIAL_HEIGHTS * self._depth_um
        misfits = self._misfits(shots, tiles, trials_um)
        # Heavy tails, or one tile with a granular cell or a speck of dirt would outvote the rest.
        log_odds = -4 * np.log1p(misfits / 8) * min(_INDEPENDENT_TILES / len(tiles), 1)
        knocked = Heights(expected.mean_um, expected.covariance_um2 + (KNOCK * self._depth_um) ** 2)
        (found, evidence), (found_knocked, evidence_knocked) = (
            _weigh(belief, tiles, trials_um, log_odds) for belief in (expected, knocked)
        )
        if evidence_knocked > evidence + _KNOCK_LOG_ODDS:
            found = found_knocked
        slack_um = found.error_um[tiles, None] + _TRIAL_STEP * self._depth_um
        likely = np.abs(trials_um - found.mean_um[tiles, None]) <= slack_um
        misfit = np.median(np.where(likely, misfits, np.inf).min(axis=1))
        return found if misfit <= _WORST_MISFIT * len(shots) else None

    def soft_tiles(self, shot: Shot) -> Floats:
        """Which tiles hold cells, but less detail than anywhere within the depth of field."""
        least = self._curves[0][np.abs(_OFFSETS) <= 1].min() - _CELLS_ERROR[0]
        soft: Floats = (_looks(shot.texture)[:, 0] < least) & (shot.texture.bodies.ravel() > self._bare)
        return soft

    def _misfits(self, shots: Sequence[Shot], tiles: Floats, trials_um: Floats) -> Floats:
        """Squared errors, by tile and trial height: of what the frames share, and of how they differ."""
        taken_um = np.array([shot.plane.at(shot.tiles_um[tiles], _HALF_TILE_UM) for shot in shots])
        shown = ~np.isnan(taken_um)[..., None, None]
        offsets = (np.nan_to_num(taken_um)[..., None] - trials_um) / self._depth_um
        expected = np.stack([np.interp(offsets, _OFFSETS, curve) for curve in self._curves], axis=-1)
        errors = np.array([_looks(shot.texture)[tiles] for shot in shots])[:, :, None] - expected
        shared = (errors * shown).sum(axis=0) / shown.sum(axis=0)
        misfits: Floats = ((shared / _CELLS_ERROR) ** 2).sum(axis=-1)
        misfits += ((shown * (errors - shared) / _FRAME_ERROR) ** 2).sum(axis=(0, 3))
        return misfits


def _weigh(belief: Heights, tiles: Floats, trials_um: Floats, log_odds: Floats) -> tuple[Heights, float]:
    """Update a belief by each tile's odds in turn. Also gives the logarithm of how well it foresaw them."""
    mean, covariance, evidence = belief.mean_um.copy(), belief.covariance_um2.copy(), 0.0
    least_um2 = (trials_um[1] - trials_um[0]) ** 2 / 4
    for tile, odds in zip(tiles, log_odds, strict=True):
        variance = max(covariance[tile, tile], least_um2)
        logs = odds - (trials_um - mean[tile]) ** 2 / (2 * variance)
        weights = np.exp(logs - logs.max())
        evidence += logs.max() + np.log(weights.sum() / np.sqrt(variance))
        weights /= weights.sum()
        height_um = weights @ trials_um
        new_variance = max(weights @ (trials_um - height_um) ** 2, least_um2)
        gain = covariance[tile] / variance
        mean += gain * (height_um - mean[tile])
        covariance += np.outer(gain, gain) * (new_variance - variance)
    return Heights(mean, covariance), evidence


def _looks(texture: Texture) -> Floats:
    """For each tile, its detail and its outlines for the amount of cells in it, as logarithms."""
    detail, edges, bodies = (energy.ravel() for energy in texture)
    looks: Floats = np.log(np.column_stack([detail / bodies + _FAINTEST_DETAIL, edges / bodies]))
    return looks
