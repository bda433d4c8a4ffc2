"""Cutting the patch of each sample out of its picture."""

from collections import defaultdict
from collections.abc import Iterator, Sequence
from itertools import groupby
from pathlib import Path

from leukoscope.analysis.white_cells import single_cell_patch
from leukoscope.errors import InputError
from leukoscope.images import read_colour_image, read_picture, require_colour
from leukoscope.parallel import each
from leukoscope.sources import scales
from leukoscope.vision.image import Image
from leukoscope.vision.patch import cut_patch
from leukoscope_trainer.data.dataset import Sample

Patch = tuple[Image, float | None]
"""With the scale of its picture, unless that could only be guessed."""


def patches_of(samples: Sequence[Sample], um_per_px: float | None) -> Iterator[Patch | InputError]:
    """One for each sample, in order. A field with several boxes is read once for them all."""
    measured = _field_scales([each for each in samples if each.box and not (each.um_per_px or um_per_px)])

    def cut(together: list[Sample]) -> list[Patch]:
        path = together[0].path
        image, stated = read_picture(path, str(path))
        require_colour(image, str(path))
        patches: list[Patch] = []
        for sample in together:
            given = sample.um_per_px or um_per_px
            if not sample.box:
                patches.append(single_cell_patch(image, given))
            elif scale := given or scales.settled(stated, measured[path])[0]:
                centre_px = sample.box.centre_px(image.shape[1], image.shape[0], path)
                patches.append((cut_patch(image, *centre_px, scale), scale))
            else:
                raise InputError(f"{path}: too few free red cells to tell the scale; give --um-per-px")
        return patches

    by_picture = [list(together) for _, together in groupby(samples, lambda sample: sample.path)]
    for together, patches in zip(by_picture, each(cut, by_picture), strict=True):
        yield from [patches] * len(together) if isinstance(patches, InputError) else patches


def _field_scales(samples: Sequence[Sample]) -> dict[Path, float | None]:
    """From the red cells, pooled over each site's fields as `count` pools them."""
    sites = {sample.path: sample.site for sample in samples}
    by_site: dict[str, dict[Path, scales.Estimate]] = defaultdict(dict)
    for path, estimate in zip(sites, each(_estimate, sites), strict=True):
        if not isinstance(estimate, InputError):
            by_site[sites[path]][path] = estimate
    measured = dict.fromkeys(sites)
    for estimates in by_site.values():
        optics = scales.Optics(list(estimates.values()))
        measured |= {path: optics.scale_of(estimate) for path, estimate in estimates.items()}
    return measured


def _estimate(path: Path) -> scales.Estimate:
    return scales.estimate_of(read_colour_image(path))
