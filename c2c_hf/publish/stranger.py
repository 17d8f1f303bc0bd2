"""Reads a links-only dataset, trusting nothing in it.

`load_dataset` is not used: a card can make it open any path or address, and an image column makes it read local files.
"""

import re
from dataclasses import dataclass
from pathlib import Path
from typing import Any

from c2c_hf.core.files import read_json
from c2c_hf.core.messages import C2CError
from c2c_hf.core.network import is_hub_id
from c2c_hf.publish.dataset import FORMAT, LINKS, MANIFEST
from c2c_hf.publish.hub import download_dataset
from c2c_hf.publish.privacy import COLUMNS, link_row, public_link, public_settings
from c2c_hf.readers.tables import rows_of_arrow

MOST_LINKS = 5_000_000


@dataclass(frozen=True)
class SharedLinks:
    rows: list[dict[str, Any]]
    settings: dict[str, Any]  # Only those that are exported.
    searches: dict[str, list[dict[str, Any]]]  # For each class, how it was looked for.
    refused: int  # Rows with no label, or a link that is not http(s).


def read_links(source: str | Path, split: str = "train") -> SharedLinks:
    """`source` is a folder or a Hub id. `data/` is where the `datasets` library saves one that has been edited."""
    patterns = [f"{LINKS}/{split}-*.parquet", f"data/{split}-*.parquet"]
    folder = Path(source).expanduser()
    if not folder.is_dir():
        if folder.exists() or not is_hub_id(str(source)):
            raise C2CError(f"{source} is neither a folder nor a Hub id. Give an exported folder, or user/name.")
        folder = download_dataset(str(source), [MANIFEST, *patterns])
    paths = next(filter(None, (sorted(folder.glob(pattern)) for pattern in patterns)), None)
    if not paths:
        raise C2CError(f"{source} has no {patterns[0]}. Give a dataset that `c2c export` or `c2c push` wrote.")
    settings, searches = _manifest(folder, source)
    found: list[dict[str, Any]] = []
    for path in paths:
        found += _table(path, source, MOST_LINKS - len(found))
    rows = [row | {"url": url} for row in found if (url := public_link(row["url"])) and row["label"]]
    if not rows:
        raise C2CError(f"None of the {len(found):,} rows of {source} has both a label and an http(s) link.")
    return SharedLinks(rows, settings, searches, len(found) - len(rows))


def _table(path: Path, source: str | Path, room: int) -> list[dict[str, Any]]:
    import pyarrow as pa
    import pyarrow.parquet as pq

    wanted = [*COLUMNS, "year"]
    try:
        with pq.ParquetFile(path) as file:
            if file.metadata.num_rows > room:
                raise C2CError(f"{source} has more than {MOST_LINKS:,} links. Rebuild from a part of it.")
            table = file.read([name for name in wanted if name in file.schema_arrow.names])
        rows = rows_of_arrow(table, str(source), ["url", "label"])
    except (pa.ArrowException, OSError, ValueError) as error:
        raise C2CError(f"{path.name} in {source} is not a table of links ({error}). Export it again.") from error
    return [_typed(row) for row in rows]


def _typed(cells: dict[str, str]) -> dict[str, Any]:
    row = link_row({name: cell or None for name, cell in cells.items()})
    for name in ("step", "rank", "year"):
        row[name] = int(cells[name]) if re.fullmatch(r"[0-9]{1,9}", cells.get(name, "")) else None
    return row


def _manifest(folder: Path, source: str | Path) -> tuple[dict[str, Any], dict[str, list[dict[str, Any]]]]:
    if not (folder / MANIFEST).is_file():
        return {}, {}
    try:
        manifest = read_json(folder / MANIFEST)
        if manifest["format"] > FORMAT:
            raise C2CError(f"{source} was written by a newer c2c-hf. Upgrade c2c-hf to rebuild from it.")
        searches = {label: [_search(each) for each in listed] for label, listed in manifest["classes"].items()}
        return public_settings(manifest["settings"]), searches
    except (AttributeError, KeyError, TypeError, ValueError) as error:
        raise C2CError(f"{MANIFEST} in {source} is damaged ({error!r}). Export the dataset again.") from error


def _search(search: dict[str, Any]) -> dict[str, Any]:
    words = {name: [str(word) for word in search[name]] for name in ("suffixes", "queries")}
    dates = {name: search.get(name) and str(search[name]) for name in ("since", "until")}
    return {"step": int(search["step"]), **words, **dates}
