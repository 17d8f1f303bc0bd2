"""One person's state: a project, and the job that is changing it."""

import logging
import math
import secrets
import threading
import time
from collections.abc import Callable, Mapping, Sequence
from concurrent.futures import CancelledError, Executor, Future, ThreadPoolExecutor
from contextlib import suppress
from dataclasses import replace
from pathlib import Path
from typing import Any, Protocol

from PIL import Image

from c2c_hf.core.classlist import ClassSpec
from c2c_hf.core.messages import C2CError, Progress
from c2c_hf.model import Classifier
from c2c_hf.model.folder import loads_in_stock_pipeline
from c2c_hf.model.inputs import Input, to_picture
from c2c_hf.project import Project
from c2c_hf.project.results import saved_fit_id
from c2c_hf.report.records import Neighbour, Report

Work = Callable[[Progress], Report]

_FITTING = ("clean", "train", "estimate", "save")
_STAGES = {"learn": ("search", "download", "embed", *_FITTING), "retrain": _FITTING}


class Job:
    """Long work on a thread of its own, so that it can be watched, cancelled, and outlive a reload of the page."""

    def __init__(self, kind: str, work: Work, pool: Executor, seconds: float = math.inf) -> None:
        self.kind = kind  # "learn" or "retrain".
        self.stages: dict[str, tuple[int, int]] = {}
        self.report: Report | None = None
        self.error = ""
        self.started: float | None = None
        self.seconds = 0.0
        self.cancelled = threading.Event()
        self.ended = threading.Event()
        self._limit = seconds
        self.future = pool.submit(self._run, work)
        self.future.add_done_callback(self._end)

    @property
    def running(self) -> bool:
        return not self.ended.is_set()

    @property
    def bars(self) -> dict[str, tuple[int, int]]:
        """Done and total, for each stage."""
        bars = dict.fromkeys(_STAGES[self.kind], (0, 0)) | self.stages
        if "download" in self.stages and "clean" not in self.stages:
            # Embedding counts only what it has taken up, and the rest of the downloads wait for it.
            bars["embed"] = bars["embed"][0], max(bars["embed"][1], bars["download"][0])
        return bars

    def cancel(self) -> None:
        self.cancelled.set()
        self.future.cancel()

    def _run(self, work: Work) -> Report:
        self.started = time.monotonic()
        return work(self._progress)

    def _progress(self, stage: str, done: int, total: int, /) -> None:
        self.seconds = time.monotonic() - (self.started or 0)
        if (stage, done) != ("save", total):  # Once the model is saved, it is too late to stop.
            if self.cancelled.is_set():
                raise CancelledError
            if self.seconds > self._limit:
                raise C2CError(f"Learning here stops after {self._limit:.0f} seconds; ask for fewer pictures.")
        self.stages = self.stages | {stage: (done, total)}

    def _end(self, future: Future[Report]) -> None:
        error = CancelledError() if future.cancelled() else future.exception()
        if error is None:
            self.report = future.result()
            self.seconds = time.monotonic() - (self.started or 0)
        elif isinstance(error, C2CError | OSError):
            self.error = str(error)
        elif not isinstance(error, CancelledError):
            logging.getLogger(__name__).error("The job failed", exc_info=error)
            self.error = f"Something went wrong ({type(error).__name__}); the app's log has the details."
        self.ended.set()


class Session:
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


class Sessions(Protocol):
    """Who gets which session, and what they may ask of it."""

    title: str
    hosted: bool  # Its users are strangers, who may name nothing on this machine.
    extends: bool  # A new project can start from a pushed model's classes.

    def of(self, session_id: str) -> Session: ...

    def with_token(self, token: str) -> Session | None: ...

    def learn(self, session_id: str, names: Sequence[str], options: Mapping[str, Any]) -> None: ...

    def leave(self, session_id: str) -> None: ...

    def close(self) -> None: ...


class LocalSessions:
    """`c2c app`: every browser tab shows the one project."""

    hosted = extends = False

    def __init__(self, folder: Path, allow_private_hosts: bool = False) -> None:
        self._pool = ThreadPoolExecutor(1)
        self._session = Session(folder, self._pool)
        self._allow_private_hosts = allow_private_hosts
        self.title = self._session.project.path.name
        _ = self._session.project.classes  # A damaged project is refused before the page is served.

    def of(self, session_id: str) -> Session:
        return self._session

    def with_token(self, token: str) -> Session | None:
        return self._session if token == self._session.token else None

    def learn(self, session_id: str, names: Sequence[str], options: Mapping[str, Any]) -> None:
        """`options` are those of `Project.learn`, and `query`: other words to search for."""
        settings = dict(options)
        queries = (settings.pop("query"),) if "query" in settings else ()
        if queries and len(names) != 1:
            raise C2CError("A query is for one class; type that name alone, or clear the query under Settings.")
        specs = [ClassSpec(name, queries=queries) for name in names]

        def work(progress: Progress) -> Report:
            project = Project(self._session.project.path, progress=progress)
            return project.learn(specs, **settings, allow_private_hosts=self._allow_private_hosts)

        self._session.start("learn", work)

    def leave(self, session_id: str) -> None:
        """Closing a tab stops nothing."""

    def close(self) -> None:
        self._session.cancel()
        self._pool.shutdown()
