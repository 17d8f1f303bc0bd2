"""A project's database. Facts (hits, links), the user's decisions and a fit's verdicts stay in separate tables.

Rows are read a class at a time, so memory does not grow with the project. docs/project-folder.md has the layout.
"""

import json
import sqlite3
from collections.abc import Collection, Iterable, Iterator
from dataclasses import dataclass, field
from datetime import date
from functools import cached_property
from typing import Any

from c2c_hf.config import Settings
from c2c_hf.core import advice
from c2c_hf.core.classlist import CATCH_ALLS, MAX_CLASSES, class_key
from c2c_hf.core.database import Table
from c2c_hf.core.messages import C2CError
from c2c_hf.download import Outcome, banned
from c2c_hf.download.ledger import LINKS
from c2c_hf.report.records import SearchRecord
from c2c_hf.search import Hit
from c2c_hf.search.queries import names_a_style

# The `engine` of an own picture: one from a labelled folder, and one that was handed over by itself.
LABELLED, HANDED = "labelled", "label"


@dataclass
class Category:
    """A class. Its id never changes, so a rename keeps its pictures and decisions."""

    id: int
    name: str
    searches: list[SearchRecord] = field(default_factory=list)  # Empty if it is learned from own pictures alone.
    kind: str = ""  # The suffix of a class with no searches.

    @property
    def suffix(self) -> str:
        """What kind of thing it is: as typed, or else as `learn` worked it out."""
        return self.typed_suffix or next((search["kind"] for search in self.searches if "kind" in search), "")

    @property
    def typed_suffix(self) -> str:
        """The first that was typed, since later ones tend to be domains. A style that was added later is no kind."""
        if not self.searches:
            return self.kind
        firsts = [next(iter(search["suffixes"]), "") for search in self.live_searches]
        return next((each for at, each in enumerate(firsts) if each and not (at and names_a_style(each))), "")

    @property
    def live_searches(self) -> list[SearchRecord]:
        return [search for search in self.searches if search.get("ended") != "replaced"]


@dataclass
class StoredStep:
    step: int
    date: str | None
    class_ids: list[int]
    held_out_accuracy: float | None = None
    test_accuracy: float | None = None


@dataclass
class OwnSource:
    """How a labelled folder is followed."""

    whole: bool = False  # Each class folder in it becomes a class. Otherwise only the project's classes are read.
    # By the `class_key` of a class folder's name: the id of its class, or None if the user removed that class.
    classes: dict[str, int | None] = field(default_factory=dict)


@dataclass
class State:
    """The part of a project that is small enough to be held in memory."""

    settings: Settings = field(default_factory=Settings)
    classes: list[Category] = field(default_factory=list)
    steps: list[StoredStep] = field(default_factory=list)
    sources: dict[str, OwnSource] = field(default_factory=dict)  # For each of `settings.labelled`.

    @classmethod
    def from_json(cls, saved: Any) -> "State":
        classes, steps = [Category(**each) for each in saved["classes"]], [StoredStep(**s) for s in saved["steps"]]
        sources = {source: OwnSource(**each) for source, each in saved["sources"].items()}
        return cls(Settings.restored(saved["settings"]), classes, steps, sources)

    def to_json(self) -> Any:
        return {
            "settings": vars(self.settings),  # Only those that were given.
            "classes": [vars(category) for category in self.classes],
            "steps": [vars(step) for step in self.steps],
            "sources": {source: vars(each) for source, each in self.sources.items()},
        }

    def add(self, name: str) -> Category:
        """A new class. Classes are kept in the order of their ids."""
        if len(self.classes) >= MAX_CLASSES:
            raise C2CError(f"There are more than {MAX_CLASSES:,} classes, which is the limit.")
        self.classes.append(Category(self.classes[-1].id + 1 if self.classes else 0, name))
        return self.classes[-1]

    def close_step(self) -> None:
        """Record the next step, if any class or search is new in it."""
        step, earlier = len(self.steps) + 1, {id for each in self.steps for id in each.class_ids}
        ids = [
            each.id
            for each in self.classes
            if any(search["step"] == step for search in each.searches) or not (each.searches or each.id in earlier)
        ]
        if ids:
            self.steps.append(StoredStep(step, date.today().isoformat(), ids))

    def forget_unused_catch_alls(self) -> None:
        """The setting is published, and must not give away a name that the user has renamed or removed."""
        if "catch_all" in vars(self.settings):
            in_use = {*self.by_key(), *CATCH_ALLS}
            vars(self.settings)["catch_all"] = [name for name in self.settings.catch_all if class_key(name) in in_use]

    def by_key(self) -> dict[str, Category]:
        return {class_key(category.name): category for category in self.classes}

    def category(self, name: str) -> Category:
        if category := self.by_key().get(class_key(name)):
            return category
        raise C2CError(f"The project has no class {name!r}; {advice.LIST_CLASSES}.")


