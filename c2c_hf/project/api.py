"""`Project`: what the command line and the app do, from Python."""

import inspect
import os
import textwrap
from collections.abc import Callable, Sequence
from contextlib import suppress
from pathlib import Path
from typing import TYPE_CHECKING, Concatenate, Literal, ParamSpec, overload

import numpy as np

from c2c_hf.config import LearnOptions, RunOptions, Settings
from c2c_hf.core import advice
from c2c_hf.core.database import DamagedDatabase
from c2c_hf.core.files import folder_exists, output_file
from c2c_hf.core.messages import C2CError, Progress
from c2c_hf.core.notebook import shown_progress
from c2c_hf.core.options import PathLike, Several, place, several
from c2c_hf.core.vectors import unit
from c2c_hf.model import Classifier, Prediction
from c2c_hf.model.classifier import Question
from c2c_hf.model.folder import MANIFEST
from c2c_hf.model.inbox import Sorted, open_inbox
from c2c_hf.model.inputs import Input, Inputs, to_picture
from c2c_hf.pipeline import Pipeline
from c2c_hf.project import decisions, editing, evaluation, exporting, kept_pictures, learn, rebuilding, results, sharing
from c2c_hf.project.folder import Folder
from c2c_hf.project.review import Review
from c2c_hf.project.rows import Rows, as_dataset, public
from c2c_hf.project.store import State
from c2c_hf.project.test_sets import TestSets
from c2c_hf.publish import Exported, Pushed
from c2c_hf.readers.in_memory import LabelledInputs
from c2c_hf.readers.labelled import IN_MEMORY, read_labelled
from c2c_hf.report.records import Evaluation, Neighbour, Rebuilt, Record, Refreshed, Report, Row, Step

if TYPE_CHECKING:
    import datasets

Arguments = ParamSpec("Arguments")
_PICTURES_AT_ONCE = 20_000


def _taking(
    options: Callable[Arguments, LearnOptions],
) -> Callable[[Callable[["Project", LearnOptions], Report]], Callable[Concatenate["Project", Arguments], Report]]:
    """Give a method the fields of `options` as its arguments: in calls, in `help()` and for type checkers."""

    def decorate(
        method: Callable[["Project", LearnOptions], Report],
    ) -> Callable[Concatenate["Project", Arguments], Report]:
        def call(self: "Project", /, *arguments: Arguments.args, **keywords: Arguments.kwargs) -> Report:
            return method(self, options(*arguments, **keywords))

        declared = LearnOptions.options()
        parameters = [
            each.replace(annotation=each.annotation.__args__[0] | None) if each.name in declared else each
            for each in inspect.signature(options).parameters.values()
        ]
        this = inspect.Parameter("self", inspect.Parameter.POSITIONAL_ONLY)
        vars(call)["__signature__"] = inspect.Signature([this, *parameters], return_annotation=Report)
        lines = textwrap.indent("\n".join(f"{name}: {option.help}" for name, option in declared.items()), " " * 4)
        call.__doc__ = inspect.cleandoc(method.__doc__ or "").replace("    OPTIONS", lines)
        call.__name__, call.__qualname__ = method.__name__, method.__qualname__
        return call

    return decorate


def _named(pictures: Several) -> list[str]:
    try:
        return several(pictures)
    except ValueError:
        raise C2CError('Name each picture by text: the "hash" or "url" of its row, or its path.') from None


