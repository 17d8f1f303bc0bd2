"""The project folder on disk: its layout, format version, lock and atomic commit."""

import hashlib
from collections.abc import Iterator
from contextlib import contextmanager
from dataclasses import asdict
from pathlib import Path

import pyarrow as pa
import pyarrow.parquet as pq
from filelock import FileLock, Timeout

from c2c_hf.core.files import atomic, read_json, recover_folder, write_json
from c2c_hf.core.messages import C2CError
from c2c_hf.core.pictures import PictureStore
from c2c_hf.project.settings import Settings
from c2c_hf.project.state import Category, Search, State
from c2c_hf.readers.tables import parquet_bytes

FORMAT = 1

_TEXT, _WHOLE, _REAL, _FLAG = pa.string(), pa.int64(), pa.float64(), pa.bool_()
COLUMNS = {
    "hits": {"class_id": _WHOLE, "step": _WHOLE, "query": _TEXT, "engine": _TEXT, "rank": _WHOLE, "url": _TEXT}
    | {"local": _FLAG, "thumbnail": _TEXT, "page": _TEXT, "licence": _TEXT, "author": _TEXT, "date": _TEXT},
    "pictures": {"url": _TEXT, "hash": _TEXT, "status": _TEXT, "detail": _TEXT, "from_thumbnail": _FLAG},
    "decisions": {"class_id": _WHOLE, "hash": _TEXT, "action": _TEXT, "to": _WHOLE},
    "verdicts": {"class_id": _WHOLE, "hash": _TEXT, "weight": _REAL, "reason": _TEXT, "score": _REAL},
    "unlabelled": {"hash": _TEXT},
}


class Busy(C2CError):
    """Another run is writing to the folder."""


class Folder:
    def __init__(self, root: Path) -> None:
        self.root = root
        self.manifest = root / "project.json"
        self.model = root / "model"
        self.sheet = root / "contact-sheet.jpg"
        self.store = root / "store"
        self.tables = self.store / "tables"
        self.searches = self.store / "searches"
        self.features = self.store / "features"
        self.preview = self.store / "preview"
        self.pictures = PictureStore(self.store / "pictures")

    def owns(self, path: Path) -> bool:
        """The project may lie inside a folder of input pictures; its own files are no input."""
        return path == self.sheet or path.is_relative_to(self.store) or path.is_relative_to(self.model)

    def load(self, *, tables: bool = True) -> State:
        if not self.manifest.is_file():
            return State()
        try:
            return self._load(tables)
        except (KeyError, TypeError, ValueError, FileNotFoundError) as error:
            raise C2CError(
                f"{self.manifest} is damaged or not a c2c project ({error!r}); restore it or choose another --project."
            ) from error

    def has_classes(self) -> bool:
        return bool(self.load(tables=False).classes)

    def save(self, state: State) -> None:
        """Tables are named by their content, so that writing the manifest is the one step that commits."""
        tables = {name: self._write_table(name, state) for name in COLUMNS if getattr(state, name)}
        before = read_json(self.manifest)["tables"] if self.manifest.exists() else {}
        classes = [asdict(category) for category in state.classes]
        described = {"settings": asdict(state.settings), "classes": classes, "steps": state.steps}
        results = {"fit": state.fit, "evaluation": state.evaluation, "tables": tables}
        write_json(self.manifest, {"format": FORMAT} | described | results)
        # The tables before this commit stay for one more, since a reader may be between manifest and tables.
        for path in self.tables.glob("*"):
            if path.name not in {*tables.values(), *before.values()}:
                path.unlink()

    @contextmanager
    def writing(self) -> Iterator[State]:
        """Hold the lock and yield the current state. Nothing changes until `save`."""
        if self.manifest.exists():
            self.load(tables=False)  # A newer format is refused before the lock file is touched.
        else:
            self._create()
        lock = FileLock(self.store / "lock", timeout=1)
        try:
            lock.acquire()
        except Timeout:
            raise Busy(f"Another run is using {self.root}; wait for it to end, or choose another --project.") from None
        try:
            recover_folder(self.model)
            yield self.load()
        finally:
            lock.release()

    def _create(self) -> None:
        if self.root.is_file():
            raise C2CError(f"{self.root} is a file; give --project a folder.")
        for path in (self.model, self.store, self.sheet):
            if path.exists() and not self.manifest.exists():
                raise C2CError(f"{path} is not ours and would be overwritten; choose another --project.")
        self.save(State())

    def _load(self, with_tables: bool) -> State:
        manifest = read_json(self.manifest)
        if manifest["format"] > FORMAT:
            raise C2CError(
                f"{self.root} was written by a newer c2c-hf (format {manifest['format']}, this one reads up to "
                f"{FORMAT}); upgrade c2c-hf to open it."
            )
        classes = [
            Category(entry["id"], entry["name"], [Search(**search) for search in entry["searches"]])
            for entry in manifest["classes"]
        ]
        tables = {}
        for name, file in manifest["tables"].items() if with_tables else ():
            with pq.ParquetFile(self.tables / file) as parquet:
                tables[name] = parquet.read().to_pylist()
        settings = Settings(**manifest["settings"])
        return State(settings, classes, manifest["steps"], manifest["fit"], manifest["evaluation"], **tables)

    def _write_table(self, name: str, state: State) -> str:
        content = parquet_bytes(getattr(state, name), COLUMNS[name])
        path = self.tables / f"{name}-{hashlib.sha256(content).hexdigest()[:16]}.parquet"
        if not path.exists():
            with atomic(path) as temporary:
                temporary.write_bytes(content)
        return path.name
