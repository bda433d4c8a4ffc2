"""Boxes on whole fields give the same cells, whichever tool drew them."""

import json

import cv2
import numpy as np
import pytest

from leukoscope.errors import InputError
from leukoscope_trainer.cli.main import main
from leukoscope_trainer.data.cells import load_cells
from leukoscope_trainer.data.dataset import list_samples
from pictures import drawn, field_of

BOXES = {"Neutrophil": (60, 50, 120, 130), "LY": (250, 70, 290, 110), "RBC": (10, 200, 50, 240)}
SIZE = 360


def coco(folder):
    export = {
        "images": [{"id": 7, "file_name": "C:\\work\\field.png", "width": SIZE, "height": SIZE}],
        "categories": [{"id": n + 1, "name": name} for n, name in enumerate(BOXES)],
        "annotations": [
            {"image_id": 7, "category_id": n + 1, "bbox": [x, y, right - x, bottom - y]}
            for n, (x, y, right, bottom) in enumerate(BOXES.values())
        ],
    }
    (folder / "annotations").mkdir()
    (folder / "annotations/instances.json").write_text(json.dumps(export))
    return folder / "annotations/instances.json"


def coco_folder(folder):
    return coco(folder).parents[1]


def voc(folder):
    box = "<bndbox><xmin>{}</xmin><ymin>{}</ymin><xmax>{}</xmax><ymax>{}</ymax></bndbox>"
    items = "".join(f"<object><name>{name}</name>{box.format(*at)}</object>" for name, at in BOXES.items())
    (folder / "Annotations").mkdir()
    (folder / "Annotations/field.xml").write_text(
        f"<annotation><filename>old.jpg</filename>{items}</annotation>"
    )
    return folder


def yolo(folder):
    (folder / "data.yaml").write_text(f"nc: 3\nnames: {list(BOXES)}\n")
    (folder / "labels").mkdir()
    (folder / "labels/field.txt").write_text(
        "".join(
            f"{n} {(x + right) / 2 / SIZE} {(y + bottom) / 2 / SIZE} {(right - x) / SIZE} {(bottom - y) / SIZE}\n"
            for n, (x, y, right, bottom) in enumerate(BOXES.values())
        )
    )
    return folder


def table(folder):
    rows = "".join(f"images/field.png,{name},{','.join(map(str, at))}\n" for name, at in BOXES.items())
    (folder / "cells.csv").write_text(f"path,label,xmin,ymin,xmax,ymax\n{rows}images/field.png,,1,1,9,9\n")
    return folder / "cells.csv"


@pytest.fixture
def folder(tmp_path):
    (tmp_path / "images").mkdir()
    cv2.imwrite(str(tmp_path / "images/field.png"), field_of("neutrophil", "lymphocyte"))
    return tmp_path


@pytest.mark.parametrize("export", [coco, coco_folder, voc, yolo, table])
def test_each_form_gives_the_boxed_white_cells(folder, export):
    cells, errors = load_cells(list_samples([export(folder)]), 0.2)
    assert (cells.labels.tolist(), errors) == (["neutrophil", "lymphocyte"], [])
    assert len(set(cells.groups)) == 1
    for patch, label in zip(cells.patches, cells.labels.tolist(), strict=True):
        assert np.corrcoef(patch.ravel(), drawn(label)[0].ravel())[0, 1] > 0.99


def test_a_field_that_was_turned_since_it_was_labelled_is_named(folder):
    cv2.imwrite(str(folder / "images/field.png"), field_of("neutrophil", "lymphocyte")[:300])
    assert "turned or cropped" in str(load_cells(list_samples([coco(folder)]), 0.2)[1][0])


@pytest.mark.parametrize(
    ("export", "file", "text", "cause"),
    [
        (coco, "annotations/instances.json", '{"annotations": []}', "'categories' is missing"),
        (voc, "Annotations/field.xml", "<annotation><object>", "field.xml: not a Pascal VOC file"),
        (yolo, "labels/field.txt", "0 90 90 60 60", "line 1: .* from 0 to 1"),
        (yolo, "labels/field.txt", "5 .2 .2 .1 .1", "has no number 5"),
        (table, "cells.csv", "path,label,x,y,width,height\na.png,ly,1,2,3,4", "a corner or a centre"),
        (table, "cells.csv", "path,label,x1,y1,x2,y2\na.png,ly,50,50,20,20", "line 2: .* out of order"),
    ],
)
def test_bad_labels_name_their_cause(folder, export, file, text, cause):
    source = export(folder)
    (folder / file).write_text(text)
    with pytest.raises(InputError, match=cause):
        list_samples([source])


def test_evaluate_reads_a_real_table_and_finds_its_scale(data, tmp_path, capfd):
    header, *rows = (data / "fields/bcisc/cells.csv").read_text().splitlines()
    rows = [f"{data}/fields/bcisc/{row}" for row in rows if row.endswith("tune")][::4]
    (tmp_path / "cells.csv").write_text("\n".join([header, *rows]))
    assert main(["evaluate", str(tmp_path / "cells.csv"), "--json"]) == 0
    result = json.loads(capfd.readouterr().out)
    assert result["cells"] == sum(",," not in row for row in rows)
    assert result["accuracy"] > 0.7
