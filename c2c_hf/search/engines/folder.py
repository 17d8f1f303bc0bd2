"""Pictures on disk: PATH/CLASS, PATH/DOMAIN/CLASS or PATH/DATE/CLASS."""

from collections.abc import Sequence
from functools import cached_property
from pathlib import Path
from typing import Any

from c2c_hf.core import advice
from c2c_hf.core.classlist import OTHER, class_key, folder_keys
from c2c_hf.core.messages import C2CError
from c2c_hf.core.pictures import picture_files
from c2c_hf.readers.class_folders import pooled_folders
from c2c_hf.readers.tables import parse_date
from c2c_hf.search.engines.base import Engine
from c2c_hf.search.queries import in_range
from c2c_hf.search.records import Hit, Page, Query, in_turns

_HINTS_FROM = 20  # Sub-folders to look into for a class that is missing.


class Folder(Engine):
    argument = ":PATH"
    needs = "folder:PATH, with a sub-folder for each class"
    filters = frozenset({"date"})

    def __init__(self, argument: str) -> None:
        self._root = Path(argument)
        self._listings: dict[Path, dict[str, list[Path]]] = {}
        self._classes: set[str] = set()
        self._folders = [child for same in self._children(self._root).values() for child in same]
        self._dated = sorted(child for child in self._folders if _is_date(child.name) and self._children(child))
        self.filters = frozenset({"date"} if self._dated else ())

    @classmethod
    def resolve(cls, argument: str) -> str:
        path = Path(argument).expanduser()
        if not argument or not path.is_dir():
            raise C2CError(f"folder:{argument} is not a folder; give one that has a sub-folder for each class.")
        return str(path.resolve())

    def expect(self, query: Query) -> None:
        if class_key(query.label) != OTHER:
            self._classes.update([*folder_keys(query.label), class_key(query.subject)])

    def know(self, names: Sequence[str]) -> None:
        self._classes.update(key for name in names for key in folder_keys(name))

    def page(self, query: Query, cursor: Any) -> Page:
        if class_key(query.label) == OTHER and not query.dated and (hits := self._rest):
            return Page(hits)
        if not query.dated and (hits := self._pictures(self._root, query)):
            return Page(hits, notes=self._pooled([self._root], query))
        periods = [self._pictures(folder, query, folder.name) for folder in self._dated if in_range(folder.name, query)]
        # In turns, so that the first hundred are not all from the oldest period.
        hits = in_turns(periods)
        return Page(hits, notes=self._pooled(self._dated, query) if hits or query.dated else self._hint(query))

    @cached_property
    def _rest(self) -> list[Hit]:
        """Unless a folder is called "other", that class takes from all folders that are of no class, in turns."""
        by_folder: dict[tuple[str, ...], list[Hit]] = {}
        for path in () if OTHER in self._children(self._root) else picture_files(self._root):
            folders = tuple(map(class_key, path.relative_to(self._root).parts[:-1]))
            if OTHER in folders:
                return []
            if folders and self._classes.isdisjoint(folders):
                by_folder.setdefault(folders, []).append(Hit(str(path), local=True))
        return in_turns(by_folder.values())

    def _pooled(self, parents: list[Path], query: Query) -> list[str]:
        return pooled_folders(folder.name for parent in parents for folder in self._class_folders(parent, query))

    def _hint(self, query: Query) -> list[str]:
        for child in self._folders[:_HINTS_FROM]:
            if self._of_class(child, query):
                return [
                    f"folder: has its classes one level deeper, as in {child}; give that path, or {advice.A_SUFFIX}."
                ]
        return []

    def _pictures(self, parent: Path, query: Query, date: str | None = None) -> list[Hit]:
        folders = self._class_folders(parent, query)
        return [Hit(str(path), date=date, local=True) for folder in folders for path in picture_files(folder)]

    def _class_folders(self, parent: Path, query: Query) -> list[Path]:
        domains = self._children(parent).get(class_key(query.suffix), []) if query.suffix else []
        folders = [folder for domain in domains for folder in self._of_class(domain, query)]
        return folders or self._of_class(parent, query)

    def _of_class(self, parent: Path, query: Query) -> list[Path]:
        # Names are looked up in a listing and never joined to a path, so "../x" cannot leave the folder.
        children = self._children(parent)
        keys = (*folder_keys(query.label), class_key(query.subject))
        return next((children[key] for key in keys if key in children), [])

    def _children(self, parent: Path) -> dict[str, list[Path]]:
        if parent not in self._listings:
            listing: dict[str, list[Path]] = {}
            try:
                for child in sorted(parent.iterdir()):
                    if child.is_dir():
                        listing.setdefault(class_key(child.name), []).append(child)
            except OSError as error:
                raise C2CError(f"Cannot list {parent}: {error.strerror}. Check its permissions.") from None
            self._listings[parent] = listing
        return self._listings[parent]


def _is_date(name: str) -> bool:
    try:
        parse_date(name)
    except C2CError:
        return False
    return True
