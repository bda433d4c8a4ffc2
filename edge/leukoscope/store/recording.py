"""A scan that is written to the store as it goes."""

from collections.abc import Iterator, Sequence
from contextlib import contextmanager, suppress

from leukoscope.config.rig import Config
from leukoscope.domain.cell import Cell
from leukoscope.domain.field import Field, Place
from leukoscope.domain.request import ScanRequest
from leukoscope.domain.result import Details, Ending, ModelIdentity, Result
from leukoscope.run import Picture, Reading, Record
from leukoscope.store.database import StoreError
from leukoscope.store.destinations import destinations_of
from leukoscope.store.film_writer import FilmWriter
from leukoscope.store.lock import sole_use
from leukoscope.store.migrations.first_reports import store_first_reports
from leukoscope.store.scans import PlacedCell, PlacedField, Store

_CHECK_PATIENCE_S = 10.0


@contextmanager
def open_store(config: Config) -> Iterator[Store]:
    """The device's store, for the one process that may scan, with any interrupted scan closed."""
    with (
        sole_use(config.state_dir),
        Store(
            config.state_dir,
            destinations=destinations_of(config),
            min_free_mb=config.store.min_free_mb,
            report=config.report,
        ) as store,
    ):
        store.database.check(_CHECK_PATIENCE_S)
        with store.database.writing() as sql:
            store_first_reports(sql, config.report)
        store.recover()
        yield store


class StoredRecord(Record):
    """Creating one opens a scan in the store. Its fields and cells are written as they come."""

    def __init__(
        self, store: Store, request: ScanRequest, model: ModelIdentity, *, simulated: bool = False
    ) -> None:
        self._store = store
        self.scan_id = store.begin(request, model, simulated=simulated)
        self.result: Result | None = None
        self._film = FilmWriter(store, self.scan_id)

    def on_field(self, field: Field, picture: Picture) -> None:
        if field.centre_um and field.um_per_px:
            width_um, height_um = (side_px * field.um_per_px for side_px in field.size_px)
            self._store.add_field(
                self.scan_id, PlacedField(field.number, *field.centre_um, width_um, height_um, field.counted)
            )

    def on_measured(self, field: Field, picture: Picture, measurements: Sequence[Reading]) -> None:
        self._film.add_field(field, picture, measurements)

    def on_cell(self, cell: Cell, place_um: Place | None) -> None:
        self._store.add_cell(self.scan_id, PlacedCell(cell, *place_um or ()))
        self._film.note_counted(cell)

    def on_rejected(self, find: Cell) -> None:
        self._film.add_rejected(find)

    def close(self, ending: Ending, details: Details) -> Result:
        """Also queues the result for its destinations. The first ending stands."""
        # A disk too full for these may still take the result, which matters more.
        with suppress(StoreError):
            self._film.write_rejected()
        self.result = self._store.document(self.scan_id) or self._store.finish(self.scan_id, *ending, details)
        with suppress(StoreError):
            self._film.fit()
        return self.result
