"""Control charts of single slides: stain, focus and the share of cells left unidentified."""

from collections.abc import Callable, Sequence
from itertools import groupby, pairwise
from statistics import fmean
from typing import NamedTuple

from leukoscope.domain.quality import FEWEST_CELLS_OF_A_SLIDE, unidentified
from leukoscope.store.quality import SignedSlide

SHOWN_SLIDES = 60
BASELINE_SLIDES = 20
# The mean gap between two draws of a normal distribution, in SDs.
_GAP_PER_SD = 1.128
_RUN = 6
_HIGH, _EITHER = (1,), (1, -1)


class Quantity(NamedTuple):
    """Something measured on each slide."""

    title: str
    unit: str
    of: Callable[[SignedSlide], float | None]
    least_sd: float
    """A baseline with hardly any scatter must not make an alarm of a change that nobody could see."""
    bad_sides: tuple[int, ...]
    remedy: str


def _unidentified_percent(slide: SignedSlide) -> float | None:
    share = unidentified(slide.calls)
    return share.percent if share.whole >= FEWEST_CELLS_OF_A_SLIDE else None


QUANTITIES = (
    Quantity(
        "Focus", "width of the sharpest edges, µm", lambda slide: slide.legibility and slide.legibility.edge_um,
        0.04, _HIGH, "Clean the objective, check the oil, and calibrate again.",
    ),
    Quantity(
        "Stain depth", "green light that nuclei absorb, %",
        lambda slide: slide.legibility and 100 * slide.legibility.contrast,
        1.0, _EITHER, "Check the stain's age and the staining time.",
    ),
    Quantity(
        "Stain hue", "how violet nuclei are, %", lambda slide: slide.legibility and 100 * slide.legibility.violet,
        1.5, _EITHER, "Check the buffer's pH and the stain's lot.",
    ),
    Quantity(
        "Unidentified cells", "% of a slide's cells", _unidentified_percent,
        1.0, _HIGH, "Look at those films: either they are abnormal, or their stain or focus is.",
    ),
)  # fmt: skip


class Limits(NamedTuple):
    """What the baseline's slides were like."""

    mean: float
    sd: float


class Point(NamedTuple):
    """One slide on a chart."""

    slide: SignedSlide
    value: float
    out_of_control: bool


class Chart(NamedTuple):
    """The last slides. There are no limits until there is a baseline."""

    quantity: Quantity
    points: list[Point]
    limits: Limits | None

    @property
    def out_of_control(self) -> bool:
        """Whether the newest slide is."""
        return bool(self.points) and self.points[-1].out_of_control

    @property
    def levels(self) -> list[tuple[float, str]]:
        """The lines to draw across it, and what each is."""
        if not self.limits:
            return [(fmean(point.value for point in self.points), "mean")]
        mean, sd = self.limits
        return [(mean, "mean"), *((mean + 3 * side * sd, "limit") for side in self.quantity.bad_sides)]

    @property
    def span(self) -> tuple[float, float]:
        """From the foot of the plot to its top."""
        values = [*(point.value for point in self.points), *(value for value, _ in self.levels)]
        margin = max(0.08 * (max(values) - min(values)), self.quantity.least_sd / 2)
        return min(values) - margin, max(values) + margin


def control_chart(quantity: Quantity, slides: Sequence[SignedSlide]) -> Chart:
    """A point is out of control beyond 3 SD, or as the sixth in a row beyond 1 SD on one side."""
    measured = [(slide, value) for slide in slides if (value := quantity.of(slide)) is not None]
    limits = _limits(measured, quantity.least_sd)
    scores = [(value - limits.mean) / limits.sd if limits else 0 for _, value in measured]

    def is_out(index: int) -> bool:
        run = scores[max(0, index + 1 - _RUN) : index + 1]
        return any(
            side * run[-1] > 3 or sum(side * score > 1 for score in run) == _RUN
            for side in quantity.bad_sides
        )

    shown = range(len(measured))[-SHOWN_SLIDES:]
    return Chart(quantity, [Point(*measured[index], is_out(index)) for index in shown], limits)


def _limits(measured: Sequence[tuple[SignedSlide, float]], least_sd: float) -> Limits | None:
    """From the first slides of a lot of stain. A new lot is held to the last one's until it has enough of its own."""
    lots = [[value for _, value in lot] for _, lot in groupby(measured, lambda pair: pair[0].stain_lot)]
    values = next(
        (lot for lot in reversed(lots) if len(lot) >= BASELINE_SLIDES), [value for _, value in measured]
    )
    if len(baseline := values[:BASELINE_SLIDES]) < BASELINE_SLIDES:
        return None
    # Gaps between neighbours, since a drift within the baseline would widen a plain SD and so hide itself.
    sd = fmean(abs(after - before) for before, after in pairwise(baseline)) / _GAP_PER_SD
    return Limits(fmean(baseline), max(sd, least_sd))
