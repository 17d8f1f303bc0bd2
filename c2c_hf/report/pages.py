"""Results as HTML that needs no other file: the page of an evaluation, and a report in a notebook."""

import base64
import io
from collections.abc import Mapping
from functools import cache
from pathlib import Path

from jinja2 import Environment, FileSystemLoader, StrictUndefined
from PIL import Image

from c2c_hf.core.messages import counted
from c2c_hf.core.pictures import Picture
from c2c_hf.report.estimate import sentences
from c2c_hf.report.mistakes import worst_classes, worst_confusions
from c2c_hf.report.records import Evaluation, Report
from c2c_hf.stats.ood import STRICTNESS

_MOST_PICTURES = 400  # In each section of a page, at about 15 kB each.
_MOST_ROWS = 60
_SIDE = 224


def evaluation_page(evaluation: Evaluation, pictures: Mapping[str, Picture]) -> str:
    """`pictures` is by each mistake's "image". The page may be passed on, so its paths start at the test set."""
    test = Path(evaluation["test"])
    suspects = {mistake["image"] for mistake in evaluation["suspect_labels"]}
    return _render(
        "evaluation",
        evaluation=evaluation,
        classes=worst_classes(evaluation),
        confusions=worst_confusions(evaluation),
        mistakes=[mistake for mistake in evaluation["mistakes"] if mistake["image"] not in suspects],
        shortened=lambda text: text.replace(str(test), test.name) if test.is_absolute() and test.name else text,
        thumbnail=lambda image: _thumbnail(pictures[image]),
    )


def report_html(report: Report) -> str:
    sheet = Path(report.contact_sheet)
    return _render("report", report=report, sheet=_data_url(sheet.read_bytes()) if sheet.is_file() else None)


def _thumbnail(picture: Picture) -> str:
    """It is encoded anew, so the page holds none of the original's metadata, such as where it was taken."""
    image = picture.open(_SIDE)
    image.thumbnail((_SIDE, _SIDE))
    Image.frombytes("RGB", image.size, image.tobytes()).save(file := io.BytesIO(), "JPEG", quality=80)
    return _data_url(file.getvalue())


def _data_url(jpeg: bytes) -> str:
    return f"data:image/jpeg;base64,{base64.b64encode(jpeg).decode()}"


def _render(template: str, **values: object) -> str:
    """A file's name may hold bytes that are no text, which are shown as "?"."""
    return _templates().get_template(f"{template}.html").render(**values).encode(errors="replace").decode()


@cache
def _templates() -> Environment:
    loader = FileSystemLoader(Path(__file__).parent / "templates")
    templates = Environment(loader=loader, autoescape=True, undefined=StrictUndefined, trim_blocks=True)
    templates.filters.update(percent="{:.1%}".format, counted=counted, sentences=sentences)
    templates.globals.update(most_pictures=_MOST_PICTURES, most_rows=_MOST_ROWS, default_strictness=STRICTNESS)
    return templates
