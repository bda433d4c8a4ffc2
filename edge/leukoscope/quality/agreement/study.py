"""A comparison as JSON, as a table for the terminal, and as a page with plots."""

from dataclasses import asdict, dataclass
from typing import Any

from leukoscope.quality.agreement.compare import ClassAgreement, Repeatability
from leukoscope.reports.page import render
from leukoscope.reports.text import NOTICE, title

SCHEMA = "leukoscope.agreement/1"

_HEADINGS = (
    "Class", "Manual %", "Device %", "Bias", "Its 95% interval", "Limits of agreement", "Within binomial limits",
)  # fmt: skip
_REPEAT_HEADINGS = ("Class", "Device SD", "Binomial", "Manual SD", "Binomial")
_AXIS_ENDS = (1, 2, 5, 10, 20, 40, 60, 80, 100, 200, 400)


@dataclass(frozen=True)
class Study:
    """The findings, and what a reader should know of the data behind them."""

    signed: bool
    classes: list[ClassAgreement]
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

    def to_json(self) -> dict[str, Any]:
        """Everything, down to each sample."""
        return {
            "schema": SCHEMA,
            "review": "signed" if self.signed else "unreviewed",
            "samples": self.samples,
            "classes": {agreement.label: asdict(agreement) for agreement in self.classes},
            "notes": self.notes,
            "notice": NOTICE,
        }

    def text(self) -> str:
        """The tables, the notes and the notice."""
        parts = [self.heading]
        for caption, rows in self._tables().items():
            widths = [max(map(len, column)) for column in zip(*rows, strict=True)]
            lines = (
                "  ".join([name.ljust(widths[0]), *map(str.rjust, rest, widths[1:])]) for name, *rest in rows
            )
            parts.append("\n".join([caption, *lines]))
        return "\n\n".join([*parts, "\n".join([*self.notes, NOTICE])])

    def page(self) -> str:
        """One HTML file, with a scatter plot and a difference plot for each class."""
        return render("agreement.html", study=self, tables=self._tables(), axis_end=_axis_end)

    def _tables(self) -> dict[str, list[tuple[str, ...]]]:
        tables = {
            "Agreement (device less manual, in percentage points)": [_HEADINGS, *map(_row, self.classes)]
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
        *("{:+z.1f} to {:+z.1f}".format(*span) if span else "-" for span in spans),
        f"{agreement.within_limits} of {len(agreement.pairs)}",
    )


def _scatter(repeat: Repeatability | None) -> tuple[str, str]:
    return (f"{repeat.sd:.1f}", f"{repeat.binomial_sd:.1f}") if repeat else ("-", "-")


def _axis_end(values: list[float]) -> int:
    return next(end for end in _AXIS_ENDS if end >= max(map(abs, values)))
