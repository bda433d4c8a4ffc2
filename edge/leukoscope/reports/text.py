"""A result document as a table for the terminal."""

from collections.abc import Mapping

from leukoscope.domain.figures import per_100_wbc, rounded
from leukoscope.domain.flags import MEANINGS
from leukoscope.domain.interval import printed_interval95
from leukoscope.domain.result import Result

NOTICE = "Leukoscope is a research tool, not a certified medical device."


def title(label: str) -> str:
    """A class or flag as it is printed."""
    return label.replace("_", " ").capitalize()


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
        f"Intervals cover sampling only. {NOTICE}",
    ]
    return "\n".join(lines)


def _share(document: Result, label: str) -> str:
    share = per_100_wbc(document, label)
    return "–" if share is None else f"{rounded(share, 1):.1f}"
