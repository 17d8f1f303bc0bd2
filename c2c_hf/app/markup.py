"""All of the app's HTML comes from these templates, which escape whatever is put into them."""

from collections.abc import Iterator
from contextlib import contextmanager
from html import escape
from pathlib import Path
from typing import Any
from urllib.parse import urlsplit

import gradio as gr
from jinja2 import Environment, FileSystemLoader, StrictUndefined

from c2c_hf.core.messages import C2CError, listed
from c2c_hf.report.estimate import class_figure, figure, sentences
from c2c_hf.search.records import web_link

_HERE = Path(__file__).parent
STYLE = (_HERE / "style.css").read_text("utf-8")
SCRIPT = (_HERE / "page.js").read_text("utf-8")
_ACTIONS = (_HERE / "actions.js").read_text("utf-8")


def site(url: str | None) -> str:
    """The host of a web address, and "" for anything else: a search engine may also hand out `javascript:`."""
    return (urlsplit(url or "").hostname or "").removeprefix("www.") if web_link(url) == url else ""


_TEMPLATES = Environment(
    loader=FileSystemLoader(_HERE / "templates"),
    autoescape=True,
    undefined=StrictUndefined,
    trim_blocks=True,
    lstrip_blocks=True,
)
_TEMPLATES.filters.update(site=site, file=lambda path: Path(path).name, percent="{:.0%}".format, number="{:,}".format)
_TEMPLATES.filters.update(listed=listed, figure=figure, class_figure=class_figure, sentences=sentences)


def render(template: str, **values: Any) -> str:
    return _TEMPLATES.get_template(f"{template}.html").render(**values)


def panel(name: str) -> gr.HTML:
    """A place for a template. Its elements with `data-action` fire the event `act`, with their data attributes."""
    return gr.HTML("", elem_id=name, elem_classes="c2c", js_on_load=_ACTIONS, apply_default_css=False)


@contextmanager
def told() -> Iterator[None]:
    """Show a refusal as a notice. Gradio reads a notice as HTML."""
    try:
        yield
    except (C2CError, OSError) as error:
        raise gr.Error(escape(str(error)), duration=6, print_exception=False) from error
