"""The choices that shape a scan."""

from dataclasses import dataclass

from leukoscope import MAX_TARGET_CELLS
from leukoscope.errors import ConfigError

_RANGES = {
    "target_cells": (1, MAX_TARGET_CELLS),
    "max_time_s": (1, 86_400),
    "max_area_mm2": (0.01, 1000),
    "overlap_um": (20, 200),
    "depth_of_field_um": (0.1, 10),
    "focus_range_um": (1, 500),
    "min_coverage": (0.05, 0.9),
    "max_coverage": (0.1, 1),
}


@dataclass(frozen=True)
class ScanSettings:
    """When to stop, how to step and focus, and what passes for a monolayer."""

    target_cells: int = 200
    max_time_s: float = 3600.0
    max_area_mm2: float = 150.0
    overlap_um: float = 24.0
    """Shared by neighbouring fields. A cell wider than this may cost an extra field."""
    depth_of_field_um: float = 1.0
    """How far either side of focus the image stays sharp: 1 at NA 0.65, about 0.4 at NA 1.25."""
    focus_range_um: float = 60.0
    """How far either side of the expected height a focus search may go, within the stage's limits."""
    min_coverage: float = 0.25
    """The share of a field that red cells cover; with less it is feathered edge."""
    max_coverage: float = 0.63
    """With more it is too thick."""
    sweep: bool = True
    """Whether fields are imaged in motion, where calibration has passed that."""

    def __post_init__(self) -> None:
        for name, (low, high) in _RANGES.items():
            if not low <= getattr(self, name) <= high:
                raise ConfigError(f"{name} is {getattr(self, name)}, but must be between {low} and {high}")
        if self.min_coverage >= self.max_coverage:
            raise ConfigError("min_coverage must be less than max_coverage")

    @property
    def ideal_coverage(self) -> float:
        """The middle of the monolayer."""
        return (self.min_coverage + self.max_coverage) / 2

    def is_monolayer(self, coverage: float) -> bool:
        """Whether cells are counted in a field with this red-cell coverage."""
        return self.min_coverage <= coverage <= self.max_coverage
