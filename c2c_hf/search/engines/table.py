"""Links that someone has already gathered: a CSV or parquet file, or a dataset."""

from pathlib import Path, PureWindowsPath
from typing import Any

from c2c_hf.core.classlist import class_key
from c2c_hf.core.messages import C2CError
from c2c_hf.core.network import is_hub_id
from c2c_hf.readers.tables import Row, load_splits, parse_date, read_table, rows_of_arrow
from c2c_hf.search.engines.base import Engine
from c2c_hf.search.licences import licence_code
from c2c_hf.search.records import Hit, Page, Query, tidy, web_link

_REQUIRED = ("label", "url")
_ALIASES = {
    "label": ("class", "class_name", "category", "name"),
    "url": ("image_url", "link", "image", "path", "file", "file_name", "filename"),
    "suffix": ("domain",),
    "date": ("year",),
    "licence": ("license",),
    "page": ("page_url",),
    "author": ("creator",),
}
_CREDIT = ("thumbnail", "page", "licence", "author", "date")
_MISSING = ("NA", "N/A", "n/a", "#N/A", "NaN", "nan", "NaT", "NULL", "null", "None", "-")  # From R, pandas and people.
_FILE_ENDINGS = (".csv", ".tsv", ".txt", ".parquet", ".xlsx")


class Table(Engine):
    argument = ":PATH_OR_HUB_ID"
    needs = "table:PATH_OR_HUB_ID, with the columns label and url"
    filters = frozenset({"date", "licence"})

    def __init__(self, argument: str) -> None:
        self._source = argument
        path = Path(argument)
        # Only a file that the user points at may name other files; a dataset is somebody else's.
        self._beside = path.parent if path.is_absolute() and path.is_file() else None
        rows = read_table(path, _REQUIRED, _ALIASES) if self._beside else _read_dataset(argument)
        if not rows:
            raise C2CError(f"The table {argument} has no rows; add a label and a url for each picture.")
        for row in rows:
            row.update({column: "" for column in (*_CREDIT, "rank", "suffix") if row.get(column) in _MISSING})
        self.filters = frozenset(column for column in Table.filters if any(row.get(column) for row in rows))
        self._suffixes = {class_key(row.get("suffix", "")) for row in rows} - {""}
        self._unlabelled = sum(not row["label"] for row in rows if row["url"])
        self._rows: dict[str, list[Row]] = {}
        for row in sorted(rows, key=self._rank):
            self._rows.setdefault(_key(row["label"]), []).append(row)

    @classmethod
    def resolve(cls, argument: str) -> str:
        path = Path(argument).expanduser()
        if argument and path.exists():
            return str(path.resolve())
        if is_hub_id(argument) and not argument.lower().endswith(_FILE_ENDINGS):
            return argument
        shown = "A URL" if "://" in argument else repr(argument)
        raise C2CError(f"{shown} is no file or Hub id; give table: a CSV or parquet file, or a dataset as user/name.")

    def page(self, query: Query, cursor: Any) -> Page:
        rows = self._rows.get(_key(query.label)) or self._rows.get(_key(query.subject), [])
        suffix, notes = class_key(query.suffix), []
        if suffix in self._suffixes:
            rows = [row for row in rows if class_key(row["suffix"]) == suffix]
        elif suffix and self._suffixes:
            notes.append(f"no row has the suffix {query.suffix!r}, so rows with any suffix were used")
        if fault := next(filter(None, map(_date_fault, rows)), None):
            if query.dated:
                raise C2CError(f"{self._source}, in a row for {query.label!r}: {fault}")
            notes.append(f"left out dates of {query.label!r}: {fault.rstrip('.')}")
        rows = [row for row in rows if not query.dated or row["date"]]
        if query.licence and (unknown := {row["licence"] for row in rows if not licence_code(row["licence"])} - {""}):
            notes.append(f"left out rows whose licence is not known to be free, such as {min(unknown)[:60]!r}")
        hits = [hit for row in rows if (hit := self._hit(row))]
        if len(hits) < len(rows):
            files = " or the relative path of a file that exists" if self._beside else ""
            skipped = f"{len(rows) - len(hits)} of the rows for {query.label!r}"
            notes.append(f"skipped {skipped}, where url is not an http(s) link without a password{files}")
        if self._unlabelled:
            notes.append(f"skipped {self._unlabelled} rows with no label")
        return Page(hits, notes=[f"table: {note}." for note in notes])

    def _hit(self, row: Row) -> Hit | None:
        link = web_link(row["url"])
        url = link or self._file(row["url"])
        if not url:
            return None
        credit: dict[str, Any] = {name: row.get(name) for name in _CREDIT}
        return tidy(Hit(url, local=not link, **credit))

    def _file(self, name: str) -> str | None:
        relative = PureWindowsPath(name)  # Reads both kinds of slash, and knows every kind of absolute path.
        if self._beside is None or relative.anchor:
            return None
        try:
            path = self._beside.joinpath(*relative.parts).resolve()
            return str(path) if path.is_file() else None
        except (OSError, ValueError):  # Too long for a file name, or with a NUL in it.
            return None

    def _rank(self, row: Row) -> float:
        try:
            return float(row.get("rank") or "inf")
        except ValueError:
            raise C2CError(f"{self._source}: the rank {row['rank'][:40]!r} is not a number; correct it.") from None


def _key(label: str) -> str:
    return class_key(label).rstrip(".")  # Phones and word processors add a full stop.


def _date_fault(row: Row) -> str | None:
    try:
        if row.get("date"):
            parse_date(row["date"])
    except C2CError as error:
        return str(error)
    return None


def _read_dataset(source: str) -> list[Row]:
    splits = load_splits(source)
    if "train" not in splits:
        raise C2CError(f"The dataset {source} has no train split; give table: one of its files instead.")
    return rows_of_arrow(splits["train"].with_format("arrow")[:], source, _REQUIRED, _ALIASES)
