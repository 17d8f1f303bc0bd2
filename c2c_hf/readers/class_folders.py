"""A folder of class folders, as unzipping, file managers and other tools leave it."""

from collections.abc import Iterable, Sequence
from pathlib import Path

from c2c_hf.core.classlist import SET_ASIDE_FOLDERS, class_key, folder_keys
from c2c_hf.core.messages import C2CError, counted, listed
from c2c_hf.core.pictures import picture_files

_SPLITS = ("test", "validation", "valid", "val", "train")


def classes_by_folder(classes: Sequence[str]) -> dict[str, str]:
    """From the key of a folder's name to its class. A class's own name wins over another's stand-in."""
    return {key: name for name in classes for key in folder_keys(name)} | {class_key(name): name for name in classes}


def read_class_folders(
    root: Path, split: str | None, classes: Sequence[str], *, new_classes: bool = False
) -> tuple[list[tuple[str, Path]], list[str]]:
    """(folder's name, file) for each picture, and warnings on what was left out. `classes` may be empty."""
    known = classes_by_folder(classes)
    files = picture_files(root)
    folder = _unwrapped(root, files, split, known, new_classes or not known)
    found, loose, between = [], [], []
    for file in files:
        if len(file.relative_to(root).parts) <= len(folder.relative_to(root).parts) + 1:
            loose.append(file)
        elif file.is_relative_to(folder):
            names = file.relative_to(folder).parts[:-1]
            if names[0] in SET_ASIDE_FOLDERS:
                loose.append(file)
            elif len({known[key] for key in map(class_key, names) if key in known}) > 1:
                between.append(file)
            else:
                found.append((names[0], file))
    warnings = [
        f"Left out {counted(len(paths), 'picture')} {why}: {listed([str(path) for path in paths], 3, str)}."
        for paths, why in ((loose, "in no class's folder"), (between, "in one class's folder inside another's"))
        if paths
    ]
    filled = {name for name, _ in found}
    folders = sorted(path.name for path in folder.iterdir() if path.is_dir() and class_key(path.name) in known)
    if empty := [name for name in folders if name not in filled]:
        warnings.append(f"{folder} has no picture in a known format in {listed(empty)}.")
    return found, warnings + pooled_folders(filled)


def pooled_folders(names: Iterable[str]) -> list[str]:
    """A notice for each set of folders that count as one class, such as `Turkey` and `turkey`."""
    groups: dict[str, list[str]] = {}
    for name in sorted(set(names)):
        groups.setdefault(class_key(name), []).append(name)
    return [
        f"The folders {listed(group)} count as one class, since their names differ only in how they are written. "
        "If they are different things, rename one."
        for group in groups.values()
        if len(group) > 1
    ]


def _unwrapped(root: Path, files: Sequence[Path], split: str | None, known: dict[str, str], new_classes: bool) -> Path:
    """Goes down past the lone folder that unzipping adds, and into one of `train/` and `test/`."""
    folder, paths = root, [file.relative_to(root).parts[:-1] for file in files]
    while True:
        paths = [path for path in paths if path]
        tops = sorted({path[0] for path in paths})
        if any(class_key(top) in known for top in tops):
            return folder
        if len(tops) == 1 and any(path[1:] for path in paths):
            inner = tops[0]
        elif tops and all(path[1:] and path[0].lower() in (*_SPLITS, split) for path in paths):
            inner = _split(folder, tops, split)
        else:
            return folder if len(tops) > 1 and new_classes else root
        folder, paths = folder / inner, [path[1:] for path in paths if path[0] == inner]


def _split(folder: Path, tops: Sequence[str], split: str | None) -> str:
    spelled = {top.lower(): top for top in tops}
    for name in [split.lower()] if split else _SPLITS:
        if name in spelled:
            return spelled[name]
    raise C2CError(f"{folder} has no split '{split}'. Give one of its folders: {', '.join(tops)}.")
