"""Classifies any number of files and links in constant memory, sorts copies into folders, and writes a spreadsheet.

The list of files and the answers are held in a temporary database. Each answer is also added to a hidden journal beside
the output, from which a run that was killed carries on.
"""

import hashlib
import json
import os
import re
import shutil
import sqlite3
import tempfile
from collections import Counter
from collections.abc import Iterable, Iterator, Sequence
from contextlib import closing, contextmanager, suppress
from dataclasses import asdict, dataclass
from itertools import count
from pathlib import Path
from urllib.parse import unquote, urlsplit

from c2c_hf.core.classlist import UNRELATED_FOLDER, UNSURE_FOLDER, file_name, folder_names
from c2c_hf.core.database import explained
from c2c_hf.core.files import atomic, check_writable, output_file
from c2c_hf.core.messages import C2CError, Progress
from c2c_hf.core.options import PathLike
from c2c_hf.core.pictures import Picture, UnreadablePicture
from c2c_hf.core.predictors import to_arrays
from c2c_hf.core.tabular import write_spreadsheet
from c2c_hf.embed.storage import key_of
from c2c_hf.model.classifier import NONE_OF_THESE, Classifier, Prediction, Question
from c2c_hf.model.inputs import Chunk, expand, in_chunks

_STATUSES = UNSURE, UNRELATED, SURE, UNREADABLE = "unsure", "unrelated", "sure", "unreadable"  # In this order.
_SCORE_IN_NAME = re.compile(r"^[01]\.\d{3} ")
_TABLES = """
    CREATE TABLE inputs (name TEXT);  -- In JSON, since a file's name need not be valid text.
    CREATE TABLE known (hash TEXT PRIMARY KEY, prediction TEXT);
    CREATE TABLE answers (status INTEGER, score REAL, prediction TEXT, copy TEXT);
"""


@dataclass(frozen=True)
class Sorted:
    """How many pictures went where.

    Attributes:
        classes: The pictures that were given each class.
        unsure: Those whose score was too low.
        unrelated: Those that were given "none of these".
        unreadable: Those that could not be read, and were not copied. The spreadsheet names them.
    """

    classes: dict[str, int]
    unsure: int
    unrelated: int
    unreadable: int


@contextmanager
def open_inbox(
    images: PathLike | Iterable[PathLike], sort_into: PathLike | None, csv: PathLike | None
) -> Iterator["Inbox"]:
    folder = None if sort_into is None else Path(sort_into).expanduser()
    sheet = None if csv is None else output_file(csv, ".csv")
    if folder:
        check_writable(folder)
    # With no name, SQLite keeps a few megabytes in memory and the rest in a file that vanishes with the process.
    with explained(Path(tempfile.gettempdir()), ""), closing(sqlite3.connect("")) as database:
        database.executescript(_TABLES)
        # Every file is listed before any is copied, so that a copy is never taken for a new picture.
        database.executemany("INSERT INTO inputs VALUES (?)", ((json.dumps(name),) for name in _names(images, folder)))
        yield Inbox(database, folder, sheet)


