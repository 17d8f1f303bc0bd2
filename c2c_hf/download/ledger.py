"""What became of each link. Each outcome is committed as it arrives, so a kill loses only what was in flight."""

import json
import sqlite3
from collections.abc import Iterator
from contextlib import closing, contextmanager, suppress
from pathlib import Path

from c2c_hf.core.database import DATABASE, Table, connect, explained, transaction
from c2c_hf.download.records import Outcome

LINKS = Table("links", Outcome, key="url")
JOURNAL = "links.jsonl"  # Where version 0.1 kept the outcomes.


def create_links(connection: sqlite3.Connection, folder: Path) -> None:
    """Create the table, and copy in the journal of version 0.1, if there is one, so that its withdrawals still hold."""
    LINKS.create(connection)
    connection.execute("CREATE INDEX links_by_picture ON links (picture, status) WHERE picture IS NOT NULL")
    with suppress(FileNotFoundError), (folder / JOURNAL).open("rb") as lines:
        for line in lines:
            with suppress(ValueError, TypeError):  # A line torn by a kill: its link is fetched again.
                LINKS.put(connection, [Outcome(**json.loads(line))])


def embedded_links(connection: sqlite3.Connection, after: str, most: int) -> list[tuple[str, str]]:
    """The links and hashes of the next `most` pictures that have no copy. Hash order makes any page a fair sample."""
    page = "FROM links WHERE picture > ? AND status = 'embedded'"
    select = f"SELECT max(picture) FROM (SELECT picture {page} ORDER BY picture LIMIT ?)"
    (last,) = connection.execute(select, (after, most)).fetchone()
    return connection.execute(f"SELECT url, picture {page} AND picture <= ? ORDER BY picture", (after, last)).fetchall()


def note_released_pictures(connection: sqlite3.Connection) -> None:
    """From now on, list in `released` each picture with no copy whose link changes or goes.

    A picture that nothing uses is otherwise found by its file, and these have none to lead to their features.
    """
    connection.execute("CREATE TABLE IF NOT EXISTS released (picture TEXT)")
    for event in ("DELETE", "UPDATE"):
        connection.execute(
            f"CREATE TRIGGER IF NOT EXISTS released_{event} AFTER {event} ON links WHEN OLD.status = 'embedded' "
            "BEGIN INSERT INTO released VALUES (OLD.picture); END"
        )


class Ledger:
    """The `links` table of a folder's database, which is opened on first use."""

    def __init__(self, folder: Path) -> None:
        self._folder = folder
        self._connection: sqlite3.Connection | None = None

    def get(self, url: str) -> Outcome | None:
        with self._opened() as connection, suppress(UnicodeEncodeError):  # Such a link is malformed, and needs no row.
            return next(LINKS.select(connection, "WHERE url = ?", url), None)
        return None

    def giving(self, picture: str) -> list[Outcome]:
        """The links that gave this picture."""
        with self._opened() as connection:
            return list(LINKS.select(connection, "WHERE picture = ?", picture))

    def put(self, outcome: Outcome) -> None:
        with self._opened() as connection, suppress(UnicodeEncodeError):
            LINKS.put(connection, [outcome])

    def all(self) -> dict[str, Outcome]:
        with self._opened() as connection:
            return {outcome.url: outcome for outcome in LINKS.select(connection)}

    def close(self) -> None:
        if self._connection:
            self._connection.close()
            self._connection = None

    @contextmanager
    def _opened(self) -> Iterator[sqlite3.Connection]:
        with explained(self._folder / DATABASE, "Restore it from a backup, or download into another folder."):
            if self._connection is None:
                self._folder.mkdir(parents=True, exist_ok=True)
                self._connection = connect(self._folder / DATABASE)
                # No sync for each link: after a power cut, the last few are simply fetched again.
                self._connection.execute("PRAGMA synchronous = NORMAL")
                with transaction(self._connection, immediate=True):
                    if not self._connection.execute("SELECT 1 FROM sqlite_master WHERE name = 'links'").fetchall():
                        create_links(self._connection, self._folder)
                (self._folder / JOURNAL).unlink(missing_ok=True)
            yield self._connection


def known_outcomes(folder: Path) -> dict[str, Outcome]:
    """The latest outcome of every link that a Downloader on this folder has tried."""
    with closing(Ledger(Path(folder))) as ledger:
        return ledger.all()
