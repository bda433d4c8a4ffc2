"""The cells that a report shows."""

from collections.abc import Iterable

from leukoscope.domain.cell import Cell
from leukoscope.domain.classes import NOT_COUNTED, dealt, urgency
from leukoscope.scan.report import Observer

_ROOM_ON_THE_PAGE = 48


class Gallery(Observer):
    """Keeps those cells of a scan that its report will show, with the patches that the scan lets go."""

    def __init__(self) -> None:
        self.cells: list[Cell] = []

    def on_cell(self, cell: Cell, place_um: tuple[float, float]) -> None:
        self.cells = shown_cells([*self.cells, cell])


def shown_cells(cells: Iterable[Cell]) -> list[Cell]:
    """As many as fit on the page, shared out among the classes so that none is missing."""

    def order(cell: Cell) -> tuple[tuple[int, str], float]:
        return urgency(cell.label), cell.confidence

    counted = sorted((cell for cell in cells if cell.label not in NOT_COUNTED), key=order)
    return sorted(dealt(counted, lambda cell: cell.label)[:_ROOM_ON_THE_PAGE], key=order)
