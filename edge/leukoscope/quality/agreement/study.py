"""A comparison as JSON, as a table for the terminal, and as a page with plots."""

from dataclasses import asdict, dataclass
from typing import Any

from leukoscope.quality.agreement.compare import ClassAgreement, Repeatability
from leukoscope.quality.agreement.device import some_of
from leukoscope.quality.agreement.screening import MissedBlasts, Rate, Screening
from leukoscope.reports.page import render
from leukoscope.reports.text import NOTICE, title

SCHEMA = "leukoscope.agreement/1"

_HEADINGS = (
    "Class", "Manual %", "Device %", "Bias", "Its 95% interval", "Limits of agreement", "Within binomial limits",
)  # fmt: skip
_REPEAT_HEADINGS = ("Class", "Device SD", "Binomial", "Manual SD", "Binomial")
_REGRESSION_HEADINGS = ("Class", "Slope", "Its 95% interval", "Intercept", "Its 95% interval", "r")
_SCREENING_HEADINGS = ("Abnormal by", "Sensitivity", "Its 95% interval", "Specificity", "Its 95% interval")
_AXIS_ENDS = (1, 2, 5, 10, 20, 40, 60, 80, 100, 200, 400)


@dataclass(frozen=True)
class Study:
    """The findings, and what a reader should know of the data behind them."""

    signed: bool
    classes: list[ClassAgreement]
    screening: dict[str, Screening]
    missed_blasts: list[MissedBlasts]
    notes: list[str]

    @property
    def samples(self) -> int:
        """How many were counted both ways."""
        return len(self.classes[0].pairs)

    @property
    def heading(self) -> str:
        """What was compared."""
        results = "signed results" if self.signed else "unreviewed results"
        return f"The device's {results} against manual counts. Samples: {self.samples}."

    @property
    def alarms(self) -> list[str]:
        """What no mean may hide: every sample whose blasts were missed."""
        return [
            f"BLASTS MISSED in {each.sample!r}: {each.manual_blasts} of {each.manual_cells} cells by eye, none of "
            f"{each.device_cells} on the device ({each.device_unidentified} unidentified)."
            for each in self.missed_blasts
        ]

    @property
    def misjudged(self) -> list[str]:
        """The films on which the device and the eye differ."""
        cells, either = self.screening["abnormal_cells"], self.screening["either"]
        named = {
            "Abnormal cells by eye, but not flagged by the device": cells.sensitivity.disagreed,
            "Abnormal by eye, but normal on the device": either.sensitivity.disagreed,
            "Normal by eye, but abnormal on the device": either.specificity.disagreed,
        }
        return [f"{what}: {some_of(samples)}." for what, samples in named.items() if samples]

    def to_json(self) -> dict[str, Any]:
        """Everything, down to each sample."""
        return {
            "schema": SCHEMA,
            "review": "signed" if self.signed else "unreviewed",
            "samples": self.samples,
            "classes": {agreement.label: asdict(agreement) for agreement in self.classes},
            "abnormal_films": {name: asdict(found) for name, found in self.screening.items()},
            "missed_blasts": list(map(asdict, self.missed_blasts)),
            "notes": self.notes,
            "notice": NOTICE,
        }

    def text(self) -> str:
        """The tables, the notes and the notice."""
        parts = ["\n".join([self.heading, *self.alarms])]
        for caption, rows in self._tables().items():
            widths = [max(map(len, column)) for column in zip(*rows, strict=True)]
            lines = (
                "  ".join([name.ljust(widths[0]), *map(str.rjust, rest, widths[1:])]) for name, *rest in rows
            )
            parts.append("\n".join([caption, *lines]))
        return "\n\n".join([*parts, "\n".join([*self.misjudged, *self.notes, NOTICE])])

    def page(self) -> str:
        """One HTML file, with a scatter plot and a difference plot for each class."""
        return render("agreement.html", study=self, tables=self._tables(), axis_end=_axis_end)

    def _tables(self) -> dict[str, list[tuple[str, ...]]]:
        tables: dict[str, list[tuple[str, ...]]] = {
            "Agreement (device less manual, in percentage points)": [_HEADINGS, *map(_row, self.classes)],
            "Regression (Passing-Bablok: device = intercept + slope x manual)": [
                _REGRESSION_HEADINGS,
                *map(_regression_row, self.classes),
            ],
            "Abnormal films": [
                _SCREENING_HEADINGS,
                *(
                    (title(name), *_rate(found.sensitivity), *_rate(found.specificity))
                    for name, found in self.screening.items()
                ),
            ],
        }
        repeats = (self.classes[0].device_repeatability, self.classes[0].manual_repeatability)
        if any(repeats):
            by_device, by_eye = (repeat.samples if repeat else 0 for repeat in repeats)
            tables[f"Repeatability (samples repeated: {by_device} on the device, {by_eye} by eye)"] = [
                _REPEAT_HEADINGS,
                *(
                    (
                        title(each.label),
                        *_scatter(each.device_repeatability),
                        *_scatter(each.manual_repeatability),
                    )
                    for each in self.classes
                ),
            ]
        return tables


def _row(agreement: ClassAgreement) -> tuple[str, ...]:
    spans = (agreement.bias_interval95, agreement.limits_of_agreement)
    return (
        title(agreement.label),
        f"{agreement.manual_percent:.1f}",
        f"{agreement.device_percent:.1f}",
        f"{agreement.bias:+z.1f}",
        *map(_span, spans),
        f"{agreement.within_limits} of {len(agreement.pairs)}",
    )


def _regression_row(agreement: ClassAgreement) -> tuple[str, ...]:
    if not (line := agreement.regression):
        return (title(agreement.label), *"-" * (len(_REGRESSION_HEADINGS) - 1))
    return (
        title(agreement.label),
        f"{line.slope:.2f}",
        _span(line.slope_interval95, "z.2f"),
        f"{line.intercept:+z.1f}",
        _span(line.intercept_interval95),
        f"{line.correlation:.2f}",
    )


def _rate(rate: Rate) -> tuple[str, str]:
    found = f"{rate.percent:.0f}% ({rate.agreed} of {rate.films})" if rate.films else "no such film"
    return found, _span(rate.interval95, ".0f")


def _span(limits: tuple[float, float] | None, style: str = "+z.1f") -> str:
    return f"{limits[0]:{style}} to {limits[1]:{style}}" if limits else "-"


def _scatter(repeat: Repeatability | None) -> tuple[str, str]:
    return (f"{repeat.sd:.1f}", f"{repeat.binomial_sd:.1f}") if repeat else ("-", "-")


def _axis_end(values: list[float]) -> int:
    return next(end for end in _AXIS_ENDS if end >= max(map(abs, values)))