@dataclass(frozen=True)
class StoredHit(Hit):
    class_id: int = 0  # The class whose search found it.
    step: int = 1
    labelled: bool = False
    stamp: str | None = None  # A local file's size and time, by which a change to it is noticed.
    # No fit sees it: its query mostly found something else, and so did this hit; or its folder's label was overruled.
    set_aside: bool = False
    source: str | None = None  # The labelled folder or table that an own picture comes from.


@dataclass(frozen=True)
class Decision:
    class_id: int  # The class that the picture was found for.
    hash: str
    action: str  # keep, drop or move.
    to: int | None  # The class that it was moved to. A picture may be moved and then dropped.
    original: str | None = None  # As in `Verdict`, which a dropped picture loses.


@dataclass(frozen=True)
class Verdict:
    """What the last fit was told of a picture, and what it made of it."""

    class_id: int
    hash: str
    weight: float
    reason: str
    score: float
    trusted: bool
    labelled: bool
    # The hash that stands for the picture and all its copies. None if the cleaner did not look for copies.
    original: str | None = None


@dataclass(frozen=True)
class Unlabelled:
    hash: str  # Of a picture that `adapt` was given.


@dataclass(frozen=True)
class Document:
    name: str
    body: bytes


@dataclass(frozen=True)
class CachedSummary:
    class_id: int
    basis: str  # All that it depends on besides the class's rows.
    body: str


HITS = Table("hits", StoredHit, key="class_id, url, labelled")
STAGED = Table("staged", StoredHit, key="class_id, url, labelled")
DECISIONS = Table("decisions", Decision, key="class_id, hash")
VERDICTS = Table("verdicts", Verdict, key="class_id, hash")
UNLABELLED = Table("unlabelled", Unlabelled, key="hash")
DOCUMENTS = Table("documents", Document, key="name")
RESULTS = Table("results", Document, key="name")  # Documents that a fit makes, and can make again.
SUMMARIES = Table("summaries", CachedSummary, key="class_id")

IRREPLACEABLE: tuple[Table[Any], ...] = (DOCUMENTS, HITS, LINKS, DECISIONS, UNLABELLED)

_IN_USE = "picture IS NOT NULL AND EXISTS (SELECT 1 FROM hits WHERE hits.url = links.url AND NOT local)"
# The classes in which a changed row shows, as SQL. ROW stands for the row before or after the change.
_FINDERS = "SELECT class_id FROM hits WHERE url = ROW.url"
_SHOWN_IN = {
    "hits": 'SELECT ROW.class_id UNION SELECT "to" FROM decisions WHERE class_id = ROW.class_id',
    "links": f'{_FINDERS} UNION SELECT "to" FROM decisions WHERE hash = ROW.picture AND class_id IN ({_FINDERS})',
    "decisions": 'ROW.class_id, ROW."to"',
    "verdicts": "ROW.class_id",
}


def create_tables(connection: sqlite3.Connection) -> None:
    """All but `links`, which is the downloader's."""
    HITS.create(connection, ordered=True)
    for table in (DECISIONS, VERDICTS, UNLABELLED, DOCUMENTS, RESULTS, SUMMARIES):
        table.create(connection)
    connection.execute("CREATE INDEX hits_by_url ON hits (url)")
    connection.execute("CREATE INDEX local_hits ON hits (labelled) WHERE local")
    connection.execute("CREATE INDEX lost_links ON links (url) WHERE status = 'lost'")
    connection.execute('CREATE INDEX moves ON decisions ("to") WHERE "to" IS NOT NULL')


def create_triggers(connection: sqlite3.Connection) -> None:
    """Whoever changes a class's rows, the database itself forgets the cached summary of that class."""
    for table, classes in _SHOWN_IN.items():
        for event, rows in {"INSERT": ["NEW"], "DELETE": ["OLD"], "UPDATE": ["OLD", "NEW"]}.items():
            body = "".join(f"DELETE FROM summaries WHERE class_id IN ({classes.replace('ROW', row)});" for row in rows)
            connection.execute(f"CREATE TRIGGER {table}_{event} AFTER {event} ON {table} BEGIN {body} END")


