"""Labelled cells in memory, and the part of them that is held out."""

import zlib
from collections import Counter
from collections.abc import Iterable, Sequence
from dataclasses import dataclass, field
from typing import Any

import numpy as np
from numpy.typing import NDArray

from leukoscope.domain.classes import NOT_COUNTED
from leukoscope.errors import InputError
from leukoscope.progress import progress
from leukoscope.vision.image import Image
from leukoscope.vision.legibility import COARSEST_UM_PER_PX, Legibility, widened
from leukoscope.vision.patch import centre_crop
from leukoscope.vision.stain import palette
from leukoscope_trainer.data.dataset import Sample
from leukoscope_trainer.data.patches import patches_of

Labels = NDArray[np.str_]
Mask = NDArray[np.bool_]

FEWEST_PER_CLASS = 5
MADE = ""
"""The group of cells that we made ourselves. They are trained on, and never held out or scored."""
_FEWEST_HELD_OUT = 100
_MOST_UNSCALED = 0.15


@dataclass(frozen=True)
class Cells:
    """Patches with their labels and groups, and patches of empty smear for augmentation."""

    patches: Sequence[Image]
    labels: Labels
    groups: Labels
    surroundings: Sequence[Image] = ()
    sites: Labels = field(default_factory=lambda: np.array(MADE))
    """The microscope that each cell comes from, or one name for all."""

    def __post_init__(self) -> None:
        object.__setattr__(self, "sites", np.broadcast_to(self.sites, self.labels.shape))

    def where(self, chosen: Mask) -> "Cells":
        """The chosen cells."""
        patches = [self.patches[index] for index in np.flatnonzero(chosen).tolist()]
        return Cells(patches, self.labels[chosen], self.groups[chosen], self.surroundings, self.sites[chosen])

    def legible(self, limits: Legibility) -> Legibility:
        """The limits, widened to the stain and focus of these cells."""
        nucleated = self.where((self.groups != MADE) & ~np.isin(self.labels, NOT_COUNTED)).patches
        sample = nucleated[:: 1 + len(nucleated) // 500]
        return widened(limits, map(centre_crop, sample)) if sample else limits

    def palettes(self) -> dict[str, list[list[float]]]:
        """The mean palette of each class, from its real cells."""
        real = self.where(self.groups != MADE)
        palettes: dict[str, Any] = {}
        for label in np.unique(real.labels).tolist():
            patches = real.where(real.labels == label).patches
            shades = [palette(centre_crop(patch)) for patch in patches[:: 1 + len(patches) // 200]]
            palettes[label] = np.mean(shades, axis=0, dtype=np.float64).round(4).tolist()
        return palettes

    def with_made(self, made: Iterable[tuple[str, Image]]) -> "Cells":
        """These cells and some (label, patch) pairs of our own making."""
        labels, patches = zip(*made, strict=True)
        return Cells(
            [*self.patches, *patches],
            np.append(self.labels, labels),
            np.append(self.groups, [MADE] * len(labels)),
            self.surroundings,
            np.append(self.sites, [MADE] * len(labels)),
        )


def load_cells(samples: Sequence[Sample], um_per_px: float | None = None) -> tuple[Cells, list[InputError]]:
    """The cells that can be read, and an error for each that cannot."""
    patches, read, errors = [], [], []
    unscaled: Counter[str] = Counter()
    for sample, loaded in zip(
        samples, progress(patches_of(samples, um_per_px), "reading", len(samples)), strict=True
    ):
        if not isinstance(loaded, InputError) and (scale := loaded[1] or 0) > COARSEST_UM_PER_PX:
            loaded = InputError(
                f"{sample.path}: at {scale:.2f} µm/px it is too coarse to type; {COARSEST_UM_PER_PX} would do"
            )
        if isinstance(loaded, InputError):
            errors.append(loaded)
            continue
        patches.append(loaded[0])
        read.append((sample.label, sample.group or sample.path.name, sample.site))
        unscaled[sample.site] += not loaded[1] and sample.label not in NOT_COUNTED
    labels, groups, sites = np.array(read, str).reshape(-1, 3).T
    # A few pictures of a set may show no red cell. If many do not, they are tight crops, and not an analyser's frames.
    for site, count in unscaled.items():
        if count > max(2, _MOST_UNSCALED * (sites == site).sum()):
            raise InputError(
                f"{site}: {count} pictures show too little of the red cells to tell the scale; give --um-per-px"
            )
    return Cells(patches, labels, groups, sites=sites), errors


def require_enough(
    labels: Labels, source: str, fewest_classes: int = 2, fewest: int = FEWEST_PER_CLASS
) -> None:
    """Raise InputError unless there is something to learn from."""
    counts = Counter(labels.tolist())
    if len(counts) < fewest_classes:
        raise InputError(f"{source}: needs at least {fewest_classes} classes, and has {len(counts)}")
    if scarce := [f"{label} has {count}" for label, count in counts.items() if count < fewest]:
        raise InputError(f"{source}: each class needs at least {fewest} cells, but {', '.join(scarce)}")


def held_out(cells: Cells) -> Mask:
    """About a tenth of the groups, chosen by name alone, so that `embed` and `fit` hold out the same cells."""
    real = cells.groups != MADE
    chosen = _hold_groups(cells.labels, cells.groups, real)
    # One patient a class leaves no group to spare.
    return chosen if chosen.any() else _hold_groups(cells.labels, np.arange(len(real)).astype(str), real)


def _hold_groups(labels: Labels, groups: Labels, real: Mask) -> Mask:
    classes = np.unique(labels, return_inverse=True)[1]
    spare = np.bincount(classes) // 2
    members: dict[str, list[int]] = {}
    for index in np.flatnonzero(real):
        members.setdefault(str(groups[index]), []).append(int(index))
    wanted = min(_FEWEST_HELD_OUT, int(real.sum()) // 3)
    chosen: list[int] = []
    for tenth, _, group in sorted((zlib.crc32(g.encode()) % 10, zlib.crc32(g.encode()), g) for g in members):
        if tenth and len(chosen) >= wanted:
            break
        taken = np.bincount(classes[members[group]], minlength=len(spare))
        if (taken <= spare).all():
            spare -= taken
            chosen += members[group]
    return np.isin(np.arange(len(labels)), chosen)
