"""Lists of links that are too long to hold in memory: CSV, TSV, JSON lines and parquet, read in batches."""

import csv
import io
import json
import re
from collections import Counter
from collections.abc import Iterable, Iterator, Sequence
from contextlib import contextmanager
from dataclasses import dataclass
from itertools import chain
from pathlib import Path
from typing import Any

from c2c_hf.core.messages import C2CError
from c2c_hf.readers.tables import (
    DELIMITERS,
    Aliases,
    NoColumns,
    column_names,
    dataset_errors,
    decode_lines,
    find_header,
    is_text_type,
    not_text,
    refuse_documents,
)

_HEAD_BYTES = 1 << 18
_BLOCK_BYTES = 1 << 21  # Arrow reads 32 blocks ahead.
_BATCH_BYTES = 1 << 25
_LIST_FILE = re.compile(r"\.(parquet|(csv|tsv|txt|jsonl?|ndjson)(\.(gz|bz2|zst))?)$", re.IGNORECASE)
_JSON_FILE = re.compile(r"\.(jsonl?|ndjson)(\.\w+)?$", re.IGNORECASE)
_LINK = re.compile(r'\s*"?https?://\S', re.IGNORECASE)


@dataclass(frozen=True)
class LinkList:
    """One file, of which only the start has been read. Its batches are pyarrow tables."""

    path: Path
    columns: list[str]  # Under our names, in the file's order.

    def batches(self, wanted: Sequence[str], broken: Counter[Path]) -> Iterator[Any]:
        """The `wanted` columns as text, empty where the file has none. Rows that cannot be read count as `broken`."""
        import pyarrow as pa

        present = [name for name in wanted if name in self.columns]
        with _explained(self.path):
            for batch in self._read([self.columns.index(name) for name in present], broken):
                cells = dict(zip(present, batch.columns, strict=True))
                blank = pa.repeat("", batch.num_rows)
                yield pa.table({name: cells.get(name, blank).cast(pa.string()).fill_null("") for name in wanted})

    def _read(self, positions: list[int], broken: Counter[Path]) -> Iterator[Any]:
        raise NotImplementedError


@dataclass(frozen=True)
class _Parquet(LinkList):
    names: list[str]

    def _read(self, positions: list[int], broken: Counter[Path]) -> Iterator[Any]:
        import pyarrow.parquet as pq

        with pq.ParquetFile(self.path, buffer_size=_BLOCK_BYTES, pre_buffer=False) as file:
            yield from file.iter_batches(16_384, columns=[self.names[position] for position in positions])


@dataclass(frozen=True)
class _JsonLines(LinkList):
    fields: list[tuple[str, str]]  # Each key and its pyarrow type.

    def _read(self, positions: list[int], broken: Counter[Path]) -> Iterator[Any]:
        import pyarrow as pa
        import pyarrow.json

        schema = pa.schema([self.fields[position] for position in positions])
        parsing = pyarrow.json.ParseOptions(explicit_schema=schema, unexpected_field_behavior="ignore")
        yield from pyarrow.json.open_json(self.path, pyarrow.json.ReadOptions(block_size=_BLOCK_BYTES), parsing)


@dataclass(frozen=True)
class _Delimited(LinkList):
    delimiter: str
    skip: int  # Lines above the first row.
    encoding: str

    def _read(self, positions: list[int], broken: Counter[Path]) -> Iterator[Any]:
        import pyarrow as pa
        import pyarrow.csv

        names = [str(position) for position in range(len(self.columns))]
        chosen = [names[position] for position in positions]
        mended: list[dict[str, str]] = []

        def mend(row: Any) -> str:
            """Arrow refuses a row that is short, ends in empty cells, or has a space before a quoted cell."""
            try:
                cells = next(csv.reader(io.StringIO(row.text), delimiter=self.delimiter, skipinitialspace=True), [])
            except csv.Error:
                cells = None
            if cells is None or any(cell.strip() for cell in cells[len(names) :]):
                broken[self.path] += 1
            elif len(cells) > 1:
                mended.append(dict(zip(names, cells, strict=False)))
            else:
                broken[self.path] += bool(row.text.strip()) and not row.text.startswith("```")
            return "skip"

        # Conceptual Captions and lists like it quote nothing, and their captions can start with a quote.
        quoted = self.delimiter != "\t"
        schema = pa.schema(dict.fromkeys(chosen, pa.string()))
        reader = pyarrow.csv.open_csv(
            self.path,
            pyarrow.csv.ReadOptions(
                column_names=names,
                skip_rows=self.skip,
                encoding=self.encoding.removesuffix("-sig"),  # Arrow skips the byte order mark itself.
                block_size=_BLOCK_BYTES,
                use_threads=False,
            ),
            pyarrow.csv.ParseOptions(
                delimiter=self.delimiter,
                quote_char='"' if quoted else False,
                newlines_in_values=quoted,
                invalid_row_handler=mend,
            ),
            pyarrow.csv.ConvertOptions(include_columns=chosen, column_types=schema),
        )
        for batch in chain(reader, [schema.empty_table()]):
            for part in (batch, pa.Table.from_pylist(mended, schema)):
                yield self._without_run_on_rows(part, broken) if quoted else _unquoted(part)
            mended.clear()

    def _without_run_on_rows(self, batch: Any, broken: Counter[Path]) -> Any:
        """After a quote that is never closed, one cell swallows the next rows, and would get their captions."""
        import pyarrow.compute as pc

        gap = re.escape(self.delimiter)
        for name in batch.column_names:
            if pc.any(pc.match_substring(batch[name], "\n")).as_py():
                runs_on = pc.match_substring_regex(
                    batch[name], rf"\nhttps?://\S*{gap}|{gap}https?://\S*({gap}.*)?\r?\n"
                )
                broken[self.path] += pc.sum(pc.count_substring(batch[name].filter(runs_on), "://")).as_py() or 0
                batch = batch.filter(pc.invert(runs_on.fill_null(False)))
        return batch


