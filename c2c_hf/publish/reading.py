"""Reads a links-only dataset, trusting nothing in it.

`load_dataset` is not used: a card can make it open any path or address, and an image column makes it read local files.
"""

import re
from collections import Counter
from collections.abc import Iterator
from contextlib import contextmanager
from dataclasses import dataclass, field
from pathlib import Path
from typing import Any

from c2c_hf.core.files import read_json
from c2c_hf.core.messages import C2CError
from c2c_hf.core.network import is_hub_id
from c2c_hf.publish.dataset import FORMAT, LINKS, MANIFEST
from c2c_hf.publish.hub import download_dataset
from c2c_hf.publish.privacy import SharedLink, link_row, public_link, public_settings
from c2c_hf.readers.tables import rows_of_arrow
from c2c_hf.report.records import SearchRecord

MOST_LINKS = 5_000_000
_LINKS_AT_ONCE = 50_000


@dataclass
class SharedLinks:
    """A links-only dataset. Its links stay on disk, and are read a batch at a time."""

    source: str
    paths: list[Path]
    settings: dict[str, Any]  # Only those that are exported.
    searches: dict[str, list[SearchRecord]]  # For each class, how it was looked for.
    own: dict[str, int]  # For each class that had any, how many own pictures its maker had.
    label_steps: list[tuple[str, int]] = field(default_factory=list)  # Each pair once, in the order of the rows.
    refused: int = 0  # Rows with no label, or a link that is not http(s).

    def batches(self) -> Iterator[list[SharedLink]]:
        for cells in self._cells():
            links = (link | {"url": url} for link in map(_typed, cells) if (url := public_link(link["url"])))
            yield [link for link in links if link["label"]]

    def count_rows(self) -> int:
        import pyarrow.parquet as pq

        count = 0
        for path in self.paths:
            with self._reading(path):
                count += pq.read_metadata(path).num_rows
        return count

    def _cells(self) -> Iterator[list[dict[str, str]]]:
        import pyarrow as pa
        import pyarrow.parquet as pq

        for path in self.paths:
            with self._reading(path), pq.ParquetFile(path) as file:
                columns = [name for name in SharedLink.__annotations__ if name in file.schema_arrow.names]
                for batch in file.iter_batches(_LINKS_AT_ONCE, columns=columns):
                    table = pa.Table.from_batches([batch]).replace_schema_metadata(file.schema_arrow.metadata)
                    yield rows_of_arrow(table, self.source, ["url", "label"])

    @contextmanager
    def _reading(self, path: Path) -> Iterator[None]:
        import pyarrow as pa

        try:
            yield
        except (pa.ArrowException, OSError, ValueError) as error:
            raise C2CError(
                f"{path.name} in {self.source} is not a table of links ({error}). Export it again."
            ) from error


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
    shared = SharedLinks(str(source), paths, *_manifest(folder, source))
    if (rows := shared.count_rows()) > MOST_LINKS:
        raise C2CError(f"{source} has more than {MOST_LINKS:,} links. Rebuild from a part of it.")
    counts = Counter((link["label"], link["step"] or 1) for links in shared.batches() for link in links)
    if not counts:
        raise C2CError(f"None of the {rows:,} rows of {source} has both a label and an http(s) link.")
    shared.label_steps, shared.refused = list(counts), rows - counts.total()
    return shared


def _typed(cells: dict[str, str]) -> SharedLink:
    link = link_row({name: cell or None for name, cell in cells.items()})
    for name in ("step", "rank"):
        link[name] = int(cells[name]) if re.fullmatch(r"[0-9]{1,9}", cells.get(name, "")) else None
    return link


def _manifest(folder: Path, source: str | Path) -> tuple[dict[str, Any], dict[str, list[SearchRecord]], dict[str, int]]:
    if not (folder / MANIFEST).is_file():
        return {}, {}, {}
    try:
        manifest = read_json(folder / MANIFEST)
        if manifest["format"] > FORMAT:
            raise C2CError(f"{source} was written by a newer c2c-hf. Upgrade c2c-hf to rebuild from it.")
        searches = {label: [_search(each) for each in listed] for label, listed in manifest["classes"].items()}
        own = {label: int(count) for label, count in manifest.get("own", {}).items()}
        return public_settings(manifest["settings"]), searches, own
    except (AttributeError, KeyError, OverflowError, TypeError, ValueError) as error:
        raise C2CError(f"{MANIFEST} in {source} is damaged ({error!r}). Export the dataset again.") from error


def _search(search: dict[str, Any]) -> SearchRecord:
    suffixes, queries = ([str(word) for word in search[name]] for name in ("suffixes", "queries"))
    since, until = (str(search[name]) if search.get(name) else None for name in ("since", "until"))
    record = SearchRecord(step=int(search["step"]), suffixes=suffixes, queries=queries, since=since, until=until)
    if search.get("kind"):
        record["kind"] = str(search["kind"])
    if search.get("ended") == "replaced":
        record["ended"] = "replaced"
    return record
