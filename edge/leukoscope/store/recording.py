"""A scan that is written to the store as it goes."""

import fcntl
from collections.abc import Iterator
from contextlib import contextmanager

from leukoscope.config.rig import Config
from leukoscope.domain.cell import Cell
from leukoscope.domain.field import Field, Place
from leukoscope.domain.request import ScanRequest
from leukoscope.domain.result import Details, Ending, ModelIdentity, Result
from leukoscope.run import Picture, Record
from leukoscope.store.database import StoreError
from leukoscope.store.migrations.first_reports import store_first_reports
from leukoscope.store.outbox import MQTT, Destination
from leukoscope.store.scans import PlacedCell, PlacedField, Store

_CHECK_PATIENCE_S = 10.0


def destinations_of(config: Config) -> list[Destination]:
    """Where this device's results go."""
    return [MQTT] if config.mqtt else []


@contextmanager
def open_store(config: Config) -> Iterator[Store]:
    """The device's store, for the one process that may scan, with any interrupted scan closed."""
    config.state_dir.mkdir(parents=True, exist_ok=True)
    with (config.state_dir / "scanner.lock").open("w") as lock:
        try:
            fcntl.flock(lock, fcntl.LOCK_EX | fcntl.LOCK_NB)
        except BlockingIOError:
            raise StoreError(f"another Leukoscope is using {config.state_dir}; stop it first") from None
        with Store(
            config.state_dir,
            destinations=destinations_of(config),
            min_free_mb=config.store.min_free_mb,
            report=config.report,
        ) as store:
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

    def on_field(self, field: Field, picture: Picture) -> None:
        if field.centre_um and field.um_per_px:
            width_um, height_um = (side_px * field.um_per_px for side_px in field.size_px)
            self._store.add_field(
                self.scan_id, PlacedField(field.number, *field.centre_um, width_um, height_um, field.counted)
            )

    def on_cell(self, cell: Cell, place_um: Place | None) -> None:
        self._store.add_cell(self.scan_id, PlacedCell(cell, *place_um or ()))

    def close(self, ending: Ending, details: Details) -> Result:
        """Also queues the result for its destinations. The first ending stands."""
        self.result = self._store.document(self.scan_id) or self._store.finish(self.scan_id, *ending, details)
        return self.result
