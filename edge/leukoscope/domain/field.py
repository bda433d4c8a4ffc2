"""One field of view."""

from collections.abc import Sequence
from dataclasses import dataclass

Place = tuple[float, float]
"""µm on the slide, along the stage's X and Y."""
Matrix = tuple[float, float, float, float, float, float]
"""An affine map, column by column, as a browser's canvas takes it."""

SAME_CELL_UM = 6.0
"""Two nuclei cannot lie closer than this."""


def on_slide(matrix: Matrix, x_px: float, y_px: float) -> Place:
    """Where a pixel of a field lies."""
    a, b, c, d, e, f = matrix
    return a * x_px + c * y_px + e, b * x_px + d * y_px + f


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
    turn: Sequence[Sequence[float]] = ((1.0, 0.0), (0.0, 1.0))
    """The rows of the matrix from µm along the frame's axes to µm along the stage's."""

    @property
    def matrix(self) -> Matrix:
        """From pixels to µm on the slide; with no known place, from the field's centre."""
        (a, c), (b, d) = ([float(part * (self.um_per_px or 0)) for part in row] for row in self.turn)
        half_x, half_y = on_slide((a, b, c, d, 0, 0), self.size_px[0] / 2, self.size_px[1] / 2)
        x_um, y_um = self.centre_um or (0, 0)
        return a, b, c, d, float(x_um - half_x), float(y_um - half_y)
