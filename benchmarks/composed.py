"""Photographs, a video and a whole-slide file, made from one large picture whose white cells are known."""

import math
from collections.abc import Iterator, Sequence
from pathlib import Path
from typing import NamedTuple

import cv2
import numpy as np

from leukoscope.simulator.scene import View, paint
from leukoscope.simulator.smear import Smear

SAME_CELL_UM = 10.0
SLIDE_TILE_PX = 512


class Sheet(NamedTuple):
    """Part of a smear, and the x and y of each of its cells."""

    image: np.ndarray
    cells_px: np.ndarray
    um_per_px: float


def sheet_of(
    smear: Smear, size_px: tuple[int, int], um_per_px: float, centre_um=(0.0, 0.0), unique=False
) -> Sheet:
    """No cell lies on its edge. If `unique`, no picture of a cell and its red cells is laid down twice."""
    view = View(centre_um, size_px, um_per_px, np.eye(2))
    cells = smear.cells_within(*view.box_um(-20))
    if unique:
        cells = list({(cell.label, cell.key): cell for cell in cells}.values())
    places_um = np.reshape([(cell.x_um, cell.y_um) for cell in cells], (-1, 2))
    return Sheet(paint(smear, view, cells), view.to_px(places_um), um_per_px)


def marks(
    truth_px: np.ndarray, found_px: Sequence, um_per_px: float, due=slice(None)
) -> tuple[int, int, int]:
    """How many cells were due, how many of those were found, and how many finds were of a cell found already."""
    finds = [[] for _ in truth_px]
    for place in found_px:
        apart_um = um_per_px * np.hypot(*(truth_px - place).T)
        if apart_um.min() < SAME_CELL_UM:
            finds[apart_um.argmin()].append(place)
    # A few of the real pictures show two cells that touch, where the truth knows of one.
    twice = sum(um_per_px * math.dist(own[0], other) < SAME_CELL_UM for own in finds for other in own[1:])
    found = np.array([bool(own) for own in finds])[due]
    return len(found), int(found.sum()), twice


def write_tiles(
    folder: Path, sheet: Sheet, size_px: tuple[int, int], overlap: float, rng, turn_degrees=0.0, blur_um=0.0
) -> dict[str, np.ndarray]:
    """Shuffled, in three formats and at many exposures. Returns each file's matrix from its pixels to the sheet's."""
    folder.mkdir(parents=True, exist_ok=True)
    starts = [
        np.unique([*range(0, whole - side, round(side * (1 - overlap))), whole - side])
        for side, whole in zip(size_px, sheet.image.shape[1::-1], strict=True)
    ]
    places = {}
    for number, corner in enumerate(rng.permutation([(x, y) for x in starts[0] for y in starts[1]])):
        zoom = 1 + rng.uniform(-0.04, 0.04) * bool(turn_degrees)
        matrix = cv2.getRotationMatrix2D(
            np.divide(size_px, 2).tolist(), turn_degrees * rng.uniform(-1, 1), zoom
        )
        matrix[:, 2] += corner
        tile = _seen_through(sheet.image, matrix, size_px)
        if blur_um:
            tile = cv2.GaussianBlur(tile, (0, 0), rng.uniform(0.01, blur_um) / sheet.um_per_px)
        path = folder / f"{number:04}{('.jpg', '.png', '.jpg', '.tif')[number % 4]}"
        cv2.imwrite(str(path), _exposed(tile, rng.uniform(0.7, 1.03)))
        places[str(path)] = matrix
    return places


def _seen_through(image: np.ndarray, matrix: np.ndarray, size_px: tuple[int, int]) -> np.ndarray:
    flags = cv2.INTER_LINEAR | cv2.WARP_INVERSE_MAP
    return cv2.warpAffine(image, matrix, size_px, flags=flags, borderValue=(240, 240, 240))


def _exposed(image: np.ndarray, gain: float) -> np.ndarray:
    noise = cv2.randn(np.empty(image.shape[:2], np.int16), 0, 2)
    return cv2.add(cv2.convertScaleAbs(image, alpha=gain), cv2.merge([noise] * 3), dtype=cv2.CV_8U)


