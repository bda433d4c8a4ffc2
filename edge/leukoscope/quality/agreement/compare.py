"""Bias, agreement and repeatability, class by class. Shares are percent, and differences are device less manual."""

from collections import Counter
from collections.abc import Iterable, Mapping, Sequence
from dataclasses import dataclass
from math import sqrt
from statistics import fmean, stdev, variance

from leukoscope.domain.classes import REACTIVE_LYMPHOCYTE, WHITE_CELLS
from leukoscope.quality.agreement.distributions import fisher_p, student_t95
from leukoscope.quality.agreement.manual import Counts
from leukoscope.quality.agreement.regression import Regression, regression

Samples = Mapping[str, Sequence[Counts]]


@dataclass(frozen=True)
class Pair:
    """One class in one sample."""

    sample: str
    manual_percent: float
    device_percent: float
    within_limits: bool
    """Whether chance, in counts of these sizes, explains the difference at the 5% level. It excuses no missed blast."""

    @property
    def difference(self) -> float:
        """In percentage points."""
        return self.device_percent - self.manual_percent


@dataclass(frozen=True)
class Repeatability:
    """The scatter between counts of one sample, beside the least that counting by chance allows."""

    samples: int
    sd: float
    binomial_sd: float


@dataclass(frozen=True)
class ClassAgreement:
    """One class over all samples. Both spans need two samples."""

    label: str
    manual_percent: float
    device_percent: float
    bias: float
    bias_interval95: tuple[float, float] | None
    limits_of_agreement: tuple[float, float] | None
    within_limits: int
    regression: Regression | None
    device_repeatability: Repeatability | None
    manual_repeatability: Repeatability | None
    pairs: list[Pair]


def compare(manual: Samples, device: Samples) -> list[ClassAgreement]:
    """Set each sample's last scan against its manual counts, pooled. Every sample of `device` is in `manual`."""
    manual, device = _comparable(manual, device)
    seen = _pooled(count for counts in (*manual.values(), *device.values()) for count in counts)
    labels = [label for label in dict.fromkeys([*WHITE_CELLS, *sorted(seen)]) if seen[label]]
    return [_agreement(label, manual, device) for label in labels]


def paired_counts(manual: Samples, device: Samples) -> dict[str, tuple[Counts, Counts]]:
    """Each sample's manual counts, pooled, and its last scan."""
    manual, device = _comparable(manual, device)
    # Scans of one slide may meet the same cells, so pooling them would overstate their precision.
    return {sample: (_pooled(counts), device[sample][-1]) for sample, counts in manual.items()}


def _comparable(manual: Samples, device: Samples) -> tuple[Samples, Samples]:
    manual = {sample: manual[sample] for sample in manual if sample in device}
    if not any(REACTIVE_LYMPHOCYTE in count for counts in manual.values() for count in counts):
        device = {sample: list(map(_without_reactive, counts)) for sample, counts in device.items()}
    return manual, device


def _agreement(label: str, manual: Samples, device: Samples) -> ClassAgreement:
    pairs = []
    for sample, (by_eye, scanned) in paired_counts(manual, device).items():
        chance = fisher_p(by_eye[label], by_eye.total(), scanned[label], scanned.total())
        # Chance explains 4 in 200 against none, but the patient would have gone home.
        overlooked = label == "blast" and by_eye[label] > 0 and not scanned[label]
        within_limits = chance >= 0.05 and not overlooked
        pairs.append(Pair(sample, _percent(by_eye, label), _percent(scanned, label), within_limits))
    differences = [pair.difference for pair in pairs]
    bias, interval, limits = fmean(differences), None, None
    if len(pairs) > 1:
        sd = stdev(differences)
        margin = student_t95(len(pairs) - 1) * sd / sqrt(len(pairs))
        interval, limits = (bias - margin, bias + margin), (bias - 1.96 * sd, bias + 1.96 * sd)
    return ClassAgreement(
        label=label,
        manual_percent=fmean(pair.manual_percent for pair in pairs),
        device_percent=fmean(pair.device_percent for pair in pairs),
        bias=bias,
        bias_interval95=interval,
        limits_of_agreement=limits,
        within_limits=sum(pair.within_limits for pair in pairs),
        regression=regression(
            [pair.manual_percent for pair in pairs], [pair.device_percent for pair in pairs]
        ),
        device_repeatability=_repeatability(label, device),
        manual_repeatability=_repeatability(label, manual),
        pairs=pairs,
    )


def _repeatability(label: str, samples: Samples) -> Repeatability | None:
    if not (repeated := [counts for counts in samples.values() if len(counts) > 1]):
        return None

    def binomial_variance(counts: Sequence[Counts]) -> float:
        percent = _percent(_pooled(counts), label)
        return fmean(percent * (100 - percent) / count.total() for count in counts)

    degrees = [len(counts) - 1 for counts in repeated]
    found = fmean([variance(_percent(count, label) for count in counts) for counts in repeated], degrees)
    expected = fmean([binomial_variance(counts) for counts in repeated], degrees)
    return Repeatability(len(repeated), sqrt(found), sqrt(expected))


def _without_reactive(count: Counts) -> Counts:
    """A laboratory with no column for reactive lymphocytes counted them as lymphocytes."""
    return _pooled(
        Counter({"lymphocyte" if label == REACTIVE_LYMPHOCYTE else label: cells})
        for label, cells in count.items()
    )


def _pooled(counts: Iterable[Counts]) -> Counts:
    return sum(counts, Counter())


def _percent(count: Counts, label: str) -> float:
    return 100 * count[label] / count.total()