class Store:
    """One connection to the database. Changes to `state` are written by `save`."""

    def __init__(self, connection: sqlite3.Connection) -> None:
        self.connection = connection

    @cached_property
    def state(self) -> State:
        return State.from_json(saved) if (saved := self.read(DOCUMENTS, "state")) else State()

    def save(self) -> None:
        self.write(DOCUMENTS, "state", self.state.to_json())

    def discard_changes(self) -> None:
        vars(self).pop("state", None)

    def read_bytes(self, table: Table[Document], name: str) -> bytes | None:
        return next((document.body for document in table.select(self.connection, "WHERE name = ?", name)), None)

    def read(self, table: Table[Document], name: str) -> Any:
        return json.loads(self.read_bytes(table, name) or "null")

    def write(self, table: Table[Document], name: str, value: Any) -> None:
        """JSON, or bytes as they are. An unchanged document is not written again."""
        body = value if isinstance(value, bytes) else json.dumps(value).encode()
        if body != (self.read_bytes(table, name) or b"null"):
            table.put(self.connection, [Document(name, body)])

    def stage(self, hits: Iterable[StoredHit]) -> None:
        """Set hits aside on disk until `take_staged`. Only this connection sees them, and a kill forgets them."""
        STAGED.create(self.connection, ordered=True, temporary=True)
        STAGED.put(self.connection, hits)

    def take_staged(self, except_for: Collection[tuple[int, int]] = ()) -> None:
        """`except_for` holds pairs of a class's id and a step."""
        self.stage([])
        staged = STAGED.select(self.connection, "ORDER BY rowid")
        self.put_hits(hit for hit in staged if (hit.class_id, hit.step) not in except_for)

    def put_hits(self, hits: Iterable[StoredHit]) -> None:
        HITS.put(self.connection, hits)

    def delete_hits(self, hits: Iterable[StoredHit]) -> None:
        keys = [(hit.class_id, hit.url, hit.labelled) for hit in hits]
        self.connection.executemany("DELETE FROM hits WHERE class_id = ? AND url = ? AND labelled = ?", keys)

    def put_outcomes(self, outcomes: Iterable[Outcome]) -> None:
        LINKS.put(self.connection, outcomes)

    def found(
        self, condition: str, *parameters: object, table: Table[StoredHit] = HITS
    ) -> Iterator[tuple[StoredHit, Outcome]]:
        """The hits that meet an SQL condition, each with its link's outcome."""
        select = f"SELECT {table.columns}, {LINKS.columns} FROM {table.name} JOIN links USING (url) WHERE {condition}"
        for values in self.connection.execute(select, parameters):
            yield HITS.read(values[: HITS.width]), LINKS.read(values[HITS.width :])

    def so_far(self, class_id: int, first: int = -1) -> list[tuple[StoredHit, Outcome]]:
        """The hits of a class's searches as they will be after `take_staged`, or about the `first` so many."""
        self.stage([])
        found: dict[str, tuple[StoredHit, Outcome]] = {}
        for table in (HITS, STAGED):
            rows = f"SELECT rowid FROM {table.name} WHERE class_id = ? AND NOT labelled ORDER BY rowid LIMIT ?"
            condition = f"{table.name}.rowid IN ({rows}) ORDER BY {table.name}.rowid"
            found |= {hit.url: (hit, end) for hit, end in self.found(condition, class_id, first, table=table)}
        return list(found.values())

    def links_giving(self, picture: str) -> list[Outcome]:
        return list(LINKS.select(self.connection, "WHERE picture = ?", picture))

    def classes_holding(self, picture: str) -> list[int]:
        """The ids of the classes in which a picture shows."""
        select = """
            SELECT DISTINCT coalesce("to", hits.class_id) FROM links JOIN hits USING (url)
            LEFT JOIN decisions ON decisions.class_id = hits.class_id AND hash = picture AND NOT labelled
            WHERE picture = ?
        """
        return [id for (id,) in self.connection.execute(select, (picture,))]

    def lost_links(self) -> list[tuple[StoredHit, Outcome]]:
        return list(self.found("status = 'lost' AND NOT local"))

    def web_links(self, after: str, most: int) -> list[Outcome]:
        """A page of the hits' links that gave a picture, in the order of their URLs."""
        return list(LINKS.select(self.connection, f"WHERE url > ? AND {_IN_USE} ORDER BY url LIMIT ?", after, most))

    def count_web_links(self) -> int:
        return self.connection.execute(f"SELECT count(*) FROM links WHERE {_IN_USE}").fetchone()[0]

    def trained_on(self) -> Iterator[str]:
        """The hashes of the pictures that had weight in the last fit."""
        return (hash for (hash,) in self.connection.execute("SELECT hash FROM verdicts WHERE weight > 0"))

    def ban(self, pictures: Iterable[str]) -> None:
        """As `Downloader.ban`, but a picture that the user has kept in a review stays."""
        kept = {each.hash for each in DECISIONS.select(self.connection, "WHERE action != 'drop'")}
        outcomes = [outcome for picture in pictures if picture not in kept for outcome in self.links_giving(picture)]
        self.put_outcomes(banned(outcome) for outcome in outcomes if outcome.is_web)

    def pictures_in_use(self, prefix: str) -> set[str]:
        """The hashes that start with `prefix`, of all copies that a link gave or `adapt` was given."""
        select = (
            "SELECT picture FROM links WHERE picture >= ?1 AND picture < ?2 AND status != 'embedded' "
            "UNION ALL SELECT hash FROM unlabelled WHERE hash >= ?1 AND hash < ?2"
        )
        return {hash for (hash,) in self.connection.execute(select, (prefix, prefix + "~"))}

    def forget_unused_links(self, *, spare_downloads: bool) -> None:
        """Of files that no hit names any more; with `spare_downloads`, also of web pictures that no class uses."""
        local = "(url < 'http' OR url >= 'httq') AND url NOT LIKE 'http%://%'"  # The range lets SQLite skip the rest.
        chosen = f"picture IS NOT NULL OR {local}" if spare_downloads else local
        unused = "NOT EXISTS (SELECT 1 FROM hits WHERE hits.url = links.url)"
        self.connection.execute(f"DELETE FROM links WHERE ({chosen}) AND {unused}")

    @property
    def unlabelled(self) -> list[str]:
        return [each.hash for each in UNLABELLED.select(self.connection, "ORDER BY hash")]

    @unlabelled.setter
    def unlabelled(self, hashes: Iterable[str]) -> None:
        self.connection.execute("DELETE FROM unlabelled")
        UNLABELLED.put(self.connection, map(Unlabelled, hashes))

    def replace_verdicts(self, class_ids: Iterable[int], verdicts: Iterable[Verdict]) -> None:
        self.connection.executemany("DELETE FROM verdicts WHERE class_id = ?", ((id,) for id in class_ids))
        VERDICTS.put(self.connection, verdicts)

    def remove_classes(self, ids: Collection[int], *, by_choice: bool = False) -> None:
        """Forget these classes and all that refers to them, but for pictures that were moved to a class that stays.

        A class that was removed `by_choice` does not come back from a labelled folder that still has it.
        """
        state, execute = self.state, self.connection.execute
        state.classes = [category for category in state.classes if category.id not in ids]
        state.forget_unused_catch_alls()
        for step in state.steps:  # A later class may get the same id.
            step.class_ids = [id for id in step.class_ids if id not in ids]
        for source in state.sources.values():
            kept = {key: id for key, id in source.classes.items() if id not in ids}
            source.classes = dict.fromkeys(source.classes if by_choice else ()) | kept
        for id in ids:
            execute("""UPDATE decisions SET action = 'drop', "to" = NULL WHERE "to" = ?""", (id,))
        for id in ids:
            for move in list(DECISIONS.select(self.connection, "WHERE class_id = ? AND action = 'move'", id)):
                links = "SELECT url FROM links WHERE picture = ?"
                moved = (
                    f"UPDATE OR IGNORE hits SET class_id = ? WHERE class_id = ? AND NOT labelled AND url IN ({links})"
                )
                execute(moved, (move.to, id, move.hash))
                DECISIONS.put(self.connection, [Decision(move.to or 0, move.hash, "keep", None)])
            for table in (HITS, DECISIONS, VERDICTS, SUMMARIES):
                execute(f"DELETE FROM {table.name} WHERE class_id = ?", (id,))
