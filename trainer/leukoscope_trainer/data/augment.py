"""Showing a training cell as another laboratory's stain, optics and camera might."""

from collections.abc import Sequence
from typing import TypeVar

import cv2
import numpy as np

from leukoscope.simulator.optics import MOUNTS, defocus
from leukoscope.vision.image import Floats, Image
from leukoscope.vision.patch import CROP_PX, PATCH_PX, PATCH_UM_PER_PX, WHITE
from leukoscope.vision.stain import Restaining

Item = TypeVar("Item")

_LEVELS = np.arange(256, dtype=np.float32)
_DENSITY = -np.log(np.maximum(_LEVELS, 1) / WHITE)
# Optical densities near bare glass, red cells, cytoplasm, pale chromatin and dense chromatin.
_KNOTS = np.array([-0.1, 0.0, 0.3, 0.7, 1.3, 2.2, 5.6])
_Y_UM, _X_UM = PATCH_UM_PER_PX * (np.indices((CROP_PX, CROP_PX), np.float32) - (CROP_PX - 1) / 2)
_RADIUS_UM = np.hypot(_X_UM, _Y_UM)


def augment(
    patch: Image,
    rng: np.random.Generator,
    surroundings: Sequence[Image] = (),
    neighbours: Sequence[Image] = (),
    restainings: Sequence[Restaining] = (),
) -> Image:
    """A random crop of the patch.

    `surroundings` are patches with no white cell, to lay around this one. `neighbours` are white cells of its own
    site, to lay beside it. `restainings` lead from its stain to other sites'.
    """
    # A share of gentle copies keeps the model sharp on good images.
    strength = rng.uniform(0, 0.3) if rng.random() < 0.25 else rng.uniform(0.6, 1.15)
    crop = _pose(patch, rng, strength)
    if len(surroundings) and rng.random() < 0.15 * strength:
        crop = _surround(crop, _pose(_any(surroundings, rng), rng, strength), rng)
    if len(neighbours) and rng.random() < 0.12 * strength:
        crop = _crowd(crop, neighbours, rng)
    if len(restainings) and rng.random() < 0.6 * strength:
        crop = _stain(_any(restainings, rng).crop(crop), rng, 0.45 * strength)
    else:
        crop = _stain(crop, rng, strength)
    if rng.random() < 0.15 * strength:
        crop = defocus(crop, rng.uniform(-1.4, 1.4), PATCH_UM_PER_PX, mount=_any(MOUNTS, rng))
    else:
        crop = _objective(crop, rng) if rng.random() < 0.33 * strength else _optics(crop, rng, strength)
    if rng.random() < 0.3 * strength:
        crop = _cast(crop, rng)
    crop = _camera(crop, rng, strength)
    return _cut(crop, rng) if rng.random() < 0.25 * strength else crop


def _any(items: Sequence[Item], rng: np.random.Generator) -> Item:
    return items[int(rng.integers(len(items)))]


def turned(patch: Image, rng: np.random.Generator) -> Image:
    """A random crop that keeps the patch's own stain and focus."""
    return _pose(patch, rng, 0.3)


def _pose(patch: Image, rng: np.random.Generator, strength: float) -> Image:
    """Turn, mirror, shift and scale. Cells spread more on some smears, and scales are often estimates."""
    turn = rng.uniform(0, 2 * np.pi)
    zoom = np.exp(rng.triangular(-0.3, 0.0, 0.33) * strength + rng.normal(0, 0.04 * strength, 2))
    zoom[0] *= rng.choice((-1, 1))
    linear = np.array([[np.cos(turn), -np.sin(turn)], [np.sin(turn), np.cos(turn)]]) * zoom
    shift_px = rng.normal(0, (0.6 + 0.6 * strength) / PATCH_UM_PER_PX, 2)
    offset = (CROP_PX - 1) / 2 + shift_px - linear @ np.full(2, (PATCH_PX - 1) / 2)
    return cv2.warpAffine(
        patch,
        np.column_stack([linear, offset]),
        (CROP_PX, CROP_PX),
        flags=cv2.INTER_CUBIC if rng.random() < 0.5 else cv2.INTER_LINEAR,
        borderMode=cv2.BORDER_CONSTANT,
        borderValue=(WHITE,) * 3,
    )


def _purple(crop: Image) -> Floats:
    """From 0 on glass and red cells to 1 on what took the basic dye."""
    blue, green, _ = cv2.split(cv2.blur(crop, (3, 3)))
    excess: Floats = np.clip((cv2.subtract(blue, green).astype(np.float32) - 22) / 22, 0, 1)
    return excess


