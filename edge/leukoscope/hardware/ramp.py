"""A move that speeds up evenly, cruises, and slows down evenly."""

import math
from dataclasses import dataclass


@dataclass(frozen=True)
class Ramp:
    """Any unit of length will do, as long as all three share it; time is in seconds."""

    length: float
    speed: float
    acceleration: float

    @property
    def duration_s(self) -> float:
        """From rest to rest."""
        peak = self.speed_at(self.length / 2)
        return self.length / peak + peak / self.acceleration if peak else 0.0

    def speed_at(self, distance: float) -> float:
        """The speed after that much of the way."""
        to_nearer_end = max(min(distance, self.length - distance), 0.0)
        return min(self.speed, math.sqrt(2 * self.acceleration * to_nearer_end))

    def covered(self, elapsed_s: float) -> float:
        """How much of the way is done after that time."""
        if elapsed_s > self.duration_s / 2:
            return self.length - self.covered(max(self.duration_s - elapsed_s, 0.0))
        speeding_s = min(elapsed_s, self.speed / self.acceleration)
        return self.acceleration * speeding_s**2 / 2 + self.speed * (elapsed_s - speeding_s)
