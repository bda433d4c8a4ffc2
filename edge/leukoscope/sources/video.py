"""Choosing, from a video of a slide moved by hand, the frames that are worth counting."""

import tempfile
from collections.abc import Iterator, Sequence
from functools import partial
from itertools import groupby
from pathlib import Path
from typing import TYPE_CHECKING, NamedTuple

import cv2
import numpy as np
import simplejpeg

from leukoscope.config.scan import ScanSettings
from leukoscope.errors import InputError
from leukoscope.images.decoding import PHONE_EXTRA, Decoded, decoding, require_within_limit
from leukoscope.parallel import in_parallel
from leukoscope.run import Count
from leukoscope.sources import scales
from leukoscope.sources.pictures import NO_SCALE, SavedPicture, Shown, add_note
from leukoscope.vision.coverage import covered_share, thumbnail
from leukoscope.vision.image import Image
from leukoscope.vision.registration import Matcher, pattern
from leukoscope.vision.screening import clear_view
from leukoscope.vision.sharpness import sharpness, texture

if TYPE_CHECKING:
    from av import VideoFrame

VIDEO_SUFFIXES = (".mp4", ".m4v", ".mov", ".avi", ".mkv", ".webm", ".3gp")
MAX_VIDEO_S = 1800

_KIND = "video in MP4, MOV or AVI form"
_MOMENT_S = 0.2
_SAMPLE = 12
_WINDOW_UM = 170
_STILL_UM = 12.0
_LEAST_CLARITY = 0.3
"""As a share of that of the video's best frames."""


class _Frame(NamedTuple):
    """The steadiest frame of one moment, saved as a JPEG file."""

    time_s: float
    file: Path

    def decode(self) -> Decoded:
        return Decoded(simplejpeg.decode_jpeg(self.file.read_bytes(), "BGR"))


class _Look(NamedTuple):
    """What the middle of a frame shows."""

    frame: _Frame
    monolayer: bool
    clarity: float
    """It compares different fields, and `sharpness` views of the same."""
    sharpness: float
    pattern: Image
    size_um: tuple[float, float]


