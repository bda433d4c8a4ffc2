"""A scan that is written to the store as it goes."""

import fcntl
from collections.abc import Iterator
from contextlib import contextmanager

from leukoscope.config.rig import Config
from leukoscope.domain.cell import Cell
from leukoscope.domain.result import Document
from leukoscope.scan.report import FieldReport, Observer, ScanResult
from leukoscope.store.database import StoreError
from leukoscope.store.migrations.first_reports import store_first_reports
from leukoscope.store.scans import Field, PlacedCell, Store
from leukoscope.vision.image import Image

_CHECK_PATIENCE_S = 10.0


@contextmanager
def open_store(config: Config) -> Iterator[Store]:
    """The device's store, for the one process that may scan, with any interrupted scan closed."""
    config.state_dir.mkdir(parents=True, exist_ok=True)
    with (config.state_dir / "scanner.lock").open("w") as lock:
        try:
            fcntl.flock(lock, fcntl.LOCK_EX | fcntl.LOCK_NB)
        except BlockingIOError:
            raise StoreError(f"another Leukoscope is using {config.state_dir}; stop it first") from None
        publishes = config.mqtt is not None
        with Store(
            config.state_dir, publishes=publishes, min_free_mb=config.store.min_free_mb, report=config.report
        ) as store:
            store.database.check(_CHECK_PATIENCE_S)
            with store.database.writing() as sql:
                store_first_reports(sql, config.report)
            store.recover()
            yield store


class Recorder(Observer):
    """Writes the fields and cells of a scan that `Store.begin` has opened."""

    def __init__(self, store: Store, scan_id: str, um_per_px: float) -> None:
        self._store = store
        self._scan_id = scan_id
        self._um_per_px = um_per_px

    def on_field(self, field: FieldReport, frame: Image) -> None:
        width_um, height_um = (side_px * self._um_per_px for side_px in field.size_px)
        self._store.add_field(
            self._scan_id, Field(field.number, *field.centre_um, width_um, height_um, field.counted)
        )

    def on_cell(self, cell: Cell, place_um: tuple[float, float]) -> None:
        self._store.add_cell(self._scan_id, PlacedCell(cell, *place_um))

    def finish(self, result: ScanResult) -> Document:
        """Close the scan and queue its result."""
        return self._store.finish(self._scan_id, result.status, result.reason, scan=result.summary())
