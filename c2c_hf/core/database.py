"""SQLite, as the package uses it: how a database is opened, and tables whose columns follow from a record's fields."""

import os
import re
import sqlite3
from collections.abc import Iterable, Iterator
from contextlib import contextmanager, suppress
from operator import attrgetter
from pathlib import Path, PurePath
from typing import Any, Generic, TypeVar

from c2c_hf.core.messages import C2CError
from c2c_hf.core.tabular import column_types

Record = TypeVar("Record")

DATABASE = "c2c.db"  # One file in a folder holds the downloader's table and, in a project, the project's tables.
_BUSY_SECONDS = 60
_SQL_TYPES = {bool: "INTEGER", int: "INTEGER", float: "REAL", bytes: "BLOB"}  # Anything else is text.


class DamagedDatabase(C2CError):
    """SQLite cannot make sense of the file."""


def address_of(path: PurePath) -> str:
    """SQLite takes no host in a URI, so the server of a Windows share is written as the start of the path."""
    return re.sub("^file://(?!/)", "file:////", path.as_uri())


def connect(path: Path) -> sqlite3.Connection:
    """Each statement commits by itself, unless it is inside a `transaction`. Use it from one thread at a time."""
    address = address_of(path.resolve())
    if read_only := not os.access(path.parent, os.W_OK):
        # A reader normally creates the write-ahead log. With `immutable` it needs none, but would ignore one.
        address += "?mode=ro" if Path(f"{path}-wal").exists() else "?immutable=1"
    connection = sqlite3.connect(address, _BUSY_SECONDS, isolation_level=None, check_same_thread=False, uri=True)
    try:
        if not read_only:
            # Readers see the last commit while a writer works. The switch fails if another process is making it too.
            with suppress(sqlite3.OperationalError):
                connection.execute("PRAGMA journal_mode = WAL")
        connection.execute("PRAGMA fullfsync = ON")  # Without it, a commit on macOS may not survive a power cut.
        connection.execute("PRAGMA cache_size = -65536")  # 64 MB.
    except sqlite3.Error:
        connection.close()
        raise
    return connection


@contextmanager
def transaction(connection: sqlite3.Connection, *, immediate: bool = False) -> Iterator[None]:
    """All of the block's reads see one state, and all of its writes are kept or none.

    An `immediate` one first waits for any other writer.
    """
    connection.execute("BEGIN IMMEDIATE" if immediate else "BEGIN")
    with connection:  # Commits, or rolls back after an exception.
        yield


@contextmanager
def explained(path: Path, way_back: str) -> Iterator[None]:
    """SQLite's own errors name no file."""
    try:
        yield
    except sqlite3.DatabaseError as error:
        code = getattr(error, "sqlite_errorcode", 0) & 0xFF
        if code in (sqlite3.SQLITE_CORRUPT, sqlite3.SQLITE_NOTADB) or str(error).startswith("no such table"):
            raise DamagedDatabase(f"{path} is damaged ({error}). {way_back}") from error
        if isinstance(error, sqlite3.OperationalError):
            raise C2CError(f"Cannot use {path}: {error}. Put that right and run the same command again.") from error
        raise


class Table(Generic[Record]):
    """A table with a column for each field of a dataclass."""

    def __init__(self, name: str, record: type[Record], key: str) -> None:
        self.name, self._record, self._key = name, record, key
        self._types = column_types(record)
        self.columns = ", ".join(f'{name}."{column}"' for column in self._types)
        self.width = len(self._types)
        self._flags = [place for place, kind in enumerate(self._types.values()) if kind is bool]

    def create(self, connection: sqlite3.Connection, *, ordered: bool = False, temporary: bool = False) -> None:
        """An `ordered` table also has a `rowid`, which counts its rows in the order of their arrival."""
        columns = ", ".join(f'"{name}" {_SQL_TYPES.get(kind, "TEXT")}' for name, kind in self._types.items())
        key = f"UNIQUE ({self._key}))" if ordered else f"PRIMARY KEY ({self._key})) WITHOUT ROWID"
        connection.execute(f"CREATE {'TEMP' * temporary} TABLE IF NOT EXISTS {self.name} ({columns}, {key}")

    def put(self, connection: sqlite3.Connection, records: Iterable[Record]) -> None:
        """A record whose key is there already updates that row, if it differs from it."""
        names = [f'"{name}"' for name in self._types]
        old, new = (", ".join(f"{table}.{name}" for name in names) for table in (self.name, "excluded"))
        values = attrgetter(*self._types) if len(names) > 1 else lambda record: tuple(vars(record).values())
        connection.executemany(
            f"INSERT INTO {self.name} ({', '.join(names)}) VALUES ({', '.join('?' * len(names))}) "
            f"ON CONFLICT ({self._key}) DO UPDATE SET ({', '.join(names)}) = ({new}) WHERE ({old}) IS NOT ({new})",
            map(values, records),
        )

    def select(self, connection: sqlite3.Connection, clauses: str = "", *parameters: object) -> Iterator[Record]:
        """`clauses` is the SQL that follows the table's name."""
        return map(self.read, connection.execute(f"SELECT {self.columns} FROM {self.name} {clauses}", parameters))

    def read(self, values: Iterable[Any]) -> Record:
        values = list(values)
        for place in self._flags:
            values[place] = bool(values[place])
        return self._record(*values)
