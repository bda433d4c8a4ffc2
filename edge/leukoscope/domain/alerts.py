"""The flags that depend on a laboratory's limits: critical values, and counts past ISLH's thresholds."""

from collections.abc import Mapping
from typing import Literal

from leukoscope.domain import figures
from leukoscope.domain.flags import CRITICAL_VALUE, FLAGGED_ABOVE, FLAGGED_BELOW
from leukoscope.domain.limits import WBC, Limits
from leukoscope.domain.result import CriticalValue, Result

_LIMITED_FLAGS = {CRITICAL_VALUE, *FLAGGED_ABOVE, *FLAGGED_BELOW}


def with_alerts(document: Result, limits: Limits, wbc_10e9_per_l: float | None = None) -> Result:
    """The result with `critical` and these flags worked out afresh. A WBC counts even where no cell was found."""
    counts, reference = _concentrations(document, wbc_10e9_per_l), limits.reference_10e9_per_l
    shares = {
        label: float(figures.per_100_wbc(document, label) or 0)
        for label in (*document["counts"], *document["per_100_wbc"], *document.get("subtypes", ()))
    }
    critical = [
        *_past(counts, limits.below_10e9_per_l, "10*9/L", "LL"),
        *_past(counts, limits.above_10e9_per_l, "10*9/L", "HH"),
        *_past(shares, limits.above_percent, "%", "HH"),
    ]
    flags = [CRITICAL_VALUE] if critical else []
    flags += [flag for flag in document["flags"] if flag not in _LIMITED_FLAGS]
    for flag, (name, limit) in FLAGGED_ABOVE.items():
        if name in counts and counts[name] > max([limit, *reference.get(name, ())]):
            flags.append(flag)
    for flag, (name, limit) in FLAGGED_BELOW.items():
        if name in counts and counts[name] < min([limit, *reference.get(name, ())]):
            flags.append(flag)
    alerted: Result = {**document, "flags": flags, "critical": critical}
    if not critical:
        del alerted["critical"]
    return alerted


def _concentrations(document: Result, given_wbc: float | None) -> dict[str, float]:
    """Rounded as reports print them, so that no printed figure contradicts its mark."""
    counts = {WBC: given_wbc} if given_wbc else {}
    if absolute := document.get("absolute"):
        given, corrected = absolute["given_wbc_10e9_per_l"], absolute["corrected_for_erythroblasts"]
        wbc = figures.wbc_10e9_per_l(document, given, corrected)
        counts[WBC] = figures.rounded(wbc, 2) if corrected else given
        for label, cells in {**document["counts"], **document.get("subtypes", {})}.items():
            counts[label] = figures.rounded(wbc * cells / document["total"], 2)
    estimate = document.get("platelet_estimate")
    if estimate and estimate["platelets_10e9_per_l"] is not None:
        counts["platelet"] = estimate["platelets_10e9_per_l"]
    return counts


def _past(
    values: Mapping[str, float],
    limits: Mapping[str, float],
    unit: Literal["10*9/L", "%"],
    mark: Literal["LL", "HH"],
) -> list[CriticalValue]:
    return [
        {"name": name, "value": round(values[name], 2), "unit": unit, "limit": limit, "mark": mark}
        for name, limit in limits.items()
        if name in values and (values[name] < limit if mark == "LL" else values[name] > limit)
    ]
