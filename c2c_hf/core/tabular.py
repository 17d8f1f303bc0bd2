"""A record's fields as a table's columns, and tables for spreadsheets."""

import codecs
import csv
import re
from collections.abc import Iterable, Iterator, Mapping, Sequence
from itertools import islice
from typing import Any, BinaryIO, get_args, get_type_hints

_ROWS_AT_ONCE = 50_000
# Where a spreadsheet would start a formula: in a cell, or after a semicolon, at which it splits cells in some locales.
_FORMULA = re.compile(r"(?:^|(?<=;))(?=\s*[-+=@\uff0b\uff0d\uff1d\uff20])")


def column_types(record: type) -> dict[str, type]:
    """The plain type of each field: `int | None` gives int, and a Literal gives str."""
    first = {name: (get_args(hint) or [hint])[0] for name, hint in get_type_hints(record).items()}
    return {name: kind if isinstance(kind, type) else str for name, kind in first.items()}


def arrow_schema(record: type) -> Any:
    import pyarrow as pa

    kinds = {bool: pa.bool_(), int: pa.int64(), float: pa.float64(), str: pa.string()}
    return pa.schema([(name, kinds[kind]) for name, kind in column_types(record).items()])


def arrow_batches(rows: Iterable[Mapping[str, object]], schema: Any) -> Iterator[Any]:
    """Arrow columns take a fifth of the memory that dicts do, so only one batch of rows is held as dicts."""
    import pyarrow as pa

    rows = iter(rows)
    while batch := list(islice(rows, _ROWS_AT_ONCE)):
        yield pa.RecordBatch.from_pylist(batch, schema)


def write_spreadsheet(file: BinaryIO, header: Sequence[str], rows: Iterable[Sequence[str | float | None]]) -> None:
    """CSV in which text stays text. Without the byte order mark, Excel would not read it as UTF-8."""
    writer = csv.writer(codecs.getwriter("utf-8-sig")(file, "backslashreplace"))
    writer.writerow(header)
    writer.writerows([_FORMULA.sub("'", cell) if isinstance(cell, str) else cell for cell in row] for row in rows)
