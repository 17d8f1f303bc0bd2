"""Tables, YAML and dates, read as people save and type them."""

import calendar
import codecs
import csv
import io
import json
import re
from collections.abc import Iterable, Iterator, Mapping, Sequence
from contextlib import contextmanager, suppress
from dataclasses import dataclass
from datetime import date, datetime
from itertools import islice
from pathlib import Path
from typing import TYPE_CHECKING, Any

from c2c_hf.core.classlist import class_key
from c2c_hf.core.messages import C2CError
from c2c_hf.core.network import stop_telemetry

if TYPE_CHECKING:
    import datasets

DELIMITERS = ",;\t|"
MAX_YAML_BYTES = 4_000_000
_MAX_YAML_DEPTH = 30
_MAX_YAML_REPEATED = 2_000_000  # Values and characters that a document's aliases may stand for.
_NOT_TEXT = (".xlsx", ".xls", ".ods", ".numbers", ".docx", ".rtf")
_HEADER_WITHIN = 30  # Lines; spreadsheets often carry a title and notes above the header.
_YEAR_FIRST = re.compile(r"(\d{4})(?:([-/.])(\d\d?)(?:\2(\d\d?)(?:[T ]\d\d?:\d\d.*)?)?|(\d\d)(\d\d))?")

Row = dict[str, str]
Aliases = Mapping[str, Sequence[str]]  # A column's name -> other headers that mean it, best first.


@dataclass(frozen=True)
class Header:
    line: int  # From 0.
    delimiter: str
    columns: list[str]


def read_table(path: Path | str, required: Sequence[str], aliases: Aliases | None = None) -> list[Row]:
    """Rows of a CSV, TSV or parquet file, with columns in lower case and every cell as trimmed text."""
    path = Path(path)
    if path.suffix.lower() == ".parquet":
        return rows_of_arrow(read_parquet(path), str(path), required, aliases)
    lines = read_lines(path)
    header = find_header(lines, required, aliases)
    if header is None:
        raise NoColumns(path, [required], lines)
    return rows_below(header, lines, path)


def read_lines(path: Path, max_bytes: int | None = None) -> list[str]:
    """A text file's lines, each with its newline."""
    refuse_documents(path)
    try:
        if max_bytes is not None and path.stat().st_size > max_bytes:
            raise C2CError(f"{path} is over the limit of {max_bytes / 1e6:g} MB for this kind of file; split it.")
        return decode_lines(path.read_bytes(), path)
    except OSError as error:
        raise C2CError(f"Cannot read {path}: {error.strerror}. Check the path.") from None


def refuse_documents(path: Path) -> None:
    if path.suffix.lower() in _NOT_TEXT:
        raise C2CError(f'{path} is not plain text; save it as "CSV UTF-8" or as UTF-8 text.')


def decode_lines(data: bytes, path: Path, *, whole: bool = True) -> list[str]:
    """If `data` is not the `whole` file, its last line is cut short and is left out."""
    try:
        text = codecs.getincrementaldecoder(json.detect_encoding(data))().decode(data, final=whole)
    except UnicodeDecodeError:
        raise not_text(path) from None
    lines = io.StringIO(text, newline=None).readlines()[: None if whole else -1]
    return ["\n" if line.startswith("```") else line for line in lines]  # Lists get pasted from chats, fence and all.


def not_text(path: Path) -> C2CError:
    return C2CError(f'{path} is not UTF-8 or UTF-16 text; save it as "CSV UTF-8" or as UTF-8 text.')


def find_header(lines: Sequence[str], required: Sequence[str], aliases: Aliases | None = None) -> Header | None:
    """The first line that names every required column; the header also tells which delimiter the file uses."""
    for number, line in enumerate(lines[:_HEADER_WITHIN]):
        for delimiter in DELIMITERS:
            cells = next(csv.reader([line[:10_000]], delimiter=delimiter, skipinitialspace=True), [])
            columns = column_names(cells, aliases)
            if set(required) <= set(columns):
                return Header(number, delimiter, columns)
    return None


def rows_below(header: Header, lines: Sequence[str], path: Path) -> list[Row]:
    named = [column for column in header.columns if column]
    if len(set(named)) < len(named):
        raise C2CError(f"{path}, line {header.line + 1}: two columns have the same name; rename or remove one.")
    rows = []
    for number, cells in split_lines(lines, header.delimiter, path, header.line + 1):
        if any(cells[len(header.columns) :]):
            raise C2CError(
                f"{path}, line {number}: more cells than the header has; "
                f"put a value that contains {header.delimiter!r} in double quotes."
            )
        cells += [""] * (len(header.columns) - len(cells))
        # Files that were joined end to end repeat their header.
        if lines[number - 1].strip("\ufeff\n") != lines[header.line].strip("\n"):
            rows.append({column: cell for column, cell in zip(header.columns, cells, strict=False) if column})
    return rows