def open_list(path: Path, choices: Sequence[Sequence[str]], aliases: Aliases) -> LinkList:
    """Raises NoColumns unless the file has all the columns of one of `choices`.

    A file with no header is taken as `url` and `caption` if it has two columns, of which just one holds links.
    """
    import pyarrow as pa
    import pyarrow.parquet as pq

    refuse_documents(path)
    with _explained(path):
        found: LinkList | None
        if path.suffix.lower() == ".parquet":
            names = [field.name for field in pq.read_schema(path) if is_text_type(field.type)]
            found = _Parquet(path, column_names(names, aliases), names)
            lines = [", ".join(names)]
        else:
            with pa.input_stream(path) as file:  # It decompresses by the file's ending.
                head = file.read(_HEAD_BYTES)
            lines = decode_lines(head, path, whole=len(head) < _HEAD_BYTES)
            if _JSON_FILE.search(path.name):
                found = _json_lines(path, lines, aliases)
            else:
                found = _delimited(path, lines, json.detect_encoding(head), choices, aliases)
    if found is None or not any(set(required) <= set(found.columns) for required in choices):
        raise NoColumns(path, choices, lines)
    if twice := [name for name in aliases if found.columns.count(name) > 1]:
        raise C2CError(f"{path} has two columns that both mean {twice[0]}; rename or remove one.")
    return found


def in_large_batches(batches: Iterable[Any]) -> Iterator[Any]:
    """Joins the batches of small files, since each batch has a fixed cost for each query."""
    import pyarrow as pa

    waiting, size = [], 0
    for batch in batches:
        waiting.append(batch)
        size += batch.nbytes
        if size >= _BATCH_BYTES:
            yield pa.concat_tables(waiting).combine_chunks()
            waiting, size = [], 0
    if waiting:
        yield pa.concat_tables(waiting).combine_chunks()


class Shards:
    """The table files of the train split of a folder or a Hub dataset. Each is downloaded when it is reached."""

    def __init__(self, source: str) -> None:
        import datasets

        self._source = source
        self._on_hub = not Path(source).is_absolute()
        with dataset_errors(source):  # The library refuses a card on the Hub that names files outside its dataset.
            files = datasets.load_dataset_builder(source).config.data_files or {}
        self._names = [name for name in files.get("train", ()) if _LIST_FILE.search(name)]

    def __iter__(self) -> Iterator[Path]:
        from huggingface_hub import HfApi

        for name in self._names:
            if self._on_hub:
                revision, _, inside = name.partition("@")[2].partition("/")
                with dataset_errors(self._source):
                    name = HfApi().hf_hub_download(self._source, inside, repo_type="dataset", revision=revision)
            if Path(name).is_absolute():
                yield Path(name)


def _delimited(
    path: Path, lines: list[str], encoding: str, choices: Sequence[Sequence[str]], aliases: Aliases
) -> LinkList | None:
    for required in choices:
        if header := find_header(lines, required, aliases):
            return _Delimited(path, header.columns, header.delimiter, header.line + 1, encoding)
    for delimiter in sorted(DELIMITERS, key=lambda each: each != "\t"):
        quoting: Any = csv.QUOTE_NONE if delimiter == "\t" else csv.QUOTE_MINIMAL
        rows = [
            next(csv.reader([line[:1000]], delimiter=delimiter, quoting=quoting, skipinitialspace=True), [])
            for line in lines[:100]
        ]
        # Lines of one cell above the rows are a title. One of two cells and no link is a header of other columns.
        skip = next((number for number, row in enumerate(rows) if sum(map(bool, row)) > 1), 0)
        rows = [row for row in rows[skip:] if any(row)]
        pairs = [row for row in rows if len(row) > 1 and not any(row[2:])]
        links = [2 * sum(bool(_LINK.match(pair[side])) for pair in pairs) > len(rows) for side in (0, 1)]
        if links[0] != links[1] and any(map(_LINK.match, rows[0])):
            columns = ["url" if is_link else "caption" for is_link in links] + [""] * (len(pairs[0]) - 2)
            return _Delimited(path, columns, delimiter, skip, encoding)
    return None


def _unquoted(batch: Any) -> Any:
    """R and spreadsheets do quote the cells of a TSV."""
    import pyarrow as pa
    import pyarrow.compute as pc

    return pa.table([pc.ascii_trim(column, ' "') for column in batch.columns], batch.column_names)


def _json_lines(path: Path, lines: list[str], aliases: Aliases) -> LinkList | None:
    """Each key's type is that of its first value that is not null."""
    types = {str: "string", bool: "bool", int: "double", float: "double"}
    fields: dict[str, str] = {}
    try:
        for line in filter(str.strip, lines):
            for key, value in json.loads(line).items():
                if type(value) in types:
                    fields.setdefault(key, types[type(value)])
    except (AttributeError, ValueError):
        return None
    return _JsonLines(path, column_names(list(fields), aliases), list(fields.items()))


@contextmanager
def _explained(path: Path) -> Iterator[None]:
    import pyarrow as pa

    try:
        yield
    except (OSError, UnicodeError, pa.ArrowException) as error:
        cause = str(error).partition("\n")[0]
        if isinstance(error, UnicodeError) or "UTF8" in cause:
            raise not_text(path) from None
        if "straddling" in cause or "out of sync" in cause:
            cause = "a row is over 2 MB long, or a double quote is never closed"
        raise C2CError(f"Cannot read {path} ({cause}); check the file.") from None