def hand_path(sheet: Sheet, size_px: tuple[int, int], frames: int, rng) -> np.ndarray:
    """The corner and the defocus in µm of each frame at 30 a second: jerks, pauses to refocus, and steps back."""
    room = np.subtract(sheet.image.shape[1::-1], size_px)
    step_px = 0.55 * min(size_px)
    columns, rows = (np.arange(0, side + 1, step_px) for side in room)
    stops = np.array([(x, y) for n, y in enumerate(rows) for x in columns[:: -1 if n % 2 else 1]])
    path, here, index = [], stops[0], 0
    while len(path) < frames:
        defocus_um = rng.uniform(0.8, 2) * (rng.random() < 0.4 or not path)
        there = np.clip(stops[index % len(stops)] + rng.normal(0, 0.04 * step_px, 2), 0, room)
        share = (1 - np.cos(np.linspace(0, np.pi, rng.integers(8, 24)))) / 2
        path += [(*(here + (there - here) * each), defocus_um * each) for each in share]
        path += [(*there, each) for each in np.linspace(defocus_um, 0, 12 if defocus_um else 0)]
        path += [(*np.clip(there + rng.normal(0, 0.5, 2), 0, room), 0) for _ in range(rng.integers(3, 14))]
        here, index = there, max(index + (1 if rng.random() < 0.85 else -1), 0)
    return np.array(path[:frames])


def write_video(
    path: Path, sheet: Sheet, size_px: tuple[int, int], hand: np.ndarray, codec="libx264"
) -> None:
    """Through a round eyepiece as tall as the frame, with an exposure of a third of each frame's time."""
    import av

    eyepiece = np.zeros(size_px[::-1], np.uint8)
    cv2.circle(eyepiece, np.floor_divide(size_px, 2).tolist(), min(size_px) // 2, 255, -1)
    eyepiece = cv2.merge([cv2.blur(eyepiece, (9, 9))] * 3)
    with av.open(str(path), "w") as video:
        stream = video.add_stream(codec, 30, options={"preset": "superfast"} if codec == "libx264" else {})
        encoder = stream.codec_context
        encoder.width, encoder.height = size_px
        encoder.pix_fmt, encoder.bit_rate = (
            "yuvj420p" if codec == "mjpeg" else "yuv420p",
            7 * int(np.prod(size_px)),
        )
        for (x, y, defocus_um), move in zip(
            hand, np.diff(hand[:, :2], axis=0, prepend=hand[:1, :2]), strict=True
        ):
            frame = sheet.image[round(y) :, round(x) :][: size_px[1], : size_px[0]]
            streak = np.abs(move) / 3 + 2.5 * defocus_um / sheet.um_per_px
            frame = cv2.blur(frame, (streak.astype(int) | 1).tolist())
            frame = cv2.multiply(frame, eyepiece, scale=1 / 255)
            video.mux(stream.encode(av.VideoFrame.from_ndarray(frame, format="bgr24")))
        video.mux(stream.encode())


def shown_sharp(sheet: Sheet, size_px: tuple[int, int], hand: np.ndarray) -> np.ndarray:
    """Which cells lie whole within the eyepiece in some frame that is still and in focus."""
    still = (np.hypot(*np.diff(hand[:, :2], axis=0).T) < 3) & (hand[1:, 2] < 0.2)
    centres = hand[1:][still, :2] + np.divide(size_px, 2)
    nearest_px = np.linalg.norm(sheet.cells_px[:, None] - centres, axis=2).min(axis=1)
    return nearest_px < min(size_px) / 2 - 16 / sheet.um_per_px


def write_slide(path: Path, sheet: Sheet, thick: np.ndarray, side_tiles: int, stated=True) -> None:
    """A square slide in Aperio's layout: glass, with a smear off centre whose left half is too thick.

    The sheet, a whole number of tiles each way, repeats across the monolayer as if it started at the slide's corner.
    """
    import tifffile

    side = SLIDE_TILE_PX

    def encoded(image: np.ndarray) -> list[list[bytes]]:
        return [
            [
                cv2.imencode(".jpg", tile, [cv2.IMWRITE_JPEG_QUALITY, 85])[1].tobytes()
                for tile in np.hsplit(row, row.shape[1] // side)
            ]
            for row in np.vsplit(image, len(image) // side)
        ]

    glass, heaped, monolayer = map(encoded, (np.full((side, side, 3), 240, np.uint8), thick, sheet.image))

    def tiles() -> Iterator[bytes]:
        for row, column in np.ndindex(side_tiles, side_tiles):
            x, y = column / side_tiles, row / side_tiles
            kind = glass if not (0.3 <= x < 0.9 and 0.2 <= y < 0.6) else heaped if x < 0.6 else monolayer
            yield kind[row % len(kind)][column % len(kind[0])]

    tifffile.imwrite(
        path,
        tiles(),
        shape=(side_tiles * side, side_tiles * side, 3),
        dtype=np.uint8,
        tile=(side, side),
        compression="jpeg",
        photometric="ycbcr",
        description="Aperio Image Library\nmade up" + f"|MPP = {sheet.um_per_px}" * stated,
        metadata=None,
        bigtiff=True,
    )