def split_lines(lines: Sequence[str], delimiter: str, path: Path, start: int = 0) -> Iterator[tuple[int, list[str]]]:
    """The line number and trimmed cells of each row that is not blank."""
    trimmed = (line.rstrip(" \n") + "\n" for line in islice(lines, start, None))
    reader = csv.reader(trimmed, delimiter=delimiter, skipinitialspace=True, strict=True)
    number = start + 1
    try:
        for cells in reader:
            if any(cell.strip() for cell in cells):
                yield number, [cell.strip() for cell in cells]
            number = start + reader.line_num + 1
    except csv.Error as error:
        raise C2CError(f"{path}, line {number}: not valid CSV ({error}); check its double quotes.") from None


def rows_of_arrow(table: Any, source: str, required: Sequence[str], aliases: Aliases | None = None) -> list[Row]:
    """A pyarrow table as `read_table` gives it. Columns of lists, records or bytes are left out."""
    import pyarrow as pa

    features = described_features(table)
    columns = {}
    for field, name, values in zip(table.schema, column_names(table.column_names, aliases), table.columns, strict=True):
        if not is_text_type(field.type):
            continue
        cells = [(cell or "").strip() for cell in values.cast(pa.large_string()).to_pylist()]
        feature = features.get(field.name)
        if isinstance(feature, dict) and "names" in feature:  # A ClassLabel holds numbers, and its names apart.
            names = {str(number): text for number, text in enumerate(feature["names"])}
            cells = [names.get(cell, "") for cell in cells]
        columns[name] = cells
    if not set(required) <= set(columns):
        raise NoColumns(source, [required], [", ".join(table.column_names)])
    return [dict(zip(columns, cells, strict=True)) for cells in zip(*columns.values(), strict=True)]


def is_text_type(kind: Any) -> bool:
    """Whether a pyarrow type's values can be given as text."""
    import pyarrow as pa

    return not pa.types.is_nested(kind) and kind not in (pa.binary(), pa.large_binary())


def described_features(table: Any) -> dict[str, Any]:
    """What the `datasets` library noted about a pyarrow table's columns, such as a ClassLabel's names."""
    return json.loads((table.schema.metadata or {}).get(b"huggingface", "{}")).get("info", {}).get("features", {})


def read_parquet(path: Path) -> Any:
    """A pyarrow table."""
    import pyarrow as pa
    import pyarrow.parquet as pq

    try:
        with pq.ParquetFile(path) as file:
            return file.read()
    except (OSError, pa.ArrowException) as error:
        raise C2CError(f"Cannot read {path} as parquet ({str(error).splitlines()[0]}); check the file.") from None


def load_splits(source: str) -> "datasets.DatasetDict":
    """`load_dataset` of a folder or Hub id."""
    import datasets

    with dataset_errors(source):
        return datasets.load_dataset(source)


@contextmanager
def dataset_errors(source: str) -> Iterator[None]:
    """Put round each call that loads a dataset. It turns telemetry off, and explains a failure."""
    import datasets
    from huggingface_hub.errors import HTTPError

    stop_telemetry()
    datasets.config.HF_UPDATE_DOWNLOAD_COUNTS = False  # Otherwise each load is reported to a counter.
    try:
        yield
    except (datasets.exceptions.DatasetsError, HTTPError, OSError, ValueError, RuntimeError) as error:
        cause = str(error).partition("\n")[0]
        raise C2CError(f"Cannot load the dataset {source} ({cause}); check its name and the network.") from error


def read_yaml(path: Path | str, *, as_text: bool = False) -> Any:
    return parse_yaml("".join(read_lines(Path(path), MAX_YAML_BYTES)), path, as_text=as_text)


def parse_yaml(text: str, source: Path | str, *, as_text: bool = False) -> Any:
    """One YAML document. With `as_text` every value stays as typed, so `no` and `007` can be names."""
    import yaml

    name = "BaseLoader" if as_text else "SafeLoader"
    loader = getattr(yaml, "C" + name if yaml.__with_libyaml__ else name)
    try:
        _check_yaml(yaml.parse(text, loader), source)
        return yaml.load(text, loader)
    except yaml.MarkedYAMLError as error:
        line = error.problem_mark.line + 1 if error.problem_mark else 1
        raise C2CError(
            f"{source}, line {line}: not valid YAML ({error.problem}); indent with spaces and quote unusual values."
        ) from None
    except (yaml.YAMLError, ValueError) as error:
        raise C2CError(f"{source} is not valid YAML ({str(error).splitlines()[0]}); correct it.") from None


