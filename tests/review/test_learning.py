import io
import zipfile

import pytest

from devices import rig_file
from leukoscope.cli.main import main
from leukoscope.errors import InputError
from leukoscope.images import read_image
from leukoscope.review.teaching import most_worth_labelling
from leukoscope.store.teaching import Candidate, reviewed_cells, unlabelled_cells
from leukoscope_trainer.data.cells import load_cells
from leukoscope_trainer.data.dataset import list_samples
from pages import desk, stored_slide


def test_the_least_certain_of_each_class_are_offered_in_turn():
    confidences = {"monocyte": [0.5, 0.3, 0.4], "blast": [0.9, 0.6]}
    pool = [Candidate(0, label, each, "s") for label in confidences for each in confidences[label]]
    assert [cell.confidence for cell in most_worth_labelling(pool, 4)] == [0.3, 0.6, 0.4, 0.9]


def test_cells_are_offered_across_slides_unless_labelled_signed_or_simulated(store):
    (first, cells), (_, more) = stored_slide(store, ["blast"] * 2), stored_slide(store, ["monocyte"])
    signed, _ = stored_slide(store, ["monocyte"])
    _, drawn = stored_slide(store, ["monocyte"], simulated=True)
    desk(store, first).label({cells[0]: "blast"})
    desk(store, signed).sign()
    assert {cell.id for cell in unlabelled_cells(store.database, False)} == {cells[1], *more}
    assert {cell.id for cell in unlabelled_cells(store.database, True)} == {cells[1], *more, *drawn}


def test_only_what_a_person_vouches_for_is_exported(store):
    open_scan, cells = stored_slide(store, ["neutrophil"] * 5)
    desk(store, open_scan).label(
        dict(zip(cells, ["neutrophil", "artefact", "other", "unidentified"], strict=False))
    )
    signed, accepted = stored_slide(store, ["monocyte"])
    drawn, _ = stored_slide(store, ["monocyte"], simulated=True)
    reopened, _ = stored_slide(store, ["monocyte"])
    for scan in (signed, drawn, reopened):
        desk(store, scan).sign()
    desk(store, reopened).comment("to be looked at again")
    assert [(cell.id, cell.label, cell.basis) for cell in reviewed_cells(store, False)] == [
        (cells[1], "artefact", "labelled"),
        (cells[0], "neutrophil", "labelled"),
        (accepted[0], "monocyte", "signed"),
    ]
    assert [cell.basis for cell in reviewed_cells(store, False, limit=2)] == ["labelled"] * 2


def test_an_export_of_nothing_says_so(store):
    stored_slide(store, ["neutrophil"])
    with pytest.raises(InputError, match="no cell has been reviewed"):
        reviewed_cells(store, True)


def test_the_trainer_reads_an_export_unchanged_and_learns_no_sample_id(store, tmp_path, capsys):
    for sample_id, label in (
        ("../Patient X", "monocyte"),
        ("../Patient X", "blast"),
        ("Patient Y", "../own"),
    ):
        desk(store, stored_slide(store, [label], sample_id=sample_id)[0]).sign()
    folder = tmp_path / "out"
    command = ["export", str(folder), "--config", str(rig_file(tmp_path))]
    assert main(command) == 0
    samples = list_samples([folder])
    cells, errors = load_cells(samples)
    assert (cells.labels.tolist(), errors) == (["own", "blast", "monocyte"], [])
    assert cells.groups[0] != cells.groups[1] == cells.groups[2]
    for sample, patch in zip(samples, cells.patches, strict=True):
        assert sample.path.is_relative_to(folder)
        assert abs(patch.astype(int) - read_image(sample.path)).max() <= 1
    assert "Patient" not in (folder / "labels.csv").read_text()
    assert main(command) == 1
    assert "not empty" in capsys.readouterr().err


def test_the_download_is_the_export(web, controller, tmp_path):
    assert web.get("/reviewed-cells.zip").status_code == 400
    desk(controller.store, stored_slide(controller.store, ["monocyte", "blast"])[0]).sign()
    assert main(["export", str(tmp_path / "reviewed-cells"), "--config", str(rig_file(tmp_path))]) == 0
    archive = zipfile.ZipFile(io.BytesIO(web.get("/reviewed-cells.zip").data))
    assert len(archive.namelist()) == 3
    for name in archive.namelist():
        assert archive.read(name) == (tmp_path / name).read_bytes()