def video_pictures(
    count: Count, path: Path, name: str, um_per_px: float | None, scratch: Path, shown: Shown
) -> list[SavedPicture]:
    """The sharp frames of monolayer, one for each place. What comes before any damage is kept."""
    folder = Path(tempfile.mkdtemp(dir=scratch))
    frames: list[_Frame] = []
    for frame in shown(_saved_frames(path, name, folder), "moments of video", None):
        if isinstance(frame, InputError):
            count.add_error(frame)
            if not frames:
                return []
        else:
            frames.append(frame)
    sample = frames[:: 1 + len(frames) // _SAMPLE]
    estimates = list(in_parallel(lambda frame: scales.estimate_of(frame.decode().image), sample))
    if not (scale := scales.one_scale(estimates, um_per_px)[0]):
        count.add_error(InputError(f"{name}: {NO_SCALE}"))
        return []
    looks = shown(in_parallel(partial(_look, scale), frames), "frames", len(frames))
    if not (monolayer := [look for look in looks if look.monolayer]):
        count.add_error(
            InputError(f"{name}: no frame shows the monolayer, where red cells lie close but apart")
        )
        return []
    least = _LEAST_CLARITY * np.quantile([look.clarity for look in monolayer], 0.95)
    sharp = [look for look in monolayer if look.clarity >= least]
    add_note(
        count,
        f"{name}: passed over {1 - len(monolayer) / len(frames):.0%} of the video as no monolayer, "
        f"and {(len(monolayer) - len(sharp)) / len(frames):.0%} as blurred.",
    )
    return list(_pictures(name, [max(pause, key=lambda look: look.sharpness) for pause in _pauses(sharp)]))


def _saved_frames(path: Path, name: str, folder: Path) -> Iterator[_Frame | InputError]:
    """Which frames are sharp is known only at the end, and decoding the video twice would cost more than this."""
    time_s = 0.0
    try:
        for _, moment in groupby(_decoded(path, name), lambda timed: timed[0] // _MOMENT_S):
            time_s, steadiest = max(moment, key=lambda timed: _steadiness(timed[1]))
            frame = _Frame(time_s, folder / f"{time_s:.3f}.jpg")
            pixels = np.ascontiguousarray(steadiest.to_ndarray(format="bgr24"))
            frame.file.write_bytes(simplejpeg.encode_jpeg(pixels, 95, "BGR", "420"))
            yield frame
    except InputError as error:
        yield InputError(f"{error}; only its first {time_s:.0f} s are counted") if time_s else error


def _decoded(path: Path, name: str) -> Iterator[tuple[float, "VideoFrame"]]:
    """Every frame, with its time from the first."""
    try:
        import av
    except ImportError as error:
        raise InputError(f"{name}: video {PHONE_EXTRA}") from error
    # FFmpeg would otherwise follow a playlist that is named like a video to other files and hosts.
    options = {"format_whitelist": "mov,avi,matroska"}
    with decoding(name, _KIND), path.open("rb") as file, av.open(file, "r", options=options) as video:
        stream = video.streams.video[0]
        require_within_limit(stream.codec_context.width, stream.codec_context.height, name)
        if (video.duration or 0) > MAX_VIDEO_S * av.time_base:
            raise InputError(f"{name}: longer than the limit of {MAX_VIDEO_S // 60} minutes")
        # Left to itself it paints over damage with parts of other frames.
        stream.codec_context.options = {"err_detect": "explode"}
        stream.codec_context.thread_type = "AUTO"
        start_s, time_s = None, 0.0
        for frame in video.decode(stream):
            if frame.is_corrupt or frame.time is None:
                raise ValueError("a damaged frame")
            start_s = frame.time if start_s is None else start_s
            yield (time_s := frame.time - start_s), frame
        stated_s = stream.frames / stream.average_rate if stream.average_rate else 0
        if stream.duration and stream.time_base and video.format.name != "avi":
            stated_s = (
                stream.duration * stream.time_base
            )  # a trimmed MP4 keeps frames that are not to be shown
        if start_s is None or time_s < stated_s - 1:
            raise EOFError


def _steadiness(frame: "VideoFrame") -> float:
    """The fine contrast along the worse of the two axes, since a moving slide blurs along one."""
    # The first plane is brightness in every format that cameras use, and converting each frame would cost more.
    plane = frame.planes[0]
    depth = np.uint16 if frame.format.components[0].bits > 8 else np.uint8
    rows = np.frombuffer(plane, depth)  # type: ignore[call-overload]  # its stub hides that a plane is a buffer
    rows = rows.reshape(plane.height, -1)[:, : plane.width]
    middle = rows[plane.height // 4 : -plane.height // 4 : 2, plane.width // 4 : -plane.width // 4 : 2].copy()
    return min(cv2.norm(middle[1:], middle[:-1]), cv2.norm(middle[:, 1:], middle[:, :-1]))


def _look(um_per_px: float, frame: _Frame) -> _Look:
    view, side = clear_view(frame.decode().image), round(_WINDOW_UM / um_per_px)
    if min(view.shape[:2]) * um_per_px < _WINDOW_UM / 10:
        return _Look(frame, False, 0, 0, view, (0, 0))
    passed = thumbnail(view, um_per_px)
    top, left = (max(length - side, 0) // 2 for length in view.shape[:2])
    middle = view[top : top + side, left : left + side]
    measured = texture(middle, um_per_px)
    return _Look(
        frame,
        ScanSettings().is_monolayer(covered_share(passed)),
        float(np.median(measured.clarity / measured.bodies)),
        sharpness(middle, um_per_px),
        pattern(passed),
        (view.shape[1] * um_per_px, view.shape[0] * um_per_px),
    )


def _moved_um(earlier: _Look, later: _Look) -> float:
    """Infinite if the two share nothing."""
    # An eyepiece's circle is found a little differently in each frame.
    rows, columns = np.minimum(earlier.pattern.shape, later.pattern.shape)
    move = Matcher(later.pattern[:rows, :columns]).moved_from(earlier.pattern[:rows, :columns])
    return np.inf if move is None else float(np.hypot(*move * later.size_um))


def _pauses(looks: Sequence[_Look]) -> list[list[_Look]]:
    """The frames, with those together in which the slide stood still, and at most the focus changed."""
    pauses: list[list[_Look]] = []
    for look in looks:
        if not pauses or _moved_um(pauses[-1][0], look) > _STILL_UM:
            pauses.append([])
        pauses[-1].append(look)
    return pauses


def _pictures(name: str, looks: Sequence[_Look]) -> Iterator[SavedPicture]:
    last_measured = None
    for look in looks:
        if last_measured is None or _moved_um(last_measured, look) == np.inf:
            last_measured = look
        yield SavedPicture(
            f"{name} at {look.frame.time_s:.2f} s",
            look.frame.decode,
            whole_cells_only=True,
            measured=look is last_measured,
        )
