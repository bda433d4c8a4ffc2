import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st

from leukoscope.errors import InputError
from leukoscope_trainer.data.cells import Cells, held_out
from leukoscope_trainer.data.dataset import Sample, list_samples

CLEAN = "path,label,group,um_per_px\na/1.png,neutrophil,p1,0.1\nb/é 2.png,smudge,p2,\n"


@pytest.mark.parametrize(
    "text",
    [
        CLEAN,
        "\ufeff" + CLEAN.replace("\n", "\r\n"),
        CLEAN.replace(",", ";").replace("0.1", "0,1"),
        CLEAN.replace(",", "\t"),
        CLEAN.replace("um_per_px", "Um Per Px"),
        CLEAN.replace("group,um_per_px", "Patient ID,µm/px"),
        CLEAN.replace(",", " , "),
        "Cells, May 2026\n\n" + CLEAN.replace("\n", "\n,,,\n\n"),
        CLEAN.replace("/", "\\"),
        CLEAN.replace("path,label", "Path,LABEL").replace("neutrophil", "NEU").replace("p1", "P1"),
    ],
)
def test_a_spreadsheet_reads_as_the_clean_file(tmp_path, text):
    (tmp_path / "labels.csv").write_bytes(text.encode())
    assert list_samples([tmp_path / "labels.csv"]) == [
        Sample(tmp_path / "a/1.png", "neutrophil", "p1", 0.1, str(tmp_path / "labels.csv")),
        Sample(tmp_path / "b/é 2.png", "smudge", "p2", None, str(tmp_path / "labels.csv")),
    ]


@pytest.mark.parametrize(
    ("data", "cause"),
    [
        (CLEAN.encode("cp1252"), "UTF-8"),
        (b"file,class\na.png,blast\n", "columns path and label"),
        (b"path,label\na.png,\n", "line 2: the label is empty"),
        (b"path,label\na,b.png,blast\n", "line 2: more cells"),
        (b"path,label\na.png,blast\na.png,smudge\n", "both blast and smudge"),
        (b"path,label,um_per_px\na.png,blast,100x\n", "line 2: um_per_px"),
        (b"path,label\n", "no labelled image"),
    ],
)
def test_a_doubtful_table_names_the_cause(tmp_path, data, cause):
    (tmp_path / "labels.csv").write_bytes(data)
    with pytest.raises(InputError, match=cause):
        list_samples([tmp_path / "labels.csv"])


def test_class_folders_take_their_groups_from_a_table_beside_them(tmp_path):
    for name in ("Neutrophils/1.JPG", "Neutrophils/Thumbs.db", "broken/2.png", "unidentified/3.png"):
        (tmp_path / name).parent.mkdir(exist_ok=True)
        (tmp_path / name).touch()
    (tmp_path / "labels.csv").write_text("path,label,group\nbroken/2.png,smudge,p9\n")
    assert [sample[1:3] for sample in list_samples([tmp_path])] == [("neutrophil", None), ("smudge", "p9")]


def test_train_and_test_are_not_taken_for_classes(tmp_path):
    (tmp_path / "test/blast").mkdir(parents=True)
    (tmp_path / "test/blast/1.png").touch()
    with pytest.raises(InputError, match="not a class"):
        list_samples([tmp_path])


@given(st.integers(5, 80), st.integers(1, 6))
def test_holding_out_keeps_patients_whole_and_half_of_every_class(patients, cells_each):
    groups = np.repeat([f"p{index}" for index in range(2 * patients)], cells_each)
    labels = np.repeat(["a", "b"], patients * cells_each)
    held = held_out(Cells([], labels, groups))
    assert held.any()
    assert not set(groups[held]) & set(groups[~held])
    assert max(held[labels == label].mean() for label in "ab") <= 0.5
