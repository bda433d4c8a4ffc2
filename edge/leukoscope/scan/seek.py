"""Walking from the thick end or the feathered edge to the monolayer."""

from collections.abc import Callable, Generator

import numpy as np

from leukoscope.config.scan import ScanSettings
from leukoscope.scan.ending import ScanEndedError
from leukoscope.vision.image import Floats

BARE_COVERAGE = 0.02

# A smear is spread along the slide, which lies along X, so Y is the last resort.
_HEADINGS = ((1.0, 0.0), (-1.0, 0.0), (0.0, 1.0), (0.0, -1.0))
_STRIDE_UM = 600.0
_SHORTEST_STRIDE_UM = 100.0
_FRUITLESS_STRIDES = 10
_CLEARLY_WORSE = 0.06


def seek_monolayer(
    start: Floats, coverage: float, reachable: Callable[[Floats], bool], settings: ScanSettings
) -> Generator[Floats, float, Floats]:
    """Yield places to look at, and be sent each one's coverage. Returns a place inside the monolayer."""
    ideal = settings.ideal_coverage
    near_enough = (settings.max_coverage - settings.min_coverage) / 4

    def fault(coverage: float) -> float:
        """From 0 for the ideal to 1 for bare glass or a solid film."""
        return max((coverage - ideal) / (1 - ideal), (ideal - coverage) / ideal)

    best_place, best, most = start, coverage, coverage
    for heading in _HEADINGS:
        origin, last, walked_um, stride_um, fruitless = best_place, best, 0.0, _STRIDE_UM, 0
        while abs(stride_um) >= _SHORTEST_STRIDE_UM and fruitless < _FRUITLESS_STRIDES:
            walked_um += stride_um
            place: Floats = origin + walked_um * np.array(heading)
            if not reachable(place):
                break
            coverage = yield place
            if abs(coverage - ideal) <= near_enough:
                return place
            most, fruitless = max(most, coverage), fruitless + 1
            if fault(coverage) < fault(best) - _CLEARLY_WORSE / 4:
                best_place, best, fruitless = place, coverage, 0
            if (coverage > ideal) != (last > ideal):
                stride_um /= -2
            elif fault(coverage) > fault(best) + _CLEARLY_WORSE:
                break
            last = coverage
    if settings.is_monolayer(best):
        return best_place
    raise ScanEndedError("slide", _why_none(most, best, settings))


def _why_none(most: float, best: float, settings: ScanSettings) -> str:
    if most < BARE_COVERAGE:
        return "no smear was found: there is no slide, it is blank, or focus lies out of reach"
    kind = "thick" if most > settings.max_coverage else "thin"
    return f"no monolayer was found: the smear is too {kind} (at best, red cells cover {best:.0%} of a field)"
