"""Test photos that a project keeps, and the answers behind each cell of a confusion matrix."""

import shutil
from collections.abc import Sequence
from contextlib import suppress
from pathlib import Path
from typing import TYPE_CHECKING, NamedTuple, TypedDict

from c2c_hf.core.classlist import class_key, file_name
from c2c_hf.core.files import atomic, atomic_folder, read_json, write_json
from c2c_hf.core.messages import C2CError
from c2c_hf.core.options import place
from c2c_hf.core.pictures import Picture, PictureStore, picture_files, shrink
from c2c_hf.project.evaluation import as_yes_or_no
from c2c_hf.project.results import HELD_OUT_ANSWERS, saved_fit_id
from c2c_hf.project.store import RESULTS
from c2c_hf.readers.labelled import read_labelled, sub_folders
from c2c_hf.report.records import Evaluation

if TYPE_CHECKING:
    from c2c_hf.project.api import Project

_SIDE = 384


class Answer(NamedTuple):
    image: str  # Its path, link or row.
    label: str
    predicted: str
    score: float | None
    hash: str


class _Run(TypedDict):
    """Unlike the project's record, it names files, and is kept even when the figure must stay off the card."""

    fit_id: str | None
    result: Evaluation
    recorded: Evaluation | None  # The project's record just afterwards. If that changes, there was a later test.
    answers: list[Answer]


class TestSets:
    def __init__(self, project: "Project") -> None:
        self._project = project
        self._sets = project.folder.store / "test-sets"
        self._last = project.folder.store / "last-test"
        self._copies = PictureStore(self._last / "pictures", _SIDE)  # Of pictures that have no file of their own.

    def counts(self) -> dict[str, int]:
        """The number of photos in each kept set."""
        return {each.name: len(picture_files(each)) for each in sub_folders(self._sets)} if self._sets.is_dir() else {}

    def path(self, name: str) -> Path:
        if not name.strip(". "):
            raise C2CError("Give the test set a name.")
        return self._sets / file_name(name)

    def name_of(self, test: str) -> str:
        """An evaluation's `test`, as its user knows it."""
        return Path(test).name if Path(test).parent == self._sets else test

    def add(self, name: str, folder: Path, label: str | None = None) -> list[str]:
        """Copy a folder of class folders, or of photos of the class `label`, into a set. Returns warnings."""
        found = read_labelled({label: folder} if label else folder, classes=self._project.classes)
        for picture, class_name in zip(found.pictures, found.names, strict=True):
            assert isinstance(picture.source, Path)
            with atomic(_place_for(picture.source, self.path(name) / file_name(class_name))) as temporary:
                shutil.copyfile(picture.source, temporary)
        return [f"Skipped {line}" for line in found.unreadable] + found.warnings

    def rename_class(self, old: str, new: str) -> None:
        """The kept photos of a class follow it when it is renamed or merged."""
        for folder in list(self._sets.glob("*/*/")):
            target = folder.with_name(file_name(new))
            if class_key(folder.name) == class_key(file_name(old)) != class_key(target.name):
                target.mkdir(exist_ok=True)
                for path in picture_files(folder):
                    path.replace(_place_for(path, target))
                shutil.rmtree(folder)

    def remove(self, name: str) -> None:
        if (run := self._last_run()) and run["result"]["test"] == str(self.path(name)):
            shutil.rmtree(self._last)
        shutil.rmtree(self.path(name), ignore_errors=True)

    def run(self, test: str | Path, warnings: Sequence[str] = ()) -> None:
        """`Project.evaluate`, whose whole result `last` then gives for as long as the model stays."""
        fit_id, model = saved_fit_id(self._project.folder), self._project.model
        result = self._project.evaluate(test)
        result["warnings"] = [*warnings, *result["warnings"]]
        read = as_yes_or_no(read_labelled(place(test), classes=model.labels), model.labels, self._project.settings)
        known = [row for row, name in enumerate(read.names) if name in result["per_class"]]
        scores = model.scores([read.pictures[row] for row in known], self._project.folder.features)
        answers = []
        with atomic_folder(self._last) as new:
            for row, each in zip(known, scores, strict=True):
                picture, best = read.pictures[row], int(each.argmax())
                if not isinstance(picture.source, Path):
                    PictureStore(new / "pictures", _SIDE).add(picture.source)
                image = str(picture.source) if isinstance(picture.source, Path) else read.origins[row]
                answers.append(Answer(image, read.names[row], model.labels[best], float(each[best]), picture.hash))
            write_json(new / "run.json", _Run(fit_id=fit_id, result=result, recorded=self._recorded(), answers=answers))

    def last(self) -> tuple[Evaluation | None, list[Answer]]:
        """The present model's latest evaluation, and its answers if it was made by `run`."""
        run, recorded = self._last_run(), self._recorded()
        if run and run["fit_id"] == saved_fit_id(self._project.folder) and run["recorded"] == recorded:
            return run["result"], [Answer(*each) for each in run["answers"]]
        return recorded, []

    def preview(self, answer: Answer) -> bytes:
        """A JPEG of a picture of the last run."""
        if self._copies.has(answer.hash):
            return self._copies.path(answer.hash).read_bytes()
        if Picture.of(answer.image).hash != answer.hash:
            raise C2CError(f"{answer.image} has changed since it was tested.")
        return shrink(Path(answer.image).read_bytes(), _SIDE)

    def held_out(self, label: str, predicted: str) -> list[Answer]:
        """The pictures in one cell of the estimate's confusion matrix, less those that have left the class since."""
        with self._project.folder.reading() as store:
            answers = store.read(RESULTS, HELD_OUT_ANSWERS) or []
        links = {row["hash"]: row["url"] for row in self._project.rows(label)}
        cell = (hash for hash, *classes in answers if classes == [label, predicted] and hash in links)
        return [Answer(links[hash], label, predicted, None, hash) for hash in cell]

    def _last_run(self) -> _Run | None:
        with suppress(OSError, ValueError):  # It can be made again.
            return read_json(self._last / "run.json")
        return None

    def _recorded(self) -> Evaluation | None:
        with self._project.folder.reading() as store:
            return store.read(RESULTS, "evaluation")


def _place_for(photo: Path, folder: Path) -> Path:
    """Under its own name, unless another photo has that."""
    path, hash = folder / photo.name, Picture.of(photo).hash
    return path.with_stem(f"{path.stem}-{hash[:8]}") if path.exists() and Picture.of(path).hash != hash else path
