"""A result document as a table for the terminal."""

from collections.abc import Mapping

from leukoscope.results.document import Document
from leukoscope.results.flags import MEANINGS

NOTICE = "Leukoscope is a research tool, not a certified medical device."


def result_table(document: Document, truth: Mapping[str, int] | None = None) -> str:
    """The differential, its intervals and flags; beside the true counts where a simulator knows them."""

    def row(label: str, count: object, percent: str, interval: str, true: object) -> str:
        line = f"{label.replace('_', ' '):<22}{count:>6}{percent:>8}{interval:>15}"
        return line if truth is None else f"{line}{true:>8}"

    lines = [row("class", "cells", "%", "95% interval", "truth")]
    for label, count in document["counts"].items():
        low, high = document["interval95"][label]
        percent = _share(document["percent"][label])
        lines.append(row(label, count, percent, f"{low:.1f}–{high:.1f}", (truth or {}).get(label, 0)))
    outside = ", ".join(f"{label} {_share(share)}" for label, share in document["per_100_wbc"].items())
    cause = f" ({document['reason']})" if document["reason"] else ""
    lines += [
        "",
        f"{document['total']} white cells; {document['status']}{cause}; {document['review']}.",
        f"Per 100 white cells: {outside}.",
        *(f"FLAG {name}: {MEANINGS[name]}." for name in document["flags"]),
        f"Intervals cover sampling only. {NOTICE}",
    ]
    return "\n".join(lines)


def _share(percent: float | None) -> str:
    return "–" if percent is None else f"{percent:.1f}"