def _blend(inside: Image, outside: Image, weight: Floats) -> Image:
    return cv2.blendLinear(inside, outside, weight, 1 - weight)


def _nucleus_reach_um(crop: Image) -> float:
    """How far from the middle the darkest thing there extends."""
    green = cv2.blur(cv2.extractChannel(crop, 1), (5, 5))
    darkest = float(green[_RADIUS_UM < 5].min())
    dark = _RADIUS_UM[(green < darkest + 0.28 * (WHITE - darkest)) & (_RADIUS_UM < 10)]
    return float(np.percentile(dark, 92)) if len(dark) else 4.0


def _surround(crop: Image, other: Image, rng: np.random.Generator) -> Image:
    """Swap the red cells around the white one, so that they cannot give its source away."""
    radius_um = max(7.5, _nucleus_reach_um(crop) + 3)
    if rng.random() < 0.4:
        other = cv2.multiply(other, cv2.flip(other, -1), scale=1 / WHITE)  # a thicker smear
    return _blend(crop, other, np.clip(radius_um + 1 - _RADIUS_UM, 0, 1).astype(np.float32))


def _crowd(crop: Image, neighbours: Sequence[Image], rng: np.random.Generator) -> Image:
    """Press other white cells against this one, as in a clump."""
    own_um = _nucleus_reach_um(crop) + rng.uniform(0.2, 1.6)
    beyond = np.clip(2 * (_RADIUS_UM - own_um), 0, 1)
    for turn in rng.uniform(0, 2 * np.pi) + rng.permutation(6)[: rng.integers(1, 7)] * np.pi / 3:
        other = _pose(_any(neighbours, rng), rng, 0)
        other_um = _nucleus_reach_um(other) + 1.2
        x_um, y_um = (own_um + other_um - 1) * np.array([np.cos(turn), np.sin(turn)])
        shift = np.array([[1, 0, x_um / PATCH_UM_PER_PX], [0, 1, y_um / PATCH_UM_PER_PX]])
        within = np.clip(2 * (other_um - np.hypot(_X_UM - x_um, _Y_UM - y_um)), 0, 1)
        crop = _blend(
            cv2.warpAffine(other, shift, (CROP_PX, CROP_PX)), crop, (within * beyond).astype(np.float32)
        )
    return crop


def _stain(crop: Image, rng: np.random.Generator, strength: float) -> Image:
    """Vary the two dyes apart, then the hue and saturation of the whole."""
    shared = rng.normal(0, 0.1, 3) + rng.normal(-0.15, 0.25)
    # How much blue the basic dye lets through differs most: from none, to all of it under a cold lamp.
    basic_gain = shared + rng.normal(-0.1, (0.25, 0.1, 0.18)) + (0.3 - rng.exponential(0.9), 0, 0)
    acid_gain = shared + rng.normal((0.1, 0, -0.25), (0.22, 0.1, 0.45)) + rng.normal(0.05, 0.25)
    smooth = cv2.medianBlur(crop, 5) if rng.random() < 0.2 * strength else crop  # a camera's denoising
    basic, acid = _recolour(smooth, rng, strength, basic_gain), _recolour(crop, rng, strength, acid_gain)
    crop = _blend(basic, acid, _purple(crop))
    grey = np.full((3, 3), 1 / 3)
    spin = np.array([[0, -1, 1], [1, 0, -1], [-1, 1, 0]]) / np.sqrt(3)
    hue = rng.normal(0, 0.17 * strength)
    saturation = np.exp(rng.normal(0, 0.28 * strength))
    mix = grey + saturation * (np.cos(hue) * (np.eye(3) - grey) + np.sin(hue) * spin)
    gain = np.exp(strength * (rng.normal(0, 0.025) + rng.normal(0, 0.015, (3, 1))))
    return cv2.transform(crop, gain * mix)


def _recolour(crop: Image, rng: np.random.Generator, strength: float, log_gain: Floats) -> Image:
    """Bend each channel's optical density. Flattening the dark end is what glare does to chromatin."""
    bend = rng.normal(0, 0.15, (6, 1)) + rng.normal(0, 0.1, (6, 3))
    bend[3:] -= rng.exponential(0.5)
    slopes = np.exp(strength * (log_gain + bend))
    heights = np.vstack([np.zeros(3), np.cumsum(np.diff(_KNOTS)[:, None] * slopes, axis=0)])
    heights -= heights[1]
    density = np.column_stack([np.interp(_DENSITY, _KNOTS, channel) for channel in heights.T])
    return cv2.LUT(crop, np.clip(WHITE * np.exp(-density), 0, 255).astype(np.uint8)[None])


