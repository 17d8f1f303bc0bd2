"""A Space: everyone starts from the pushed model, and what they teach it is theirs alone, small and short-lived."""

import shutil
import threading
import time
import uuid
from collections.abc import Mapping, Sequence
from concurrent.futures import ThreadPoolExecutor
from dataclasses import dataclass, replace
from pathlib import Path
from typing import Any

from c2c_hf.app.session import Session
from c2c_hf.config import Settings
from c2c_hf.core.classlist import class_key
from c2c_hf.core.files import atomic
from c2c_hf.core.messages import C2CError, Progress, listed
from c2c_hf.core.options import several
from c2c_hf.embed.storage import link_or_copy
from c2c_hf.model import Classifier
from c2c_hf.project import Project
from c2c_hf.publish import read_links
from c2c_hf.report.records import Report

MOST_CLASSES = 24
MOST_PER_CLASS = 40
MOST_LESSONS = 8
MOST_SECONDS = 300
MOST_LEARNERS = 30
IDLE_SECONDS = 3600


@dataclass
class _Visit:
    session: Session
    seen: float
    lessons: int = 0


class Visitors:
    hosted = True

    def __init__(self, model: str, dataset: str | None, folder: Path, engine: Sequence[str] = ()) -> None:
        self.title = model
        self._model = Classifier.from_pretrained(model)
        self._dataset, self._folder, self._engine = dataset, folder, list(engine)
        # A Hub id also brings the side that reads text. Failing that, the pushed weights do.
        self._backbone = [each.id if "/" in each.id else each.encoder.folder for each in self._model.backbones]
        self.extends = bool(dataset) and len(self._model.labels) < MOST_CLASSES
        self._pool = ThreadPoolExecutor(1)  # One visitor learns at a time, so that predictions stay quick.
        self._visits: dict[str, _Visit] = {}
        self._lock = threading.RLock()

    def of(self, session_id: str) -> Session:
        """Nothing is kept for a visitor until they learn."""
        if visit := self._visits.get(session_id):
            visit.seen = time.monotonic()
            return visit.session
        return Session(self._folder / uuid.uuid4().hex, self._pool, first_model=self._model, seconds=MOST_SECONDS)

    def with_token(self, token: str) -> Session | None:
        return next((visit.session for visit in list(self._visits.values()) if visit.session.token == token), None)

    def learn(self, session_id: str, names: Sequence[str], options: Mapping[str, Any]) -> None:
        """Of the options only `suffix`, `per_class` and `extend` are read: the others can name this machine's files."""
        suffix, per_class = options.get("suffix"), Settings(per_class=options.get("per_class")).per_class
        known = self.of(session_id).project.classes
        extend = bool(options.get("extend")) and self.extends and not known
        if len({*map(class_key, [*(self._model.labels if extend else known), *names])}) > MOST_CLASSES:
            raise C2CError(f"A classifier here has at most {MOST_CLASSES} classes; install c2c-hf for more.")
        if (per_class or 0) > MOST_PER_CLASS or len(suffix or ()) > 1:
            raise C2CError(f"A class here has one suffix and up to {MOST_PER_CLASS} pictures; install c2c-hf for more.")
        visit = self._admit(session_id)
        folder = visit.session.project.path

        def work(progress: Progress) -> Report:
            project = Project(folder, progress=progress)
            warnings = self._copy_pushed_classes(project) if extend else []
            count = per_class or min(project.settings.per_class or MOST_PER_CLASS, MOST_PER_CLASS)
            fixed: dict[str, Any] = {"engine": self._engine, "backbone": self._backbone}
            only_copied = extend and not names
            report = project.retrain() if only_copied else project.learn(names, suffix=suffix, per_class=count, **fixed)
            return replace(report, warnings=warnings + report.warnings)

        visit.session.start("learn", work)
        visit.lessons += 1

    def leave(self, session_id: str) -> None:
        if visit := self._visits.pop(session_id, None):
            visit.session.cancel()
            # Queued behind the job, which may still be writing there.
            self._pool.submit(shutil.rmtree, visit.session.project.path, ignore_errors=True)

    def close(self) -> None:
        for session_id in list(self._visits):
            self.leave(session_id)
        self._pool.shutdown()

    def _admit(self, session_id: str) -> _Visit:
        if not session_id:
            raise C2CError("Learning here needs a session; use the page.")
        with self._lock:
            for other, visit in list(self._visits.items()):
                if time.monotonic() - visit.seen > IDLE_SECONDS:
                    self.leave(other)
            if session_id not in self._visits and len(self._visits) >= MOST_LEARNERS:
                raise C2CError("Too many visitors are learning here just now; try again later, or install c2c-hf.")
            visit = self._visits.setdefault(session_id, _Visit(self.of(session_id), time.monotonic()))
        if visit.lessons >= MOST_LESSONS:
            raise C2CError(f"A visit here has {MOST_LESSONS} turns at learning; install c2c-hf to go on.")
        return visit

    def _copy_pushed_classes(self, project: Project) -> list[str]:
        """The model holds no pictures, so a few of its dataset's are fetched: once, for every visitor to copy."""
        sample = Project(self._folder / "pushed", progress=project.progress)
        if not sample.classes:
            sample.learn(
                self._model.labels,
                suffix=several(read_links(str(self._dataset)).settings.get("suffix", []))[:1],
                engine=f"table:{self._dataset}",
                per_class=MOST_PER_CLASS,
                backbone=self._backbone,
            )
        shutil.rmtree(project.path, ignore_errors=True)
        shutil.copytree(sample.folder.store, project.folder.store)
        # A model's files are replaced and never rewritten, so visitors can share the large ones.
        shutil.copytree(sample.model_path, project.model_path, copy_function=lambda *two: link_or_copy(*map(Path, two)))
        with atomic(project.folder.manifest) as temporary:
            shutil.copy(sample.folder.manifest, temporary)
        lost = [name for name in self._model.labels if name not in set(sample.classes)]
        return [f"The dataset's links gave no picture of {listed(lost)}, so that is left out."] if lost else []
