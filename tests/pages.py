"""A simulated device with its page, stored slides with pictures, and the system's Chromium."""

import dataclasses
import functools
import itertools
from contextlib import contextmanager

from playwright.sync_api import sync_playwright

import needs
from devices import REPOSITORY, device, rig_file
from leukoscope.domain.cell import Cell
from leukoscope.domain.request import ScanRequest
from leukoscope.review.editor import ReviewEditor, namesakes
from leukoscope.review.record import review_of
from leukoscope.simulator.patches import drawn_patches
from leukoscope.simulator.rigs import SMALL
from leukoscope.simulator.smear import Smear
from leukoscope.simulator.virtual import VirtualMicroscope
from leukoscope.store.scans import PlacedCell

# Left to itself, Chromium calls on its maker's servers.
_QUIET = [
    "--disable-gpu",
    "--disable-quic",
    "--no-first-run",
    "--disable-background-networking",
    "--disable-component-update",
    "--disable-sync",
    "--host-resolver-rules=MAP * ~NOTFOUND, EXCLUDE 127.0.0.1",
]
_SAMPLE_IDS = (f"T-{number:04}" for number in itertools.count())


@contextmanager
def chromium():
    program = needs.program("chromium")
    with sync_playwright() as playwright:
        # People's browsers keep pages in memory for Back, which Playwright would switch off.
        as_shipped = ["--disable-back-forward-cache"]
        yield playwright.chromium.launch(executable_path=program, args=_QUIET, ignore_default_args=as_shipped)


def paged_device(folder, mosquitto=None, web=(), **tables):
    """A context manager for the service, whose `page_address` is on a free port of loopback."""
    return device(rig_file(folder, mosquitto, web={"enabled": True, "port": 0, **dict(web)}, **tables))


@functools.cache
def _patches():
    return dict(drawn_patches(1, seed=1))


def stored_slide(store, labels, status="complete", simulated=False, **request):
    """Store a scan whose cells have pictures and grow more certain in turn. Return its id and its cells' ids.

    It has a sample id of its own, unless `sample_id` says otherwise.
    """
    request.setdefault("sample_id", next(_SAMPLE_IDS))
    scan_id = store.begin(ScanRequest(**request), {"id": "first", "recipe": "default"}, simulated=simulated)
    for number, label in enumerate(labels):
        best = "monocyte" if label == "unidentified" else label
        patch = _patches().get(best, _patches()["lymphocyte"])
        cell = Cell(0, number, 2.0, label, best, 0.5 + number / len(labels) / 2, "blast", patch=patch)
        store.add_cell(scan_id, PlacedCell(cell))
    store.finish(scan_id, status, None if status == "complete" else "cancelled")
    return scan_id, list(store.cells(scan_id))


class _InformedDesk(ReviewEditor):
    def sign(self, beside=None):
        others = namesakes(self.store, review_of(self.store, self.scan_id).document)
        return super().sign([other["sequence"] for other in others] if beside is None else beside)


def desk(store, scan_id, reviewer="Reviewer A"):
    """A desk that has seen the latest version, and the other scans of the same sample."""
    return _InformedDesk(store, scan_id, review_of(store, scan_id).version, reviewer)


@functools.cache
def drawn_field():
    """A sharp field with a few white cells, and its µm per pixel."""
    rig = dataclasses.replace(SMALL, size_px=(800, 600), um_per_px=0.21, start_defocus_um=0.0)
    return VirtualMicroscope(rig, Smear(seed=1, white_cells_per_mm2=300)).render(), rig.um_per_px


def example(page, language):
    """The first block of code in that language on a page of the docs."""
    return (
        (REPOSITORY / "docs" / page).read_text(encoding="utf-8").split(f"```{language}\n")[1].split("```")[0]
    )
