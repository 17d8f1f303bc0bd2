"""A Space: everyone starts from the pushed model, and what they teach it is theirs alone, small and short-lived."""

import re
import shutil
import threading
import time
import uuid
from collections.abc import Mapping, Sequence
from concurrent.futures import ThreadPoolExecutor
from dataclasses import replace
from pathlib import Path
from typing import Any

from c2c_hf.app.jobs import LABEL, LEARN, Kind, Work
from c2c_hf.app.session import Photos, Session, take_in
from c2c_hf.app.uploads import Uploads
from c2c_hf.config import Settings
from c2c_hf.core.classlist import ClassSpec, class_key
from c2c_hf.core.files import atomic
from c2c_hf.core.messages import C2CError, listed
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
MOST_PHOTOS = 200  # Own photos and test photos together, in one visit.
MOST_FILE_BYTES = 30_000_000
MOST_BYTES_A_VISITOR = 300_000_000
MOST_UPLOADED_BYTES = 5_000_000_000


class Visitors:
    """The host of a Space. A visit is known by the token in its address, so it outlives any connection."""

    hosted = True

    def __init__(self, model: str, dataset: str | None, folder: Path, engine: Sequence[str] = ()) -> None:
        self.title = model
        self.model = Classifier.from_pretrained(model)
        self.engine = list(engine)
        # A Hub id also brings the side that reads text. Failing that, the pushed weights do.
        self.backbone = [each.id if "/" in each.id else each.encoder.folder for each in self.model.backbones]
        self.extends = bool(dataset) and len(self.model.labels) < MOST_CLASSES
        self.uploads = Uploads(MOST_FILE_BYTES, MOST_BYTES_A_VISITOR, MOST_UPLOADED_BYTES)
        self.pool = ThreadPoolExecutor(1)  # One visitor learns at a time, so that predictions stay quick.
        self._dataset, self._folder = dataset, folder
        self._visits: dict[str, Visit] = {}
        self._lock = threading.Lock()

    def session_of(self, token: str) -> "Visit | None":
        if not re.fullmatch("[0-9a-f]{32}", token):
            return None
        visit = self._visits.get(token) or self.newcomer(token)
        visit.seen = time.monotonic()
        return visit

    def newcomer(self, token: str = "") -> "Visit":
        """No project is kept for a visitor until they start a job."""
        return Visit(self, token, self._folder / uuid.uuid4().hex)

    def admit(self, visit: "Visit") -> None:
        with self._lock:
            for other in list(self._visits.values()):
                # A refused first try leaves no project, and holds no place against those who want one.
                empty = other.job and not other.job.running and not other.project.path.exists()
                idle = time.monotonic() - other.seen > IDLE_SECONDS
                if other is not visit and (idle or (empty and len(self._visits) >= MOST_LEARNERS)):
                    self._forget(other)
            if visit.token not in self._visits and len(self._visits) >= MOST_LEARNERS:
                raise C2CError("Too many visitors are learning here just now; try again later, or install c2c-hf.")
            if self._visits.setdefault(visit.token, visit) is not visit:
                raise C2CError("That has been started already.")

    def close(self) -> None:
        for visit in list(self._visits.values()):
            self._forget(visit)
        self.pool.shutdown()
        self.uploads.close()

    def copy_pushed_classes(self, project: Project, allow_private_hosts: bool) -> list[str]:
        """The model holds no pictures, so a few of its dataset's are fetched: once, for every visitor to copy."""
        sample = Project(self._folder / "pushed", progress=project.progress)
        if not sample.classes:
            try:
                sample.learn(
                    self.model.labels,
                    suffix=several(read_links(str(self._dataset)).settings.get("suffix", []))[:1],
                    engine=f"table:{self._dataset}",
                    per_class=MOST_PER_CLASS,
                    backbone=self.backbone,
                    allow_private_hosts=allow_private_hosts,
                )
            except C2CError as error:
                raise C2CError(
                    "This model's classes cannot be kept, because too few of its dataset's links gave a picture. "
                    "Untick “Keep this model's classes” to learn your own without them."
                ) from error
        shutil.rmtree(project.path, ignore_errors=True)
        shutil.copytree(sample.folder.store, project.folder.store)
        # A model's files are replaced and never rewritten, so visitors can share the large ones.
        shutil.copytree(sample.model_path, project.model_path, copy_function=lambda *two: link_or_copy(*map(Path, two)))
        with atomic(project.folder.manifest) as temporary:
            shutil.copy(sample.folder.manifest, temporary)
        lost = [name for name in self.model.labels if name not in set(sample.classes)]
        return [f"The dataset's links gave no picture of {listed(lost)}, so that is left out."] if lost else []

    def _forget(self, visit: "Visit") -> None:
        del self._visits[visit.token]
        if visit.job:
            visit.job.cancel()
        # Queued behind the job, which may still be writing there.
        self.pool.submit(shutil.rmtree, visit.project.path, ignore_errors=True)
        self.pool.submit(visit.forget_download)


