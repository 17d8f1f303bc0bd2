"""One person's state: a project, and the job that is changing it."""

import math
import secrets
import threading
from collections.abc import Mapping, Sequence
from concurrent.futures import Executor, ThreadPoolExecutor
from contextlib import suppress
from dataclasses import replace
from pathlib import Path
from typing import Any, Protocol

from PIL import Image

from c2c_hf.app.job import Job, Work
from c2c_hf.core.classlist import ClassSpec
from c2c_hf.core.messages import C2CError, Progress
from c2c_hf.model import Classifier
from c2c_hf.model.folder import loads_in_stock_pipeline
from c2c_hf.model.inputs import Input, to_picture
from c2c_hf.project import Project
from c2c_hf.project.results import saved_fit_id
from c2c_hf.report.records import Neighbour, Report


class Desk:
    def __init__(
        self, folder: Path, pool: Executor, *, first_model: Classifier | None = None, seconds: float = math.inf
    ) -> None:
        self.project = Project(folder)
        self.token = secrets.token_hex(16)  # In the address of its pictures, which nobody else can then guess.
        self.job: Job | None = None
        self.unapplied = 0  # Decisions since the model was made.
        self.first_model = first_model  # Answers until the project has classes.
        self._pool, self._seconds = pool, seconds
        self._lock, self._looking = threading.Lock(), threading.Lock()

    @property
    def model(self) -> Classifier | None:
        return self.project.model if self.project.classes else self.first_model

    def picture_url(self, hash: str) -> str:
        return f"pictures/{self.token}/{hash}.jpg"

    def nearest(self, image: Input) -> list[Neighbour]:
        """Another kind of machine must first embed the whole project again. That is done once, and holds nobody up."""
        if not (self.project.classes and self._looking.acquire(timeout=2)):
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

    def start(self, kind: str, work: Work) -> None:
        def run(progress: Progress) -> Report:
            before = saved_fit_id(self.project.folder)
            report = work(progress)
            if kind == "retrain" or before != saved_fit_id(self.project.folder):
                self.unapplied = 0
            return report

        with self._lock:
            self._require_idle()
            self.job = Job(kind, run, self._pool, self._seconds)

    def retrain(self) -> None:
        self.start("retrain", lambda progress: Project(self.project.path, progress=progress).retrain())

    def decide(self, label: str, hash: str, action: str, to: str | None = None) -> None:
        with self._lock:
            self._require_idle()
            self.project.decide(label, hash, action, to=to)
            self.unapplied += 1

    def cancel(self) -> None:
        if self.job:
            self.job.cancel()

    def _require_idle(self) -> None:
        if self.job and self.job.running:
            raise C2CError("The model is being made; wait for that to end, or cancel it.")


class Desks(Protocol):
    """Who gets which desk, and what they may ask of it."""

    title: str
    hosted: bool  # Its users are strangers, who may name nothing on this machine.
    extends: bool  # A new project can start from a pushed model's classes.

    def of(self, session: str) -> Desk: ...

    def with_token(self, token: str) -> Desk | None: ...

    def learn(self, session: str, names: Sequence[str], options: Mapping[str, Any]) -> None: ...

    def leave(self, session: str) -> None: ...

    def close(self) -> None: ...


class OwnDesk:
    """`c2c app`: every browser tab shows the one project."""

    hosted = extends = False

    def __init__(self, folder: Path, allow_private_hosts: bool = False) -> None:
        self._pool = ThreadPoolExecutor(1)
        self._desk = Desk(folder, self._pool)
        self._allow_private_hosts = allow_private_hosts
        self.title = self._desk.project.path.name
        _ = self._desk.project.classes  # A damaged project is refused before the page is served.

    def of(self, session: str) -> Desk:
        return self._desk

    def with_token(self, token: str) -> Desk | None:
        return self._desk if token == self._desk.token else None

    def learn(self, session: str, names: Sequence[str], options: Mapping[str, Any]) -> None:
        """`options` are those of `Project.learn`, and `query`: other words to search for."""
        settings = dict(options)
        queries = (settings.pop("query"),) if "query" in settings else ()
        if queries and len(names) != 1:
            raise C2CError("A query is for one class; type that name alone, or clear the query under Settings.")
        specs = [ClassSpec(name, queries=queries) for name in names]

        def work(progress: Progress) -> Report:
            project = Project(self._desk.project.path, progress=progress)
            return project.learn(specs, **settings, allow_private_hosts=self._allow_private_hosts)

        self._desk.start("learn", work)

    def leave(self, session: str) -> None:
        """Closing a tab stops nothing."""

    def close(self) -> None:
        self._desk.cancel()
        self._pool.shutdown()
