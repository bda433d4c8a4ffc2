"""The printable report: one HTML file that loads nothing."""

import base64
from collections.abc import Sequence
from datetime import datetime

import cv2
from jinja2 import Environment, PackageLoader, StrictUndefined

from leukoscope import __version__
from leukoscope.domain.cell import Cell
from leukoscope.domain.result import Result
from leukoscope.reports.content import Content, cautions, is_signed
from leukoscope.reports.gallery import shown_cells
from leukoscope.reports.text import NOTICE, title
from leukoscope.vision.image import Image
from leukoscope.vision.patch import CROP_PX, PATCH_UM_PER_PX, centre_crop

PAPER_POLICY = "default-src 'none'; img-src data:; style-src 'unsafe-inline'"


def to_the_minute(utc: str) -> str:
    """A document's time as people read it, in the device's zone."""
    return datetime.fromisoformat(utc).astimezone().strftime("%Y-%m-%d %H:%M %Z")


def render(template: str, **values: object) -> str:
    """Fill a template, escaping every value."""
    templates = Environment(
        loader=PackageLoader(__package__), autoescape=True, undefined=StrictUndefined, trim_blocks=True
    )
    templates.filters.update(name=title, minute=to_the_minute)
    return templates.get_template(template).render(
        notice=NOTICE, version=__version__, policy=PAPER_POLICY, **values
    )


def report_page(document: Result, cells: Sequence[Cell], content: Content) -> str:
    """The report, with pictures of those cells that carry a patch."""
    return render(
        "report.html",
        result=document,
        signed=is_signed(document),
        cautions=cautions(document),
        content=content,
        pictures=[(cell.label, _jpeg(cell.patch)) for cell in shown_cells(cells) if cell.patch is not None],
        picture_um=CROP_PX * PATCH_UM_PER_PX,
    )


def _jpeg(patch: Image) -> str:
    encoded = cv2.imencode(".jpg", centre_crop(patch), (cv2.IMWRITE_JPEG_QUALITY, 92))[1]
    return base64.b64encode(encoded.tobytes()).decode()