def _optics(crop: Image, rng: np.random.Generator, strength: float) -> Image:
    """Diffraction and defocus, then the sharpening that cameras apply."""
    if rng.random() < 0.75 * strength:
        crop = cv2.GaussianBlur(crop, (0, 0), rng.uniform(0.08, 0.5) * strength / PATCH_UM_PER_PX)
    if rng.random() < 0.25 * strength:
        amount = rng.uniform(0.3, 1.2)
        soft = cv2.GaussianBlur(crop, (0, 0), rng.uniform(1, 3))
        crop = cv2.addWeighted(crop, 1 + amount, soft, -amount, 0)
    return crop


def _objective(crop: Image, rng: np.random.Generator) -> Image:
    """Light spreads before the camera encodes it, which shrinks dark things and gives them a pale halo."""
    gamma = rng.uniform(1.6, 2.4)
    light = cv2.LUT(crop, (_LEVELS / 255) ** np.float32(gamma))
    core = cv2.GaussianBlur(light, (0, 0), rng.uniform(0.12, 0.4) / PATCH_UM_PER_PX)
    halo = cv2.GaussianBlur(light, (0, 0), rng.uniform(0.35, 0.9) / PATCH_UM_PER_PX)
    share, glare = rng.uniform(0.1, 0.8), rng.uniform(0, 0.25) ** 2
    light = cv2.addWeighted(
        core, (1 - share) * (1 - glare), halo, share * (1 - glare), glare * (WHITE / 255) ** gamma
    )
    # Without its own lens, a Pi's sensor loses colour towards the edges.
    fading = max(0.0, rng.uniform(-0.3, 0.45))
    light = cv2.transform(light, (1 - fading) * np.eye(3) + fading / 3)
    return cv2.convertScaleAbs(cv2.pow(cv2.max(light, np.full_like(light, 1e-5)), 1 / gamma), alpha=255)


def _cast(crop: Image, rng: np.random.Generator) -> Image:
    """Glass that is not white: a glare spot, or a crop with no bare glass in it, misleads the white balance."""
    loss = np.abs(rng.normal(0, 0.16)) * rng.uniform(-0.15, 1, 3) + rng.normal(0, 0.03)
    turn = rng.uniform(0, 2 * np.pi)
    across = 1 + rng.uniform(0, 0.06) * (np.cos(turn) * _X_UM + np.sin(turn) * _Y_UM)
    return np.asarray(np.clip(crop * np.exp(-across[..., None] * loss), 0, 255), np.uint8)


def _camera(crop: Image, rng: np.random.Generator, strength: float) -> Image:
    """Coarse pixels, noise and JPEG."""
    if rng.random() < 0.15 * strength:
        side = int(CROP_PX * rng.uniform(0.35, 0.8))
        small = cv2.resize(crop, (side, side), interpolation=cv2.INTER_AREA)
        crop = cv2.resize(small, (CROP_PX, CROP_PX), interpolation=cv2.INTER_CUBIC)
    if rng.random() < 0.4 * strength:
        noise = rng.integers(0, 256, crop.shape, np.uint8)
        spread = rng.uniform(0.01, 0.09)
        crop = cv2.addWeighted(crop, 1, noise, spread, -127.5 * spread)
    if rng.random() < 0.3 * strength:
        jpeg = cv2.imencode(".jpg", crop, (cv2.IMWRITE_JPEG_QUALITY, int(rng.integers(35, 95))))[1]
        crop = np.asarray(cv2.imdecode(jpeg, cv2.IMREAD_COLOR))
    return crop


def _cut(crop: Image, rng: np.random.Generator) -> Image:
    """Blank one side, as `cut_patch` does at a frame's edge, or all four, as it does around a tight crop."""
    crop = crop.copy()
    sides, edge_um = (
        (range(4), rng.uniform(7, 11)) if rng.random() < 0.3 else ([rng.integers(4)], rng.uniform(1.8, 10))
    )
    for side in sides:
        np.rot90(crop, int(side))[int(CROP_PX / 2 + edge_um / PATCH_UM_PER_PX) :] = WHITE
    return crop
