"""One person's project and the job that is changing it, and the host that gives each request its session."""

import math
import secrets
import threading
from collections.abc import Iterator, Mapping, Sequence
from concurrent.futures import Executor, ThreadPoolExecutor
from contextlib import contextmanager, suppress
from dataclasses import dataclass, replace
from pathlib import Path
from tempfile import TemporaryDirectory
from typing import Any, Protocol

from PIL import Image

from c2c_hf.app.jobs import LABEL, LEARN, Job, Kind, Work
from c2c_hf.app.uploads import Uploads
from c2c_hf.core.classlist import ClassSpec
from c2c_hf.core.messages import C2CError
from c2c_hf.core.options import Several
from c2c_hf.core.pictures import MAX_FILE_BYTES
from c2c_hf.model import Classifier
from c2c_hf.model.folder import loads_in_stock_pipeline
from c2c_hf.model.inputs import Input, to_picture
from c2c_hf.project import Project
from c2c_hf.publish import Pushed
from c2c_hf.report.records import Neighbour, Report


@dataclass(frozen=True)
class Photos:
    by_class: Mapping[str, Sequence[Path]]
    warnings: Sequence[str] = ()  # On files that were left out.


@dataclass(frozen=True)
class Download:
    """An export, zipped."""

    fit_id: str | None
    folder: TemporaryDirectory[str]
    path: Path
    summary: str
    warnings: list[str]


@dataclass(frozen=True)
class PushPreview:
    fit_id: str | None
    repo: str
    pushed: Pushed
    sizes: dict[str, dict[str, int]]  # In bytes, by repository and file.


class Session:
    most_seconds = math.inf  # For one job.
    first_model: Classifier | None = None  # Answers until the project has a model.

    def __init__(self, folder: Path, pool: Executor, allow_private_hosts: bool = False) -> None:
        self.project = Project(folder)
        self.job: Job | None = None
        self.download: Download | None = None  # Only the latest is kept, since a model takes hundreds of megabytes.
        self.push_preview: PushPreview | None = None
        self.allow_private_hosts = allow_private_hosts
        self._pool = pool
        self._lock, self._looking = threading.Lock(), threading.Lock()

    @property
    def has_model(self) -> bool:
        """A first class of own photos waits for a second."""
        return len(self.project.classes) > 1

    @property
    def model(self) -> Classifier | None:
        return self.project.model if self.has_model else self.first_model

    def nearest(self, image: Input) -> list[Neighbour]:
        """Another kind of machine must first embed the whole project again. That is done once, and holds nobody up."""
        if not (self.has_model and self._looking.acquire(timeout=30)):
            return []
        try:
            return self.project.nearest(image)
        finally:
            self._looking.release()

    def warm_up(self) -> None:
        """Loading the backbone takes seconds, which no prediction should."""
        blank = to_picture(Image.new("RGB", (32, 32)), allow_private_hosts=False)
        with suppress(C2CError):  # The page will say it, where it matters.
            if model := self.model:
                model.predict(blank)
                self.nearest(blank)
                if loads_in_stock_pipeline(model.backbones, model.head):  # It settles near ties in full precision.
                    replace(model.backbones[0], precision="fp32").features([blank], exact=True)

    @contextmanager
    def idle(self) -> Iterator[None]:
        """No job runs, or starts, during the block."""
        with self._lock:
            if self.job and self.job.running:
                raise C2CError(f"{self.job.kind.doing} is still going on; wait for it to end, or cancel it.")
            yield

    def start(self, kind: Kind, work: Work, form: Mapping[str, str] | None = None) -> None:
        with self.idle():
            self.job = Job(kind, work, self.project, self._pool, self.most_seconds, form or {})

    def learn(self, specs: Sequence[ClassSpec], options: Mapping[str, Any], form: Mapping[str, str]) -> None:
        """`options` are those of `Project.learn`, and `form` is what was typed."""
        private = self.allow_private_hosts
        self.start(LEARN, lambda project: project.learn(specs, **options, allow_private_hosts=private), form)

    def label(self, photos: Photos, *, extend: bool = False) -> None:
        """`extend` is for a Space, where it starts the project from the pushed model's classes."""
        self.start(LABEL, lambda project: take_in(project, photos))

    def check_photos(self, files: Sequence[Path]) -> None:
        """Raise a C2CError if the project may not take in these photos."""

    def forget_download(self) -> None:
        download, self.download = self.download, None
        if download:
            download.folder.cleanup()

    def cancel(self, job_id: str) -> None:
        """A page may be old, so it names the job that it means."""
        if self.job and self.job.id == job_id:
            self.job.cancel()

    def dismiss(self, job_id: str) -> None:
        if self.job and self.job.id == job_id and not self.job.running:
            self.job.dismissed = True


def take_in(project: Project, photos: Photos, backbone: Several | None = None) -> Report:
    if len(photos.by_class) > 1:
        report = project.learn(labelled=photos.by_class, backbone=backbone)
    else:
        ((name, files),) = photos.by_class.items()
        report = project.label(name, files, backbone=backbone)
    return replace(report, warnings=[*photos.warnings, *report.warnings])


class Host(Protocol):
    title: str
    hosted: bool  # Its users are strangers, who may name nothing on this machine.
    extends: bool  # A new project can start from a pushed model's classes.
    uploads: Uploads

    def session_of(self, token: str) -> Session | None: ...


class Owner:
    """The host of `c2c app`: whoever has the token sees the one project."""

    hosted = extends = False

    def __init__(self, folder: Path, allow_private_hosts: bool = False) -> None:
        self._pool = ThreadPoolExecutor(1)
        self.session = Session(folder, self._pool, allow_private_hosts)
        _ = self.session.project.classes  # A damaged project is refused before the page is served.
        self.title = self.session.project.path.name
        self.token = secrets.token_hex(16)
        self.uploads = Uploads(MAX_FILE_BYTES)

    def session_of(self, token: str) -> Session | None:
        return self.session if secrets.compare_digest(token.encode(), self.token.encode()) else None

    def close(self) -> None:
        if self.session.job:
            self.session.job.cancel()
        self._pool.shutdown()
        self.session.forget_download()
        self.uploads.close()
