"""From a project's rows to its saved model. Nothing is fitted while the saved model is still valid."""

import uuid
from collections.abc import Collection, Iterator, Sequence
from contextlib import contextmanager
from dataclasses import replace

import numpy as np

from c2c_hf.core import advice
from c2c_hf.core.database import transaction
from c2c_hf.core.files import json_bytes
from c2c_hf.core.pictures import UnreadablePicture
from c2c_hf.core.stored import StoredPictures
from c2c_hf.embed.storage import key_of
from c2c_hf.fit import Fit
from c2c_hf.model import is_intact, save_model
from c2c_hf.model.folder import for_stock_pipeline
from c2c_hf.pipeline import NOT_SCREENED, Pipeline
from c2c_hf.project.decisions import extend_to_copies
from c2c_hf.project.folder import Folder
from c2c_hf.project.local_files import damaged_pictures, recover_pictures
from c2c_hf.project.own_head import load_head
from c2c_hf.project.refetching import require_features
from c2c_hf.project.results import CARD, FIT_ID, FitRecord, card, last_fit, save_fit, saved_fit_id
from c2c_hf.project.rows import ClassSummary, Rows
from c2c_hf.project.store import RESULTS, Store
from c2c_hf.project.training import TooFewClasses, fit_all, fit_changes, model_classes
from c2c_hf.report.sheet import Section, contact_sheet

_SHEET_CLASSES = 60


@contextmanager
def refitting(
    folder: Folder, store: Store, pipeline: Pipeline, *, removed: Sequence[str] = (), full: bool = False
) -> Iterator[list[str]]:
    """Commit the block's changes together with a model that is true to them. Yields a list that gets the warnings.

    `removed` names the classes that the block removes. `full` fits on every row, whatever has changed.
    """
    warnings: list[str] = []
    with folder.committing(store, removed):
        yield warnings
        try:
            saved = _refit(folder, store, pipeline, warnings, full)
        except UnreadablePicture:
            require_features(store, pipeline)
            warnings += recover_pictures(folder, store, damaged_pictures(folder, store, decode=True), pipeline.pictures)
            saved = _refit(folder, store, pipeline, warnings, full)
    if saved:
        pipeline.progress("save", 1, 1)
    folder.sweep(store)


def find_lost_pictures(folder: Folder, store: Store, pipeline: Pipeline) -> list[str]:
    """Make the rows true to the picture store, from which someone may have deleted files. Returns warnings."""
    with transaction(store.connection):
        missing = folder.missing_pictures(store)
        return recover_pictures(folder, store, missing, pipeline.pictures) if missing else []


def _refit(folder: Folder, store: Store, pipeline: Pipeline, warnings: list[str], full: bool) -> bool:
    """Returns whether a new model was saved."""
    last, head_code = last_fit(store), load_head(folder, store.state.settings.head)
    screened_by = _screen(folder, store, pipeline, last)
    filled, stale = Rows(store).standing()
    banned = screened_by is not None and screened_by == last.screened_by and _screen_new(folder, store, pipeline, stale)
    if extend_to_copies(store, stale, folder.pictures) or banned:
        filled, stale = Rows(store).standing()
    classes = model_classes(store, filled)
    if len(classes) < 2:
        if len(filled | {hit.class_id for hit, _ in store.lost_links()}) >= 2:
            raise TooFewClasses(
                f"So many of the pictures in {folder.pictures.folder} are missing or damaged that fewer than two "
                f"classes have any. {advice.LEARN.opening} to fetch them again."
            )
        raise TooFewClasses
    empty = [category.name for category in store.state.classes if category.id not in filled]  # Warnings name them.
    catch_alls = [category.name for category in classes if store.state.settings.is_catch_all(category.name)]
    key = key_of(pipeline.key(store.state.settings.tuning), store.unlabelled, empty, head_code, catch_alls)
    described = [(category.id, category.name, category.suffix) for category in classes]
    changed = stale | {id for id, *_ in set(described) - set(last.classes)}

    result = None
    if key == last.key and not full:
        if changed or described != last.classes:
            result = fit_changes(store, pipeline, classes, changed, {id: name for id, name, _ in last.classes})
        elif saved_fit_id(folder) == last.id and is_intact(folder.model):
            summaries = Rows(store).summaries(save=True)
            # The sheet also shows pictures that no fit sees, and one of those may have been withdrawn.
            if store.connection.total_changes or not folder.sheet.exists():
                _draw_sheet(folder, store, summaries)
            return False
    if result is None:
        if damaged := damaged_pictures(folder, store, decode=False):
            warnings += recover_pictures(folder, store, damaged, pipeline.pictures)
            return _refit(folder, store, pipeline, warnings, full=True)
        result = fit_all(store, pipeline, classes)
    _save(folder, store, pipeline, result, FitRecord(uuid.uuid4().hex, key, described, screened_by))
    return True


