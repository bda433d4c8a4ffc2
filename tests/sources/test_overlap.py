"""Each cell of overlapping pictures is counted once, from its best view, and different cells never merge."""

import cv2
import numpy as np
import pytest
from benchmarks import composed
from benchmarks.public_data import bcisc_rows, holds

from leukoscope.analysis import white_cells
from pictures import field_of


def save(path, image):
    cv2.imwrite(str(path), image)
    return str(path)


def around(sheet, reach_px=300):
    """A picture centred on the cell that lies nearest the middle."""
    x, y = min(sheet.cells_px, key=lambda place: np.hypot(*(place - (1024, 768))))
    return sheet.image[y - reach_px : y + reach_px, x - reach_px : x + reach_px]


@pytest.mark.parametrize(("overlap", "degrees"), [(0, 0), (0.06, 0), (0.35, 0), (0.35, 180)])
def test_shuffled_tiles_give_each_cell_once(sheet, tmp_path, count, overlap, degrees):
    matrices = composed.write_tiles(tmp_path, sheet, (1024, 768), overlap, np.random.default_rng(1), degrees)
    status, result, _ = count(tmp_path)
    found = [matrices[cell["field"]] @ (cell["x_px"], cell["y_px"], 1) for cell in result["cells"]]
    due, seen, twice = composed.marks(sheet.cells_px, found, sheet.um_per_px)
    assert (status, twice) == (0, 0)
    # Turned tiles leave the sheet's corners out.
    assert seen >= due - 3 * bool(degrees) > 10


def test_copies_in_other_formats_and_sizes_add_nothing_and_are_not_typed(sheet, tmp_path, count, monkeypatch):
    typed, type_patch = [], white_cells.type_patch
    monkeypatch.setattr(
        white_cells, "type_patch", lambda *given, **named: typed.append(1) or type_patch(*given, **named)
    )
    field = sheet.image[:900, :1200]
    alone, calls = count(save(tmp_path / "a.png", field))[1], len(typed)
    save(tmp_path / "b.jpg", field // 4 * 3)
    save(tmp_path / "c.webp", np.rot90(field))
    save(tmp_path / "d.bmp", cv2.resize(field, None, fx=0.8, fy=0.8, interpolation=cv2.INTER_AREA))
    _, together, said = count(tmp_path)
    assert (together["fields"], together["total"], len(typed)) == (4, alone["total"], 2 * calls)
    assert f"counted once: {alone['total']}." in said


@pytest.mark.parametrize("best", ["a", "m", "z"])
def test_a_cell_is_typed_from_the_view_that_is_whole_and_sharp(sheet, tmp_path, count, best):
    field = around(sheet)
    save(tmp_path / "cut.png", field[:, 295:])
    save(tmp_path / "soft.png", cv2.GaussianBlur(field, (0, 0), 3))
    sharp = save(tmp_path / f"{best}.png", field)
    cells = count(tmp_path, "--um-per-px", 0.25)[1]["cells"]
    assert len(cells) == len(count(sharp, "--um-per-px", 0.25)[1]["cells"])
    assert [cell["field"] for cell in cells if np.hypot(cell["x_px"] - 300, cell["y_px"] - 300) < 20] == [
        sharp
    ]


def test_the_halves_of_a_cell_in_tiles_that_only_abut_are_one(sheet, tmp_path, count):
    field = around(sheet, 400)
    whole = count(save(tmp_path / "whole.png", field), "--um-per-px", 0.25)[1]
    halves = save(tmp_path / "left.png", field[:, :400]), save(tmp_path / "right.png", field[:, 400:])
    _, result, said = count(*halves, "--um-per-px", 0.25)
    assert len(result["cells"]) == len(whole["cells"])
    assert "counted once" in said


def test_other_cells_among_the_same_red_cells_are_not_merged(tmp_path, count):
    first, second = field_of("neutrophil", "lymphocyte"), field_of("neutrophil", "lymphocyte")
    second[55:125, 55:125], second[55:125, 235:305] = first[55:125, 235:305], first[55:125, 55:125]
    save(tmp_path / "a.png", first)
    save(tmp_path / "b.png", second)
    assert len(count(tmp_path, "--um-per-px", 0.2)[1]["cells"]) == 4


def test_a_real_focus_stack_is_one_field_read_near_its_sharpest_plane(data, count):
    _, result, _ = count(data / "fields/focus")
    assert (result["fields"], result["total"]) == (10, 2)
    assert {cell["field"][-5] for cell in result["cells"]} <= set("456")
    assert sum("Scale" in note for note in result["notes"]) == 1


def test_real_fields_that_share_only_a_strip_share_its_cell(data, count):
    assert len(count(*(data / "fields/bccd/images").glob("*0004[45].jpg"))[1]["cells"]) == 2


def test_real_cells_that_look_alike_stay_apart(data, count):
    """Of these basophils one is there twice, the second time at half the size."""
    result = count(*(data / "fields/bcisc/images").glob("baso_[1-5]-*.jpg"))[1]
    without = {f"baso_{n}-{m}.jpg" for n in range(1, 6) for m in range(1, 5)}
    without -= {
        name
        for name, _, box, _ in bcisc_rows(data)
        for cell in result["cells"]
        if cell["field"].endswith(name) and holds(box, cell["x_px"], cell["y_px"])
    }
    assert without in ({"baso_2-1.jpg"}, {"baso_2-2.jpg"})


def test_red_cells_are_measured_in_a_sample_of_the_fields_and_not_in_copies(
    sheet, tmp_path, count, monkeypatch
):
    composed.write_tiles(tmp_path / "tiles", sheet, (512, 512), 0, np.random.default_rng(0))
    monkeypatch.setattr("leukoscope.sources.pictures._MEASURED_MM2", 0.07)
    result = count(tmp_path / "tiles")[1]
    assert result["fields"] == 12
    assert 0 < result["film"]["fields"] <= 5
    copies = [save(tmp_path / f"{name}.png", around(sheet)) for name in "ab"]
    assert count(*copies)[1]["film"]["fields"] == 1
