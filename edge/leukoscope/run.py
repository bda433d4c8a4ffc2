"""The one way from a source of fields to a result."""

from collections.abc import Callable, Iterable, Sequence
from dataclasses import dataclass, replace
from typing import NamedTuple, Protocol

from leukoscope.domain.alerts import with_alerts
from leukoscope.domain.cell import Cell, Rejected
from leukoscope.domain.classes import NOT_COUNTED, is_white_cell
from leukoscope.domain.field import Field, Place
from leukoscope.domain.flags import ROUTINE_COUNT
from leukoscope.domain.limits import USUAL_LIMITS
from leukoscope.domain.progress import Progress
from leukoscope.domain.result import (
    Details,
    Ending,
    ModelIdentity,
    Result,
    new_result_id,
    result_document,
    utc_now,
)
from leukoscope.errors import InputError
from leukoscope.vision.image import Image
from leukoscope.vision.locate import Location

Picture = Callable[[], Image]
"""Gives a field's pixels. A file is read again only if a listener asks."""


class Measurement(Protocol):
    """What an analyser reads from a field, other than a cell."""

    def add_to(self, details: Details) -> None:
        """Join the result."""


Reading = Measurement | Rejected
"""All that is read from a field but its counted cells."""


class Nuclei(NamedTuple):
    """Cells that are located but not yet typed. Typing is dear, and another picture may show them better."""

    locations: Sequence[Location]
    typed: Callable[[Image, Sequence[Location]], list[Cell]]
    """Types some of them, in the picture or in an excerpt to which they have been moved. Rejects are included."""


Analyser = Callable[[Image, float, str | int], Iterable[Cell | Nuclei | Reading]]
"""Reads a picture, given its µm per pixel and its field's name or number. It keeps no state: any thread calls it."""


@dataclass(frozen=True)
class Sampling:
    """An analyser for which a sample of the fields will do, so that a source may spare it the rest."""

    analyser: Analyser

    def __call__(self, image: Image, um_per_px: float, field: str | int) -> Iterable[Cell | Nuclei | Reading]:
        return self.analyser(image, um_per_px, field)


class Findings(NamedTuple):
    """What the analysers read from one picture."""

    cells: Sequence[Cell] = ()
    measurements: Sequence[Reading] = ()
    untyped: Sequence[Nuclei] = ()

    def with_typed(self, finds: Sequence[Cell]) -> "Findings":
        """These, with what their nuclei turned out to be."""
        return Findings(
            [*self.cells, *(find for find in finds if find.label not in NOT_COUNTED)],
            [*self.measurements, *(Rejected(find) for find in finds if find.label in NOT_COUNTED)],
        )


class Listener:
    """Hears of a count on the thread that runs it. Override what you need, and return quickly."""

    def on_field(self, field: Field, picture: Picture) -> None:
        """A field was looked at. Its cells come later."""

    def on_measured(self, field: Field, picture: Picture, measurements: Sequence[Reading]) -> None:
        """Follows each `on_field`, with whatever else was read from it."""

    def on_cell(self, cell: Cell, place_um: Place | None) -> None:
        """A cell was counted, for good. Only here does it carry its patch."""

    def on_rejected(self, find: Cell) -> None:
        """The model called this a platelet or an artefact. It may be heard of once for each view of it."""

    def on_error(self, error: InputError) -> None:
        """A picture could not be counted, and the count goes on."""

    def on_progress(self, progress: Progress) -> None:
        """Called for every frame that a scan takes, so silence means that it is stuck."""


class Record(Listener):
    """Where a count is kept."""

    def close(self, ending: Ending, details: Details) -> Result:
        """End the count, and tally the cells that were heard of."""
        raise NotImplementedError


class MemoryRecord(Record):
    """The record of a count that is not stored."""

    def __init__(self, model: ModelIdentity, target: int = ROUTINE_COUNT) -> None:
        self._model, self._target, self._started_utc = model, target, utc_now()
        self.cells: list[Cell] = []

    def on_cell(self, cell: Cell, place_um: Place | None) -> None:
        # A thousand patches would take 100 MB.
        self.cells.append(replace(cell, patch=None, close_up=None))

    def close(self, ending: Ending, details: Details) -> Result:
        tally = result_document(
            self.cells,
            result_id=new_result_id(),
            status=ending.status,
            reason=ending.reason,
            model=self._model,
            started_utc=self._started_utc,
            finished_utc=utc_now(),
            target=self._target,
        )
        return with_alerts({**tally, **details}, USUAL_LIMITS)


class Count:
    """A count under way, which its source fills. Only `read` and `survey` may be called from other threads."""

    def __init__(self, analysers: Sequence[Analyser], listeners: Sequence[Listener]) -> None:
        self._analysers, self._listeners = analysers, listeners
        self.fields: list[Field] = []
        self.white_cells = 0
        self.details: Details = {}

    def read(self, image: Image, um_per_px: float, field: str | int) -> Findings:
        """Analyse a picture. Nothing is counted yet: it may be one of several views of the same cells."""
        found = self.survey(image, um_per_px, field)
        return found.with_typed(
            [find for each in found.untyped for find in each.typed(image, each.locations)]
        )

    def survey(self, image: Image, um_per_px: float, field: str | int, *, in_sample: bool = True) -> Findings:
        """The same, with the typing left to the caller."""
        analysers = [each for each in self._analysers if in_sample or not isinstance(each, Sampling)]
        found = [finding for analyser in analysers for finding in analyser(image, um_per_px, field)]
        return Findings(
            [finding for finding in found if isinstance(finding, Cell)],
            [finding for finding in found if not isinstance(finding, Cell | Nuclei)],
            [finding for finding in found if isinstance(finding, Nuclei)],
        )

    def add_field(self, field: Field, picture: Picture, measurements: Sequence[Reading] = ()) -> None:
        """Take in a field, once."""
        for listener in self._listeners:
            listener.on_field(field, picture)
            listener.on_measured(field, picture, measurements)
        self.fields.append(field)
        for measurement in measurements:
            if isinstance(measurement, Rejected):
                self.add_rejected(measurement.cell)
            else:
                measurement.add_to(self.details)

    def add_rejected(self, find: Cell) -> None:
        """Pass on a find that is not counted, at any time after its field."""
        for listener in self._listeners:
            listener.on_rejected(find)

    def add_cell(self, cell: Cell, place_um: Place | None = None) -> None:
        """Count a cell, once, at any time after its field."""
        for listener in self._listeners:
            listener.on_cell(cell, place_um)
        self.white_cells += is_white_cell(cell.label)

    def add_error(self, error: InputError) -> None:
        """Name a picture that could not be counted."""
        self.details.setdefault("errors", []).append(str(error))
        for listener in self._listeners:
            listener.on_error(error)

    def report(self, progress: Progress) -> None:
        """Say how far the count has come."""
        for listener in self._listeners:
            listener.on_progress(progress)


Source = Callable[[Count], Ending]
"""Fills a count. A fault that it expects, such as a bad file or a stalled motor, is an ending and is not raised."""


def run(source: Source, analysers: Sequence[Analyser], record: Record, *listeners: Listener) -> Result:
    """Count a slide. Whatever is raised, the record is first closed with that cause, and keeps its cells."""
    count = Count(analysers, (record, *listeners))
    try:
        return record.close(source(count), count.details)
    except BaseException as failure:
        record.close(Ending.of(failure), {})
        raise
