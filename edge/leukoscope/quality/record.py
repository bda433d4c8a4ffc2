"""A model's record at this site, in words: what it still has to show, and what to do about it."""

from collections.abc import Iterator, Sequence
from typing import NamedTuple

from leukoscope.domain import quality as rules
from leukoscope.domain.quality import Share, Verification, class_records, pooled
from leukoscope.quality.charts import QUANTITIES, SHOWN_SLIDES, Chart, control_chart
from leukoscope.reports.text import title
from leukoscope.store.quality import SignedSlide

TREND_SLIDES = 5
_CELLS_TO_ADAPT = 10


class Criterion(NamedTuple):
    """One condition of being verified."""

    wanted: str
    found: str
    met: bool | None
    """None while there is nothing to judge by."""


class Advice(NamedTuple):
    """Something to do."""

    heading: str
    detail: str
    urgent: bool = False


class SiteRecord:
    """All that the Quality view says of one model, from its signed slides in the order scanned."""

    def __init__(self, slides: Sequence[SignedSlide]) -> None:
        calls = [slide.calls for slide in slides]
        self.verification = Verification.of(calls)
        self.charts: list[Chart] = [control_chart(quantity, slides) for quantity in QUANTITIES]
        ends = range(len(calls), max(0, len(calls) - SHOWN_SLIDES), -TREND_SLIDES)
        self._batches = [
            {
                each.label: each.recognised
                for each in class_records(pooled(calls[max(0, end - TREND_SLIDES) : end]))
            }
            for end in reversed(ends)
        ]

    def trend(self, label: str) -> list[Share]:
        """How much of a class was recognised in each batch of slides, oldest first."""
        return [batch.get(label, Share(0, 0)) for batch in self._batches]

    def criteria(self) -> list[Criterion]:
        """The rules of `Verification`, beside what was found."""
        found = self.verification
        short = [
            each.label for each in found.classes if each.label in rules.MUST_BE_SHOWN and each.cells_wanted
        ]
        texts = {
            "slides": (f"{rules.FEWEST_SLIDES} signed samples", str(found.slides)),
            "common_classes": (
                f"{rules.FEWEST_CELLS_OF_A_CLASS} cells of each common class",
                f"too few: {_names(short)}" if short else "yes",
            ),
            "agreement": (f"{rules.AGREEMENT_PERCENT}% of calls upheld", percent(found.agreement)),
            "latest_agreement": (
                f"{rules.LATEST_PERCENT}% on the last {rules.LATEST_SLIDES} slides",
                percent(found.latest_agreement),
            ),
            "classes": ("No class read poorly", _names(self._poor()) or "none"),
            "unidentified": (
                f"At most {rules.MOST_UNIDENTIFIED_PERCENT}% unidentified",
                percent(found.unidentified),
            ),
            "blasts": ("No slide with all its blasts missed", str(found.slides_with_hidden_blasts or "none")),
        }
        return [
            Criterion(*texts[name], met)
            if found.unidentified.whole or not met
            else Criterion(texts[name][0], "–", None)
            for name, met in found.criteria.items()
        ]

    def advice(self) -> Iterator[Advice]:
        """The most pressing first."""
        found = self.verification
        drifted = [chart.quantity for chart in self.charts if chart.out_of_control]
        for quantity in drifted:
            yield Advice(f"{quantity.title}: out of control", quantity.remedy, urgent=True)
        if found.slides_with_hidden_blasts:
            yield Advice(
                "Blasts were missed",
                "Reviewers found blasts on a slide where the model called none. Do not rely on its flag.",
                urgent=True,
            )
        if self.should_adapt:
            poor = f"It is poor on: {_names(self._poor())}. " if self._poor() else ""
            first = (
                "Put right what is out of control first, or the model will learn the fault. "
                if drifted
                else ""
            )
            few = _names([each.label for each in found.classes if each.recognised.whole < _CELLS_TO_ADAPT])
            lacking = (
                f"Adapting wants {_CELLS_TO_ADAPT} cells of a class, so label more of: {few}." if few else ""
            )
            yield Advice(
                "Adapt the model", f"It does not agree well enough here. {poor}{first}{lacking}", urgent=True
            )
        elif (more := rules.FEWEST_SLIDES - found.slides) > 0:
            yield Advice(
                f"Review and sign {more} more {'sample' if more == 1 else 'samples'}",
                "Look at every cell: one that you leave as it is counts as agreement.",
            )
        if wanted := [
            f"{_names([each.label])} {each.cells_wanted}" for each in found.classes if each.cells_wanted
        ]:
            yield Advice(
                "Classes that need cells", f"To judge them, sign this many more: {', '.join(wanted)}."
            )

    @property
    def should_adapt(self) -> bool:
        """Whether more slides alone would not verify it. One slide's errors may be that film's."""
        met = self.verification.criteria
        falls_short = not (
            met["agreement"] and met["latest_agreement"] and met["classes"] and met["unidentified"]
        )
        return falls_short and self.verification.slides >= rules.LATEST_SLIDES

    def _poor(self) -> list[str]:
        return [each.label for each in self.verification.classes if each.standing == "poor"]


def percent(share: Share) -> str:
    """Rounded down, so that a share just under its limit is not printed as the limit."""
    return f"{1000 * share.part // share.whole / 10:.1f}%" if share.whole else "–"


def _names(labels: Sequence[str]) -> str:
    return ", ".join(title(label).lower() for label in labels)
