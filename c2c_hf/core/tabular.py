"""A record's fields as a table's columns."""

from collections.abc import Iterable, Iterator, Mapping
from itertools import islice
from typing import Any, get_args, get_type_hints

_ROWS_AT_ONCE = 50_000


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
