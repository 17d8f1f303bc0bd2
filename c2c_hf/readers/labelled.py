"""Pictures that come with labels: a folder of class folders, a table, a dataset, or pictures in memory."""

import os
import re
from collections.abc import Callable, Iterable, Mapping, Sequence
from dataclasses import dataclass, field
from pathlib import Path
from typing import Any

from c2c_hf.core.classlist import class_key
from c2c_hf.core.messages import C2CError
from c2c_hf.core.network import is_hub_id
from c2c_hf.core.pictures import SYSTEM_FOLDERS, Picture, UnreadablePicture, picture_files
from c2c_hf.readers import in_memory
from c2c_hf.readers.class_folders import classes_by_folder, read_class_folders
from c2c_hf.readers.tables import described_features, load_splits, read_parquet, read_table

Download = Callable[[Sequence[str]], Mapping[str, Picture]]  # Links -> the pictures of those that are alive.
Remembered = Callable[[Path], Picture | None]  # A file's picture, if the caller knows it to be readable.
Columns = dict[str, list[Any]]

IN_MEMORY = "the data given in Python"  # Stands for a source that has no path or Hub id.
_LABEL_COLUMNS = ("label", "fine_label", "labels", "class", "class_name", "category", "name")
_NOT_TABLES = (".zip", ".tar", ".tgz", ".gz", ".7z", ".rar", ".jpg", ".jpeg", ".png", ".heic", ".webp")
_LINK = re.compile(r"https?://", re.IGNORECASE)


@dataclass(frozen=True)
class LabelledPictures:
    pictures: list[Picture]
    names: list[str]  # For each picture, its class as `classes` or else the source spells it.
    columns: Columns = field(default_factory=dict)  # A table's other columns, such as domain or date.
    unreadable: list[str] = field(default_factory=list)  # Files, rows and links that were left out, and why.
    warnings: list[str] = field(default_factory=list)  # On pictures and folders that stand out of place.
    origins: list[str] = field(default_factory=list)  # For each picture: its path or link, "row N" or "image N".


def read_labelled(
    source: "str | os.PathLike[str] | in_memory.LabelledInputs",
    *,
    split: str | None = None,
    label_column: str | None = None,
    label_names: Sequence[str] | None = None,
    download: Download | None = None,
    classes: Sequence[str] = (),
    new_classes: bool = False,
    remembered: Remembered | None = None,
) -> LabelledPictures:
    """`split` defaults to test, validation or the only one. `label_names[n]` names the label n.

    `classes` are those that the caller knows; they help to find the class folders. With `new_classes`, those folders
    may all have other names.
    """
    given, source = source, os.fspath(source) if isinstance(source, str | os.PathLike) else IN_MEMORY
    path = Path(source).expanduser() if isinstance(given, str | os.PathLike) else None
    if path and (not source or (path.is_file() and path.suffix.lower() in _NOT_TABLES)):
        raise C2CError(f"'{source}' is no folder or table; give a folder of class folders, unpacking any archive.")
    warnings: list[str] = []
    if path and path.is_dir() and not _is_dataset_folder(path):
        files, warnings = read_class_folders(path, split, classes, new_classes=new_classes)
        labels: list[Any] = [name for name, _ in files]
        cells: list[Any] = [file for _, file in files]
        columns: Columns = {}
        roots = [path]
    else:
        wanted = (label_column,) if label_column else _LABEL_COLUMNS
        if path is None:
            columns, features, roots = _in_memory(given, split)
        else:
            columns, features, roots = _table(path, wanted) if path.is_file() else _dataset(source, split)
        label_column = _column(columns, wanted, source, "label column")
        cells = columns.pop(_column(columns, in_memory.PICTURE_COLUMNS, source, "column of pictures"))
        for name, feature in features.items():
            renamed = name == label_column and label_names is not None
            if name in columns and isinstance(feature, dict) and "names" in feature and not renamed:
                known = dict(enumerate(feature["names"]))
                columns[name] = [known.get(value) for value in columns[name]]
        labels = columns.pop(label_column)
    by_folder = classes_by_folder(classes)
    names = [by_folder.get(class_key(name), name) for name in _named(labels, label_names, source)]
    cells = list(map(in_memory.plain, cells))
    origins = [
        os.fspath(cell) if isinstance(cell, str | os.PathLike) else f"row {row + 1}" if path else f"image {row}"
        for row, cell in enumerate(cells)
    ]
    found, unreadable = _pictures(cells, names, origins, roots, download, remembered)
    if not found:
        first = f" (first: {unreadable[0]})" if unreadable else ""
        raise C2CError(
            f"{source} has no readable labelled picture{first}. "
            "Put each class's pictures in a sub-folder, or give a CSV file with the columns path and label."
        )
    others = {name: [values[row] for row in found] for name, values in columns.items()}
    names, origins = ([each[row] for row in found] for each in (names, origins))
    return LabelledPictures(list(found.values()), names, others, unreadable, warnings, origins)


def sub_folders(folder: Path) -> list[Path]:
    """Without the hidden ones that macOS and notebooks leave."""
    return sorted(p for p in folder.iterdir() if p.is_dir() and not p.name.startswith((".", *SYSTEM_FOLDERS)))


def _is_dataset_folder(folder: Path) -> bool:
    return any(folder.rglob("*.parquet")) and not picture_files(folder)


