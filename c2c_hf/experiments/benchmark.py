"""What a run is measured on: its classes, its steps, and each step's test and curated pictures."""

import statistics
from collections.abc import Sequence
from contextlib import suppress
from dataclasses import dataclass, replace
from functools import cached_property
from pathlib import Path
from typing import Any

import numpy as np

from c2c_hf.core.classlist import ClassSpec, check_classes, class_key
from c2c_hf.core.messages import C2CError, listed
from c2c_hf.core.pictures import Picture, picture_files
from c2c_hf.experiments import scenarios
from c2c_hf.experiments.recipe import Run
from c2c_hf.experiments.scenarios import STEP_COLUMNS, Step, natural
from c2c_hf.readers.class_lists import read_classes
from c2c_hf.readers.labelled import Download, read_labelled, sub_folders
from c2c_hf.readers.tables import parse_date, read_lines
from c2c_hf.stats.copies import CopyIndex


@dataclass(frozen=True)
class Sample:
    picture: Picture
    name: str
    when: Any  # Its domain, date or other cell of `step_column`; None if the source has none.


@dataclass(frozen=True)
class Split:
    pictures: list[Picture]
    labels: np.ndarray
    members: list[np.ndarray]  # For each step, the indices of its pictures.


@dataclass(frozen=True, eq=False)
class Benchmark:
    classes: list[ClassSpec]
    steps: list[Step]
    brings: list[list[int]]  # For each step, the classes that are searched for.
    test: Split
    warnings: list[str]

    @cached_property
    def copies(self) -> CopyIndex:
        return CopyIndex(self.test.pictures)

    @property
    def usual_side(self) -> int:
        """The median shorter side of up to 50 test pictures."""
        pictures = self.test.pictures
        return statistics.median_low(min(picture.open().size) for picture in pictures[:: len(pictures) // 50 + 1])


class LabelledSets:
    """Reads a run's labelled sets, and notes what it leaves out."""

    def __init__(self, run: Run, download: Download) -> None:
        self._run, self._setup, self._download = run, run.setup, download
        self._column = self._setup.step_column or STEP_COLUMNS.get(self._setup.scenario)
        self._shifts = self._setup.scenario in STEP_COLUMNS
        self.warnings: list[str] = []

    def benchmark(self) -> Benchmark:
        setup = self._setup
        given = self._given_classes()
        samples = self._samples("test", setup.test, setup.test_split, given)
        classes = self._classes(given, samples)
        names = [spec.name for spec in classes]
        if self._shifts:
            steps = scenarios.shift_steps(setup, self._step_items(samples))
            brings = [list(range(len(names)))] * len(steps)
        else:
            groups = scenarios.class_groups(setup, names, self._first_seen(samples, names))
            steps, brings = [Step(name) for name in groups], list(groups.values())
        if self._shifts and all(sample.when is None for sample in samples):
            self.warnings.append(f"The test set has no {self._column}s, so every step is tested on all of it.")
        tested = [sample for sample in samples if not setup.test_share or self._is_tested(sample)]
        test = self._placed("test", tested, names, steps, brings)
        if empty := [step.name for step, rows in zip(steps, test.members, strict=True) if not len(rows)]:
            raise C2CError(f"{setup.test} has no test picture for step {listed(empty)}. Check `steps` and `classes`.")
        if untested := sorted(set(range(len(names))) - set(test.labels.tolist())):
            self.warnings.append(f"Learned, but with no test pictures: {listed([names[i] for i in untested])}.")
        return Benchmark(classes, steps, brings, test, self.warnings)

    def training(self, key: str, benchmark: Benchmark) -> Split | None:
        """The recipe's `curated` or `labelled` set."""
        setup = self._setup
        if source := getattr(setup, key):
            samples = self._samples(key, source, setup.curated_split, benchmark.classes)
        elif key == "curated" and setup.test_share:
            whole = self._samples("test", setup.test, setup.test_split, benchmark.classes)
            samples = [sample for sample in whole if not self._is_tested(sample)]
        else:
            return None
        return self._placed(key, samples, [spec.name for spec in benchmark.classes], benchmark.steps, benchmark.brings)

    def _is_tested(self, sample: Sample) -> bool:
        """The picture's hash, read as a number from 0 to 1, decides. So the split depends on no seed or order."""
        return int(sample.picture.hash[:8], 16) / 16**8 < (self._setup.test_share or 0)

    def _samples(self, key: str, typed: str, split: str | None, known: Sequence[ClassSpec]) -> list[Sample]:
        setup, source = self._setup, self._run.locate(typed)
        lines = setup.label_names and read_lines(Path(self._run.locate(setup.label_names)))
        label_names = [line.strip() for line in lines if line.strip()] if lines else None
        parts: Sequence[tuple[str | None, str | Path]] = [(None, source)]
        if self._shifts and _is_nested(Path(source)):
            parts = [(folder.name, folder) for folder in sub_folders(Path(source)) if picture_files(folder)]
        samples: list[Sample] = []
        unreadable: list[str] = []
        for when, part in parts:
            try:
                read = read_labelled(
                    part,
                    split=split,
                    label_column=setup.label_column,
                    label_names=label_names,
                    download=self._download,
                    classes=[spec.name for spec in known],
                )
            except C2CError as error:
                raise C2CError(f"{key}: {error}") from error
            cells = {class_key(name): values for name, values in read.columns.items()}.get(
                class_key(self._column or "")
            )
            if cells is None and setup.step_column and when is None and key == "test":
                raise C2CError(f"{typed} has no column `{setup.step_column}`. Correct or remove `step_column`.")
            samples += map(Sample, read.pictures, read.names, cells or [when] * len(read.names))
            unreadable += read.unreadable
            self.warnings += read.warnings
        if unreadable:
            self.warnings.append(f"Left out {len(unreadable)} unreadable {key} pictures: {listed(unreadable, 3, str)}.")
        return samples

    def _given_classes(self) -> list[ClassSpec]:
        classes, by_step = self._setup.classes, scenarios.listed_classes(self._setup)
        is_file = isinstance(classes, str)
        specs = (
            read_classes(self._run.locate(str(classes))) if is_file else check_classes(map(ClassSpec, classes or ()))
        )
        known = {class_key(spec.name): spec for spec in specs}  # Listed by step, a class keeps its suffix and queries.
        return check_classes(known.get(class_key(name), ClassSpec(name)) for name in by_step) if by_step else specs

    def _classes(self, specs: list[ClassSpec], samples: Sequence[Sample]) -> list[ClassSpec]:
        setup = self._setup
        if not specs:
            specs = check_classes(map(ClassSpec, sorted({sample.name for sample in samples}, key=natural)))
            if all(spec.name.isdecimal() for spec in specs):
                raise C2CError(
                    f"{setup.test} has no label names, only numbers. Give `label_names` (a file whose lines name the "
                    "labels 0, 1, ...) or, if these numbers are the names, list them under `classes`."
                )
        if len(specs) < 2:
            raise C2CError(f"An experiment needs two classes or more, but there is only '{specs[0].name}'.")
        return [replace(spec, suffixes=spec.suffixes or ((setup.suffix,) if setup.suffix else ())) for spec in specs]

    def _first_seen(self, samples: Sequence[Sample], names: Sequence[str]) -> list[str] | None:
        if not self._setup.step_column or self._setup.steps:
            return None
        dated = [(class_key(sample.name), str(sample.when)) for sample in samples if sample.when is not None]
        first = dict(sorted(dated, key=lambda pair: natural(pair[1]), reverse=True))
        if missing := [name for name in names if class_key(name) not in first]:
            raise C2CError(f"No test picture gives a `{self._column}` for {listed(missing)}. Give `steps` instead.")
        return [first[class_key(name)] for name in names]

    def _step_items(self, samples: Sequence[Sample]) -> list[Any]:
        """The recipe's list, or else the test set's domains or years in order."""
        steps = self._setup.steps
        if isinstance(steps, list):
            return steps
        values = {sample.when for sample in samples} - {None}
        if self._setup.scenario == "time-incremental":
            values = {parse_date(value).year for value in values}
        items = sorted(map(str, values), key=natural)
        if not items or steps not in (None, len(items)):
            raise C2CError(
                f"The test set gives {len(items)} steps by {self._column}. "
                "List the `steps`, such as [photo, sketch] or [2019, 2020-01..2020-06]."
            )
        return items

    def _placed(
        self, key: str, samples: Sequence[Sample], names: Sequence[str], steps: list[Step], brings: list[list[int]]
    ) -> Split:
        index = {class_key(name): label for label, name in enumerate(names)}
        spelled = {name: index.get(class_key(name), -1) for name in dict.fromkeys(s.name for s in samples)}
        if unknown := [name for name, label in spelled.items() if label < 0]:
            if len(unknown) == len(spelled):
                raise C2CError(f"{key}: none of its classes ({listed(unknown)}) is among {listed(names)}.")
            self.warnings.append(f"Left out the {key} pictures of classes that are never learned: {listed(unknown)}.")
        samples = [sample for sample in samples if spelled[sample.name] >= 0]
        if not self._shifts or all(sample.when is None for sample in samples):
            labels = np.array([spelled[sample.name] for sample in samples], int)
            return Split([s.picture for s in samples], labels, [np.flatnonzero(np.isin(labels, b)) for b in brings])
        step_of = _steps_of({sample.when for sample in samples}, steps)
        if outside := sorted(str(value) for value, step in step_of.items() if step is None):
            self.warnings.append(f"Left out the {key} pictures that are in no step: {listed(outside)}.")
        samples = [sample for sample in samples if step_of[sample.when] is not None]
        placed = np.array([step_of[sample.when] for sample in samples], int)
        labels = np.array([spelled[sample.name] for sample in samples], int)
        return Split([s.picture for s in samples], labels, [np.flatnonzero(placed == t) for t in range(len(steps))])


def _steps_of(values: set[Any], steps: Sequence[Step]) -> dict[Any, int | None]:
    found: dict[Any, int | None] = {}
    for value in values:
        found[value] = next((t for t, step in enumerate(steps) if step.is_called(str(value))), None)
        if found[value] is None and value is not None:
            with suppress(C2CError):  # A value that is not a date stays in no step, with a warning.
                found[value] = next((t for t, step in enumerate(steps) if step.spans(value)), None)
    return found


def _is_nested(folder: Path) -> bool:
    """Whether the layout is STEP/CLASS/picture, rather than CLASS/picture."""
    depths = [len(file.relative_to(folder).parts) for file in picture_files(folder)]
    return bool(depths) and 2 not in depths
