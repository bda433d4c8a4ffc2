"""Counting saved fields."""

from bisect import bisect_left, bisect_right
from collections import defaultdict
from collections.abc import Callable, Iterable, Mapping, Sequence
from functools import partial
from pathlib import Path
from statistics import median, mode
from typing import Any, NamedTuple

from leukoscope.domain.field import Field
from leukoscope.domain.result import Ending
from leukoscope.errors import InputError
from leukoscope.images import read_colour_image
from leukoscope.parallel import each
from leukoscope.run import Count, Findings, Picture, Source
from leukoscope.vision.density import has_stain
from leukoscope.vision.scale import estimate_um_per_px

# Objectives differ by more than this, and estimates through one objective by less.
_SAME_OPTICS_RATIO = 1.4
_FEWEST_FOR_OWN_OPTICS = 0.1


class Estimate(NamedTuple):
    """What one field says of its own scale."""

    shape: tuple[int, ...]
    um_per_px: float | None


def image_files(
    files: Mapping[Path, str], um_per_px: float | None, shown: Callable[[Iterable[Any]], Iterable[Any]] = iter
) -> Source:
    """Each file as one field, under the name given for it. `shown` may draw a progress bar."""

    def source(count: Count) -> Ending:
        scales = [um_per_px] * len(files) if um_per_px else pooled_scales(list(each(_estimate, files)))
        pictures = [(name, partial(read_colour_image, path)) for path, name in files.items()]
        return count_pictures(count, pictures, scales, shown)

    return source


def count_pictures(
    count: Count,
    pictures: Sequence[tuple[str, Picture]],
    scales: Sequence[float | None],
    shown: Callable[[Iterable[Any]], Iterable[Any]] = iter,
) -> Ending:
    """Count named pictures on every core. One with no known scale must be blank."""

    def read(number: int) -> tuple[Field, Findings]:
        (name, picture), scale = pictures[number], scales[number]
        image = picture()
        if not scale and has_stain(image):
            raise InputError(f"{name}: too few free red cells to tell the scale; give --um-per-px")
        field = Field(number, (image.shape[1], image.shape[0]), scale, name=name)
        return field, count.read(image, scale, name) if scale else Findings()

    for outcome in shown(each(read, range(len(pictures)))):
        if isinstance(outcome, InputError):
            count.add_error(outcome)
            continue
        field, findings = outcome
        count.add_field(field, pictures[field.number][1], findings.measurements)
        for cell in findings.cells:
            count.add_cell(cell)
    known = [field.um_per_px for field in count.fields if field.um_per_px]
    count.details.update({"fields": len(count.fields), "um_per_px": mode(known) if known else None})
    errors = count.details.setdefault("errors", [])
    reason = f"{len(errors)} of {len(pictures)} files could not be counted" if errors else None
    return Ending("failed" if not count.fields else "incomplete" if errors else "complete", reason)


def pooled_scales(estimates: Sequence[Estimate | InputError]) -> list[float | None]:
    """Give fields that look taken through the same optics one scale, which is steadier than each one's own."""
    by_shape = defaultdict(list)
    for estimate in estimates:
        if isinstance(estimate, Estimate) and estimate.um_per_px:
            by_shape[estimate.shape].append(estimate.um_per_px)
    optics = {shape: _optics(sorted(scales)) for shape, scales in by_shape.items()}

    def pooled(estimate: Estimate | InputError) -> float | None:
        if isinstance(estimate, InputError) or estimate.shape not in optics:
            return None
        choices = optics[estimate.shape]
        own = estimate.um_per_px or choices[0]
        return min(choices, key=lambda scale: max(scale / own, own / scale))

    return [pooled(estimate) for estimate in estimates]


def _optics(scales: list[float]) -> list[float]:
    """The middle of each cluster of sorted scales, commonest first. Stragglers are mistakes, not objectives."""
    fewest = _FEWEST_FOR_OWN_OPTICS * len(scales)
    middles: list[float] = []
    while scales:
        spans = [
            (
                bisect_left(scales, scale / _SAME_OPTICS_RATIO),
                bisect_right(scales, scale * _SAME_OPTICS_RATIO),
            )
            for scale in scales
        ]
        start, stop = max(spans, key=lambda span: span[1] - span[0])
        if middles and stop - start < fewest:
            break
        middles.append(median(scales[start:stop]))
        scales = scales[:start] + scales[stop:]
    return middles


def _estimate(path: Path) -> Estimate:
    image = read_colour_image(path)
    return Estimate(tuple(sorted(image.shape[:2])), estimate_um_per_px(image))
