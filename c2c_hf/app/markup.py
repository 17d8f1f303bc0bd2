"""A request as its handler sees it, and the templates, which escape whatever is put into them."""

import shlex
from collections.abc import Sequence
from dataclasses import dataclass
from pathlib import Path
from typing import Any, Generic, TypeVar
from urllib.parse import urlencode, urlsplit

from jinja2 import Environment, FileSystemLoader, StrictUndefined
from starlette.datastructures import QueryParams
from starlette.responses import Response

from c2c_hf import __version__
from c2c_hf.app.session import Host, Session
from c2c_hf.core import advice
from c2c_hf.core.messages import counted, listed
from c2c_hf.project import Project
from c2c_hf.project.results import more_wanted
from c2c_hf.report.estimate import class_figure, figure, sentences
from c2c_hf.search.records import web_link

TABS = ("learn", "review", "try", "results", "ship")

Item = TypeVar("Item")


@dataclass(frozen=True)
class Page(Generic[Item]):
    """`size` items of a long list, from the one at `start`."""

    all: Sequence[Item]
    start: int
    size: int

    @property
    def items(self) -> Sequence[Item]:
        return self.all[self.start : self.end]

    @property
    def end(self) -> int:
        return min(self.start + self.size, len(self.all))


@dataclass
class Call:
    host: Host
    token: str
    session: Session
    name: str  # The last part of its address.
    values: QueryParams  # Of the address, or of the form that was posted.

    def __post_init__(self) -> None:
        # Noted before the project is read. A page that says that a job has ended must also show what it did.
        self.job = self.session.job
        self.busy = bool(self.job and self.job.running)

    @property
    def project(self) -> Project:
        return self.session.project

    def text(self, name: str) -> str:
        return self.values.get(name, "").strip()

    def page_of(self, items: Sequence[Item], size: int) -> Page[Item]:
        start = int(asked) if (asked := self.text("start")[:9]).isdecimal() else 0
        return Page(items, start if start < len(items) else max(len(items) - size, 0), size)

    def link(self, **changes: object) -> str:
        """To this same page, with some of the address's values changed. None takes one out."""
        return link(self.name, **{**self.values, **changes})

    def uploaded(self) -> Path:
        """The folder of the files that were sent ahead of this form."""
        return self.host.uploads.batch(self.token, self.text("batch"), self.text("count"))

    def worded(self, message: str) -> str:
        return advice.for_page(self.host.uploads.without_folders(message), hosted=self.host.hosted)

    def render(self, template: str, **values: Any) -> str:
        return render(template, call=self, hosted=self.host.hosted, job=self.job, **values)

    def jpeg(self, data: bytes) -> Response:
        return Response(data, media_type="image/jpeg", headers={"Cache-Control": "private, max-age=3600"})


def link(to: str, /, **values: object) -> str:
    query = urlencode({name: value for name, value in values.items() if value not in (None, "")})
    return f"{to}?{query}" if query else to


def site(url: str | None) -> str:
    """The host of a web address, and "" for anything else: a search engine may also hand out `javascript:`."""
    return (urlsplit(url or "").hostname or "").removeprefix("www.") if web_link(url) == url else ""


_TEMPLATES = Environment(
    loader=FileSystemLoader(Path(__file__).with_name("templates")),
    autoescape=True,
    undefined=StrictUndefined,
    trim_blocks=True,
    lstrip_blocks=True,
)
_TEMPLATES.globals.update(link=link, tabs=TABS, version=__version__)
_TEMPLATES.filters.update(site=site, file=lambda path: Path(path).name, percent="{:.0%}".format, number="{:,}".format)
_TEMPLATES.filters.update(command=shlex.join, more_wanted=more_wanted)
_TEMPLATES.filters.update(counted=counted, listed=listed, figure=figure, class_figure=class_figure, sentences=sentences)


def render(template: str, **values: Any) -> str:
    """A file's name may hold bytes that are no UTF-8, which become question marks."""
    return _TEMPLATES.get_template(f"{template}.html").render(**values).encode(errors="replace").decode()
