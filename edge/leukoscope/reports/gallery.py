"""The cells that a report shows."""

from collections.abc import Iterable

from leukoscope.domain.cell import Cell
from leukoscope.domain.classes import NOT_COUNTED, dealt, urgency
from leukoscope.domain.field import Place
from leukoscope.run import Listener

_ROOM_ON_THE_PAGE = 48


class Gallery(Listener):
    """Keeps those cells of a count that its report will show, with the patches that the record lets go."""

    def __init__(self) -> None:
        self.cells: list[Cell] = []

    def on_cell(self, cell: Cell, place_um: Place | None) -> None:
        self.cells = shown_cells([*self.cells, cell])


def shown_cells(cells: Iterable[Cell]) -> list[Cell]:
    """As many as fit on the page, shared out among the classes so that none is missing."""

    def order(cell: Cell) -> tuple[tuple[int, str], float]:
        return urgency(cell.label), cell.confidence

    counted = sorted((cell for cell in cells if cell.label not in NOT_COUNTED), key=order)
    return sorted(dealt(counted, lambda cell: cell.label)[:_ROOM_ON_THE_PAGE], key=order)
