"""Links that someone has already gathered, with labels or captions: files, a dataset, or img2dataset's output."""

import json
import sqlite3
import threading
import weakref
from collections import Counter, defaultdict
from collections.abc import Iterable, Iterator, Sequence
from dataclasses import dataclass, fields
from functools import cache
from pathlib import Path, PureWindowsPath
from typing import Any

from c2c_hf.core.classlist import OTHER, class_key
from c2c_hf.core.messages import C2CError, counted
from c2c_hf.core.network import is_hub_id
from c2c_hf.readers import img2dataset_output
from c2c_hf.readers.img2dataset_output import SavedPicture
from c2c_hf.readers.link_lists import Shards, in_large_batches, open_list
from c2c_hf.readers.tables import NoColumns, Row, load_splits, parse_date, read_parquet, read_table, rows_of_arrow
from c2c_hf.search import captions
from c2c_hf.search.engines.base import Engine
from c2c_hf.search.licences import allowed_licences, licence_code
from c2c_hf.search.queries import in_range
from c2c_hf.search.records import Hit, Page, Query, in_turns, tidy, web_link

_LABELLED, _CAPTIONED = ("label", "url"), ("caption", "url")
_ALIASES = {
    "label": ("class", "class_name", "category", "name"),
    "url": ("image_url", "link", "image", "path", "file", "file_name", "filename"),
    "suffix": ("domain",),
    "date": ("year",),
    "licence": ("license",),
    "page": ("page_url",),
    "author": ("creator",),
    "caption": ("text", "txt", "alt", "alt_text", "image_caption", "title", "description"),
    "similarity": ("clip_similarity", "clip_score", "clip_l14_similarity_score", "clip_similarity_vitl14"),
    "punsafe": ("nsfw_score", "nsfw_score_opennsfw2"),
}
_CREDIT = ("thumbnail", "page", "licence", "author", "date")
# From R, pandas, LAION and people.
_MISSING = ("NA", "N/A", "n/a", "#N/A", "NaN", "nan", "NaT", "NULL", "null", "None", "-", "?")
_FILE_ENDINGS = (".csv", ".tsv", ".txt", ".parquet", ".xlsx", ".jsonl", ".gz")
_PACKED = (".gz", ".bz2", ".zst", ".json", ".jsonl", ".ndjson")  # Which `read_table` does not read.
_FIRST_PAGE = 100  # Pages grow from this size, so that a thousand classes do not each hold a long one.
_SLICE = 50_000
_REST = 2000  # A resource bound: rows that the class "other" is offered.
_FILTERS = frozenset({"date", "licence"})


@dataclass(frozen=True, kw_only=True)
class SavedHit(Hit):
    """A hit whose picture img2dataset has already downloaded."""

    saved: SavedPicture

    def plain(self) -> Hit:
        return Hit(**{field.name: getattr(self, field.name) for field in fields(Hit)})


class Table(Engine):
    argument = ":PATH_OR_HUB_ID"
    needs = "table:PATH_OR_HUB_ID, with the columns url and label or caption"
    filters = _FILTERS

    def __init__(self, argument: str) -> None:
        files = _Files(argument)
        self._rows = _Captions(files) if files.columns and "label" not in files.columns else _Labels(files)
        self.filters = self._rows.filters

    @classmethod
    def resolve(cls, argument: str) -> str:
        path = Path(argument).expanduser()
        if argument and path.exists():
            return str(path.resolve())
        if is_hub_id(argument) and not argument.lower().endswith(_FILE_ENDINGS):
            return argument
        shown = "A URL" if "://" in argument else repr(argument)
        raise C2CError(f"{shown} is no file or Hub id; give table: a CSV or parquet file, or a dataset as user/name.")

    def expect(self, query: Query) -> None:
        self._rows.expected.append(query)

    def know(self, names: Sequence[str]) -> None:
        self._rows.names |= dict.fromkeys(names)

    def page(self, query: Query, cursor: Any) -> Page:
        page = self._rows.page(query, cursor)
        return Page(page.hits, page.cursor, [f"table: {note}." for note in (*page.notes, *self._rows.files.notes())])

    def close(self) -> None:
        self._rows.files.closed = True


