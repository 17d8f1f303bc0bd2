"""Long work on a thread of its own, so that it can be watched, be cancelled, and outlive a reload of the page."""

import logging
import secrets
import threading
import time
from collections.abc import Callable, Mapping
from concurrent.futures import CancelledError, Executor, Future
from dataclasses import dataclass

from c2c_hf.core.messages import C2CError
from c2c_hf.project import Project
from c2c_hf.project.results import saved_fit_id
from c2c_hf.report.records import Report

Work = Callable[[Project], Report | None]  # It is given a project that reports its progress to the job.


@dataclass(frozen=True)
class Kind:
    """What the page calls a job while it runs and when it is done, and the stages that it is sure to have."""

    doing: str
    done: str
    stages: tuple[str, ...] = ("clean", "train", "estimate", "save")


LEARN = Kind("Learning", "Learned", ("search", "download", "embed", *Kind.stages))
RETRAIN = Kind("Retraining", "Retrained")
RENAME = Kind("Renaming", "Renamed")
MERGE = Kind("Merging", "Merged")
LABEL = Kind("Adding your photos", "Added your photos", ("embed", *Kind.stages))
REMOVE = Kind("Removing", "Removed")
EVALUATE = Kind("Evaluating", "Evaluated", ())
EXPORT = Kind("Preparing the download", "Prepared the download", ())
PREVIEW = Kind("Listing the files", "Listed the files", ())


class Job:
    def __init__(
        self, kind: Kind, work: Work, project: Project, pool: Executor, limit: float, form: Mapping[str, str]
    ) -> None:
        self.id = secrets.token_hex(8)
        self.kind = kind
        self.form = form  # What was typed into Learn's form for it.
        self.stages: dict[str, tuple[int, int]] = {}
        self.report: Report | None = None
        self.error = ""
        self.finished = False  # It ran to its end, with no error and no cancel.
        self.changed_model = False
        self.dismissed = False
        self.started: float | None = None
        self.seconds = 0.0
        self.cancelled = threading.Event()
        self.ended = threading.Event()
        self._limit = limit  # In seconds.
        self._future = pool.submit(self._run, work, Project(project.path, progress=self._progress))
        self._future.add_done_callback(self._end)

    @property
    def running(self) -> bool:
        return not self.ended.is_set()

    @property
    def succeeded(self) -> bool:
        return self.finished and (self.report is None or self.report.complete)

    @property
    def bars(self) -> dict[str, tuple[int, int]]:
        """Done and total, for each stage."""
        bars = dict.fromkeys(self.kind.stages, (0, 0)) | self.stages
        if "download" in self.stages and "embed" in bars and "clean" not in self.stages:
            # Embedding counts only what it has taken up, and the rest of the downloads wait for it.
            bars["embed"] = bars["embed"][0], max(bars["embed"][1], bars["download"][0])
        return bars

    def cancel(self) -> None:
        self.cancelled.set()
        self._future.cancel()

    def _run(self, work: Work, project: Project) -> None:
        self.started, before = time.monotonic(), saved_fit_id(project.folder)
        self.report = work(project)
        self.changed_model = saved_fit_id(project.folder) != before
        self.seconds, self.finished = time.monotonic() - self.started, True

    def _progress(self, stage: str, done: int, total: int, /) -> None:
        if (stage, done) != ("save", total):  # Once the model is saved, it is too late to stop.
            if self.cancelled.is_set():
                raise CancelledError
            if time.monotonic() - (self.started or 0) > self._limit:
                raise C2CError(f"Work here stops after {self._limit:.0f} seconds; ask for fewer pictures.")
        self.stages = self.stages | {stage: (done, total)}

    def _end(self, future: Future[None]) -> None:
        error = None if future.cancelled() else future.exception()
        if isinstance(error, C2CError | OSError):
            self.error = str(error)
        elif error and not isinstance(error, CancelledError):
            logging.getLogger(__name__).error("The job failed", exc_info=error)
            self.error = f"Something went wrong ({type(error).__name__}); the app's log has the details."
        self.ended.set()
