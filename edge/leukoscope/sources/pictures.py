"""Counting pictures of one smear that may overlap, come in any order, and not know their scale."""

import tempfile
from collections import Counter
from collections.abc import Callable, Iterable, Sequence
from statistics import mode
from typing import Any, NamedTuple

from leukoscope.domain.classes import NOT_COUNTED
from leukoscope.domain.field import Field
from leukoscope.domain.result import Ending
from leukoscope.errors import InputError
from leukoscope.images import require_colour
from leukoscope.images.decoding import Decoded, enough_memory
from leukoscope.parallel import each
from leukoscope.run import Count, Findings
from leukoscope.sources import scales
from leukoscope.sources.best_views import BestViews, Group, groups_in
from leukoscope.sources.scales import Estimate, Optics
from leukoscope.vision.density import has_stain
from leukoscope.vision.legibility import COARSEST_UM_PER_PX
from leukoscope.vision.screening import is_dark, is_screenshot

Shown = Callable[[Iterable[Any], str, int | None], Iterable[Any]]
"""Passes on items, given what is being done and their number. It may draw a bar, or raise to stop the count."""

TOO_COARSE = (
    f"the magnification is too low to type cells, which needs {COARSEST_UM_PER_PX} µm/px or finer: "
    "use a 40× objective or stronger, zoom in, and keep the pictures at their full size"
)
NO_SCALE = (
    "too few free red cells to tell the scale, or the magnification is too low to see them; give --um-per-px"
)

# Some 15,000 red cells of monolayer. Measuring them in every field would double the time of a count.
_MEASURED_MM2 = 1.5
_SAMPLE_PIXELS = 20_000_000
_VIEWS_IN_MEMORY_BYTES = 20_000_000
_LARGEST_SAMPLE, _SAMPLE_TO_CHECK = 64, 8


def unshown(items: Iterable[Any], doing: str, total: int | None) -> Iterable[Any]:
    """The `Shown` that does nothing."""
    return items


class SavedPicture(NamedTuple):
    """A file, a page of one, or a frame of a video."""

    name: str
    decode: Callable[[], Decoded]
    whole_cells_only: bool = False
    """A video shows a cell whole sooner or later, or only ever in passing."""
    measured: bool = True
    """False where its red cells are known to be in another picture."""


class _Read(NamedTuple):
    estimate: Estimate | None
    size_px: tuple[int, int]
    um_per_px: float | None
    scale_source: str
    findings: Findings
    groups: list[Group]


def count_pictures(
    count: Count, pictures: Sequence[SavedPicture], um_per_px: float | None, shown: Shown = unshown
) -> Ending:
    """Count on every core. Without a scale, the files or the red cells give one."""
    reader = _Reader(count, pictures, um_per_px)
    scales_used: Counter[tuple[float, str]] = Counter()
    with tempfile.SpooledTemporaryFile(_VIEWS_IN_MEMORY_BYTES) as scratch:
        views = BestViews(scratch)
        for number, read in reader.read_all(shown):
            picture = pictures[number]
            repeats = views.add(number, read.groups)
            count.add_field(
                Field(len(count.fields), read.size_px, read.um_per_px, name=picture.name),
                lambda picture=picture: picture.decode().image,  # type: ignore[misc]
                () if repeats and not picture.whole_cells_only else read.findings.measurements,
            )
            for cell in read.findings.cells:
                count.add_cell(cell)
            if read.um_per_px:
                scales_used[read.um_per_px, read.scale_source] += 1
        repeated = 0
        for cell, sightings in shown(views.cells(), "cells", None):
            if cell.label in NOT_COUNTED:
                count.add_rejected(cell)
            else:
                count.add_cell(cell)
                repeated += sightings > 1
    if repeated:
        add_note(count, f"Cells that show in more than one picture, and are counted once: {repeated}.")
    return ending_of(count, scales_used)


def add_note(count: Count, note: str) -> None:
    """Tell the reader of the result something that is no failure."""
    count.details.setdefault("notes", []).append(note)


def ending_of(count: Count, scales_used: Counter[tuple[float, str]]) -> Ending:
    """Sum up a count of saved fields, given how many were read at each scale, and on whose word."""
    for (scale, source), fields in scales_used.most_common():
        if source != scales.GIVEN:
            add_note(count, f"Scale {source}: {scale:.3f} µm/px in {fields} of the fields.")
    if (coarsest := max((scale for scale, _ in scales_used), default=0)) > COARSEST_UM_PER_PX:
        add_note(count, f"At {coarsest:.2f} µm/px {TOO_COARSE}.")
    known = [field.um_per_px for field in count.fields if field.um_per_px]
    count.details.update({"fields": len(count.fields), "um_per_px": mode(known) if known else None})
    errors = count.details.setdefault("errors", [])
    reason = (
        f"{len(errors)} of {len(errors) + len(count.fields)} pictures could not be counted"
        if errors
        else None
    )
    return Ending("failed" if not count.fields else "incomplete" if errors else "complete", reason)


