"""Signed slides and control films, for the tests of quality control."""

from leukoscope.analysis.white_cells import single_cell_patch
from leukoscope.domain.cell import Cell
from leukoscope.domain.quality import Calls
from leukoscope.domain.request import ScanRequest
from leukoscope.images import read_image
from leukoscope.store.scans import PlacedCell
from pages import desk, review_of

NORMAL = {"neutrophil": 32, "lymphocyte": 14, "monocyte": 2, "eosinophil": 2}


def calls(*errors, **right):
    """A normal slide that the model got right, but for these (called, signed, cells)."""
    upheld = {(label, label): cells for label, cells in (NORMAL | right).items()}
    return Calls(upheld) + Calls({(called, signed): cells for called, signed, cells in errors})


def real_neutrophils(data, count):
    """Patches of one analyser and stain."""
    pictures = map(read_image, sorted((data / "cells/pbc/train/neutrophil").iterdir())[:count])
    return [single_cell_patch(picture, 0.1)[0] for picture in pictures]


def scanned(store, slide, model="first", simulated=False, patches=(), details=None, **request):
    """Store a scan with the model's side of these calls, and correct it to the other. Return its id."""
    scan_id = store.begin(ScanRequest(**request), {"id": model, "recipe": "default"}, simulated=simulated)
    pairs, patches = list(slide.elements()), iter(patches)
    for number, (called, _) in enumerate(pairs):
        cell = Cell(0, 40.0 * number, 2.0, called, called, 0.9, "blast", patch=next(patches, None))
        store.add_cell(scan_id, PlacedCell(cell))
    store.finish(scan_id, "complete", None, details)
    cells = zip(review_of(store, scan_id).cells, pairs, strict=True)
    desk(store, scan_id).label({key: signed for key, (called, signed) in cells if called != signed})
    return scan_id


def signed(store, slide, sample_id, **options):
    scan_id = scanned(store, slide, sample_id=sample_id, **options)
    desk(store, scan_id).sign()
    return scan_id


def control_film(store, found=100, missed=0, **options):
    """Its missed cells are finds that the model had rejected."""
    slide = Calls({("neutrophil", "neutrophil"): found, ("artefact", "lymphocyte"): missed})
    return scanned(store, slide, quality_control=True, **options)
