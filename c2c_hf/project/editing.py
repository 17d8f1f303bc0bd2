"""Changes other than learning and deciding: retraining, labelling, renaming and removing, adapting, withdrawals."""

import difflib
import shutil
from collections import Counter
from collections.abc import Callable, Sequence
from contextlib import closing, suppress
from pathlib import Path

from c2c_hf.config import Settings
from c2c_hf.core import advice
from c2c_hf.core.classlist import ClassSpec, check_classes, class_key
from c2c_hf.core.database import DamagedDatabase
from c2c_hf.core.files import folder_exists
from c2c_hf.core.messages import C2CError, Progress
from c2c_hf.core.options import PathLike, Several, place
from c2c_hf.core.pictures import UnreadablePicture, picture_files
from c2c_hf.download import Downloader
from c2c_hf.gather import copy_file
from c2c_hf.model.inputs import Inputs, expand, to_picture
from c2c_hf.pipeline import Pipeline
from c2c_hf.project.decisions import decide
from c2c_hf.project.folder import Folder
from c2c_hf.project.local_files import damaged_pictures, recover_pictures
from c2c_hf.project.own_pictures import OwnPictures
from c2c_hf.project.refit import find_lost_pictures, refitting
from c2c_hf.project.results import FitRecord, last_fit, report, save_fit
from c2c_hf.project.rows import Rows
from c2c_hf.project.store import RESULTS, Store
from c2c_hf.project.training import TooFewClasses
from c2c_hf.report.records import Refreshed, Report
from c2c_hf.search import queries_for

_LINKS_AT_ONCE = 50_000

Change = Callable[[Store, Pipeline], Sequence[str] | None]  # It may return warnings.


def retrain(folder: Folder, progress: Progress, full: bool) -> Report:
    def look_for_damage(store: Store, pipeline: Pipeline) -> list[str]:
        """This reads the whole store, so it is skipped when there are changes to apply, which should be quick."""
        if Rows(store).any_stale():
            return []
        if store.connection.execute("PRAGMA quick_check(1)").fetchall() != [("ok",)]:
            raise DamagedDatabase
        return recover_pictures(folder, store, damaged_pictures(folder, store, decode=False), pipeline.pictures)

    def catch_up(store: Store, pipeline: Pipeline) -> list[str]:
        own = OwnPictures(folder, store.state, store)
        return [*_with_folders_followed(own, store, pipeline), *look_for_damage(store, pipeline)]

    with suppress(DamagedDatabase):
        return _changed(folder, progress, catch_up, full=full)
    folder.salvage()
    note = f"{folder.database} was damaged, and was made again. The old file is beside it, and may be deleted."
    return _changed(folder, progress, lambda store, pipeline: [note])


def label(
    folder: Folder,
    name: str,
    images: Inputs,
    progress: Progress,
    *,
    refit: bool,
    allow_private_hosts: bool,
    backbone: Several | None,
) -> Report:
    (spec,), pictures, failures = check_classes([ClassSpec(name)]), [], []
    for origin, image in expand(images):
        try:
            picture = to_picture(image, allow_private_hosts=allow_private_hosts)
            picture.open(1)
            pictures.append(picture)
        except C2CError as error:
            failures.append(f"Skipped {origin}: {error.reason if isinstance(error, UnreadablePicture) else error}.")
    if not pictures:
        raise C2CError(" ".join([f"There is no picture to label as {spec.name!r}.", *failures[:3]]))

    def change(store: Store, pipeline: Pipeline) -> list[str]:
        own, known = OwnPictures(folder, store.state, store), store.state.by_key()
        if not (category := known.get(class_key(spec.name))):
            category = store.state.add(spec.name)
            for key in difflib.get_close_matches(class_key(spec.name), known, n=1, cutoff=0.8):
                own.warnings.append(
                    f"{spec.name!r} is a new class. If you meant {known[key].name!r}, label the pictures again."
                )
        for picture in pictures:
            own.add(category, picture)
        return _with_folders_followed(own, store, pipeline)

    with folder.writing() as store:
        # A new project chooses its backbones.
        store.state.settings = store.state.settings.updated(Settings(backbone=backbone))
        # The first class of a new project waits for a second.
        alone = store.state.by_key().keys() <= {class_key(spec.name)}
        warnings = _apply(folder, store, progress, change, refit=refit and not alone)
        waiting = [f"{spec.name!r} is saved. A model is made once there is a second class."] * alone
        return report(folder, store, warnings + waiting, failures)


