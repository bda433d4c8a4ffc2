"""Counting saved fields."""

from bisect import bisect_left, bisect_right
from collections import defaultdict
from collections.abc import Iterator, Sequence
from dataclasses import replace
from pathlib import Path
from statistics import median, mode
from typing import NamedTuple

from leukoscope.analysis.white_cells import find_cells
from leukoscope.domain.cell import Cell
from leukoscope.domain.result import Document, new_result_id, result_document, utc_now
from leukoscope.errors import InputError
from leukoscope.images import read_colour_image
from leukoscope.model.classifier import Model
from leukoscope.parallel import each
from leukoscope.vision.density import has_stain
from leukoscope.vision.image import Image
from leukoscope.vision.scale import estimate_um_per_px

# Objectives differ by more than this, and estimates through one objective by less.
_SAME_OPTICS_RATIO = 1.4
_FEWEST_FOR_OWN_OPTICS = 0.1


class CountedField(NamedTuple):
    """One image's cells, and the scale at which they were sought; None where the image is blank."""

    path: Path
    um_per_px: float | None
    cells: list[Cell]


class Estimate(NamedTuple):
    """What one field says of its own scale."""

    shape: tuple[int, ...]
    um_per_px: float | None


def count_fields(
    paths: Sequence[Path], model: Model, um_per_px: float | None, *, keep_patches: bool = False
) -> Iterator[CountedField | InputError]:
    """Each field's cells, or the reason why it cannot be read. Without a scale, the red cells give one."""
    scales = [um_per_px] * len(paths) if um_per_px else pooled_scales(list(each(_estimate, paths)))

    def count(job: tuple[Path, float | None]) -> CountedField:
        path, scale = job
        cells = count_field(read_colour_image(path), scale, model, str(path))
        return CountedField(
            path, scale, cells if keep_patches else [replace(cell, patch=None) for cell in cells]
        )

    return each(count, zip(paths, scales, strict=True))


def count_field(image: Image, um_per_px: float | None, model: Model, name: str) -> list[Cell]:
    """One field's cells. A field with no known scale must be blank."""
    if um_per_px:
        return find_cells(image, um_per_px, model, name)
    if has_stain(image):
        raise InputError(f"{name}: too few free red cells to tell the scale; give --um-per-px")
    return []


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


def fields_document(
    fields: Sequence[CountedField], errors: Sequence[str], model: Model, started_utc: str
) -> Document:
    """The result of a count, which is `incomplete` if any field could not be read."""
    document = result_document(
        [cell for field in fields for cell in field.cells],
        result_id=new_result_id(),
        status="failed" if not fields else "incomplete" if errors else "complete",
        reason=f"{len(errors)} of {len(fields) + len(errors)} files could not be counted" if errors else None,
        model=model.identity,
        started_utc=started_utc,
        finished_utc=utc_now(),
    )
    scales = [field.um_per_px for field in fields if field.um_per_px]
    return {
        **document,
        "fields": len(fields),
        "um_per_px": mode(scales) if scales else None,
        "errors": list(errors),
    }
