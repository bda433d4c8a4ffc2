import re
from pathlib import Path

import cv2
import numpy as np
import pytest

from leukoscope.api import classify, count, load_model
from leukoscope.errors import InputError
from pictures import drawn, field_of


def test_the_documented_example(tmp_path, monkeypatch, capsys):
    page = (Path(__file__).parents[2] / "docs/python.md").read_text()
    monkeypatch.chdir(tmp_path)
    cv2.imwrite("cell.png", drawn("monocyte")[0])
    cv2.imwrite("field.png", field_of("neutrophil", "lymphocyte"))
    exec(re.search(r"```python\n(.*?)```", page, re.DOTALL)[1])
    label, _, total, percent = capsys.readouterr().out.split()
    assert (label, total, percent) == ("monocyte", "2", "50.0")


@pytest.mark.parametrize("work", [classify, count])
@pytest.mark.parametrize(
    ("image", "um_per_px", "cause"),
    [
        (np.zeros((50, 50, 3)), None, "float64"),
        (np.zeros((50, 50), np.uint8), None, "shape"),
        (np.zeros((50, 50, 3), np.uint8), 0, "um_per_px"),
    ],
)
def test_an_unusable_array_names_the_cause(work, image, um_per_px, cause):
    with pytest.raises(InputError, match=cause):
        work(image, load_model(), um_per_px)
