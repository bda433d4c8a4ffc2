"""One field of view."""

from dataclasses import dataclass

Place = tuple[float, float]
"""µm on the slide, along the stage's X and Y."""


@dataclass(frozen=True)
class Field:
    """One place on the slide that was looked at."""

    number: int
    size_px: tuple[int, int]
    """Width and height of the picture, to which its cells' coordinates refer."""
    um_per_px: float | None
    """None for a blank picture of unknown scale."""
    counted: bool = True
    """False where it lay outside the monolayer or could not be brought into focus."""
    name: str | None = None
    """That of a saved picture. Cells refer to their field by its name, or else by its number."""
    centre_um: Place | None = None
    captured_s: float = 0.0
    """The instrument's clock just after the frame was taken."""
    retaken: tuple[tuple[float, float, float], ...] = ()
    """The `x_px`, `y_px` and `captured_s` of each cell that was read from a frame at another height."""
