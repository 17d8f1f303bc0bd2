"""The user's own pictures: the labelled folders that a project follows, and the pictures that it is handed.

A folder is read again at each change, so a picture that leaves it leaves the project. A picture that was handed over
(by `label`, or from memory) stays until it is forgotten, and overrules any other class that holds the same picture.
"""

import os
import re
from collections import defaultdict
from collections.abc import Collection, Iterable, Mapping, Sequence
from dataclasses import replace
from pathlib import Path

from c2c_hf.core import advice
from c2c_hf.core.classlist import ClassSpec, check_classes, class_key
from c2c_hf.core.messages import C2CError, counted, listed
from c2c_hf.core.pictures import Picture, PictureStore, UnreadablePicture
from c2c_hf.download import Outcome
from c2c_hf.project.folder import Folder
from c2c_hf.project.local_files import HASH_DIGITS, is_out_of_reach, path_of, stamp_of, storable
from c2c_hf.project.rows import Rows
from c2c_hf.project.store import DECISIONS, HANDED, LABELLED, Category, Decision, OwnSource, State, Store, StoredHit
from c2c_hf.project.training import require_full_fit
from c2c_hf.readers.in_memory import LabelledInputs
from c2c_hf.readers.labelled import LabelledPictures, read_labelled


class OwnPictures:
    """The own pictures as they are about to be. New classes go into `state` at once, and the rest with `save`."""

    def __init__(self, folder: Folder, state: State, store: Store | None) -> None:
        self.folder, self.state = folder, state
        self.warnings: list[str] = []
        found = store.found("local AND labelled") if store else ()
        self._before = {(hit.class_id, hit.url): (hit, end.picture or "") for hit, end in found}
        self._now = dict(self._before)
        self._read: dict[str, Picture] = {}  # By url. The project may not have a copy of these yet.
        self._stamps: dict[str, str | None] = {}
        self._unchanged = {hit.url: (hit.stamp, hash) for hit, hash in self._before.values() if hit.stamp and hash}

    @property
    def class_ids(self) -> set[int]:
        return {id for id, _ in self._now}

    @property
    def urls(self) -> set[str]:
        return {url for _, url in self._now}

    def follow(self, named: Collection[str] = (), *, whole: bool = False) -> None:
        """Read every labelled folder. Those that were just `named` must be readable.

        With `whole`, every class in them is learned, now and when it appears. Otherwise only the project's classes.
        """
        sources, readable = self.state.settings.labelled, {}
        self.state.sources = {source: self.state.sources.get(source, OwnSource()) for source in sources}
        self._drop(hit for hit, _ in self._now.values() if hit.source and hit.source not in sources)
        for source in sources:
            try:
                readable[source] = self._labelled(source, whole=whole and source in named)
            except (C2CError, OSError):
                if source in named:
                    raise
        for source in [source for source in sources if source not in readable]:
            self._do_without(source, {new: readable[new] for new in named if new in readable})
        for source, read in readable.items():
            followed = self.state.sources[source]
            if whole and source in named:  # This also brings back the classes that were removed.
                followed.whole = True
                followed.classes = {key: id for key, id in followed.classes.items() if id is not None}
            self._take(source, followed, read, must_match=source in named)

    def hand_over(self, labelled: LabelledInputs, *, whole: bool) -> None:
        """Take labelled pictures from memory."""
        read = read_labelled(labelled, split="train", classes=[each.name for each in self.state.classes])
        categories = self._categories("the labelled pictures", read, OwnSource(whole), must_match=True)
        for picture, name in zip(read.pictures, read.names, strict=True):
            if name in categories:
                self.add(categories[name], picture)

    def add(self, category: Category, picture: Picture) -> None:
        """The url ends in the picture's hash, since next month another photo may have the same file name."""
        path = storable(str(picture.source.resolve())) if isinstance(picture.source, Path) else "picture"
        url = f"{path}#{picture.hash[:HASH_DIGITS]}"
        hit = StoredHit(url, HANDED, local=True, class_id=category.id, step=self._step(category), labelled=True)
        self._now.pop((category.id, url), None)  # The order of `_now` says which label is the latest.
        self._now[category.id, url], self._read[url] = (hit, picture.hash), picture

    def forget(self, places: Sequence[str]) -> None:
        """Each place is a followed folder, or a handed picture's hash, url or file."""
        settings = self.state.settings
        for place in places:
            path = str(Path(place).expanduser().resolve())
            if path in settings.labelled:
                vars(settings)["labelled"] = [source for source in settings.labelled if source != path]
                continue
            chosen = self._named_by(place, path)
            if handed := [hit for hit in chosen if not hit.source]:
                self._drop(handed)
            elif chosen:
                raise C2CError(
                    f"{place} comes from {chosen[0].source}, which the project follows. Delete it there, and "
                    f"{advice.RETRAIN}."
                )
            else:
                follows = f" It follows {listed(settings.labelled, 5, str)}." if settings.labelled else ""
                raise C2CError(f"{place} is neither a folder nor a picture that you gave this project.{follows}")

    def save(self, store: Store, pictures: PictureStore) -> None:
        """Call it inside the transaction that commits the run."""
        self._settle_contradictions()
        if {hash for _, hash in self._before.values()} - {hash for _, hash in self._now.values()}:
            require_full_fit(store)
        store.delete_hits(hit for key, (hit, _) in self._before.items() if key not in self._now)
        hashes = {hit.url: hash for hit, hash in self._now.values()}
        for url, picture in self._read.items():
            if url in hashes and not pictures.has(picture.hash):
                hashes[url] = pictures.add(picture.source).hash
        store.put_outcomes(Outcome(url, "ok", picture=hashes[url]) for url in self._read if url in hashes)
        store.put_hits(hit for key, (hit, hash) in self._now.items() if (hit, hash) != self._before.get(key))
        for key, (hit, hash) in self._now.items():
            if not hit.source and key not in self._before:
                _drop_from_other_classes(store, hash, hit.class_id)
        end_folder_searches(store)

        rows, filled = Rows(store), self.class_ids
        unsearched = [each for each in self.state.classes if not (each.searches or each.id in filled)]
        empty = [each for each in unsearched if not rows.of_class(each.id)]
        store.remove_classes({each.id for each in empty})
        had = {id for id, _ in self._before}
        if names := [each.name for each in empty if each.id in had]:
            self.warnings.append(f"None of your pictures of {listed(names)} is left, so the project forgot the class.")

    def _named_by(self, place: str, path: str) -> list[StoredHit]:
        """A file stands for the picture in it. Once it is gone, it stands for the one that was labelled from it."""
        in_file, url = _hash_of(path), storable(path)
        if chosen := [hit for hit, hash in self._now.values() if place in (hash, hit.url) or hash == in_file]:
            return chosen
        chosen = [hit for hit, _ in self._now.values() if url in (hit.url, hit.url.rpartition("#")[0])]
        handed = [hit.url for hit in chosen if not hit.source]
        if len(handed) > (0 if in_file else 1):  # The project's copy may be the only one left, so it does not guess.
            raise C2CError(
                f"Several photos have been called {place}, so nothing was forgotten. Name the labelled one that you "
                f"mean in this way: {listed(handed, 10, str)}."
            )
        return chosen

    def _labelled(self, source: str, *, whole: bool = False) -> LabelledPictures:
        followed = self.state.sources[source]
        folders = [key for key, id in followed.classes.items() if id is not None]
        classes = [*folders, *(each.name for each in self.state.classes)]  # A renamed class has both names.
        return read_labelled(
            source, split="train", classes=classes, new_classes=whole or followed.whole, remembered=self._remembered
        )

    def _remembered(self, path: Path) -> Picture | None:
        """A file that has not changed is not opened again."""
        url = storable(str(path))
        stamp = self._stamps[url] = stamp_of(str(path))
        then, hash = self._unchanged.get(url, ("", ""))
        return Picture(hash, path) if stamp == then else None

    def _take(self, source: str, followed: OwnSource, read: LabelledPictures, *, must_match: bool) -> None:
        """The pictures now in the source replace those that came from it."""
        earlier = {key: (hit, hash) for key, (hit, hash) in self._now.items() if hit.source == source}
        if _free_folder_names(followed, read, {hash: hit.class_id for hit, hash in earlier.values()}):
            read = self._labelled(source)  # Now those names come as their folders spell them.
        categories = self._categories(source, read, followed, must_match=must_match)
        self._drop(hit for hit, _ in earlier.values())
        steps = {category.id: self._step(category) for category in categories.values()}
        for rank, (picture, name) in enumerate(zip(read.pictures, read.names, strict=True), 1):
            url = storable(str(picture.source)) if isinstance(picture.source, Path) else f"{source}#{rank}"
            if name in categories and not self.folder.owns(Path(url)):
                id = categories[name].id
                hit = StoredHit(url, LABELLED, rank, local=True, class_id=id, step=steps[id], labelled=True)
                self._now[id, url] = replace(hit, stamp=self._stamps.get(url), source=source), picture.hash
                self._read[url] = picture
        urls = self.urls
        self._note_missing(source, {key: each for key, each in earlier.items() if each[0].url not in urls})

    def _note_missing(self, source: str, missing: dict[tuple[int, str], tuple[StoredHit, str]]) -> None:
        """Of the pictures that the source gave last time and not now, keep those that may still be in it."""
        in_folders = {hash for hit, hash in self._now.values() if hit.source}
        handed = {hash: hit.url for hit, hash in self._now.values() if hash not in in_folders}
        unreached, left = [], []
        for key, (hit, hash) in missing.items():
            if is_out_of_reach(path_of(hit.url)):
                self._now[key] = hit, hash
                unreached.append(hit.url)
            elif hash in handed:
                self.warnings.append(
                    f"{hit.url} has left its folder, but stays in the project, since you also labelled it by itself. "
                    f"To take it back, {advice.FORGET_PICTURE.about(handed[hash])}."
                )
            else:
                left.append(hit.url)
        if left:
            self.warnings.append(f"Forgot {counted(len(left), 'picture')} that left {source}: {listed(left, 3, str)}.")
        if unreached:
            self.warnings.append(f"The project's copies stand in for files out of reach: {listed(unreached, 3, str)}.")

    def _categories(
        self, source: str, read: LabelledPictures, followed: OwnSource, *, must_match: bool
    ) -> dict[str, Category]:
        """The class of each label that counts. `followed` remembers them, since a class may be renamed or removed."""
        by_key, by_id = self.state.by_key(), {each.id: each for each in self.state.classes}
        categories, unused = {}, []
        for name in dict.fromkeys(read.names):
            key = class_key(name)
            if (id := followed.classes.get(key)) is not None:
                categories[name] = by_id[id]
            elif key in by_key:
                categories[name] = by_key[key]
            elif followed.whole and key not in followed.classes:
                tidy = check_classes([ClassSpec(name)])[0].name  # Without invisible characters, it may be known.
                categories[name] = by_key[class_key(tidy)] = by_key.get(class_key(tidy)) or self.state.add(tidy)
            elif key not in followed.classes:
                unused.append(name)
        followed.classes |= {class_key(name): category.id for name, category in categories.items()}
        if must_match and not categories:
            raise C2CError(f"No label in {source} is the name of a class; it has {listed(sorted(set(read.names)))}.")
        self.warnings += [*(f"Skipped {line}" for line in read.unreadable), *read.warnings]
        if unused:
            self.warnings.append(f"Your pictures of {listed(sorted(unused))} were not used; {advice.ALL_OWN_CLASSES}.")
        return categories

    def _do_without(self, source: str, named: Mapping[str, LabelledPictures]) -> None:
        """The source is out of reach. Unless it has moved to a folder that was just named, its copies serve."""
        hashes = {hash for hit, hash in self._now.values() if hit.source == source}
        for new, read in named.items():
            if 2 * len(hashes & {picture.hash for picture in read.pictures}) > len(hashes):
                self._drop(hit for hit, _ in self._now.values() if hit.source == source)
                vars(self.state.settings)["labelled"].remove(source)
                self.state.sources[new] = self.state.sources.pop(source)  # Renamed classes keep their folders.
                self.warnings.append(f"{source} seems to have moved to {new}, which the project now follows instead.")
                return
        self.warnings.append(
            f"{source} is gone or has no pictures; the project's copies of your labelled pictures were used. "
            f"To do without them, {advice.FORGET_FOLDER.about(source)}."
        )

    def _settle_contradictions(self) -> None:
        """The label that a picture was last handed over with wins over earlier ones, and over its folder's."""
        latest = {hash: hit for hit, hash in self._now.values() if not hit.source}
        self._drop(hit for hit, hash in self._now.values() if not hit.source and latest[hash] is not hit)
        overruled, holders = [], defaultdict[str, dict[int, str]](dict)
        for key, (hit, hash) in self._now.items():
            set_aside = hash in latest and latest[hash].class_id != hit.class_id
            self._now[key] = replace(hit, set_aside=set_aside), hash
            if set_aside and not (key in self._before and self._before[key][0].set_aside):
                overruled.append(hit.url)
            elif hash and not set_aside:
                holders[hash][hit.class_id] = hit.url
        if overruled:
            self.warnings.append(
                f"The class that you gave to {listed(overruled, 3, str)} counts, and not the one of the folder."
            )
        if twice := [" and ".join(urls.values()) for urls in holders.values() if len(urls) > 1]:
            self.warnings.append(
                f"The same picture is in two of your classes; delete the wrong one: {listed(twice, 3, str)}."
            )

    def _drop(self, hits: Iterable[StoredHit]) -> None:
        for hit in list(hits):
            del self._now[hit.class_id, hit.url]

    def _step(self, category: Category) -> int:
        """The step in which the class arrived, or is about to."""
        steps = self.state.steps
        return next((step.step for step in steps if category.id in step.class_ids), len(steps) + 1)