class _Files:
    """The files of a table. Opening reads the header of the first, and no more."""

    def __init__(self, source: str) -> None:
        self.source, self.closed = source, False
        path = Path(source)
        # Only a file that the user points at may name other files; a dataset is somebody else's.
        self.file = path if path.is_absolute() and path.is_file() else None
        self.downloaded, self._unfinished = img2dataset_output.find_shards(path) if path.is_absolute() else ([], 0)
        self._paths: Iterable[Path] = [path] if self.file else self.downloaded or Shards(source)
        self._broken: Counter[Path] = Counter()
        self._has_pictures: dict[str, bool] = {}
        self.columns = self._first_columns()

    def batches(self, required: Sequence[str], others: Sequence[str]) -> Iterator[Any]:
        """pyarrow tables of text."""
        self._broken.clear()
        wanted = list(dict.fromkeys([*required, *others, *(img2dataset_output.COLUMNS if self.downloaded else ())]))
        for path in self._paths:
            if self.downloaded:
                self._has_pictures[str(path)] = img2dataset_output.has_pictures(path)
            for batch in open_list(path, [required], _ALIASES).batches(wanted, self._broken):
                if self.closed:
                    raise C2CError(f"The search of {self.source} was stopped.")
                yield img2dataset_output.successes(batch, path) if self.downloaded else batch

    def hit(self, row: Row) -> Hit | None:
        link = web_link(row["url"])
        credit: dict[str, Any] = {name: row[name] for name in _CREDIT if row.get(name) and row[name] not in _MISSING}
        if self.downloaded and self._has_pictures[row["shard"]]:
            saved = SavedPicture.of(row)
            # Without the hash of what the link gave, nobody could check a published link against this picture.
            if link and saved.hash:
                return tidy(SavedHit(link, saved=saved, **credit))
            return tidy(SavedHit(str(saved.shard.with_suffix("") / saved.key), local=True, saved=saved, **credit))
        url = link or self._beside(row["url"])
        return tidy(Hit(url, local=not link, **credit)) if url else None

    def bad_links(self, rows: str) -> str:
        files = " or the relative path of a file that exists" if self.file else ""
        return f"skipped {rows}, where url is not an http(s) link without a password{files}"

    def notes(self) -> Iterator[str]:
        if self._unfinished:
            yield f"skipped {counted(self._unfinished, 'shard')} that img2dataset has not finished"
        if broken := +self._broken:
            rows = counted(broken.total(), "row")
            yield f"skipped {rows} with stray quotes or the wrong number of cells, as in {min(broken).name}"

    def _first_columns(self) -> list[str]:
        """Empty for a dataset in a format that only the `datasets` library reads."""
        first = next(iter(self._paths), None)
        try:
            return open_list(first, (_LABELLED, _CAPTIONED), _ALIASES).columns if first else []
        except NoColumns:
            if self.downloaded:
                raise C2CError(
                    f"img2dataset saved neither labels nor captions in {self.source}. Run it again with "
                    """--save_additional_columns '["label"]' or with --caption_col."""
                ) from None
            if self.file or (first and first.suffix != ".json"):
                raise
            return []

    def _beside(self, name: str) -> str | None:
        relative = PureWindowsPath(name)  # Reads both kinds of slash, and knows every kind of absolute path.
        if self.file is None or relative.anchor:
            return None
        try:
            path = self.file.parent.joinpath(*relative.parts).resolve()
            return str(path) if path.is_file() else None
        except (OSError, ValueError):  # Too long for a file name, or with a NUL in it.
            return None