def _save(folder: Folder, store: Store, pipeline: Pipeline, result: Fit, record: FitRecord) -> None:
    """Write the fit's results to the store, and its contact sheet and model to the folder."""
    state, summaries, in_model = store.state, Rows(store).summaries(save=True), set(result.names)
    warnings = list(result.warnings)
    if not record.screened_by and any(summary.links.web for summary in summaries.values()):
        warnings.append(NOT_SCREENED)
    empty = [category.name for category in state.classes if category.name not in in_model]
    warnings += [f"{name!r} has no pictures left and is not in the model." for name in empty]
    stock = for_stock_pipeline(pipeline.backbones, result.head, result.stock_head) is not None
    save_fit(store, replace(record, warnings=warnings, stock=stock))
    store.write(RESULTS, "evaluation", None)  # It was of another model, and so was the last step's test accuracy.
    if state.steps:
        state.steps[-1].test_accuracy = None

    _draw_sheet(folder, store, summaries)
    pipeline.progress("save", 0, 1)
    save_model(
        folder.model,
        pipeline.backbones,
        result.head,
        result.names,
        novelty=result.novelty,
        tuned=result.tuned,
        stock_head=result.stock_head,
        extra_files={FIT_ID: json_bytes({"digest": record.id}), CARD: card(store, summaries)},
    )


def _screen(folder: Folder, store: Store, pipeline: Pipeline, last: FitRecord) -> str | None:
    """The pipeline checks web pictures as they arrive. This checks those that came before this backbone did."""
    backbone = pipeline.text_backbone
    if backbone and backbone.encoder.fingerprint != last.screened_by:
        after = ""
        while links := store.web_links(after, 20_000):
            store.ban(pipeline.explicit([folder.pictures.get(str(link.picture)) for link in links]))
            after = links[-1].url
    return backbone.encoder.fingerprint if backbone else None


def _screen_new(folder: Folder, store: Store, pipeline: Pipeline, class_ids: Collection[int]) -> bool:
    """A run that is stopped can leave a downloaded picture unchecked. Returns whether any was found to be explicit."""
    select = """
        SELECT DISTINCT picture FROM hits JOIN links USING (url) WHERE class_id = ?1 AND NOT local
        AND picture IS NOT NULL AND picture NOT IN (SELECT hash FROM verdicts WHERE class_id = ?1)
    """
    hashes = np.fromiter((hash for id in class_ids for (hash,) in store.connection.execute(select, (id,))), "S64")
    explicit = pipeline.explicit(StoredPictures(folder.pictures, hashes))
    store.ban(explicit)
    return bool(explicit)


def _draw_sheet(folder: Folder, store: Store, summaries: dict[int, ClassSummary]) -> None:
    sections: list[Section] = []
    for category in store.state.classes[-_SHEET_CLASSES:]:
        counts, tiles = summaries[category.id].counts, summaries[category.id].tiles
        dropped = counts["downloaded"] + counts["own"] - counts["kept"]
        title = f"{category.name}: {counts['kept']:,} kept, {dropped:,} dropped"
        sections.append((title, [(folder.pictures.get(hash), reason) for hash, reason in tiles]))
    contact_sheet(sections, folder.sheet)
