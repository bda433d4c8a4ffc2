"""Patches that hold no cell, from which a model learns the `artefact` class."""

from collections.abc import Callable, Sequence
from pathlib import Path

import cv2
import numpy as np

from leukoscope.domain.classes import ARTEFACT
from leukoscope.errors import InputError
from leukoscope.images import image_paths, read_colour_image
from leukoscope.vision.image import Floats, Image
from leukoscope.vision.locate import locate_cells
from leukoscope.vision.patch import PATCH_PX, PATCH_UM, WHITE, cut_patch, white_balance
from leukoscope.vision.scale import estimate_um_per_px

_EMPTY_PATCHES = 250
_SIZE = (PATCH_PX, PATCH_PX)
_CENTRE = PATCH_PX // 2


def empty_patches(folder: Path, rng: np.random.Generator) -> list[Image]:
    """Patches from fields that hold no white cell: some at random, and all that the locator takes for cells."""
    patches = []
    paths = image_paths([folder])
    for path in paths:
        field = read_colour_image(path)
        if (um_per_px := estimate_um_per_px(field)) is None:
            raise InputError(f"{path}: too few free red cells to tell the scale")
        size = np.array(field.shape[1::-1])
        margin = np.minimum(PATCH_UM / 2 / um_per_px, size / 2)
        places = [*rng.uniform(margin, size - margin, (1 + _EMPTY_PATCHES // len(paths), 2))]
        places += [np.array(location[:2]) for location in locate_cells(field, um_per_px)]
        patches += [cut_patch(field, x_px, y_px, um_per_px) for x_px, y_px in places]
    return patches


def artefacts(
    cells: Sequence[Image], empty: Sequence[Image], rng: np.random.Generator
) -> list[tuple[str, Image]]:
    """About one labelled artefact for each six cells."""
    count = max(10, len(cells) // 45)
    backgrounds = bare_smears(cells, empty, count, rng)
    drawn = drawn_artefacts(2 * count, backgrounds, rng)
    for draw in (_heap, _parasite, _parasite, _stain_lump):
        drawn += [
            draw(backgrounds[index], rng) for index in rng.integers(len(backgrounds), size=count * 3 // 4)
        ]
    return [(ARTEFACT, patch) for patch in backgrounds + drawn]


def platelet_clumps(
    platelets: Sequence[Image], backgrounds: Sequence[Image], rng: np.random.Generator
) -> list[tuple[str, Image]]:
    """As many clumps as there are real platelets to make them of. A clump has the size and lobes of a neutrophil."""
    densities = [_platelet_density(patch) for patch in platelets]
    clumps = []
    for _ in platelets:
        density, places = np.zeros((*_SIZE, 3), np.float32), [np.zeros(2)]
        for _ in range(int(np.exp(rng.uniform(1, 3.3)))):
            turn = rng.uniform(0, 2 * np.pi)
            places.append(
                places[rng.integers(len(places))]
                + rng.uniform(11, 19) * np.array([np.cos(turn), np.sin(turn)])
            )
        depth = rng.uniform(0.5, 1.1)
        for place in places - np.mean(places, axis=0):
            pose = cv2.getRotationMatrix2D((_CENTRE, _CENTRE), rng.uniform(0, 360), rng.uniform(0.35, 0.72))
            pose[:, 2] += place
            one = cv2.warpAffine(densities[rng.integers(len(densities))], pose, _SIZE)
            density = np.maximum(density, one * depth * rng.uniform(0.6, 1.2))
        cleared = np.clip(40 * cv2.blur(density[..., 1], (9, 9)), 0, 1)
        background = _cleared(backgrounds[int(rng.integers(len(backgrounds)))], cleared)
        clumps.append(("platelet", _behind(density, background, rng)))
    return clumps


def _platelet_density(patch: Image) -> Floats:
    """What the violet thing in the patch's middle absorbs, without the red cells around it."""
    density = np.maximum(-np.log(np.maximum(patch, 1) / np.float32(WHITE)), 0)
    violet = cv2.blur(density[..., 1] - density[..., 0], (5, 5)) * (_distance_px() < 22)
    return np.asarray(
        density * np.clip(6 * violet / max(violet.max(), 0.1) - 1.5, 0, 1)[..., None], np.float32
    )


def _cleared(background: Image, share: Floats) -> Floats:
    """The background with bare glass where `share` is 1."""
    cleared: Floats = background + share[..., None] * (WHITE - background.astype(np.float32))
    return cleared


def bare_smears(
    cells: Sequence[Image], empty: Sequence[Image], count: int, rng: np.random.Generator
) -> list[Image]:
    """Red cells from the training microscopes too, or a model would learn that a foreign stain is an artefact."""
    corners = [_corner(cells[index]) for index in rng.integers(len(cells), size=count)]
    return corners + [empty[index] for index in rng.permutation(len(empty))[:count]]


def _corner(patch: Image) -> Image:
    """A patch centred on this one's corner, by mirroring, which leaves its cell outside the crop."""
    return cv2.copyMakeBorder(patch[:_CENTRE, :_CENTRE], _CENTRE, 0, _CENTRE, 0, cv2.BORDER_REFLECT)


def _red_cell_density(background: Image) -> Floats:
    # A white cell may reach into the corners, and its colour would make a heap of red cells a lymphocyte.
    pixels = background[_distance_px() < 55]
    darkest = pixels[np.argsort(pixels[:, 1])[len(pixels) // 10 : len(pixels) // 4]].mean(axis=0)
    density: Floats = np.maximum(-np.log(np.maximum(darkest, 1) / WHITE), (0.16, 0.25, 0.1))
    return density


def _heap(background: Image, rng: np.random.Generator) -> Image:
    """Red cells of the background's own colour, piled as dark as a nucleus. Some carry a platelet."""
    red_cell = _red_cell_density(background)
    density = np.zeros((*_SIZE, 3))
    for _ in range(rng.integers(3, 7)):
        outwards = _distance_px(rng.normal(0, 12, 2)) / rng.uniform(16, 21) + 0.03 * _clouds(rng, 10)
        pallor = rng.uniform(0, 0.6) * np.exp(-6 * outwards**2)
        density += (
            (np.clip(12 * (1 - outwards), 0, 1) * (1 - pallor))[..., None] * red_cell * rng.uniform(0.6, 1)
        )
    if rng.random() < 0.4:
        platelet = _distance_px(rng.normal(0, 7, 2)) / rng.uniform(4, 9) + 0.15 * _clouds(rng, 40) < 1
        density += (platelet * (0.8 + 0.25 * _clouds(rng, 60)))[..., None] * (0.3, 1.0, 0.7)
    return _behind(density, background, rng)


def _parasite(background: Image, rng: np.random.Generator) -> Image:
    """A grown malaria parasite in its red cell: blue cytoplasm, dots of red chromatin and grains of brown pigment."""
    host_px = rng.uniform(18, 27)
    host = np.clip(10 * (1 - _distance_px() / host_px - 0.04 * _clouds(rng, 10)), 0, 1)
    stippling = 1 + rng.choice((0, 0.25)) * _clouds(rng, 110)
    density = (host * stippling)[..., None] * _red_cell_density(background) * rng.uniform(0.4, 1.1)
    stage = rng.choice(("trophozoite", "schizont", "gametocyte", "crescent"), p=(0.3, 0.3, 0.25, 0.15))
    if stage == "crescent":
        y, x = np.indices(_SIZE) - _CENTRE
        body = np.hypot(x / rng.uniform(22, 32), (y - rng.uniform(0, 0.015) * x**2) / rng.uniform(6, 10)) < 1
        density *= rng.uniform(0, 0.3)
    else:
        ragged = 0.35 if stage == "trophozoite" else 0.08
        body = (
            _distance_px(rng.normal(0, 2, 2)) / (host_px * rng.uniform(0.6, 0.95)) + ragged * _clouds(rng, 28)
            < 1
        )
        body &= host > 0.5
    blue = np.array([rng.uniform(0.05, 0.3), rng.uniform(0.5, 0.9), rng.uniform(0.5, 0.8)]) * rng.uniform(
        0.4, 1.2
    )
    density += (body * np.clip(1 + 0.3 * _clouds(rng, 60), 0, None))[..., None] * blue
    inside = np.argwhere(body | (_distance_px() < 3))[:, ::-1]
    chromatin = (
        (rng.integers(8, 24), 2.6) if stage == "schizont" else (rng.integers(1, 3), rng.uniform(2.5, 5))
    )
    for (dots, radius_px), tint in (
        (chromatin, (0.45, 1.3, 0.55)),
        ((rng.integers(4, 30), 1.2), (1.0, 0.8, 0.6)),
    ):
        cover = np.zeros(_SIZE, np.uint8)
        for x_px, y_px in rng.choice(inside, dots).tolist():
            cv2.circle(cover, (x_px, y_px), round(radius_px * rng.uniform(0.7, 1.2)), 1, -1)
        density += cover[..., None] * np.array(tint) * rng.uniform(0.5, 1.2)
    return _behind(density, _cleared(background, np.clip((host_px + 3 - _distance_px()) / 3, 0, 1)), rng)


def _stain_lump(background: Image, rng: np.random.Generator) -> Image:
    """Dried stain: as violet as a nucleus, but jagged, crumbling at its edge and lying on top of the red cells."""
    outwards = _distance_px() / rng.uniform(10, 34) + 0.3 * _clouds(rng, 12) + 0.22 * _clouds(rng, 45)
    crumbs = (_clouds(rng, 70) > rng.uniform(1.2, 2.4)) & (outwards < rng.uniform(1.2, 2.4))
    cover = ((outwards < 1) | crumbs) * np.clip(1 + rng.uniform(0.1, 0.45) * _clouds(rng, 50), 0.1, None)
    tint = np.array([rng.uniform(0.25, 0.75), 1.0, rng.uniform(0.55, 1.0)])
    return _behind(cover[..., None] * tint * rng.uniform(1, 3.2), background, rng)


def _behind(density: Floats, background: Image, rng: np.random.Generator) -> Image:
    """The background, seen through something that absorbs this much."""
    passed = cv2.GaussianBlur(np.exp(-density), (0, 0), rng.uniform(0.5, 1.5))
    return np.asarray(np.clip(background * passed, 0, 255), np.uint8)


def drawn_artefacts(count: int, backgrounds: Sequence[Image], rng: np.random.Generator) -> list[Image]:
    """Dirt, fibres, pointers and bubbles laid over the backgrounds, and pictures that are no smear at all."""
    marks: list[Callable[[np.random.Generator], Floats]] = [
        _dirt,
        _dirt,
        _precipitate,
        _precipitate,
        _fibre,
        _bubble,
        _shadow,
        _shadow,
    ]
    strangers = [_blank, _noise, _scene, _scene]
    patches = []
    for _ in range(count):
        if rng.random() < 0.3:
            patches.append(white_balance(strangers[rng.integers(len(strangers))](rng)))
            continue
        background = backgrounds[int(rng.integers(len(backgrounds)))] if backgrounds else _blank(rng)
        mark = marks[rng.integers(len(marks))]
        cover = cv2.GaussianBlur(mark(rng).astype(np.float32), (0, 0), rng.uniform(0.5, 2.5))
        # Only precipitate is violet: a solid violet blob would teach the model to discard blurred lymphocytes.
        tint = np.array([0.35, 1.0, 0.65] if mark is _precipitate else [1.0, 0.9, 0.85])
        if mark is _shadow:
            tint[0] = rng.uniform(0.5, 1)  # a phone's camera makes it blue
        density = rng.uniform(0.6, 2.8) * tint * np.exp(rng.normal(0, 0.12, 3))
        patches.append((background * np.exp(-cover[..., None] * density)).astype(np.uint8))
    return patches


def _clouds(rng: np.random.Generator, cells: int, channels: int = 1) -> Floats:
    coarse = rng.standard_normal((cells, cells, channels), np.float32)
    return cv2.resize(coarse, _SIZE, interpolation=cv2.INTER_CUBIC)


def _distance_px(shift_px: Floats | float = 0) -> Floats:
    distance: Floats = np.hypot(*(np.indices(_SIZE) - _CENTRE - np.reshape(shift_px, (-1, 1, 1))))
    return distance


def _dirt(rng: np.random.Generator) -> Floats:
    ragged = _distance_px() / rng.uniform(8, 40) + 0.3 * _clouds(rng, 9) + 0.15 * _clouds(rng, 30)
    cover: Floats = (ragged < 1) * np.clip(1 + 0.2 * _clouds(rng, 25), 0, None)
    return cover


def _precipitate(rng: np.random.Generator) -> Floats:
    cover = np.zeros(_SIZE, np.uint8)
    for x, y in rng.normal(_CENTRE, rng.uniform(10, 35, 2), (rng.integers(6, 50), 2)):
        cv2.circle(cover, (int(x), int(y)), int(rng.integers(1, 6)), 1, -1)
    return cover


def _fibre(rng: np.random.Generator) -> Floats:
    """A hair or, when thick and straight, an eyepiece's pointer."""
    heading = rng.uniform(0, 2 * np.pi) + np.cumsum(rng.normal(0, rng.choice((0, 0.2)), 24))
    points = np.cumsum(10 * np.column_stack([np.cos(heading), np.sin(heading)]), axis=0)
    points += _CENTRE - points[rng.integers(12)]
    cover = np.zeros(_SIZE, np.uint8)
    cv2.polylines(cover, [points.astype(np.int32)], False, 1, int(rng.integers(2, 28)))
    return cover


def _bubble(rng: np.random.Generator) -> Floats:
    cover: Floats = np.abs(_distance_px() - rng.uniform(12, 55)) < rng.uniform(2, 9)
    return cover


def _shadow(rng: np.random.Generator) -> Floats:
    """The rim of an eyepiece's field."""
    cover: Floats = np.indices(_SIZE)[0] > rng.uniform(50, 110)
    return cover


def _blank(rng: np.random.Generator) -> Image:
    return np.clip(WHITE + rng.uniform(0, 5) * _clouds(rng, int(rng.integers(2, 90)), 3), 0, 255).astype(
        np.uint8
    )


def _noise(rng: np.random.Generator) -> Image:
    grain = _clouds(rng, int(np.exp(rng.uniform(1.5, np.log(PATCH_PX)))), 3) @ rng.normal(0, 0.6, (3, 3))
    return np.asarray(np.clip(128 + rng.uniform(20, 80) * grain, 0, 255), np.uint8)


def _scene(rng: np.random.Generator) -> Image:
    """Overlapping shaded shapes of all sizes, which have the statistics of a photograph."""
    scene = np.zeros((*_SIZE, 3), np.uint8)
    palette = rng.uniform(0, 255, (4, 1)) + rng.normal(0, rng.uniform(5, 60), (4, 3))
    for size in sorted(np.exp(rng.uniform(1, 5.5, rng.integers(15, 120))), reverse=True):
        corners = rng.uniform(0, PATCH_PX, 2) + rng.normal(0, size, (rng.integers(3, 7), 2))
        colour = palette[rng.integers(4)] + rng.normal(0, 20)
        cv2.fillPoly(scene, [corners.astype(np.int32)], np.clip(colour, 0, 255).tolist(), cv2.LINE_AA)
    shading = 18 * _clouds(rng, 5) + rng.uniform(0, 14) * _clouds(rng, 60)
    return np.asarray(np.clip(scene + shading[..., None], 0, 255), np.uint8)
