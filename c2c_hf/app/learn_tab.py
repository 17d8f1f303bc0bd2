"""Learn: names and settings in, and a card for each class, with what can be done to it."""

import csv
import io
from collections import defaultdict
from collections.abc import Callable, Sequence
from dataclasses import dataclass
from typing import Any

from c2c_hf.app import jobs
from c2c_hf.app.markup import Call
from c2c_hf.app.session import Photos
from c2c_hf.app.visitors import MOST_CLASSES, MOST_PER_CLASS
from c2c_hf.config import QUALITIES, Settings, is_head_file
from c2c_hf.core.classlist import ClassSpec, class_key
from c2c_hf.core.messages import C2CError
from c2c_hf.core.pictures import picture_files
from c2c_hf.fit import CLEAN_NAMES, HEAD_NAMES
from c2c_hf.readers.class_folders import read_class_folders

_CARDS_A_PAGE = 24


def split_names(text: str) -> list[str]:
    """By line or comma. Double quotes keep a comma in a name."""
    try:
        lines = list(csv.reader(text.splitlines(), skipinitialspace=True))
    except csv.Error as error:
        raise C2CError(f"Cannot read the names ({error}); write one on each line.") from error
    return [cell.strip() for line in lines for cell in line if cell.strip()]


def join_names(names: Sequence[str]) -> str:
    line = io.StringIO()
    csv.writer(line, lineterminator="").writerow(names)
    return line.getvalue()


def _lines(text: str) -> list[str]:
    return [line.strip() for line in text.splitlines() if line.strip()]


def unquoted(path: str) -> str:
    """Windows copies a path with quotes round it, and a terminal needs them."""
    return path[1:-1] if path[:1] in ("'", '"') and path[0] == path[-1] else path


def _built_in(head: str) -> str:
    """Naming a file lets it run, and the form is filled from a project that may be someone else's."""
    if is_head_file(head):
        raise C2CError("A head file is Python code, so it can be chosen only on the command line or in Python.")
    return head


@dataclass(frozen=True)
class _Field:
    """How a setting is written into its field, and read from it."""

    write: Callable[[Any], str] = str
    read: Callable[[str], Any] = str


_FIELDS = {
    "suffix": _Field(join_names, split_names),
    "per_class": _Field(),
    "avoid": _Field(join_names, split_names),
    "catch_all": _Field(join_names, lambda text: ["", *split_names(text)]),  # "" forgets the earlier ones.
    "engine": _Field("\n".join, _lines),
    "licence": _Field(),
    "labelled": _Field("\n".join, lambda text: ["", *map(unquoted, _lines(text))]),
    "quality": _Field(read=lambda text: text or None),
    "backbone": _Field("\n".join, lambda text: [unquoted(line) for line in _lines(text)] or None),
    "head": _Field(read=_built_in),
    "clean": _Field(),
}


def show(call: Call) -> str:
    record, job, saved = call.project.record(), call.job, _saved(call)
    # What a job was asked for is saved only when it succeeds. Until then the form shows that, also after a reload.
    asked = dict(job.form) if job and (call.busy or not job.succeeded) else {}
    if call.busy:
        asked.pop("names", None)  # The field is free for the next ones.
    wanted = class_key(call.text("find"))
    return call.render(
        "learn",
        saved=saved,
        form={"names": ""} | saved | asked,
        choices={"quality": ["", *QUALITIES], "head": HEAD_NAMES, "clean": CLEAN_NAMES},
        record=record,
        page=call.page_of([name for name in record["classes"] if wanted in class_key(name)], _CARDS_A_PAGE),
        searchable=len(record["classes"]) > _CARDS_A_PAGE,
        samples=call.project.review.samples(),
        most_classes=MOST_CLASSES,
        most_per_class=MOST_PER_CLASS,
    )


def learn(call: Call) -> None:
    """As on the command line, a setting that is not given stays as it is. The page sends those that were changed."""
    saved, known = _saved(call), call.project.classes
    typed = {name: call.text(name) for name in _FIELDS if name in call.values and call.text(name) != saved[name]}
    options = {name: _FIELDS[name].read(text) for name, text in typed.items()}
    specs = [ClassSpec(name) for name in split_names(call.text("names"))]
    if call.text("extend"):
        options["extend"] = True
    elif not (specs or known or call.text("labelled")):
        raise C2CError("Type the names of the classes.")
    call.session.learn(specs, options, typed | {"names": call.text("names")})


def query(call: Call) -> None:
    if not call.text("query"):
        raise C2CError("Type the words to search for.")
    call.session.learn([ClassSpec(call.text("class"), queries=(call.text("query"),))], {}, {})


def more(call: Call) -> None:
    call.session.learn([ClassSpec(call.text("class"))], {"per_class": call.text("pictures")}, {})


def add_photos(call: Call) -> None:
    """Of one class, or without a class's name in a folder for each."""
    folder, name, by_class = call.uploaded(), call.text("class"), defaultdict(list)
    found, warnings = (
        ([(name, path) for path in picture_files(folder)], []) if name else read_class_folders(folder, "train", ())
    )
    if not found:
        raise C2CError(" ".join(warnings) or "There is no picture among those files.")
    for label, path in found:
        by_class[label].append(path)
    call.session.label(Photos(by_class, warnings), extend=bool(call.text("extend")))


def merge(call: Call) -> None:
    call.session.start(jobs.MERGE, lambda project: project.merge(call.text("class"), call.text("into")))


def rename(call: Call) -> None:
    call.session.start(jobs.RENAME, lambda project: project.rename(call.text("class"), call.text("to")))


def remove(call: Call) -> None:
    call.session.start(jobs.REMOVE, lambda project: project.remove(call.text("class")))


def _saved(call: Call) -> dict[str, str]:
    """The text of each field. A new project's backbones stay empty, since they follow from its quality."""
    settings: Settings = call.project.settings
    saved = {name: field.write(value) if (value := getattr(settings, name)) else "" for name, field in _FIELDS.items()}
    return saved if "backbone" in vars(settings) else saved | {"backbone": ""}
