"""A study as one HTML file that needs nothing else."""

import base64
import io
from collections.abc import Mapping, Sequence
from importlib.resources import files
from typing import Any

import cv2
import jinja2
from matplotlib.figure import Figure

from leukoscope.model.recipe import Recipe
from leukoscope.vision.image import Image
from leukoscope.vision.patch import centre_crop
from leukoscope_trainer.data.cells import Cells
from leukoscope_trainer.study.charts import box_figure, steps_figure, trade_off_figure
from leukoscope_trainer.study.pictures import galleries
from leukoscope_trainer.study.summary import METRICS
from leukoscope_trainer.training.plots import confusion_figure

_MOST_PICTURED = 8


def study_report(study: Mapping[str, Any], cells: Cells, recipes: Sequence[Recipe]) -> str:
    """`study` is the document; the first cell of each of the commonest classes is pictured."""
    rows = study["recipes"]
    pictured = list(study["cells"])[:_MOST_PICTURED]
    crops = [centre_crop(cells.patches[cells.labels.tolist().index(label)]) for label in pictured]
    environment = jinja2.Environment(autoescape=True, undefined=jinja2.StrictUndefined, trim_blocks=True)
    template = environment.from_string((files(__package__) / "report.html").read_text(encoding="utf-8"))
    return template.render(
        study=study,
        metrics=METRICS,
        boxes=_chart(box_figure(rows)),
        steps=_chart(steps_figure(rows)),
        trade_off=_chart(trade_off_figure(rows)),
        confusions={
            name: _chart(confusion_figure(row["confusion"], row["classes"], name))
            for name, row in rows.items()
        },
        pairs={(pair["first"], pair["second"]): pair for pair in study["comparisons"]},
        pictured=pictured,
        galleries=[
            (caption, list(map(_picture, pictures))) for caption, pictures in galleries(crops, recipes)
        ],
    )


def _chart(figure: Figure) -> str:
    buffer = io.BytesIO()
    figure.savefig(buffer, format="svg")
    return _data_address("image/svg+xml", buffer.getvalue())


def _picture(image: Image) -> str:
    # JPEG's usual halving of colour would wash out dots and thin lines.
    full_colour = (cv2.IMWRITE_JPEG_SAMPLING_FACTOR, cv2.IMWRITE_JPEG_SAMPLING_FACTOR_444)
    return _data_address("image/jpeg", cv2.imencode(".jpg", image, full_colour)[1].tobytes())


def _data_address(kind: str, data: bytes) -> str:
    return f"data:{kind};base64,{base64.b64encode(data).decode()}"