class Project:
    """A classifier with its pictures and settings, in a folder. Nothing is written until it learns.

    Every error that is meant for a user is a `C2CError`.

    Args:
        folder: The project's folder, new or existing.
        progress: Called with a stage's name, how many items are done and how many there are, perhaps from another
            thread. Raising in it cancels the run, and leaves the last model in place. By default a notebook shows bars.
    """

    def __init__(self, folder: PathLike = "c2c-project", *, progress: Progress | None = None) -> None:
        self.folder = Folder(Path(folder).expanduser().resolve())
        self.progress = progress or shown_progress()
        self._model: tuple[tuple[int, int] | None, Classifier] | None = None

    def __repr__(self) -> str:
        return f"Project({str(self.path)!r})"

    @property
    def path(self) -> Path:
        """The project's folder."""
        return self.folder.root

    @property
    def model_path(self) -> Path:
        """The model's folder, which `transformers.pipeline` and `Classifier.from_pretrained` load."""
        return self.folder.model

    @property
    def classes(self) -> list[str]:
        """The class names, in the order in which they were learned."""
        return [category.name for category in self._state().classes]

    @property
    def settings(self) -> Settings:
        """The options that the project remembers. Change them with `learn`."""
        return self._state().settings

    @property
    def history(self) -> list[Step]:
        """For each step: its date, its classes, and accuracy on held-out web pictures and on a test set, if any."""
        return results.history(self._state())

    @property
    def review(self) -> Review:
        """A class's pictures in order of doubt or of likeness, and decisions on many of them at once."""
        return Review(self.folder)

    @property
    def test_sets(self) -> TestSets:
        """Test photos that the project keeps, and the pictures in each cell of a confusion matrix."""
        return TestSets(self)

    @property
    def model(self) -> Classifier:
        """The saved model, loaded again only when it has changed. It needs nothing but its own folder."""
        stamp = None
        with suppress(OSError):
            status = (self.model_path / MANIFEST).stat()
            stamp = status.st_ino, status.st_mtime_ns
        if not folder_exists(self.model_path):
            self.require_learned()
            raise C2CError(f"{self.path} has no model; {advice.RETRAIN} to make it again.")
        if self.folder.manifest.exists():
            self.folder.format()  # It refuses a newer one.
        if self._model is None or stamp is None or self._model[0] != stamp:
            self._model = stamp, Classifier.from_pretrained(self.model_path)
        return self._model[1]

    @_taking(LearnOptions)
    def learn(self, options: LearnOptions) -> Report:
        """Search for pictures, download and clean them, and train. Call it again to add classes or pictures.

        An option that is left out or None keeps the project's setting, and an empty one clears it. `since`, `until`,
        `classes`, `ray` and `allow_private_hosts` hold for one call. Where an option is repeatable, give a list.
        `labelled` also takes a dataset, a dict from each class to its pictures, or (picture, class) pairs.

        Args:
            names: Class names, which are searched for. A `ClassSpec` also gives a class suffixes or queries of its own.
            OPTIONS

        Returns:
            What was found, kept and dropped. A name with no pictures is not saved, and stands in `failures`.
        """
        return learn.learn(self.folder, options, self.progress)

    def predict(
        self,
        images: Inputs,
        *,
        top: int = 1,
        none_of_these: bool = False,
        strictness: float | None = None,
        min_score: float | None = None,
        allow_private_hosts: bool = False,
    ) -> list[Prediction]:
        """Classify pictures.

        Args:
            images: One or several files, folders, URLs, bytes, PIL images or arrays, or a `datasets.Dataset`.
            top: How many labels to give for each picture.
            none_of_these: Answer "none of these" for a picture that is unlike every class.
            strictness: How readily to give that answer, from 0 (never) to 5. It overrules `none_of_these`, which is 3.
            min_score: Mark an answer "unsure" if its score is below this. It also turns `none_of_these` on.
            allow_private_hosts: Let URLs point at loopback or private addresses.

        Returns:
            A dict for each picture. One that could not be read has an "error".
        """
        return self.model.predict(
            images,
            top=top,
            none_of_these=none_of_these,
            strictness=strictness,
            min_score=min_score,
            allow_private_hosts=allow_private_hosts,
            progress=self.progress,
        )

    def sort(
        self,
        images: PathLike | Sequence[PathLike],
        into: PathLike | None = None,
        *,
        csv: PathLike | None = None,
        min_score: float = 0,
        strictness: float | None = None,
        allow_private_hosts: bool = False,
    ) -> Sorted:
        """Classify any number of files in constant memory, and set aside the unsure and the unrelated ones.

        Args:
            images: One or several files, folders or URLs. They are never changed.
            into: Each picture is copied to a folder in this one, named for its label. Nothing is overwritten.
            csv: Where to write a row for each picture, the least sure first.
            min_score: A picture whose score is below this is unsure.
            strictness: How readily to call a picture unrelated, from 0 (never) to 5. The default is 3.
            allow_private_hosts: Let URLs point at loopback or private addresses.
        """
        model, question = self.model, Question(1, strictness, min_score)
        with open_inbox(images, into, csv) as inbox:
            return inbox.run(model, question, allow_private_hosts=allow_private_hosts, progress=self.progress)

    def evaluate(
        self,
        test: "PathLike | LabelledInputs",
        *,
        split: str | None = None,
        label_column: str | None = None,
        model: PathLike | None = None,
        html: PathLike | None = None,
    ) -> Evaluation:
        """Measure accuracy. The figure goes on the model's card, unless the model was trained on some test pictures.

        Args:
            test: A folder of class folders, a parquet or CSV file, or a dataset's folder or Hub id. Or, in memory: a
                `datasets.Dataset`, a dict from each class to its pictures, or (picture, class) pairs.
            split: Of a dataset or folder. By default "test", or else "validation" or the only one.
            label_column: Of a table. By default "label" or a synonym of it.
            model: A model folder or Hub id to test in place of the project's. The project is then not used.
            html: Where to write a page with the results and the pictures of the mistakes.

        Returns:
            The accuracies, the confusions and the mistakes. Test classes that were never learned are left out of
            them, and measure "none of these".
        """
        page = None if html is None else output_file(html, ".html")
        project = None if model else (self.folder, results.saved_fit_id(self.folder))
        tested = Classifier.from_pretrained(os.fspath(model)) if model else self.model
        source = place(test) if isinstance(test, str | os.PathLike) else test
        name = source if isinstance(source, str) else IN_MEMORY
        pictures = read_labelled(source, split=split, label_column=label_column, classes=tested.labels)
        pictures = evaluation.as_yes_or_no(pictures, tested.labels, Settings() if model else self.settings)
        result = evaluation.evaluate(tested, pictures, name, self.progress, project)
        if page:
            evaluation.write_page(page, result, pictures)
        return result

    def rows(self, label: str | None = None) -> list[Row]:
        """A dict for every search result and labelled picture, in the order of their arrival.

        Args:
            label: Only the rows that now show in this class. For all rows of a large project, use `dataset`.
        """
        with self.folder.reading() as store:
            ids = (
                [category.id for category in store.state.classes] if label is None else [store.state.category(label).id]
            )
            rows = Rows(store)
            arrived = {row["arrival"]: public(row) for id in ids for row in rows.of_class(id)}
        return [arrived[arrival] for arrival in sorted(arrived)]

    def dataset(self) -> "datasets.Dataset":
        """What `rows` returns, as a dataset with the fields of `Row` as its columns."""
        with self.folder.reading() as store:
            return as_dataset(Rows(store))

    def pictures(self) -> "datasets.Dataset":
        """The kept pictures, for training other models on this machine. Most belong to others: do not publish them.

        The columns are `image`, `label` (a `ClassLabel`), `weight`, `own`, `url`, `page`, `author`, `licence` and
        `hash`. Each image is read from the project's small copy when it is asked for.
        """
        self.require_learned()
        with self.folder.reading() as store:
            return kept_pictures.as_dataset(store, self.folder.pictures)

    def record(self) -> Record:
        """The settings, each class's counts and searches, the steps and the results, as plain data."""
        with self.folder.reading() as store:
            return results.record(store)

    def picture_path(self, hash: str) -> Path:
        """The project's small JPEG copy of the picture whose row has this `hash`."""
        return self.folder.pictures.path(hash)

    def nearest(self, image: Input, count: int = 6) -> list[Neighbour]:
        """The rows of the `count` kept pictures that are most like `image`, each with its cosine `similarity`."""
        with self.folder.reading() as store:
            rows, pipeline = Rows(store), Pipeline(store.state.settings, self.folder.store)
            backbone, (class_ids, kept) = pipeline.backbones[0], rows.kept(self.folder.pictures)
            asked = unit(backbone.features([to_picture(image, allow_private_hosts=False)], exact=False).vectors)[0]
            cosines = np.zeros(len(kept), np.float32)
            for first in range(0, len(kept), _PICTURES_AT_ONCE):
                part = slice(first, first + _PICTURES_AT_ONCE)
                cosines[part] = unit(backbone.features(kept[part], exact=False, cache=pipeline.cache).vectors) @ asked
            return [
                Neighbour(**public(row), similarity=float(cosines[index]))
                for index in np.argsort(-cosines)[:count].tolist()
                for row in rows.of_class(int(class_ids[index]))
                if row["candidate"] and row["hash"] == kept.hash(index)
            ]

    def decide(self, label: str, pictures: Several, action: str, *, to: str | None = None) -> None:
        """Overrule the cleaner. The decision is saved at once, also for copies, and `retrain` applies it.

        Args:
            label: The class in which the pictures now show.
            pictures: Their hashes, links or paths.
            action: "keep", "drop", "move" or "undo".
            to: The class to move them to.
        """
        self.require_learned()
        chosen = _named(pictures)
        with self.folder.writing() as store, self.folder.committing(store):
            decisions.decide(store, label, chosen, action, to)

    def label(
        self,
        name: str,
        pictures: Inputs,
        *,
        retrain: bool = True,
        allow_private_hosts: bool = False,
        backbone: Several | None = None,
    ) -> Report:
        """Copy pictures in as your own pictures of a class. A new class is made, and is never searched for.

        Args:
            name: Their class. It overrules any other class that the project has them in.
            pictures: Whatever `predict` takes. Their files may be deleted afterwards.
            retrain: If false, they are only saved, and a later `retrain` applies them.
            allow_private_hosts: Let URLs point at loopback or private addresses.
            backbone: As for `learn`, in place of the project's or the default ones.

        Returns:
            A `Report`. A picture that could not be read stands in `failures`.
        """
        return editing.label(
            self.folder,
            name,
            pictures,
            self.progress,
            refit=retrain,
            allow_private_hosts=allow_private_hosts,
            backbone=backbone,
        )

    def forget(self, places: Several, *, retrain: bool = True) -> Report:
        """Take back own pictures, and delete the project's copies of them. Your files stay.

        Args:
            places: Folders that were given as `labelled`; or pictures that were given to `label`, each by its file or
                by the "hash" or "url" of its row.
            retrain: If false, the change is only saved, and a later `retrain` applies it.
        """
        self.require_learned()
        return editing.forget(self.folder, _named(places), self.progress, refit=retrain)

    def retrain(self, *, full: bool = False) -> Report:
        """Bring the model up to date with the project and its labelled folders, and repair damage. No search is made.

        Args:
            full: Fit on every picture. Otherwise a large project's model is only updated for the classes that changed.
        """
        with suppress(DamagedDatabase):  # `retrain` repairs it.
            self.require_learned()
        return editing.retrain(self.folder, self.progress, full)

    def rename(self, old: str, new: str) -> Report:
        """Give the class `old` the name `new`, and retrain. It keeps its pictures, decisions and queries."""
        self.require_learned()
        report = editing.rename(self.folder, old, new, self.progress)
        self.test_sets.rename_class(old, new)
        return report

    def merge(self, name: str, into: str) -> Report:
        """Move the kept pictures of the class `name` to the class `into`, forget the first class, and retrain."""
        self.require_learned()
        report = editing.merge(self.folder, name, into, self.progress)
        self.test_sets.rename_class(name, into)
        return report

    def remove(self, names: str | Sequence[str]) -> Report:
        """Forget one class or several, delete the project's copies of their pictures, and retrain."""
        self.require_learned()
        return editing.remove(self.folder, [names] if isinstance(names, str) else list(names), self.progress)

    def refresh(self, *, allow_private_hosts: bool = False) -> Refreshed:
        """Check the links again. A picture that its owner has withdrawn leaves the caches, the model and the export.

        Args:
            allow_private_hosts: Let links point at loopback or private addresses.
        """
        self.require_learned()
        return editing.refresh(self.folder, allow_private_hosts, self.progress)

    def adapt(self, unlabelled: PathLike | None) -> Report:
        """Refine the model with unlabelled pictures like those that it will see, now and at later steps.

        Args:
            unlabelled: A folder of such pictures, which replace any given before. None undoes the adaptation.
        """
        self.require_learned()
        return editing.adapt(self.folder, unlabelled, self.progress)

    @overload
    def export(self, folder: PathLike, format: Literal["links"] = ...) -> Exported: ...
    @overload
    def export(self, folder: PathLike, format: str, *, small: bool = ...) -> exporting.ExportResult: ...
    def export(self, folder: PathLike, format: str = "links", *, small: bool = False) -> exporting.ExportResult:
        """Write a part of the project for use elsewhere.

        Args:
            folder: A new or empty folder, or an earlier export, which is replaced.
            format: "links" writes the links of the kept pictures as a dataset, "pictures" the pictures themselves,
                "onnx" the model as one file, and "web" a static page that runs it.
            small: Where the format holds a model, train a small one to imitate it.

        Returns:
            What was written, with a `summary` in words and any `warnings`.
        """
        self.require_learned()
        return exporting.export(self.folder, Path(folder).expanduser(), format, small=small, progress=self.progress)

    def push_to_hub(self, repo: str, *, private: bool = True, dry_run: bool = False, space: bool = True) -> Pushed:
        """Publish the model, also in ONNX, with the links-only dataset and a Space.

        Args:
            repo: Their name on the Hub, as "user/name".
            private: Whether only their owner may see them.
            dry_run: Send nothing, and write the cards and a sample of the pictures for you to look over.
            space: Also publish the Space: the app, or if the Hub asks a paid plan for that, a static page.

        Returns:
            The files and URLs of each repository.
        """
        self.require_learned()
        return sharing.push(self.folder, repo, private=private, dry_run=dry_run, space=space)

    def rebuild(
        self,
        dataset: PathLike,
        *,
        allow_private_hosts: bool = False,
        backbone: Several | None = None,
        keep_changed: bool = False,
    ) -> Rebuilt:
        """Fill a new project from a links-only dataset: download, clean and train, with no search.

        Args:
            dataset: Its folder or Hub id.
            allow_private_hosts: Let links point at loopback or private addresses.
            backbone: In place of the one that the dataset names.
            keep_changed: Also use pictures that are no longer the published ones.

        Returns:
            A `Report` that also lists the dead and the changed links.
        """
        run = RunOptions(allow_private_hosts=allow_private_hosts)
        return rebuilding.rebuild(self.folder, str(dataset), backbone, run, keep_changed, self.progress)

    def require_learned(self) -> None:
        """Raise a `C2CError` if the project has no classes yet."""
        if not self._state().classes:
            raise C2CError(f"{self.path} has learned nothing yet; {advice.LEARN_FIRST}.")

    def _state(self) -> State:
        with self.folder.reading() as store:
            return store.state
