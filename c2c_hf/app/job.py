"""Long work on a thread of its own, so that it can be watched, cancelled, and outlive a reload of the page."""

import logging
import math
import threading
import time
from collections.abc import Callable
from concurrent.futures import CancelledError, Executor, Future

from c2c_hf.core.messages import C2CError, Progress
from c2c_hf.report.records import Report

Work = Callable[[Progress], Report]

_STAGES = {"learn": ("search", "download", "embed", "clean", "train", "save"), "retrain": ("clean", "train", "save")}


class Job:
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
