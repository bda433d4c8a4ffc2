"""Counting a whole-slide file: find the monolayer, spread over it, and stop at the target."""

import heapq
from collections import Counter
from collections.abc import Iterator
from contextlib import closing
from functools import partial
from itertools import islice
from pathlib import Path
from typing import NamedTuple

import numpy as np

from leukoscope.config.scan import ScanSettings
from leukoscope.domain.field import Field
from leukoscope.domain.result import Ending
from leukoscope.errors import InputError
from leukoscope.images.tiff import Slide
from leukoscope.parallel import each
from leukoscope.run import Count, Findings
from leukoscope.sources import scales
from leukoscope.sources.pictures import NO_SCALE, Shown, add_note, ending_of
from leukoscope.vision.coverage import covered_share, thumbnail
from leukoscope.vision.image import Image
from leukoscope.vision.locate import Location
from leukoscope.vision.patch import PATCH_UM
from leukoscope.vision.screening import is_dark

_FIELD_UM = 250.0
_MARGIN_UM = PATCH_UM / 2 + 4
_PROBE_UM = 60.0
_PROBE_LEEWAY = 0.1
_SCALE_WINDOW_PX = 1024
_SCALE_WINDOWS, _ENOUGH_ESTIMATES = 600, 9
_AT_ONCE = 4
_TOGETHER_UM = 13.0
_SETTINGS = ScanSettings()

Square = tuple[int, int]
"""A column and a row."""


class _Seen(NamedTuple):
    coverage: float
    corner_px: tuple[int, int] = (0, 0)
    size_px: tuple[int, int] = (0, 0)
    findings: Findings | None = None
    """None outside the monolayer."""


def count_slide(
    count: Count, path: Path, name: str, um_per_px: float | None, target: int, shown: Shown
) -> Ending:
    """Count field by field until there are `target` white cells, or the monolayer is used up."""
    with closing(Slide(path, name)) as slide:
        estimates = list(islice(_estimates(slide, shown), _ENOUGH_ESTIMATES))
        scale, source = scales.one_scale(estimates, um_per_px, slide.stated_um_per_px)
        if not scale:
            count.add_error(InputError(f"{name}: {NO_SCALE}"))
            return ending_of(count, Counter())
        for seen in shown(_Search(count, slide, scale).fields(), "squares of the slide", None):
            if isinstance(seen, InputError):
                count.add_error(seen)
            elif seen.findings is not None:
                _add(count, path, slide, scale, seen, seen.findings)
            if count.white_cells >= target:
                break
        else:
            if count.fields:
                add_note(count, f"All of the monolayer holds fewer than the target of {target} white cells.")
            else:
                count.add_error(
                    InputError(f"{name}: no part is a monolayer, where red cells lie close but apart")
                )
    return ending_of(count, Counter({(scale, source): len(count.fields)} if count.fields else {}))


def _add(count: Count, path: Path, slide: Slide, um_per_px: float, seen: _Seen, findings: Findings) -> None:
    def picture() -> Image:
        with closing(Slide(path, slide.name)) as again:
            return again.window(*seen.corner_px, *seen.size_px)

    name = slide.name_at(*seen.corner_px)
    count.add_field(
        Field(len(count.fields), seen.size_px, um_per_px, name=name), picture, findings.measurements
    )
    for cell in findings.cells:
        count.add_cell(cell)


