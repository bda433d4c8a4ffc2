"""A bad model is refused with its cause, and no file is written."""

import json
import shutil

import cv2
import numpy as np
import pytest

from leukoscope.images import images_in, read_image
from leukoscope.model.classifier import load_model
from leukoscope_trainer.cli.main import main
from leukoscope_trainer.data.dataset import list_samples
from pictures import save_classes


@pytest.fixture
def train(tmp_path, capfd):
    """Runs a command that writes a model; gives its status, its messages and whether there is a model."""

    def run(*words):
        status = main([*map(str, words), "--out", str(tmp_path / "new.lkm")])
        return status, "".join(capfd.readouterr()), (tmp_path / "new.lkm").exists()

    return run


def site(folder, source, count, **classes_by_folder):
    for name, classes in classes_by_folder.items():
        (folder / name).mkdir(parents=True)
        for label in classes.split():
            for path in images_in(source / label)[::7][:count]:
                shutil.copy(path, folder / name)
    return folder


@pytest.mark.parametrize(
    "folders",
    [
        {"eosinophil": "monocyte", "monocyte": "eosinophil"},
        {"eosinophil": "monocyte", "monocyte": "lymphocyte", "lymphocyte": "eosinophil"},
    ],
)
def test_swapped_folders_are_refused(folders, data, tmp_path, train):
    cells = site(tmp_path / "site", data / "cells/raabin/train", 6, neutrophil="neutrophil", **folders)
    status, said, written = train("adapt", cells, "--um-per-px", 0.12)
    assert (status, written) == (1, False)
    assert "those labelled eosinophil look like monocyte" in said


def test_a_class_that_the_old_model_gets_all_wrong_can_be_taught(data, tmp_path, train):
    labels = ("eosinophil", "neutrophil", "lymphocyte")
    cells = site(tmp_path / "site", data / "cells/raabin/train", 10, **{label: label for label in labels})
    # This model has learnt drawn cells only, and takes every real eosinophil for something else.
    drawn = save_classes(tmp_path / "drawn", labels, 10)
    assert main(["fit", str(drawn), "--recipe", "ofast", "--out", str(tmp_path / "old.lkm")]) == 0
    old = load_model(tmp_path / "old.lkm")
    assert old.classes == tuple(sorted(labels))
    assert train("adapt", cells, "--um-per-px", 0.12, "--model", tmp_path / "old.lkm")[::2] == (0, True)


def test_smudges_relabelled_as_lymphocytes_are_refused(data, tmp_path, train):
    cells = site(tmp_path / "cll", data / "cells/jhu/train", 40, lymphocyte="lymphocyte smudge")
    status, said, written = train("adapt", cells)
    assert (status, written) == (1, False)
    assert "smudge falls from" in said


@pytest.mark.parametrize("command", ["fit", "adapt"])
def test_shuffled_labels_are_refused(command, tmp_path, train):
    labels = ("basophil", "lymphocyte", "neutrophil")
    paths = images_in(save_classes(tmp_path / "cells", labels, 14))
    shuffled = np.random.default_rng(0).permutation([path.parent.name for path in paths])
    rows = [f"{path},{label}" for path, label in zip(paths, shuffled, strict=True)]
    (tmp_path / "shuffled.csv").write_text("\n".join(["path,label", *rows]))
    status, said, written = train(command, tmp_path / "shuffled.csv")
    assert (status, written) == (1, False)
    assert "guessing" in said


@pytest.mark.parametrize("command", ["fit", "adapt"])
@pytest.mark.parametrize("name", ["images", "RBC", "debris", "Blasten"])
def test_an_unknown_folder_is_no_class_until_it_is_declared(command, name, tmp_path, train):
    cells = save_classes(tmp_path / "cells", ["blast", "neutrophil"], 6)
    (cells / "blast").rename(cells / name)
    status, said, written = train(command, cells)
    assert (status, written) == (1, False)
    assert ("no COCO, Pascal VOC or YOLO file" if name == "images" else f"--class {name.lower()}=") in said


@pytest.mark.parametrize(
    ("part", "label"), [("Blasts", "blast"), ("not-counted", "artefact"), ("white-cell", "blasten")]
)
def test_a_declared_class_takes_its_part(part, label, tmp_path, train):
    cells = save_classes(tmp_path / "cells", ["blast", "neutrophil"], 6)
    (cells / "blast").rename(cells / "Blasten")
    assert train("fit", cells, "--class", f"Blasten={part}")[0] == 0
    assert load_model(tmp_path / "new.lkm").classes == (label, "neutrophil")


@pytest.mark.parametrize(
    ("columns", "centre"),
    [("xmin,ymin,xmax,ymax", (20, 30)), ("X1,Y1,X2,Y2", (20, 30)), ("left,top,w,h", (25, 40))],
)
def test_boxes_in_a_table_are_read(columns, centre, tmp_path):
    (tmp_path / "cells.csv").write_text(f"path,label,{columns}\nfield.png,blast,10,20,30,40\n")
    assert [sample.box[:2] for sample in list_samples([tmp_path / "cells.csv"])] == [centre]


@pytest.mark.parametrize("command", ["fit", "adapt", "study"])
def test_the_labels_are_never_overwritten(command, tmp_path):
    (table := tmp_path / "labels.csv").write_text("path,label\na.png,blast\n")
    assert main([command, str(table), "--out", str(table)]) == 1
    assert table.read_text() == "path,label\na.png,blast\n"


def test_evaluate_keeps_the_limit_on_scale(tmp_path, capfd):
    for path in images_in(save_classes(tmp_path, ["lymphocyte", "neutrophil"], 3)):
        cv2.imwrite(str(path), cv2.resize(read_image(path), (72, 72), interpolation=cv2.INTER_AREA))
    assert main(["evaluate", str(tmp_path), "--um-per-px", "0.5", "--json"]) == 0
    assert json.loads(capfd.readouterr().out)["unidentified"] == 1


def test_tight_crops_are_not_learnt_without_their_scale(data, tmp_path, train):
    cells = site(
        tmp_path / "tight", data / "cells/pbc/train", 6, monocyte="monocyte", neutrophil="neutrophil"
    )
    for path in images_in(cells):
        cv2.imwrite(str(path), read_image(path)[105:-105, 105:-105])
    status, said, written = train("fit", cells)
    assert (status, written) == (1, False)
    assert "give --um-per-px" in said
    assert train("fit", cells, "--um-per-px", 0.1)[::2] == (0, True)