def forget(folder: Folder, places: Sequence[str], progress: Progress, *, refit: bool) -> Report:
    def change(store: Store, pipeline: Pipeline) -> list[str]:
        own = OwnPictures(folder, store.state, store)
        own.forget(places)
        return _with_folders_followed(own, store, pipeline)

    return _changed(folder, progress, change, refit=refit and not _has_one_class(folder))


def _with_folders_followed(own: OwnPictures, store: Store, pipeline: Pipeline) -> list[str]:
    own.follow()
    own.save(store, pipeline.pictures)
    store.state.close_step()
    return own.warnings


def rename(folder: Folder, old: str, new: str, progress: Progress) -> Report:
    def change(store: Store, pipeline: Pipeline) -> None:
        category, (spec,) = store.state.category(old), check_classes([ClassSpec(new)])
        if store.state.by_key().get(class_key(spec.name), category) is not category:
            raise C2CError(f"The project already has a class {spec.name!r}; choose another name, or merge the two.")
        for search in category.searches:  # Its pictures were found under the old name, so that stays the query.
            search["queries"] = search["queries"] or [queries_for(ClassSpec(category.name))[0].text]
        if (settings := store.state.settings).is_catch_all(category.name):
            store.state.settings = settings.updated(Settings(catch_all=spec.name))
        category.name = spec.name
        store.state.forget_unused_catch_alls()

    return _changed(folder, progress, change, refit=not _has_one_class(folder))


def merge(folder: Folder, name: str, into: str, progress: Progress) -> Report:
    def change(store: Store, pipeline: Pipeline) -> None:
        source, target = store.state.category(name), store.state.category(into)
        if source is target:
            raise C2CError(f"{source.name!r} cannot be merged into itself; name another class.")
        # They go as moves, since the cleaner would otherwise drop them for being unlike their new class's name.
        rows = Rows(store).of_class(source.id)
        kept = [str(row["hash"]) for row in rows if row["status"] == "kept" and not row["labelled"]]
        decide(store, source.name, kept, "move", target.name)
        store.connection.execute(
            "UPDATE OR IGNORE hits SET class_id = ? WHERE class_id = ? AND labelled", (target.id, source.id)
        )
        for followed in store.state.sources.values():
            followed.classes = {key: target.id if id == source.id else id for key, id in followed.classes.items()}
        store.remove_classes({source.id})
        store.forget_unused_links(spare_downloads=True)

    return _changed(folder, progress, change, removed=[name])


def remove(folder: Folder, names: Sequence[str], progress: Progress) -> Report:
    def change(store: Store, pipeline: Pipeline) -> None:
        # A run that was killed after its commit has left only the pictures to delete.
        gone = set(map(class_key, folder.just_removed(store))) - store.state.by_key().keys()
        store.remove_classes(
            {store.state.category(name).id for name in names if class_key(name) not in gone}, by_choice=True
        )
        store.forget_unused_links(spare_downloads=True)

    return _changed(folder, progress, change, removed=names, refit=not _has_one_class(folder))


def _has_one_class(folder: Folder) -> bool:
    """The first class that `label` makes has no model yet, and can still be renamed or taken back."""
    with folder.reading() as store:
        return len(store.state.classes) == 1


def adapt(folder: Folder, unlabelled: PathLike | None, progress: Progress) -> Report:
    if unlabelled == "":  # As a path, it would mean the current folder.
        raise C2CError("The folder's name is empty; give a folder of your own pictures.")

    def change(store: Store, pipeline: Pipeline) -> list[str]:
        files = [] if unlabelled is None else picture_files(Path(place(unlabelled)))
        copies = [copy_file(str(path), pipeline.pictures) for path in files if not folder.owns(path)]
        if unlabelled is not None and not any(copy.picture for copy in copies):
            raise C2CError(f"{unlabelled} holds no readable picture; give a folder of your own pictures.")
        store.unlabelled = {copy.picture for copy in copies if copy.picture}
        return [f"Skipped {copy.url}: {copy.reason}" for copy in copies if not copy.picture]

    return _changed(folder, progress, change)


