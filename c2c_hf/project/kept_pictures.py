"""The kept pictures themselves, for training other models on this machine: as a dataset, or as class folders."""

import io
import re
from dataclasses import dataclass
from operator import itemgetter
from pathlib import Path
from typing import TYPE_CHECKING, Any, TypedDict

from c2c_hf.core import advice
from c2c_hf.core.classlist import folder_names
from c2c_hf.core.messages import C2CError, counted
from c2c_hf.core.pictures import PictureStore
from c2c_hf.core.tabular import arrow_schema, write_spreadsheet
from c2c_hf.export.destination import Destination
from c2c_hf.project.rows import Rows
from c2c_hf.project.store import Store
from c2c_hf.publish.files import Files
from c2c_hf.publish.resources import resource

if TYPE_CHECKING:
    import datasets

# `datasets` takes a folder with one of these words for a split, and skips one that starts with "__".
_SPECIAL_TO_DATASETS = re.compile(
    r"(?<![^-._ 0-9])(train|training|validation|valid|dev|val|test|testing|eval|evaluation)(?![^-._ 0-9])|^__"
)


class Credit(TypedDict):
    """Where a kept picture came from."""

    label: str
    weight: float
    own: bool
    url: str | None  # None for a file on this machine.
    page: str | None
    author: str | None
    licence: str | None
    hash: str


@dataclass(frozen=True)
class ExportedPictures:
    folder: Path
    pictures: int
    warnings: list[str]

    @property
    def summary(self) -> str:
        return (
            f"Wrote {counted(self.pictures, 'picture')} to {self.folder}\n"
            "They are for your own use: credits.csv says whose they are, and most may not be published."
        )


def as_dataset(store: Store, pictures: PictureStore) -> "datasets.Dataset":
    import datasets

    credits, _ = _kept(store, pictures)
    cells = [{"bytes": None, "path": pictures.file_name(each["hash"])} for each in credits]
    return datasets.Dataset(_table(store, credits, "image", datasets.Image(), cells))


def export(store: Store, pictures: PictureStore, destination: Destination) -> ExportedPictures:
    import datasets
    import pyarrow.parquet as pq

    credits, missing = _kept(store, pictures)
    folders = folder_names([category.name for category in store.state.classes], _hidden_from_datasets)
    names = [f"{folders[each['label']]}/{each['hash'][:20]}.jpg" for each in credits]
    files: Files = {name: pictures.path(each["hash"]) for name, each in zip(names, credits, strict=True)}
    pq.write_table(_table(store, credits, "file_name", datasets.Value("string"), names), metadata := io.BytesIO())
    columns = "label", "author", "licence", "page", "url"
    lines = ([name, *itemgetter(*columns)(each)] for name, each in zip(names, credits, strict=True))
    write_spreadsheet(sheet := io.BytesIO(), ["file", *columns], lines)
    files |= {"metadata.parquet": metadata.getvalue(), "credits.csv": sheet.getvalue()}
    destination.write(files | {"README.md": resource("cards") / "pictures.md"})
    left_out = f"Left out {counted(missing, 'kept picture')} of which the project holds no copy."
    return ExportedPictures(destination.folder, len(credits), [left_out] * bool(missing))


def _hidden_from_datasets(name: str) -> str:
    return _SPECIAL_TO_DATASETS.sub(r"(\g<0>)", name)


def _kept(store: Store, pictures: PictureStore) -> tuple[list[Credit], int]:
    """Also how many have no copy, as most have none after a download on Ray."""
    kept = [
        Credit(
            label=row["label"],
            weight=row["weight"],
            own=row["labelled"],
            url=None if row["local"] else row["url"],
            page=row["page"],
            author=row["author"],
            licence=row["licence"],
            hash=str(row["hash"]),
        )
        for row in Rows(store)
        if row["status"] == "kept"
    ]
    if not (stored := [each for each in kept if pictures.has(each["hash"])]):
        raise C2CError(f"The project holds no copy of a kept picture; {advice.LEARN} to fetch them.")
    return stored, len(kept) - len(stored)


def _table(store: Store, credits: list[Credit], first_column: str, feature: Any, cells: Any) -> Any:
    """An Arrow table whose schema tells `datasets` its features. The classes are numbered in the order of learning."""
    import datasets
    import pyarrow as pa

    labels = datasets.ClassLabel(names=[category.name for category in store.state.classes])
    features = datasets.Features.from_arrow_schema(arrow_schema(Credit)) | {"label": labels}
    columns = {name: list(map(itemgetter(name), credits)) for name in features}
    numbers = {name: number for number, name in enumerate(labels.names)}
    columns |= {first_column: cells, "label": [numbers[name] for name in columns["label"]]}
    return pa.table(columns, schema=datasets.Features({first_column: feature, **features}).arrow_schema)