def _table(path: Path, label_columns: Sequence[str]) -> tuple[Columns, dict[str, Any], list[Path]]:
    roots = [path.parent, Path(path.resolve().anchor)]  # The user's own table may name any of their files.
    if path.suffix.lower() != ".parquet":
        label, *others = (class_key(name).replace(" ", "_") for name in label_columns)
        rows = read_table(path, [label], {label: others})
        return {name: [row.get(name) or None for row in rows] for name in (rows[0] if rows else ())}, {}, roots
    table = read_parquet(path)
    return table.to_pydict(), described_features(table), roots


def _dataset(source: str | Path, split: str | None) -> tuple[Columns, dict[str, Any], list[Path]]:
    path = Path(source).expanduser()
    if not path.exists() and (path.parent.is_dir() or not is_hub_id(str(source))):
        raise C2CError(
            f"{source} does not exist. Give a folder of class folders, a parquet file or a Hub id (user/name)."
        )
    import datasets
    from huggingface_hub.constants import HF_HUB_CACHE

    splits = load_splits(str(path) if path.exists() else str(source))
    chosen = _split(splits, split, source)
    # A stranger's dataset may name its own files, and no others on this disk.
    roots = [path] if path.exists() else [Path(datasets.config.HF_DATASETS_CACHE), Path(HF_HUB_CACHE)]
    return splits[chosen].data.table.to_pydict(), splits[chosen].features.to_dict(), roots


def _in_memory(given: Any, split: str | None) -> tuple[Columns, dict[str, Any], list[Path]]:
    roots = [Path.cwd(), Path(Path.cwd().anchor)]
    if in_memory.has_splits(given):
        given = given[_split(given, split, IN_MEMORY)]
    if in_memory.is_dataset(given):
        return *in_memory.dataset_columns(given), roots
    columns: Columns = {"image": [], "label": []}
    for image, label in in_memory.labelled_pairs(given):
        place = Path(os.path.expanduser(image)) if isinstance(image, str | os.PathLike) else None  # noqa: PTH111
        images = (picture_files(place) or [place]) if place and not _LINK.match(str(image)) else [image]
        columns["image"] += images
        columns["label"] += [label] * len(images)
    return columns, {}, roots


def _split(splits: Mapping[str, object], split: str | None, source: str | Path) -> str:
    usual = ("test", "validation", *(splits if len(splits) == 1 else ()))
    chosen = next((name for name in ((split,) if split else usual) if name in splits), None)
    if chosen is None:
        raise C2CError(f"{source} has no split '{split or 'test'}'. Choose one of: {', '.join(splits)}.")
    return chosen


def _column(columns: Iterable[str], wanted: Sequence[str], source: str | Path, role: str) -> str:
    spelled = {class_key(name): name for name in columns}
    for name in wanted:
        if class_key(name) in spelled:
            return spelled[class_key(name)]
    raise C2CError(f"{source} has no {role} ({' or '.join(wanted)}). It has: {', '.join(columns) or 'no rows'}.")


def _named(labels: list[Any], label_names: Sequence[str] | None, source: str | Path) -> list[str]:
    """A row with no label gets ""."""
    texts = ["" if label is None else str(label).strip() for label in labels]
    if label_names is not None:
        known = {str(number): name for number, name in enumerate(label_names)} | {"": "", "-1": ""}
        if unknown := [text for text in texts if text not in known]:
            raise C2CError(
                f"{source} has the label '{unknown[0]}', but the label names cover 0 to {len(label_names) - 1}."
            )
        return [known[text] for text in texts]
    if any(label is not None and not isinstance(label, str) for label in labels):
        raise C2CError(
            f"{source} has no label names, only values such as {next(filter(None, texts))}. "
            "Store the labels as text or as a ClassLabel with names, or give a recipe its label_names."
        )
    return texts


def _pictures(
    cells: list[Any],
    names: list[str],
    origins: list[str],
    roots: list[Path],
    download: Download | None,
    remembered: Remembered | None,
) -> tuple[dict[int, Picture], list[str]]:
    links = dict.fromkeys(cell for cell in cells if isinstance(cell, str) and _LINK.match(cell))
    if links and download is None:
        raise C2CError("These labelled pictures are links, which only a recipe downloads. Give a folder of pictures.")
    fetched = download(list(links)) if links and download else {}
    roots = [root.resolve() for root in roots]
    found, unreadable = {}, []
    for row, (cell, name) in enumerate(zip(cells, names, strict=True)):
        try:
            if not name or cell is None:
                raise UnreadablePicture("no label or no picture")
            is_link = isinstance(cell, str) and cell in links
            if is_link and cell not in fetched:
                raise UnreadablePicture("the link gave no picture")
            found[row] = fetched[cell] if is_link else _readable(cell, roots, remembered)
        except UnreadablePicture as error:
            unreadable.append(f"{origins[row]}: {error.reason}")
    return found, unreadable


def _readable(cell: object, roots: list[Path], remembered: Remembered | None) -> Picture:
    if isinstance(cell, str):
        cell = (roots[0] / cell.replace("\\", "/")).resolve()
        if not any(cell.is_relative_to(root) for root in roots):
            raise UnreadablePicture("the file lies outside the dataset")
    if remembered and isinstance(cell, Path) and (picture := remembered(cell)):
        return picture
    picture = in_memory.picture_of(cell)
    picture.open(1)  # The cheapest full decode: a broken file must not stop the embedding later.
    return picture