def refresh(folder: Folder, allow_private_hosts: bool, progress: Progress) -> Refreshed:
    with folder.writing() as store, Pipeline(store.state.settings, folder.store, progress) as pipeline:
        folder.expect_sweep(store)  # So that even a killed run's withdrawals are deleted in the end.
        answers = _ask_again(folder, store, allow_private_hosts, progress)
        stale = Rows(store).any_stale()  # Unlike `answers`, it also shows what a killed refresh found withdrawn.
        warnings = find_lost_pictures(folder, store, pipeline)
        # A search may download a few more pictures than it uses. Their links are never checked, so they go.
        store.forget_unused_links(spare_downloads=True)
        try:
            # An update would keep the covariance, to which a withdrawn picture has contributed.
            with refitting(folder, store, pipeline, full=stale) as notes:
                pass
        except TooFewClasses:
            if store.lost_links() and not answers["withdrawn"]:  # Lost copies are no reason to give up the model.
                raise
            _remove_model(folder, store)
        warnings += notes + last_fit(store).warnings
    if answers["refused"]:
        warnings.insert(0, f"{answers['refused']:,} links are private; {advice.ALLOW_PRIVATE}.")
    if answers["passing"]:
        warnings.insert(0, f"{answers['passing']:,} links did not answer and were kept; refresh again later.")
    unchecked = answers["passing"] + answers["refused"]
    return Refreshed(checked=answers.total(), withdrawn=answers["withdrawn"], unchecked=unchecked, warnings=warnings)


def _changed(
    folder: Folder,
    progress: Progress,
    change: Change,
    *,
    removed: Sequence[str] = (),
    full: bool = False,
    refit: bool = True,
) -> Report:
    with folder.writing() as store:
        return report(folder, store, _apply(folder, store, progress, change, removed=removed, full=full, refit=refit))


def _apply(
    folder: Folder,
    store: Store,
    progress: Progress,
    change: Change,
    *,
    removed: Sequence[str] = (),
    full: bool = False,
    refit: bool = True,
) -> list[str]:
    """Make the change and, with `refit`, bring the model up to date; or do neither. Returns warnings."""
    with Pipeline(store.state.settings, folder.store, progress) as pipeline:
        lost = find_lost_pictures(folder, store, pipeline)
        if refit:
            with refitting(folder, store, pipeline, removed=removed, full=full) as warnings:
                warnings += change(store, pipeline) or ()
        else:
            with folder.committing(store, removed):
                warnings = list(change(store, pipeline) or ())
            if removed or not folder_exists(folder.model):  # A model's pictures stay until it is retrained.
                folder.sweep(store)
        return lost + warnings


def _ask_again(folder: Folder, store: Store, allow_private_hosts: bool, progress: Progress) -> Counter[str]:
    """Ask for every link that gave a picture. Returns how many gave each answer."""
    answers: Counter[str] = Counter()
    total, after = store.count_web_links(), ""
    with Downloader(folder.store, allow_private_hosts=allow_private_hosts, deletes=False) as downloader:
        while links := store.web_links(after, _LINKS_AT_ONCE):
            with closing(downloader.recheck(link.url for link in links)) as outcomes:
                for outcome in outcomes:
                    answers[outcome.status] += 1
                    progress("refresh", answers.total(), total)
            after = links[-1].url
    return answers


def _remove_model(folder: Folder, store: Store) -> None:
    """For when too few classes are left to retrain. The old model must go, since it learned withdrawn pictures."""
    shutil.rmtree(folder.model, ignore_errors=True)
    folder.sheet.unlink(missing_ok=True)
    with folder.committing(store):
        store.connection.execute(f"DELETE FROM {RESULTS.name}")
        save_fit(
            store,
            FitRecord(warnings=["Fewer than two classes have pictures left, so the model was removed; learn again."]),
        )
    folder.sweep(store)
