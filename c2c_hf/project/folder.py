"""The project folder on disk: its layout and format, who may write to it, and which of its files are in use."""

import os
import shutil
import sqlite3
from collections.abc import Callable, Iterator, Sequence
from contextlib import closing, contextmanager, suppress
from pathlib import Path

from filelock import FileLock, Timeout

from c2c_hf.core import advice
from c2c_hf.core.database import DATABASE, connect, explained, transaction
from c2c_hf.core.files import atomic, read_json, recover_folder, write_json
from c2c_hf.core.messages import C2CError
from c2c_hf.core.pictures import PictureStore
from c2c_hf.download.ledger import JOURNAL, create_links, note_released_pictures
from c2c_hf.embed import forget
from c2c_hf.project.store import DOCUMENTS, IRREPLACEABLE, Store, create_tables, create_triggers

FORMAT = 2
_WAY_BACK = (
    f"{advice.RETRAIN.opening}, which makes again whatever can be. Failing that, restore the file from a backup."
)
# A document that is set while files may be waiting to be deleted. It lists the classes that were just removed.
_SWEEP = "sweep"


class Busy(C2CError):
    """Another run is writing to the folder."""


class Folder:
    def __init__(self, root: Path) -> None:
        self.root = root
        self.manifest = root / "project.json"  # Holds only the format's number, so that any version can read it.
        self.model = root / "model"
        self.sheet = root / "contact-sheet.jpg"
        self.store = root / "store"
        self.database = self.store / DATABASE
        self.features = self.store / "features"
        self.preview = self.store / "preview"
        self.pictures = PictureStore(self.store / "pictures")

    def owns(self, path: Path) -> bool:
        """The project may lie inside a folder of input pictures; its own files are no input."""
        return path == self.sheet or path.is_relative_to(self.store) or path.is_relative_to(self.model)

    def format(self) -> int | None:
        """None if there is no project here. A newer format is refused before anything is touched."""
        try:
            format = int(read_json(self.manifest)["format"])
        except (FileNotFoundError, NotADirectoryError, KeyError, TypeError, ValueError) as error:
            if self.database.exists():
                return FORMAT  # The next writer makes the manifest again.
            if self.manifest.exists():
                raise C2CError(
                    f"{self.manifest} is damaged or not a c2c project ({error!r}); "
                    f"restore it or {advice.OTHER_PROJECT}."
                ) from error
            if (self.store / "tables").is_dir() and (self.store / "lock").exists():
                raise self._lost(self.manifest, "is missing") from None
            return None
        self._refuse_newer(format)
        return format

    @contextmanager
    def reading(self) -> Iterator[Store]:
        """The project as of one moment, whatever a writer does meanwhile. A folder with no project reads as empty."""
        if self.format() == 1:
            with suppress(Busy, OSError), self.writing():
                pass
        with explained(self.database, _WAY_BACK), closing(self._for_reading()) as connection, transaction(connection):
            yield Store(connection)

    @contextmanager
    def writing(self) -> Iterator[Store]:
        """Hold the lock, finish what a killed run left, and yield the store. Write inside `committing`."""
        if self.format() is None:
            self._refuse_strangers_files()
        with self._locked(), explained(self.database, _WAY_BACK):
            self._bring_up_to_date()
            recover_folder(self.model)
            with closing(self._connect()) as connection:
                note_released_pictures(connection)
                yield Store(connection)

    @contextmanager
    def committing(self, store: Store, removed: Sequence[str] = ()) -> Iterator[None]:
        """One transaction, which also saves the state. Call `sweep` afterwards to delete unused files."""
        changes = store.connection.total_changes
        with transaction(store.connection):
            yield
            store.save()
            if store.connection.total_changes != changes:
                self.expect_sweep(store, removed)

    def expect_sweep(self, store: Store, removed: Sequence[str] = ()) -> None:
        store.write(DOCUMENTS, _SWEEP, [*self.just_removed(store), *removed])

    def just_removed(self, store: Store) -> list[str]:
        """The classes of a `remove` that was killed before it had deleted their pictures."""
        return store.read(DOCUMENTS, _SWEEP) or []

    def sweep(self, store: Store) -> None:
        """Delete the pictures that no row names any more, and their features."""
        if store.read(DOCUMENTS, _SWEEP) is None:
            return
        store.forget_unused_links(spare_downloads=False)
        spare = [hash for on_disk, in_use in self._inventory(store) for hash in on_disk - in_use]
        released = {hash for (hash,) in store.connection.execute("SELECT picture FROM released")}
        released -= set(store.unlabelled if released else ())
        if unused := [hash for hash in (*spare, *released) if not store.links_giving(hash)]:
            forget(self.features, unused)  # First: after a kill, only a leftover picture shows what is unfinished.
            shutil.rmtree(self.preview, ignore_errors=True)
            self.pictures.remove(unused)
        store.connection.execute("DELETE FROM released")
        store.write(DOCUMENTS, _SWEEP, None)

    def missing_pictures(self, store: Store) -> list[str]:
        return [hash for on_disk, in_use in self._inventory(store) for hash in in_use - on_disk]

    def salvage(self) -> None:
        """Copy the tables that a fit cannot make again into a new database. The damaged file is kept beside it."""

        def copy(connection: sqlite3.Connection) -> None:
            with closing(connect(self.database)) as damaged:
                for table in IRREPLACEABLE:
                    table.put(connection, table.select(damaged, "NOT INDEXED"))
            shutil.copyfile(self.database, self.database.with_suffix(".damaged"))

        with self._locked():
            try:
                self._create_database(copy)
            except sqlite3.DatabaseError as error:
                raise self._lost(self.database, f"is damaged beyond repair ({error})") from error

    def _inventory(self, store: Store) -> Iterator[tuple[set[str], set[str]]]:
        """The hashes on disk and those in use, for each of the picture store's 256 folders."""
        for prefix in (f"{number:02x}" for number in range(256)):
            folder = self.pictures.folder / prefix
            names = os.listdir(folder) if folder.is_dir() else []  # noqa: PTH208  # Paths would take ten times as long.
            yield (
                {name[:-4] for name in names if name.endswith(".jpg") and name[0] != "."},
                store.pictures_in_use(prefix),
            )

    @contextmanager
    def _locked(self) -> Iterator[None]:
        self.store.mkdir(parents=True, exist_ok=True)
        try:
            lock = FileLock(self.store / "lock", timeout=1).acquire()
        except Timeout:
            raise Busy(f"Another run is using {self.root}; wait for it to end, or {advice.OTHER_PROJECT}.") from None
        with lock:
            yield

    def _bring_up_to_date(self) -> None:
        """Writing the manifest is the one step that commits a migration: until then, the old files are untouched."""
        format = self.format()
        if format is None:
            self._create_database(lambda connection: None)
        elif format == 1:
            self._create_database(self._copy_format_1)
        if format != FORMAT or not self._has_sound_manifest():
            write_json(self.manifest, {"format": FORMAT})
        if self.database.exists():
            shutil.rmtree(self.store / "tables", ignore_errors=True)
            (self.store / JOURNAL).unlink(missing_ok=True)

    def _has_sound_manifest(self) -> bool:
        with suppress(OSError, ValueError):
            return bool(read_json(self.manifest) == {"format": FORMAT})
        return False

    def _create_database(self, fill: Callable[[sqlite3.Connection], None]) -> None:
        for leftover in self.store.glob(".*.partial*"):
            leftover.unlink()
        with atomic(self.database) as temporary:
            with closing(connect(temporary)) as connection:
                self._build(connection, fill)
            for ending in ("-wal", "-shm"):  # The log of an earlier database must not be applied to this one.
                Path(f"{self.database}{ending}").unlink(missing_ok=True)

    def _build(self, connection: sqlite3.Connection, fill: Callable[[sqlite3.Connection], None]) -> None:
        with transaction(connection):
            connection.execute(f"PRAGMA user_version = {FORMAT}")
            create_links(connection, self.store)
            create_tables(connection)
            fill(connection)
            create_triggers(connection)

    def _copy_format_1(self, connection: sqlite3.Connection) -> None:
        from c2c_hf.project.migration import copy_format_1

        copy_format_1(self.manifest, self.store / "tables", Store(connection))

    def _for_reading(self) -> sqlite3.Connection:
        format = self.format()
        if format == FORMAT:
            return self._connect()
        # No project, or one in format 1 that may not be written to. The empty name is a private temporary database.
        connection = sqlite3.connect("", isolation_level=None)
        try:
            self._build(connection, self._copy_format_1 if format else lambda connection: None)
        except C2CError:
            if self.format() == format:
                raise
        if self.format() == format:
            return connection
        connection.close()  # Another process has migrated the folder meanwhile, and deleted the files being read.
        return self._connect()

    def _connect(self) -> sqlite3.Connection:
        if not self.database.exists():
            raise self._lost(self.database, "is missing")
        connection = connect(self.database)
        self._refuse_newer(connection.execute("PRAGMA user_version").fetchone()[0])
        return connection

    def _refuse_newer(self, format: int) -> None:
        if format > FORMAT:
            raise C2CError(
                f"{self.root} was written by a newer c2c-hf (format {format}, this one reads up to {FORMAT}); "
                "upgrade c2c-hf to open it."
            )

    def _refuse_strangers_files(self) -> None:
        if self.root.is_file():
            raise C2CError(f"{self.root} is a file; {advice.OTHER_PROJECT}.")
        # A run that was killed at once leaves a store with nothing in it but the lock.
        used = self.store.is_file() or any(path.name != "lock" for path in self.store.glob("[!.]*"))
        for path in (self.model, self.sheet, *[self.store] * used):
            if path.exists():
                raise C2CError(f"{path} is not ours and would be overwritten; {advice.OTHER_PROJECT}.")

    def _lost(self, path: Path, trouble: str) -> C2CError:
        return C2CError(
            f"{path} {trouble}. It held the project's classes, settings and decisions: restore it from a backup, or "
            f"{advice.NEW_PROJECT}. {advice.PREDICT_WITH.about(str(self.model), opening=True)}."
        )