def searches_only_own_folders(state: State) -> bool:
    """Whether every engine is a `folder:` that is also a labelled folder, so that a search could add nothing."""
    engines = state.settings.engine
    return bool(engines) and set(engines) <= {f"folder:{source}" for source in state.settings.labelled}


def end_folder_searches(store: Store) -> None:
    """A file that a `folder:` engine found, and that is also an own picture, counts once: as an own picture.

    A class whose searches found nothing else is from then on a class of own pictures, and is not searched for.
    """
    own = {hit.url: hit for hit, _ in store.found("local AND labelled AND source IS NOT NULL")}
    if not own:
        return
    roots = re.compile("|".join(re.escape(storable(source) + os.sep) for source in store.state.settings.labelled))
    ids = {hit.class_id for hit in own.values()}
    found = (hit for hit, _ in store.found("local AND NOT labelled AND engine = 'folder'") if hit.class_id in ids)
    twins = [hit for hit in found if hit.url in own or (roots.match(hit.url) and not stamp_of(path_of(hit.url)))]
    store.delete_hits(twins)
    emptied = {id for id in {hit.class_id for hit in twins} if not store.so_far(id, first=1)}
    for category in store.state.classes:
        if category.id in emptied:
            category.kind, category.searches = category.suffix, []


def _free_folder_names(followed: OwnSource, read: LabelledPictures, ids: Mapping[str, int]) -> bool:
    """A class gives up a folder's name once its pictures lie under another. Returns whether any did.

    `ids` holds, by hash, the class of each picture that the source gave last time.
    """
    keys = defaultdict[int | None, set[str]](set)  # By a class's id: the folders in which its pictures lie now.
    for picture, name in zip(read.pictures, read.names, strict=True):
        if picture.hash in ids:
            keys[ids[picture.hash]].add(class_key(name))
    freed = [key for key, id in followed.classes.items() if keys[id] and key not in keys[id]]
    for key in freed:
        del followed.classes[key]
    return bool(freed)


def _drop_from_other_classes(store: Store, hash: str, right_id: int) -> None:
    for id in set(store.classes_holding(hash)) - {right_id}:
        finders = {row["found_id"] for row in Rows(store).of_class(id) if row["hash"] == hash and not row["labelled"]}
        DECISIONS.put(store.connection, (Decision(each, hash, "drop", None if each == id else id) for each in finders))


def _hash_of(path: str) -> str | None:
    try:
        return Picture.of(path).hash
    except UnreadablePicture:
        return None
