"""Changes other than learning and deciding: retraining, renaming and removing classes, adapting, withdrawals."""

import shutil
from collections import Counter
from collections.abc import Callable, Sequence
from contextlib import closing, suppress
from pathlib import Path

from c2c_hf.core.classlist import ClassSpec, check_classes, class_key
from c2c_hf.core.database import DamagedDatabase
from c2c_hf.core.messages import C2CError, Progress
from c2c_hf.core.options import PathLike, place
from c2c_hf.core.pictures import picture_files
from c2c_hf.download import Downloader
from c2c_hf.gather import copy_file
from c2c_hf.pipeline import Pipeline
from c2c_hf.project.folder import Folder
from c2c_hf.project.local_files import damaged_pictures, recover_pictures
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

    with suppress(DamagedDatabase):
        return _changed(folder, progress, look_for_damage, full=full)
    folder.salvage()
    note = f"{folder.database} was damaged, and was made again. The old file is beside it, and may be deleted."
    return _changed(folder, progress, lambda store, pipeline: [note])


def rename(folder: Folder, old: str, new: str, progress: Progress) -> Report:
    def change(store: Store, pipeline: Pipeline) -> None:
        category, (spec,) = store.state.category(old), check_classes([ClassSpec(new)])
        if store.state.by_key().get(class_key(spec.name), category) is not category:
            raise C2CError(
                f"The project already has a class {spec.name!r}; choose another name, or remove that one first."
            )
        for search in category.searches:  # Its pictures were found under the old name, so that stays the query.
            search["queries"] = search["queries"] or [queries_for(ClassSpec(category.name))[0].text]
        category.name = spec.name

    return _changed(folder, progress, change)


def remove(folder: Folder, names: Sequence[str], progress: Progress) -> Report:
    def change(store: Store, pipeline: Pipeline) -> None:
        # A run that was killed after its commit has left only the pictures to delete.
        gone = set(map(class_key, folder.just_removed(store))) - store.state.by_key().keys()
        store.remove_classes({store.state.category(name).id for name in names if class_key(name) not in gone})
        store.forget_unused_links(spare_downloads=True)

    return _changed(folder, progress, change, removed=names)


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
        warnings.insert(0, f"{answers['refused']:,} links are private; add --allow-private-hosts.")
    if answers["passing"]:
        warnings.insert(0, f"{answers['passing']:,} links did not answer and were kept; refresh again later.")
    unchecked = answers["passing"] + answers["refused"]
    return Refreshed(checked=answers.total(), withdrawn=answers["withdrawn"], unchecked=unchecked, warnings=warnings)


def _changed(
    folder: Folder, progress: Progress, change: Change, *, removed: Sequence[str] = (), full: bool = False
) -> Report:
    """Make the change and bring the model up to date, or do neither."""
    with folder.writing() as store, Pipeline(store.state.settings, folder.store, progress) as pipeline:
        lost = find_lost_pictures(folder, store, pipeline)
        with refitting(folder, store, pipeline, removed=removed, full=full) as warnings:
            warnings += change(store, pipeline) or ()
        return report(folder, store, lost + warnings)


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