def parse_date(value: date | int | str, end: bool = False) -> date:
    """A year, month or day. A year or month gives its first day, or with `end` its last."""
    if isinstance(value, date):
        return value.date() if isinstance(value, datetime) else value
    text = str(value).strip().removesuffix(".0")  # pandas writes a column of years with a gap as 2019.0.
    if match := _YEAR_FIRST.fullmatch(text):
        year, month, day = int(match[1]), match[3] or match[5], match[4] or match[6]
        with suppress(ValueError):
            number = int(month or (12 if end else 1))
            return date(year, number, int(day or (calendar.monthrange(year, number)[1] if end else 1)))
    for form in ("%d %b %Y", "%d %B %Y", "%b %d %Y", "%B %d %Y"):  # With the month in words, the order is plain.
        with suppress(ValueError):
            return datetime.strptime(re.sub(r"[-,. ]+", " ", text), form).date()
    raise C2CError(f"{text[:40]!r} is not a date that can be read only one way; write 2019, 2019-03 or 2019-03-31.")


def lies_within(period: date | int | str, since: date | None, until: date | None) -> bool:
    """Whether the whole of a year, month or day lies in a range, both of whose ends are inclusive."""
    return (since or date.min) <= parse_date(period) and parse_date(period, end=True) <= (until or date.max)


@dataclass
class _YamlNode:
    """A value, measured as if its aliases were written out."""

    anchor: str | None
    keys: set[str] | None = None  # Of a mapping.
    children: int = 0
    size: int = 1  # Values and characters.
    depth: int = 0


def _check_yaml(events: Any, source: Path | str) -> None:
    """Refuse what PyYAML would not.

    It keeps the last of two equal keys in silence, its C loader overflows the stack on deep nesting, and a few lines
    of nested aliases can stand for gigabytes.
    """
    import yaml

    parents = [_YamlNode(None)]
    anchored: dict[str | None, _YamlNode] = {}
    repeated = 0
    for event in events:
        if isinstance(event, yaml.CollectionStartEvent):
            parents.append(_YamlNode(event.anchor, set() if isinstance(event, yaml.MappingStartEvent) else None))
            node = None
        elif isinstance(event, yaml.CollectionEndEvent):
            node = parents.pop()
        elif isinstance(event, yaml.AliasEvent):
            node = anchored.get(event.anchor, _YamlNode(None))  # The loader reports one that is not defined.
            repeated += node.size
            if repeated > _MAX_YAML_REPEATED or any(parent.anchor == event.anchor for parent in parents):
                raise C2CError(f"{source} repeats too much through aliases (*{event.anchor}); write the values out.")
        elif isinstance(event, yaml.ScalarEvent):
            node = _YamlNode(event.anchor, size=1 + len(event.value))
            if (keys := parents[-1].keys) is not None and parents[-1].children % 2 == 0:
                if event.value in keys:
                    line = event.start_mark.line + 1 if event.start_mark else 1
                    raise C2CError(f"{source}, line {line}: the key {event.value!r} appears twice; keep one.")
                keys.add(event.value)
        else:
            continue
        parent = parents[-1]
        if node:
            if node.anchor:
                anchored[node.anchor] = node
            parent.children += 1
            parent.size += node.size
            parent.depth = max(parent.depth, node.depth + 1)
        if len(parents) - 2 + max(parent.depth, 1) > _MAX_YAML_DEPTH:
            raise C2CError(f"{source} is nested more than {_MAX_YAML_DEPTH} levels deep; flatten it.")


def column_names(cells: Sequence[str], aliases: Aliases | None) -> list[str]:
    """A header's cells in lower case, and under our own name where they have an alias of it."""
    columns = [class_key(cell).replace(" ", "_") for cell in cells]
    for name, others in (aliases or {}).items():
        best = next((header for header in (name, *others) if header in columns), None)
        columns = [name if column == best else column for column in columns]
    return columns


class NoColumns(C2CError):
    def __init__(self, source: Path | str, choices: Sequence[Sequence[str]], lines: Iterable[str]) -> None:
        found = next(filter(None, map(str.strip, lines)), "")
        # A line of data may hold a link with a password, so only what looks like a header is quoted.
        seen = f" (found {found[:80]!r})" if found and "://" not in found else ""
        columns = ", or ".join(" and ".join(required) for required in choices)
        super().__init__(f"{source} needs a header row that names the columns {columns}{seen}.")