class _Labels:
    """A table with a label column. Its rows wait in a temporary database, and are read a label at a time."""

    def __init__(self, files: _Files) -> None:
        self.files = files
        self.expected: list[Query] = []
        self.names: dict[str, None] = {}
        self.filters: frozenset[str] = frozenset()
        self._suffixes: set[str] = set()
        self._unlabelled = 0
        self._lock = threading.Lock()
        self._database = sqlite3.connect("", check_same_thread=False)
        weakref.finalize(self, self._database.close)
        self._database.execute("CREATE TABLE rows (label BLOB, rank REAL, key TEXT, cells TEXT)")
        if not self._database.executemany("INSERT INTO rows VALUES (?, ?, ?, ?)", self._noted(self._read())).rowcount:
            raise C2CError(f"The table {files.source} has no rows; add a label and a url for each picture.")
        self._database.execute("CREATE INDEX by_label ON rows (label, rank, key)")

    def _noted(self, rows: Iterable[Row]) -> Iterator[tuple[bytes, float, str, str]]:
        """The database's values for each row. What is known of the whole table is noted on the way."""
        label_key, suffix_key = cache(_key), cache(class_key)
        for row in rows:
            row.update({column: "" for column in (*_CREDIT, "rank", "suffix") if row.get(column) in _MISSING})
            self.filters = self.filters.union(filter(row.get, _FILTERS))
            self._suffixes.update(filter(None, [suffix_key(row.get("suffix", ""))]))
            self._unlabelled += bool(row["url"] and not row["label"])
            # img2dataset writes in the order of arrival, and its key gives the order of its input.
            yield label_key(row["label"]), self._rank(row), row["key"] if self.files.downloaded else "", json.dumps(row)

    def _of_label(self, label: str) -> list[Row]:
        return self._of_key(_key(label))

    def _of_key(self, key: bytes, most: int = -1) -> list[Row]:
        with self._lock:
            select = "SELECT cells FROM rows WHERE label = ? ORDER BY rank, key, rowid LIMIT ?"
            return [json.loads(cells) for (cells,) in self._database.execute(select, (key, most))]

    def page(self, query: Query, cursor: Any) -> Page:
        rows = self._of_label(query.label) or self._rest(query) or self._of_label(query.subject)
        suffix, notes = class_key(query.suffix), []
        if suffix in self._suffixes:
            rows = [row for row in rows if class_key(row["suffix"]) == suffix]
        elif suffix and self._suffixes:
            notes.append(f"no row has the suffix {query.suffix!r}, so rows with any suffix were used")
        if fault := next(filter(None, map(_date_fault, rows)), None):
            if query.dated:
                raise C2CError(f"{self.files.source}, in a row for {query.label!r}: {fault}")
            notes.append(f"left out dates of {query.label!r}: {fault.rstrip('.')}")
        rows = [row for row in rows if not query.dated or row["date"]]
        if query.licence and (unknown := {row["licence"] for row in rows if not licence_code(row["licence"])} - {""}):
            notes.append(_unknown_licence(min(unknown)))
        hits = [hit for row in rows if (hit := self.files.hit(row))]
        if len(hits) < len(rows):
            notes.append(self.files.bad_links(f"{len(rows) - len(hits)} of the rows for {query.label!r}"))
        if self._unlabelled:
            notes.append(f"skipped {self._unlabelled} rows with no label")
        return Page(hits, notes=notes)

    def _rest(self, query: Query) -> list[Row]:
        """The class "other" takes from the labels that are of no class, in turns."""
        if class_key(query.label) != OTHER:
            return []
        named = (each for each in self.expected if class_key(each.label) != OTHER)
        classes = {
            *map(_key, ["", *self.names]),
            *(_key(words) for each in named for words in (each.label, each.subject)),
        }
        with self._lock:
            labels = [key for (key,) in self._database.execute("SELECT DISTINCT label FROM rows") if key not in classes]
        labels = labels[:: len(labels) // _REST + 1]
        return in_turns(self._of_key(key, _REST // len(labels)) for key in labels)

    def _read(self) -> Iterable[Row]:
        source, file = self.files.source, self.files.file
        if self.files.downloaded or (file and file.suffix.lower() in _PACKED):
            batches = self.files.batches(_LABELLED, (*_CREDIT, "rank", "suffix"))
            return ({name: cell.strip() for name, cell in row.items()} for each in batches for row in each.to_pylist())
        if file and file.suffix.lower() == ".parquet":
            return _in_slices(read_parquet(file), str(file))
        if file:
            return read_table(file, _LABELLED, _ALIASES)
        splits = load_splits(source)
        if "train" not in splits:
            raise C2CError(f"The dataset {source} has no train split; give table: one of its files instead.")
        return _in_slices(splits["train"].with_format("arrow")[:], source)

    def _rank(self, row: Row) -> float:
        try:
            return float(row.get("rank") or "inf")
        except ValueError:
            rank = row["rank"][:40]
            raise C2CError(f"{self.files.source}: the rank {rank!r} is not a number; correct it.") from None


class _Captions:
    """A list with captions, read once for all the queries that are expected when a page is first asked for."""

    def __init__(self, files: _Files) -> None:
        self.files = files
        self.filters = _FILTERS.intersection(files.columns)
        self.expected: list[Query] = []
        self.names: dict[str, None] = {}
        self._matches: dict[Query, captions.Matches] = {}
        self._first_seen: dict[Query, dict[str, int]] = defaultdict(dict)
        self._notes: dict[str, str] = {}
        self._failure: C2CError | None = None
        self._lock = threading.Lock()

    def page(self, query: Query, cursor: Any) -> Page:
        matches, start = self._search(query), cursor or 0
        size, exact = max(_FIRST_PAGE, start // 4), len(matches.exact)
        places = matches.exact[start:][:size] if start < exact else matches.loose[start - exact :][:size]
        notes = list(self._notes.values())
        if len(places) and start >= exact:
            lacking = f"the suffix {query.suffix!r}" if query.suffix else "the words of their queries"
            notes.append(
                f"some classes have too few captions with {lacking}, so captions with the name alone were used"
            )
        hits, first_seen = [], self._first_seen[query]
        for position, row in enumerate(matches.read(places), start):
            if (hit := self.files.hit(row)) is None:
                notes.append(self.files.bad_links("rows"))
            elif first_seen.setdefault(hit.url, position) == position:  # A page of repeats would look like the end.
                hits.append(hit)
                if not hit.date and row["date"] not in _MISSING and (fault := _date_fault(row)):
                    notes.append(self._notes.setdefault("undated", f"left out dates: {fault.rstrip('.')}"))
        stop, total = start + len(places), exact + len(matches.loose)
        if stop == total and matches.cut_short:
            notes.append(f"only the best {total:,} captions for {query.text!r} were kept; learn fewer classes at once")
        return Page(hits, stop if stop < total else None, notes)

    def _search(self, query: Query) -> captions.Matches:
        with self._lock:
            if self._failure:  # Each waiting thread would otherwise read the list again, only to fail as well.
                raise self._failure
            if query not in self._matches:
                try:
                    self._pass([each for each in dict.fromkeys([*self.expected, query]) if each not in self._matches])
                except C2CError as error:
                    self._failure = error
                    raise
            return self._matches[query]

    def _pass(self, queries: list[Query]) -> None:
        counts: Counter[str] = Counter()
        batches = in_large_batches(self.files.batches(_CAPTIONED, (*captions.COLUMNS, *_CREDIT)))
        others = [*(Query(name, name) for name in self.names), *self._matches]
        self._matches |= captions.search(batches, queries, others, self._passes, counts)
        if not counts["rows"]:
            raise C2CError(f"The table {self.files.source} has no rows; add a url and a caption for each picture.")
        if counts["flagged"]:
            self._notes["flagged"] = f"left out {counted(counts['flagged'], 'matching row')} marked as NSFW"

    def _passes(self, query: Query, column: str, cell: str) -> bool:
        if not cell or cell in _MISSING:
            return False
        if column == "licence":
            if not licence_code(cell):
                self._notes.setdefault(column, _unknown_licence(cell))
            return licence_code(cell) in allowed_licences(query.licence)
        try:
            return in_range(cell, query)
        except C2CError as error:
            self._notes.setdefault(column, f"left out rows for their date: {str(error).rstrip('.')}")
            return False


def _unknown_licence(example: str) -> str:
    return f"left out rows whose licence is not known to be free, such as {example[:60]!r}"


def _in_slices(table: Any, source: str) -> Iterator[Row]:
    """The rows of a pyarrow table, of which only a slice at a time becomes Python objects."""
    for first in range(0, max(table.num_rows, 1), _SLICE):
        yield from rows_of_arrow(table.slice(first, _SLICE), source, _LABELLED, _ALIASES)


def _key(label: str) -> bytes:
    return class_key(label).rstrip(".").encode(errors="surrogatepass")  # Phones and word processors add a full stop.


def _date_fault(row: Row) -> str | None:
    try:
        if row.get("date"):
            parse_date(row["date"])
    except C2CError as error:
        return str(error)
    return None
