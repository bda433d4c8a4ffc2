"""The page counts what `count` does."""

import io
import tempfile

import cv2
import numpy as np
import pytest
from benchmarks import composed

from leukoscope.simulator.smear import Smear


@pytest.fixture(scope="module")
def sheet():
    return composed.sheet_of(Smear(3, 150, {"neutrophil": 1}, thickness=0.85), (1024, 1024), 0.25)


def stored(web, controller, *files):
    answer = web.post("/api/uploads/k", data={"fields": [(io.BytesIO(data), name) for name, data in files]})
    assert answer.status_code == 200, answer.json
    return controller.store.document(web.post("/api/uploads/k/keep").json["id"])


def test_a_phones_overlapping_pictures_of_one_name_give_each_cell_once(web, controller, sheet):
    parts = sheet.image[:, :800], sheet.image[:, 224:]
    result = stored(
        web, controller, *(("image.jpg", cv2.imencode(".jpg", part)[1].tobytes()) for part in parts)
    )
    assert (result["fields"], len(result["cells"])) == (2, len(sheet.cells_px))
    assert {cell["field"] for cell in result["cells"]} == {"image.jpg", "(2) image.jpg"}
    assert "counted once" in result["notes"][0]


def test_a_video_and_a_slide_are_counted_and_leave_no_file(web, controller, sheet, tmp_path, monkeypatch):
    composed.write_video(tmp_path / "a.mov", sheet, (1024, 1024), np.zeros((8, 3)))
    composed.write_slide(tmp_path / "a.svs", sheet, sheet.image, 7)
    (scratch := tmp_path / "scratch").mkdir()
    monkeypatch.setattr(tempfile, "tempdir", str(scratch))
    for name in ("a.mov", "a.svs"):
        result = stored(web, controller, (name, (tmp_path / name).read_bytes()))
        assert (result["status"], result["cells"][0]["field"][:9]) == ("complete", f"{name} at ")
    assert not list(scratch.iterdir())
