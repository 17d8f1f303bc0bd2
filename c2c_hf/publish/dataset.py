"""Writes a links-only dataset: parquet files of links, the settings to rebuild with, and a card."""

import hashlib
import random
from collections.abc import Iterable, Iterator, Mapping, Sequence
from dataclasses import dataclass
from pathlib import Path

from c2c_hf.core.files import json_bytes
from c2c_hf.core.messages import C2CError, counted, listed
from c2c_hf.core.tabular import arrow_batches, arrow_schema
from c2c_hf.publish.cards import dataset_card
from c2c_hf.publish.files import Files, write_files
from c2c_hf.publish.leaks import names_private_host
from c2c_hf.publish.privacy import LinkCounts, SharedLink, public_links, public_settings
from c2c_hf.report.records import Record, Row, SearchRecord

FORMAT = 1
MANIFEST = "c2c-dataset.json"
LINKS = "links"
SAMPLE = 280  # Pictures to look over before a push. The paper's authors looked over "a few hundred".


@dataclass(frozen=True)
class Exported:
    """What an export wrote.

    Attributes:
        folder: The dataset's folder.
        links: How many links it holds.
        left_out: How many kept pictures have no link in it, by reason.
        blanked: How many page and thumbnail links were taken out of their rows, by reason.
        warnings: The same in words.
    """

    folder: Path
    links: int
    left_out: dict[str, int]
    blanked: dict[str, int]
    warnings: list[str]

    @property
    def summary(self) -> str:
        """What was written, in words."""
        return f"Wrote {self.links:,} links to {self.folder}"


class LinkTable:
    """The publishable links of some rows as a parquet file, made in one pass over the rows."""

    def __init__(self, rows: Iterable[Row], *, pushed: bool = False) -> None:
        self.counts = LinkCounts()
        self.private_hosts = 0
        self.sample: list[SharedLink] = []  # Drawn anew each time, so that a second dry run shows other pictures.
        self.name, self.data = parquet_file("train", self._noted(public_links(rows, self.counts, pushed=pushed)))

    def _noted(self, links: Iterable[SharedLink]) -> Iterator[SharedLink]:
        for seen, link in enumerate(links, 1):
            self.private_hosts += names_private_host(link["url"])
            if seen <= SAMPLE:
                self.sample.append(link)
            elif (place := random.randrange(seen)) < SAMPLE:  # Reservoir sampling.
                self.sample[place] = link
            yield link


def export(record: Record, rows: Iterable[Row], folder: Path) -> Exported:
    """Write the links of the kept pictures to `folder`, which is new or holds an earlier export."""
    table = LinkTable(rows)
    counts = table.counts
    if not counts.links:
        raise C2CError(
            f"There are no links to export{_describe(counts.left_out)}. Learn with a web engine to get some."
        )
    check_destination(folder)
    write_dataset(dataset_files(record, table), folder)
    warnings = link_warnings(counts, table.private_hosts)
    if unlinked := [name for name in record["classes"] if name not in counts.published]:
        warnings.append(f"There is no link for {listed(unlinked, 20)}, so a rebuild will lack those classes.")
    return Exported(folder, counts.links, counts.left_out, counts.blanked, warnings)


def dataset_files(record: Record, table: LinkTable, repo: str | None = None, *, space: bool = True) -> Files:
    searches = {name: counts["searches"] for name, counts in record["classes"].items()}
    own = {name: counts["own"] for name, counts in record["classes"].items() if counts["own"]}
    return {
        MANIFEST: manifest_file(record["settings"], searches, own),
        table.name: table.data,
        "README.md": dataset_card(record, table.counts, table.name, repo, space=space).encode(),
    }


def manifest_file(
    settings: Mapping[str, object], searches: Mapping[str, Sequence[SearchRecord]], own: Mapping[str, int] | None = None
) -> bytes:
    """`own` counts the own pictures of each class that has any, so that a rebuild can say what it lacks."""
    return json_bytes({"format": FORMAT, "settings": public_settings(settings), "classes": searches, "own": own or {}})


def parquet_file(stem: str, rows: Iterable[Mapping[str, object]], record: type = SharedLink) -> tuple[str, bytes]:
    """The name holds a hash of the content, since `load_dataset` caches by the card and never looks at the files."""
    import pyarrow as pa
    import pyarrow.parquet as pq

    sink, schema = pa.BufferOutputStream(), arrow_schema(record)
    with pq.ParquetWriter(sink, schema) as writer:
        for batch in arrow_batches(rows, schema):
            writer.write_batch(batch)
    data = sink.getvalue().to_pybytes()
    return f"{LINKS}/{stem}-{hashlib.sha256(data).hexdigest()[:12]}.parquet", data


def check_destination(folder: Path, allowed: Sequence[Path] = ()) -> None:
    if folder.is_file():
        raise C2CError(f"{folder} is a file. Name a new or empty folder for the dataset.")
    others = {path.resolve() for path in folder.glob("[!.]*")} - {path.resolve() for path in allowed}
    if others and not (folder / MANIFEST).exists():
        raise C2CError(f"{folder} holds files that are not an exported dataset. Name a new or empty folder.")


def write_dataset(files: Files, folder: Path) -> None:
    """The card comes last in `files`, so a killed export leaves it pointing at links that exist."""
    write_files(files, folder)
    for path in folder.glob(f"{LINKS}/*.parquet"):
        if f"{LINKS}/{path.name}" not in files:
            path.unlink()


def link_warnings(links: LinkCounts, private_hosts: int = 0) -> list[str]:
    warnings = []
    if links.left_out:
        count = sum(links.left_out.values())
        have = f"{counted(count, 'picture')} {'has' if count == 1 else 'have'}"
        warnings.append(f"{have} no link to publish{_describe(links.left_out)}.")
    if links.blanked:
        count = sum(links.blanked.values())
        warnings.append(f"Page and thumbnail links that are not published: {count:,}{_describe(links.blanked)}.")
    if private_hosts:
        warnings.append(
            f"Links to private addresses: {private_hosts:,}. They are in this folder, but are never pushed."
        )
    return warnings


def _describe(left_out: Mapping[str, int]) -> str:
    counts = ", ".join(f"{reason}: {number:,}" for reason, number in left_out.items())
    return f" (left out, {counts})" if counts else ""
