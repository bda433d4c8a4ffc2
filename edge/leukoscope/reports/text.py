"""A result document as a table for the terminal."""

from collections.abc import Mapping

from leukoscope.domain.figures import as_typed, per_100_wbc, rounded
from leukoscope.domain.flags import MEANINGS
from leukoscope.domain.interval import printed_interval95
from leukoscope.domain.result import Result

NOTICE = "Leukoscope is a research tool, not a certified medical device."
UNVERIFIED = "Unverified at this site: this model has not been shown to agree with reviewers here."


def title(label: str) -> str:
    """A class or flag as it is printed."""
    return label.replace("_", " ").capitalize()


def notes(document: Result) -> list[str]:
    """Each critical value in words, and how the count was made where that is unusual."""
    said = []
    for each in document.get("critical", []):
        name = "WBC" if each["name"] == "wbc" else f"{each['name'].replace('_', ' ')}s"
        unit, side = "%" if each["unit"] == "%" else " ×10⁹/L", "under" if each["mark"] == "LL" else "over"
        value = f"{rounded(as_typed(each['value']), 1):.1f}" if unit == "%" else f"{each['value']:g}"
        said.append(
            f"Critical ({each['mark']}): {name} {value}{unit}, {side} the limit of {each['limit']:g}."
        )
    if smudges := document.get("smudges_as_lymphocytes"):
        said.append(
            f"Smudges are counted as lymphocytes: {smudges} of the {document['counts']['lymphocyte']}."
        )
    if combined := document.get("combined"):
        said.append(
            f"Includes the cells of {', '.join('scan ' + str(scan['sequence']) for scan in combined)}."
        )
    if (estimate := document.get("platelet_estimate")) and estimate["lower_bound"]:
        said.append("Platelets lie in clumps, so their estimate is a lower bound.")
    return said


def is_unverified(document: Result) -> bool:
    """Whether neither a signature nor the model's record at this site stands behind a result."""
    return document["review"] != "signed" and document.get("verified_at_site") is False


def result_table(document: Result, truth: Mapping[str, int] | None = None) -> str:
    """The differential, its intervals and flags; beside the true counts where a simulator knows them."""

    def row(label: str, count: object, percent: str, interval: str, true: object) -> str:
        line = f"{label.replace('_', ' '):<22}{count:>6}{percent:>8}{interval:>15}"
        return line if truth is None else f"{line}{true:>8}"

    lines = [row("class", "cells", "%", "95% interval", "truth")]
    for label, count in document["counts"].items():
        low, high = printed_interval95(count, document["total"])
        percent = _share(document, label)
        lines.append(row(label, count, percent, f"{low:.1f}–{high:.1f}", (truth or {}).get(label, 0)))
    outside = ", ".join(f"{label} {_share(document, label)}" for label in document["per_100_wbc"])
    cause = f" ({document['reason']})" if document["reason"] else ""
    lines += [
        "",
        f"{document['total']} white cells; {document['status']}{cause}; {document['review']}.",
        f"Per 100 white cells: {outside}.",
        *(f"FLAG {name}: {MEANINGS[name]}." for name in document["flags"]),
        *notes(document),
        *[UNVERIFIED] * is_unverified(document),
        f"Intervals cover sampling only. {NOTICE}",
    ]
    return "\n".join(lines)


def _share(document: Result, label: str) -> str:
    share = per_100_wbc(document, label)
    return "–" if share is None else f"{rounded(share, 1):.1f}"