class Visit(Session):
    def __init__(self, host: Visitors, token: str, folder: Path) -> None:
        super().__init__(folder, host.pool)
        self.first_model, self.most_seconds = host.model, MOST_SECONDS
        self.token, self.seen = token, time.monotonic()
        self.lessons = self.photos = self.photo_bytes = 0
        self._host = host

    def start(self, kind: Kind, work: Work, form: Mapping[str, str] | None = None) -> None:
        self._host.admit(self)
        super().start(kind, work, form)

    def learn(self, specs: Sequence[ClassSpec], options: Mapping[str, Any], form: Mapping[str, str]) -> None:
        """Of the options only `suffix`, `per_class` and `extend` are read: the others can name this machine's files."""
        suffix, per_class = options.get("suffix"), Settings(per_class=options.get("per_class")).per_class
        host, extend = self._host, bool(options.get("extend"))
        self._check_room([spec.name for spec in specs], extend)
        if self.lessons >= MOST_LESSONS:
            raise C2CError(f"A visit here has {MOST_LESSONS} turns at learning; install c2c-hf to go on.")
        if (per_class or 0) > MOST_PER_CLASS or len(suffix or ()) > 1:
            raise C2CError(f"A class here has one suffix and up to {MOST_PER_CLASS} pictures; install c2c-hf for more.")

        def work(project: Project) -> Report:
            warnings = host.copy_pushed_classes(project, self.allow_private_hosts) if extend else []
            if extend and not specs:
                report = project.retrain()
            else:
                report = self._spending_a_turn(project).learn(
                    specs,
                    suffix=suffix,
                    per_class=per_class or project.settings.per_class or MOST_PER_CLASS,
                    engine=host.engine,
                    backbone=host.backbone,
                    allow_private_hosts=self.allow_private_hosts,
                )
            return replace(report, warnings=warnings + report.warnings)

        self.start(LEARN, work, form)

    def label(self, photos: Photos, *, extend: bool = False) -> None:
        self._check_room(list(photos.by_class), extend)

        def work(project: Project) -> Report:
            self.check_photos([path for files in photos.by_class.values() for path in files])
            warnings = self._host.copy_pushed_classes(project, self.allow_private_hosts) if extend else []
            report = take_in(project, photos, self._host.backbone)
            return replace(report, warnings=warnings + report.warnings)

        self.start(LABEL, work)

    def check_photos(self, files: Sequence[Path]) -> None:
        count, size = self.photos + len(files), self.photo_bytes + sum(path.stat().st_size for path in files)
        if count > MOST_PHOTOS or size > MOST_BYTES_A_VISITOR:
            most = f"{MOST_PHOTOS} photos and {MOST_BYTES_A_VISITOR // 1_000_000} MB"
            raise C2CError(f"A visit here takes in up to {most}; install c2c-hf for more.")
        self.photos, self.photo_bytes = count, size

    def _check_room(self, names: Sequence[str], extend: bool) -> None:
        host, known = self._host, self.project.classes
        if extend and (known or not host.extends):
            raise C2CError("This model's classes can only be kept at the start of a visit. Add them by their names.")
        if len(set(map(class_key, [*(host.model.labels if extend else known), *names]))) > MOST_CLASSES:
            raise C2CError(f"A classifier here has at most {MOST_CLASSES} classes; install c2c-hf for more.")

    def _spending_a_turn(self, project: Project) -> Project:
        """The turn is spent at the first sign of work, so a run that is refused costs none."""
        spent = self.lessons + 1

        def progress(stage: str, done: int, total: int, /) -> None:
            self.lessons = spent
            project.progress(stage, done, total)

        return Project(project.path, progress=progress)
