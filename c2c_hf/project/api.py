"""`Project`: what the command line and the app do, from Python."""

from collections.abc import Iterable, Iterator, Mapping, Sequence
from contextlib import contextmanager
from pathlib import Path
from typing import TYPE_CHECKING, Any

import numpy as np

from c2c_hf.core.classlist import ClassSpec, check_classes
from c2c_hf.core.files import recover_folder
from c2c_hf.core.messages import C2CError, Progress, silent
from c2c_hf.core.pictures import picture_files
from c2c_hf.core.vectors import unit
from c2c_hf.download import Downloader
from c2c_hf.embed import Backbone
from c2c_hf.gather import copy_file
from c2c_hf.model import Classifier, Prediction
from c2c_hf.model.inputs import Input, to_picture
from c2c_hf.project import evaluation, learning, rebuilding, record, rows, sharing, upkeep
from c2c_hf.project.folder import Folder
from c2c_hf.project.refit import commit
from c2c_hf.project.settings import Settings, Several, Text, several, source
from c2c_hf.project.state import Row, State
from c2c_hf.readers.class_lists import read_classes
from c2c_hf.readers.labelled import read_labelled
from c2c_hf.report.summary import Report
from c2c_hf.search.queries import When

if TYPE_CHECKING:
    import datasets

    from c2c_hf.publish import Exported, Pushed