def _estimates(slide: Slide, shown: Shown) -> Iterator[scales.Estimate]:
    """From windows all over the slide that hold plenty of free red cells."""
    width, height = min(_SCALE_WINDOW_PX, slide.width), min(_SCALE_WINDOW_PX, slide.height)

    def estimate(square: Square) -> scales.Estimate | None:
        window = slide.window(square[0] * width, square[1] * height, width, height)
        green = window[::8, ::8, 1]
        return scales.estimate_of(window) if (green < 0.88 * green.max()).mean() > 0.1 else None

    squares = _coarse_to_fine(slide.width // width, slide.height // height)[:_SCALE_WINDOWS]
    for outcome in shown(each(estimate, squares), "windows for the scale", None):
        if isinstance(outcome, scales.Estimate) and outcome.um_per_px:
            yield outcome


def _coarse_to_fine(columns: int, rows: int) -> list[Square]:
    """Every square, starting in the middle, in an order that soon leaves no large gap."""
    x, y = np.indices((columns, rows)).reshape(2, -1)
    across, down = x - columns // 2, y - rows // 2
    either = across | down | 1 << 30
    order = np.lexsort((np.hypot(across, down), -(either & -either)))
    return list(zip(x[order].tolist(), y[order].tolist(), strict=True))


class _Search:
    """Squares that tile the slide. Each is read with a margin, and owns the cells whose centres lie in it."""

    def __init__(self, count: Count, slide: Slide, um_per_px: float) -> None:
        self._count, self._slide, self._um_per_px = count, slide, um_per_px
        self._size_px = np.array([slide.width, slide.height])
        self._squares = np.maximum(np.rint(self._size_px * um_per_px / _FIELD_UM), 1).astype(int)

    def fields(self) -> Iterator[_Seen | InputError]:
        """The neighbours of the best monolayer so far; failing those, probes of the rest."""
        columns, rows = self._squares.tolist()
        unprobed, read = iter(_coarse_to_fine(columns, rows)), set[Square]()
        beside: list[tuple[float, Square]] = []
        while True:
            squares = [heapq.heappop(beside)[1] for _ in range(min(_AT_ONCE, len(beside)))]
            if probing := not squares:
                squares = list(islice((square for square in unprobed if square not in read), _AT_ONCE))
            if not squares:
                return
            for (x, y), seen in zip(squares, each(partial(self._read, probing), squares), strict=True):
                yield seen
                if isinstance(seen, InputError) or seen.size_px != (0, 0):
                    read.add((x, y))
                if isinstance(seen, _Seen) and seen.findings is not None:
                    for near in {(x - 1, y), (x + 1, y), (x, y - 1), (x, y + 1)} - read - {*squares}:
                        if 0 <= near[0] < columns and 0 <= near[1] < rows:
                            read.add(near)
                            heapq.heappush(beside, (abs(seen.coverage - _SETTINGS.ideal_coverage), near))

    def _read(self, probe_first: bool, square: Square) -> _Seen:
        low, high = (self._size_px * np.add(square, step) // self._squares for step in (0, 1))
        if probe_first:
            middle = (low + high) // 2
            coverage = self._coverage(self._window(middle, middle, _PROBE_UM / 2)[0])
            if not _SETTINGS.min_coverage - _PROBE_LEEWAY < coverage < _SETTINGS.max_coverage + _PROBE_LEEWAY:
                return _Seen(coverage)
        image, corner = self._window(low, high, _MARGIN_UM)
        seen = _Seen(self._coverage(image), corner, (image.shape[1], image.shape[0]))
        if not _SETTINGS.is_monolayer(seen.coverage):
            return seen

        def owns(x_px: float, y_px: float, reach_px: float = 0) -> bool:
            place = np.add(corner, (x_px, y_px))
            return bool(((low - reach_px <= place) & (place < high + reach_px)).all())

        def is_near(at: Location) -> bool:
            return owns(at.x_px, at.y_px, _TOGETHER_UM / self._um_per_px)

        found = self._count.survey(image, self._um_per_px, self._slide.name_at(*corner))
        typed = [
            find
            for each in found.untyped
            for find in each.typed(image, list(filter(is_near, each.locations)))
        ]
        return seen._replace(
            findings=found.with_typed([find for find in typed if owns(find.x_px, find.y_px)])
        )

    def _window(self, low: Image, high: Image, margin_um: float) -> tuple[Image, tuple[int, int]]:
        margin_px = round(margin_um / self._um_per_px)
        corner = np.maximum(low - margin_px, 0)
        left, top = corner.tolist()
        width, height = (np.minimum(high + margin_px, self._size_px) - corner).tolist()
        return self._slide.window(left, top, width, height), (left, top)

    def _coverage(self, image: Image) -> float:
        empty = is_dark(image) or min(image.shape[:2]) * self._um_per_px < _PROBE_UM / 2
        return 0.0 if empty else covered_share(thumbnail(image, self._um_per_px))