class Inbox:
    def __init__(self, database: sqlite3.Connection, folder: Path | None, sheet: Path | None) -> None:
        self._database, self._folder, self._sheet = database, folder, sheet
        self._journal = (
            folder / ".c2c-unfinished" if folder else sheet and sheet.with_name(f".{sheet.name}.c2c-unfinished")
        )

    def run(self, model: Classifier, question: Question, *, allow_private_hosts: bool, progress: Progress) -> Sorted:
        result = model.with_one_version(lambda now: self._answer_all(now, question, allow_private_hosts, progress))
        if self._sheet:
            self._write_sheet(self._sheet, min(question.top, len(result.classes)))
        if self._journal:
            self._journal.unlink(missing_ok=True)
        return result

    def predictions(self, *, least_sure_first: bool = False) -> Iterator[Prediction]:
        """After `run`. By default they are in the order given."""
        return (prediction for prediction, _ in self._answers(least_sure_first))

    def _answers(self, least_sure_first: bool) -> Iterator[tuple[Prediction, str | None]]:
        order = "status, score, rowid" if least_sure_first else "rowid"
        for prediction, copy in self._database.execute(f"SELECT prediction, copy FROM answers ORDER BY {order}"):
            yield json.loads(prediction), json.loads(copy)

    def _answer_all(self, model: Classifier, question: Question, private_hosts: bool, progress: Progress) -> Sorted:
        model.check(question)
        key, folders = _key(model, question), folder_names(model.labels)
        self._database.executescript("DELETE FROM known; DELETE FROM answers")
        self._database.executemany("INSERT OR IGNORE INTO known VALUES (?, ?)", self._read_journal(key))
        (total,) = self._database.execute("SELECT count(*) FROM inputs").fetchone()
        names = (json.loads(name) for (name,) in self._database.execute("SELECT name FROM inputs ORDER BY rowid"))
        statuses: Counter[str] = Counter()
        classes = dict.fromkeys(model.labels, 0)

        def report(stage: str, done: int, _: int) -> None:
            progress("predict", statuses.total() + done, total)

        for chunk in in_chunks(((name, name) for name in names), allow_private_hosts=private_hosts):
            for (_, picture), row in zip(chunk, self._answer(model, question, key, chunk, report), strict=True):
                status, copy = status_of(row), None
                if self._folder and isinstance(picture, Picture) and status != UNREADABLE:
                    copy = os.fspath(_copy(picture, self._folder / _place(row, picture, folders)))
                values = _STATUSES.index(status), row["score"], json.dumps(row), json.dumps(copy)
                self._database.execute("INSERT INTO answers VALUES (?, ?, ?, ?)", values)
                statuses[status] += 1
                if status == SURE:
                    classes[str(row["label"])] += 1
            report("predict", 0, total)
        return Sorted(classes, statuses[UNSURE], statuses[UNRELATED], statuses[UNREADABLE])

    def _answer(
        self, model: Classifier, question: Question, key: str, chunk: Chunk, progress: Progress
    ) -> list[Prediction]:
        """From the journal where it has the picture, and otherwise from the model."""
        hashes = [item.hash if isinstance(item, Picture) else "" for _, item in chunk]
        query = "SELECT prediction FROM known WHERE hash = ?"
        known = {hash: json.loads(row) for hash in hashes for (row,) in self._database.execute(query, (hash,))}
        new = [index for index, hash in enumerate(hashes) if hash not in known]
        answers = dict(zip(new, model.answer([chunk[index] for index in new], question, progress), strict=True))
        if self._journal:
            self._journal.parent.mkdir(parents=True, exist_ok=True)
            with self._journal.open("a", encoding="ascii") as journal:
                # The line break comes first, to end a line that a kill has cut short.
                readable = (index for index in new if "error" not in answers[index])
                journal.writelines(f"\n{json.dumps([key, hashes[index], answers[index]])}" for index in readable)
        return [answers.get(index) or known[hashes[index]] | {"image": name} for index, (name, _) in enumerate(chunk)]

    def _read_journal(self, key: str) -> Iterator[tuple[str, str]]:
        if self._journal and self._journal.exists():
            with self._journal.open("rb") as journal:
                for line in journal:
                    with suppress(ValueError, TypeError):
                        line_key, hash, prediction = json.loads(line)
                        if line_key == key:
                            yield hash, json.dumps(prediction)

    def _write_sheet(self, path: Path, top: int) -> None:
        ranks = range(1, top + 1) if top > 1 else ()
        header = ["image", "label", "score", "status", *["copy"] * bool(self._folder), "error"]

        def cells(row: Prediction, copy: str | None) -> Sequence[str | float | None]:
            ranked = row.get("top", [])[: len(ranks)]
            return [
                *(row["image"], row["label"], None if row["score"] is None else round(row["score"], 4), status_of(row)),
                *[copy] * bool(self._folder),
                row.get("error"),
                *(cell for each in ranked for cell in (each["label"], round(each["score"], 4))),
                *[None] * 2 * (len(ranks) - len(ranked)),
            ]

        header += [f"{column}_{rank}" for rank in ranks for column in ("label", "score")]
        with atomic(path) as temporary, temporary.open("wb") as file:
            write_spreadsheet(file, header, (cells(*answer) for answer in self._answers(least_sure_first=True)))


def status_of(row: Prediction) -> str:
    if "error" in row:
        return UNREADABLE
    return UNRELATED if row["label"] == NONE_OF_THESE else UNSURE if row.get("unsure") else SURE


def _names(images: PathLike | Iterable[PathLike], skipping: Path | None) -> Iterator[str]:
    for name, image in expand(images, skipping):
        if not isinstance(image, str | os.PathLike):
            raise C2CError("Only files, folders and URLs can be sorted. For pictures in memory, use predict.")
        yield name


def _key(model: Classifier, question: Question) -> str:
    """Names all that decides an answer."""
    arrays = [*to_arrays(model.head).values(), *(model.novelty.arrays().values() if model.novelty else ())]
    weights = [hashlib.sha256(array.tobytes()).hexdigest() for array in arrays]
    return key_of(model.labels, [each.encoder.fingerprint for each in model.backbones], weights, asdict(question))


def _place(row: Prediction, picture: Picture, folders: dict[str, str]) -> Path:
    """A picture that is set aside is named by its score, so that a file manager lists the least sure first."""
    source = picture.source if isinstance(picture.source, Path) else Path(unquote(urlsplit(row["image"]).path))
    name = _SCORE_IN_NAME.sub("", file_name(source.stem)) + (source.suffix and f".{file_name(source.suffix[1:9])}")
    if status_of(row) == SURE:
        return Path(folders[str(row["label"])], name)
    return Path(UNSURE_FOLDER if status_of(row) == UNSURE else UNRELATED_FOLDER, f"{row['score']:.3f} {name}")


def _copy(picture: Picture, wanted: Path) -> Path:
    """If another file has the name, a part of the hash is added. A copy that is there is not made again."""
    path = wanted
    for attempt in count(1):
        if not os.path.lexists(path):
            break
        with suppress(UnreadablePicture):
            if Picture.of(path).hash == picture.hash:
                return path
        path = wanted.with_name(f"{wanted.stem} {picture.hash[:8]}{f' {attempt}' * (attempt > 1)}{wanted.suffix}")
    with atomic(path) as temporary:
        if isinstance(picture.source, bytes):
            temporary.write_bytes(picture.source)
        else:
            shutil.copyfile(picture.source, temporary)
            status = picture.source.stat()
            os.utime(temporary, ns=(status.st_atime_ns, status.st_mtime_ns))
    return path
