"""Keeps a project in step with files on this machine: those of `folder:` engines, and its own copies."""

import os
import re
from collections import defaultdict
from collections.abc import Collection
from contextlib import suppress
from dataclasses import replace
from itertools import chain
from pathlib import Path

from c2c_hf.core import advice
from c2c_hf.core.classlist import class_key, folder_keys
from c2c_hf.core.database import transaction
from c2c_hf.core.messages import counted, listed
from c2c_hf.core.pictures import PictureStore, UnreadablePicture, picture_files
from c2c_hf.download import Outcome
from c2c_hf.download.ledger import LINKS
from c2c_hf.embed import forget
from c2c_hf.gather import copy_file
from c2c_hf.project.folder import Folder
from c2c_hf.project.store import Category, Store

HASH_DIGITS = 12  # The url of a picture that was handed over is its path, "#" and so much of its hash.


def storable(path: str) -> str:
    """The database holds only UTF-8, and a file unzipped from Windows may be named in something else."""
    return path.encode("utf-8", "backslashreplace").decode()


def path_of(url: str) -> str:
    """The inverse of `storable`."""
    return re.sub(r"\\u(dc[89a-f][0-9a-f])", lambda escape: chr(int(escape[1], 16)), url)


def stamp_of(path: str) -> str | None:
    """None if the file is out of reach. `ctime` reveals a replacement that has the same size and `mtime`."""
    try:
        status = Path(path).stat()
    except OSError:
        return None
    return f"{status.st_size} {status.st_mtime_ns} {status.st_ctime_ns}"


def follow_files(folder: Folder, store: Store, pictures: PictureStore, warnings: list[str]) -> bool:
    """Read again the files that were replaced, and forget those that have left a `folder:` engine.

    Returns whether that engine should be searched again, for files that have moved or can take their place.
    """
    specs = (spec.partition(":") for spec in store.state.settings.engine)
    roots, connection = [Path(path) for name, _, path in specs if name == "folder"], store.connection
    missing: dict[tuple[Path, int], list[str]] = defaultdict(list)  # By the engine's folder and the class's id.
    stamps: dict[str, str] = {}  # Of the files that may have changed.
    select = "SELECT class_id, url, engine, stamp FROM hits WHERE local AND NOT labelled"
    for id, url, engine, known_stamp in connection.execute(select):
        if stamp := stamp_of(path_of(url)):
            if stamp != known_stamp:
                stamps[url] = stamp
        elif engine == "folder" and (root := next(filter(Path(path_of(url)).is_relative_to, roots), None)):
            missing[root, id].append(url)

    categories, gone, absent = {each.id: each for each in store.state.classes}, [], defaultdict(list)
    for (root, id), urls in missing.items():
        if _has_pictures(root, categories[id]):
            gone += [(id, url) for url in urls if not is_out_of_reach(path_of(url))]
        else:  # Its disk may not be mounted, or the user cleared the folder because the project has copies.
            absent[root].append(categories[id].name)
    for root, names in absent.items():
        warnings.append(
            f"{root} no longer has pictures of {listed(names)}, so the project's copies were used. "
            f"{advice.REMOVE_CLASS}."
        )
    if gone:
        paths = listed([url for _, url in gone], 3, str)
        warnings.append(f"Forgot {counted(len(gone), 'picture')} whose files were deleted or moved: {paths}.")

    copies = (replace(copy_file(path_of(url), pictures), url=url) for url in stamps)
    replaced = [copy for copy in copies if copy not in LINKS.select(connection, "WHERE url = ?", copy.url)]
    warnings += [f"Skipped {copy.url}: {copy.reason}" for copy in replaced if not copy.picture]
    if gone or stamps:
        with transaction(connection):
            connection.executemany("DELETE FROM hits WHERE class_id = ? AND url = ? AND NOT labelled", gone)
            connection.executemany("UPDATE hits SET stamp = ?2 WHERE url = ?1 AND NOT labelled", stamps.items())
            store.put_outcomes(replaced)
            folder.expect_sweep(store)
    return bool(roots and (gone or replaced))


def _has_pictures(root: Path, category: Category) -> bool:
    """Whether the folder of a `folder:` engine still has a sub-folder for this class, with a picture in it."""
    names = [category.name, *(query for search in category.searches for query in search["queries"])]
    keys = {key for name in names for key in folder_keys(name)}
    children = chain(root.glob("*/"), root.glob("*/*/"))  # Classes may lie inside a folder for a domain or a date.
    return any(class_key(child.name) in keys and picture_files(child) for child in children)


def is_out_of_reach(path: str) -> bool:
    """The file cannot be read but may still exist: permission is refused, or its folder links to an absent disk."""
    try:
        Path(path).stat()
    except (FileNotFoundError, NotADirectoryError):
        return any(folder.is_symlink() and not folder.exists() for folder in Path(path).parents)
    except OSError:
        return True
    return not os.access(path, os.R_OK)


def damaged_pictures(folder: Folder, store: Store, *, decode: bool) -> list[str]:
    """The stored copies that cannot be read. Without `decode`, only those that were cut short are found."""
    damaged = []
    for hash in (hash for prefix in "0123456789abcdef" for hash in store.pictures_in_use(prefix)):
        picture = folder.pictures.get(hash)
        try:
            if decode or not _ends_as_a_jpeg(folder.pictures.path(hash)):
                picture.open(1)
        except UnreadablePicture:
            damaged.append(hash)
    return damaged


def _ends_as_a_jpeg(path: Path) -> bool:
    with suppress(OSError), path.open("rb", buffering=0) as file:
        file.seek(-2, os.SEEK_END)
        return file.read(2) == b"\xff\xd9"
    return False


def recover_pictures(folder: Folder, store: Store, hashes: Collection[str], pictures: PictureStore) -> list[str]:
    """Copy missing or damaged pictures again from their files, or else mark their links as lost. Returns warnings."""
    pictures.remove(hashes)
    lost = set()
    for hash in hashes:
        outcomes = store.links_giving(hash)
        paths = [path_of(each.url.removesuffix(f"#{hash[:HASH_DIGITS]}")) for each in outcomes if not each.is_web]
        if not any(copy_file(path, pictures).picture == hash for path in paths):
            store.put_outcomes(
                Outcome(each.url, "lost", "the project's copy is missing", lost_picture=hash) for each in outcomes
            )
            lost.add(hash)
    forget(folder.features, lost)
    warnings = []
    if handed := [hit for hit, _ in store.found("status = 'lost' AND labelled AND source IS NULL")]:
        store.delete_hits(handed)
        urls = listed([hit.url for hit in handed], 3, str)
        warnings.append(
            f"The copies of {counted(len(handed), 'picture')} of yours were lost; label them again: {urls}."
        )
    if unlabelled := lost.intersection(store.unlabelled if lost else ()):
        store.unlabelled = set(store.unlabelled) - unlabelled
        warnings.append(
            f"The copies of {counted(len(unlabelled), 'unlabelled picture')} were lost; {advice.ADAPT} again."
        )
    return warnings