def _spread(number: int) -> float:
    """From 0 to 1. The pictures below any bound lie evenly through their list."""
    return number * 0.618034 % 1


class _Reader:
    """Decodes a picture once. A sample sets the scale, and only those that disagree with it wait to be read again."""

    def __init__(self, count: Count, pictures: Sequence[SavedPicture], given_um_per_px: float | None) -> None:
        self._count, self._pictures, self._given = count, pictures, given_um_per_px
        self._sample: dict[int, tuple[Decoded, Estimate]] = {}
        self._measurable = sum(picture.measured for picture in pictures)
        self._take_sample()
        estimates = [estimate for _, estimate in self._sample.values()]
        if given_um_per_px:
            scales.check_given(given_um_per_px, estimates)
        self._usual = Optics(estimates)

    def read_all(self, shown: Shown) -> Iterable[tuple[int, _Read]]:
        """Each picture that can be counted, with its number. The others become errors of the count."""
        numbers = range(len(self._pictures))
        estimates: list[Estimate] = []
        waiting: dict[int, Estimate] = {}
        for number, read in zip(
            numbers, shown(each(self._read, numbers), "fields", len(numbers)), strict=True
        ):
            if isinstance(read, InputError):
                self._count.add_error(read)
            elif isinstance(read, Estimate):
                waiting[number] = read
            else:
                estimates += [read.estimate] if read.estimate else []
                yield number, read
        optics = Optics([*estimates, *waiting.values()])

        def read_again(number: int) -> _Read:
            own = waiting[number]
            scale, usual = optics.scale_of(own), self._usual.commonest(own.shape)
            same = scale and usual and scales.agree(scale, usual)
            return self._analyse(number, self._decode(number), own, usual if same else scale)

        for number, read in zip(
            waiting, shown(each(read_again, waiting), "fields", len(waiting)), strict=True
        ):
            if isinstance(read, InputError):
                self._count.add_error(read)
            else:
                yield number, read

    def _take_sample(self) -> None:
        """Pictures from all through the list, as many as may be held in memory."""

        def sampled(number: int) -> tuple[Decoded, Estimate]:
            decoded = self._decode(number)
            return decoded, scales.estimate_of(decoded.image)

        order = sorted(range(len(self._pictures)), key=_spread)
        order = order[: _SAMPLE_TO_CHECK if self._given else _LARGEST_SAMPLE]
        while order and sum(decoded.image.size for decoded, _ in self._sample.values()) < 3 * _SAMPLE_PIXELS:
            some, order = order[:4], order[4:]
            for number, outcome in zip(some, each(sampled, some), strict=True):
                if not isinstance(outcome, InputError):
                    self._sample[number] = outcome

    def _decode(self, number: int) -> Decoded:
        name, decoded = self._pictures[number].name, self._pictures[number].decode()
        if is_dark(decoded.image):
            raise InputError(f"{name}: the picture is black; check the lamp and the exposure")
        if is_screenshot(decoded.image):
            raise InputError(f"{name}: this is a screenshot or a drawing, not a picture from a microscope")
        require_colour(decoded.image, name)
        return decoded

    def _read(self, number: int) -> _Read | Estimate:
        decoded, own = self._sample.pop(number, None) or (self._decode(number), None)
        if self._given:
            return self._analyse(number, decoded, None, None)
        usual = self._usual.commonest(scales.shape_of(decoded.image))
        own = own or (
            scales.estimate_near(decoded.image, usual) if usual else scales.estimate_of(decoded.image)
        )
        if usual and (not own.um_per_px or scales.agree(own.um_per_px, usual)):
            return self._analyse(number, decoded, own, usual)
        return own

    def _analyse(self, number: int, decoded: Decoded, own: Estimate | None, red_cells: float | None) -> _Read:
        picture, (image, stated) = self._pictures[number], decoded
        scale, source = (self._given, scales.GIVEN) if self._given else scales.settled(stated, red_cells)
        size_px = image.shape[1], image.shape[0]
        if not scale:
            if has_stain(image):
                raise InputError(f"{picture.name}: {NO_SCALE}")
            return _Read(own, size_px, None, source, Findings(), [])
        with enough_memory(picture.name):
            all_mm2 = self._measurable * size_px[0] * size_px[1] * (scale / 1000) ** 2
            in_sample = picture.measured and _spread(number) * all_mm2 < _MEASURED_MM2
            findings = self._count.survey(image, scale, picture.name, in_sample=in_sample)
            groups = [
                group
                for nuclei in findings.untyped
                for group in groups_in(image, scale, nuclei, whole_only=picture.whole_cells_only)
            ]
        return _Read(own, size_px, scale, source, findings, groups)
