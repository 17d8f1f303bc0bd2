"""Writes a links-only dataset: parquet files of links, the settings to rebuild with, and a card."""

import hashlib
from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from pathlib import Path

from c2c_hf.core.files import json_bytes
from c2c_hf.core.messages import C2CError, counted
from c2c_hf.publish.cards import dataset_card
from c2c_hf.publish.files import Files, write_files
from c2c_hf.publish.leaks import names_private_host
from c2c_hf.publish.privacy import COLUMNS, Links, Record, Row, public_links, public_settings
from c2c_hf.readers.tables import parquet_bytes

FORMAT = 1
MANIFEST = "c2c-dataset.json"
LINKS = "links"


@dataclass(frozen=True)
class Exported:
    folder: Path
    links: int
    left_out: dict[str, int]
    blanked: dict[str, int]
    warnings: list[str]


def export(record: Record, rows: Sequence[Row], folder: Path) -> Exported:
    """Write the links of the kept pictures to `folder`, which is new or holds an earlier export."""
    links = public_links(rows)
    if not links.rows:
        raise C2CError(f"There are no links to export{_describe(links.left_out)}. Learn with a web engine to get some.")
    check_destination(folder)
    write_dataset(dataset_files(record, rows), folder)
    return Exported(folder, len(links.rows), links.left_out, links.blanked, link_warnings(links))


def dataset_files(record: Record, rows: Sequence[Row], repo: str | None = None, *, space: bool = True) -> Files:
    name, data = parquet_file("train", public_links(rows, pushed=bool(repo)).rows, COLUMNS)
    searches = {label: facts.get("searches", []) for label, facts in record["classes"].items()}
    return {
        MANIFEST: manifest_file(record["settings"], searches),
        name: data,
        "README.md": dataset_card(record, rows, name, repo, space=space).encode(),
    }


def manifest_file(settings: Mapping[str, object], searches: Mapping[str, Sequence[Row]]) -> bytes:
    """`searches` says how each class was looked for: step, suffixes, queries and date range."""
    return json_bytes({"format": FORMAT, "settings": public_settings(settings), "classes": searches})


def parquet_file(stem: str, rows: Sequence[Row], columns: Mapping[str, str]) -> tuple[str, bytes]:
    """The name holds a hash of the content, since `load_dataset` caches by the card and never looks at the files."""
    data = parquet_bytes(rows, columns)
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


def link_warnings(links: Links) -> list[str]:
    warnings = []
    if links.left_out:
        count = sum(links.left_out.values())
        have = f"{counted(count, 'picture')} {'has' if count == 1 else 'have'}"
        warnings.append(f"{have} no link to publish{_describe(links.left_out)}.")
    if links.blanked:
        count = sum(links.blanked.values())
        warnings.append(f"Page and thumbnail links that are not published: {count:,}{_describe(links.blanked)}.")
    if internal := sum(names_private_host(link["url"]) for link in links.rows):
        warnings.append(f"Links to private addresses: {internal:,}. They are in this folder, but are never pushed.")
    return warnings


def _describe(left_out: Mapping[str, int]) -> str:
    counts = ", ".join(f"{reason}: {number:,}" for reason, number in left_out.items())
    return f" (left out, {counts})" if counts else ""