class Project:
    """A classifier with its pictures and settings, in a folder. Nothing is written until it learns."""

    def __init__(self, folder: Text = "c2c-project", *, progress: Progress = silent) -> None:
        self.folder = Folder(Path(folder).expanduser().resolve())
        self.progress = progress
        self._model: tuple[int, Classifier] | None = None

    def __repr__(self) -> str:
        return f"Project({str(self.path)!r})"

    @property
    def path(self) -> Path:
        return self.folder.root

    @property
    def model_path(self) -> Path:
        return self.folder.model

    @property
    def classes(self) -> list[str]:
        return [category.name for category in self.folder.load(tables=False).classes]

    @property
    def settings(self) -> Settings:
        return self.folder.load(tables=False).settings

    @property
    def history(self) -> list[Row]:
        """For each step: its date, its classes, and accuracy on held-out web pictures and on a test set, if any."""
        return record.history(self.folder.load(tables=False))

    @property
    def model(self) -> Classifier:
        """The saved model, loaded again only when it has changed."""
        self.require_learned()
        if not self.model_path.exists():
            recover_folder(self.model_path)
        if not self.model_path.exists():
            raise C2CError(f"{self.path} has no model; make it again with `c2c retrain`.")
        changed = self.folder.manifest.stat().st_mtime_ns
        if self._model is None or self._model[0] != changed:
            self._model = changed, Classifier.from_pretrained(self.model_path)
        return self._model[1]

    def learn(
        self,
        names: str | Iterable[str | ClassSpec] = (),
        *,
        classes: Text | None = None,
        suffix: Several | None = None,
        engine: Several | None = None,
        per_class: int | None = None,
        top_k: int | None = None,
        licence: Several | None = None,
        since: When = None,
        until: When = None,
        backbone: Several | None = None,
        clean_backbone: Text | None = None,
        head: str | None = None,
        clean: str | None = None,
        labelled: Text | None = None,
        tune: Mapping[str, Any] | None = None,
        allow_private_hosts: bool = False,
        ray: bool = False,
    ) -> Report:
        """Add classes, or a step to known ones. The arguments are `c2c learn`'s options; None keeps a setting.

        A name with no pictures is not saved, and stands in the report's `failures`.
        """
        specs = [
            each if isinstance(each, ClassSpec) else ClassSpec(str(each))
            for each in ([names] if isinstance(names, str) else names)
        ]
        specs = check_classes([*(read_classes(Path(classes).expanduser()) if classes else []), *specs])
        options = {"suffix": suffix, "engine": engine, "per_class": per_class, "top_k": top_k, "licence": licence}
        options |= {"backbone": backbone, "clean_backbone": clean_backbone, "head": head, "clean": clean}
        request = learning.Request(
            specs, {**options, "labelled": labelled, "tune": tune}, since, until, allow_private_hosts, ray
        )
        return learning.learn(self.folder, request, self.progress)

    def predict(
        self,
        images: Input | Iterable[Input],
        *,
        top: int = 1,
        none_of_these: bool = False,
        allow_private_hosts: bool = False,
    ) -> list[Prediction]:
        """A row for each picture among files, folders, URLs and PIL images; an unreadable one has an "error"."""
        return self.model.predict(
            images,
            top=top,
            none_of_these=none_of_these,
            allow_private_hosts=allow_private_hosts,
            progress=self.progress,
        )

    def evaluate(self, test: Text, *, split: str | None = None, label_column: str | None = None) -> Row:
        """Accuracy on a folder of class folders, a parquet file or a Hub dataset."""
        model, name = self.model, source(test)
        pictures = read_labelled(name, split=split, label_column=label_column, classes=model.labels)
        return evaluation.evaluate(self.folder, self.folder.load(), model, pictures, name, self.progress)

    def rows(self) -> list[Row]:
        """What `dataset` holds, as plain dicts."""
        return [rows.public(row) for row in rows.join(self.folder.load())]

    def dataset(self) -> "datasets.Dataset":
        """A row for every hit, with url, label, status ("kept", "dropped" or "failed") and the reason."""
        return rows.as_dataset(self.rows())

    def record(self) -> Row:
        """Settings, counts, steps and results, as plain data."""
        state = self.folder.load()
        return record.record(state, rows.join(state))

    def picture_path(self, hash: str) -> Path:
        return self.folder.pictures.path(hash)

    def nearest(self, image: Input, count: int = 6) -> list[Row]:
        """The kept pictures most like this one, each with its cosine `similarity`."""
        kept = [row for row in self.rows() if row["status"] == rows.KEPT]
        backbone = Backbone.open(self.settings.backbone[0])
        pictures = [self.folder.pictures.get(row["hash"]) for row in kept]
        known = backbone.features(pictures, exact=False, cache=self.folder.features).vectors
        asked = backbone.features([to_picture(image, allow_private_hosts=False)], exact=False).vectors
        cosines = unit(known) @ unit(asked)[0]
        return [kept[row] | {"similarity": float(cosines[row])} for row in np.argsort(-cosines)[:count]]

    def decide(self, label: str, pictures: Several, action: str, *, to: str | None = None) -> None:
        """Keep, drop or move pictures of a class, given by hash, link or path, or undo that. `retrain` applies it."""
        with self._changing() as state:
            upkeep.decide(state, label, several(pictures), action, to)
            self.folder.save(state)

    def retrain(self) -> Report:
        with self._changing() as state:
            return self._commit(state)

    def rename(self, old: str, new: str) -> Report:
        with self._changing() as state:
            upkeep.rename(state, old, new)
            return self._commit(state)

    def remove(self, names: str | Sequence[str]) -> Report:
        """Forget classes, and delete the project's copies of their pictures."""
        with self._changing() as state:
            upkeep.remove(self.folder, state, [names] if isinstance(names, str) else names, self.progress)
            return record.report(self.folder, state)

    def refresh(self, *, allow_private_hosts: bool = False) -> Row:
        """Check the links again. A picture that its owner has withdrawn leaves the caches, the model and the export."""
        with (
            self._changing() as state,
            Downloader(self.folder.store, allow_private_hosts=allow_private_hosts) as downloader,
        ):
            answers = upkeep.refresh(self.folder, state, downloader, self.progress)
        unchecked = answers["passing"] + answers["refused"]
        warnings = [f"{answers['passing']:,} links did not answer and were kept; refresh again later."] * bool(
            answers["passing"]
        )
        warnings += [f"{answers['refused']:,} links are private; add --allow-private-hosts."] * bool(answers["refused"])
        return {
            "checked": answers.total(),
            "withdrawn": answers["withdrawn"],
            "unchecked": unchecked,
            "warnings": warnings + state.fit["warnings"],
        }

    def adapt(self, unlabelled: Text | None) -> Report:
        """Refine the model with unlabelled pictures like those it will see, also at later steps. None undoes it."""
        with self._changing() as state:
            before, copies = state.hashes(), []
            if unlabelled is not None:
                files = [path for path in picture_files(Path(source(unlabelled))) if not self.folder.owns(path)]
                copies = [copy_file(str(path), self.folder.pictures) for path in files]
                if not any(copy.picture for copy in copies):
                    raise C2CError(f"{unlabelled} holds no readable picture; give a folder of your own pictures.")
            state.unlabelled = [{"hash": hash} for hash in sorted({copy.picture for copy in copies if copy.picture})]
            report = self._commit(state, [f"Skipped {copy.url}: {copy.reason}" for copy in copies if not copy.picture])
            upkeep.erase(self.folder, before - state.hashes())
            return report

    def export(self, folder: Text) -> "Exported":
        """Write the links-only dataset."""
        return sharing.export(self, folder)

    def push_to_hub(self, repo: str, *, private: bool = True, dry_run: bool = False, space: bool = True) -> "Pushed":
        """Publish the model, the links-only dataset and a Space."""
        return sharing.push(self, repo, private=private, dry_run=dry_run, space=space)

    def rebuild(
        self,
        dataset: Text,
        *,
        allow_private_hosts: bool = False,
        backbone: Several | None = None,
        keep_changed: bool = False,
    ) -> rebuilding.Rebuilt:
        """Fill a new project from a links-only dataset, by folder or Hub id."""
        return sharing.rebuild(
            self, dataset, allow_private_hosts=allow_private_hosts, backbone=backbone, keep_changed=keep_changed
        )

    def require_learned(self) -> None:
        if not self.folder.has_classes():
            raise C2CError(f"{self.path} has learned nothing yet; run `c2c learn NAMES` first, or give --project.")

    @contextmanager
    def _changing(self) -> Iterator[State]:
        self.require_learned()
        with self.folder.writing() as state:
            upkeep.reconcile(self.folder, state)
            yield state

    def _commit(self, state: State, warnings: Sequence[str] = ()) -> Report:
        commit(self.folder, state, self.progress)
        return record.report(self.folder, state, warnings)
