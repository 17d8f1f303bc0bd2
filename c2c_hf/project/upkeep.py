"""Changes other than learning: decisions, renaming and removing classes, and honouring withdrawals."""

import shutil
from collections import Counter
from collections.abc import Collection, Sequence
from contextlib import closing

from c2c_hf.core.classlist import ClassSpec, check_classes, class_key
from c2c_hf.core.messages import C2CError, Progress
from c2c_hf.download import Downloader, Outcome, known_outcomes
from c2c_hf.embed import forget
from c2c_hf.project.collect import record_outcomes, storable
from c2c_hf.project.folder import Folder
from c2c_hf.project.refit import TooFewClasses, commit
from c2c_hf.project.rows import join
from c2c_hf.project.settings import source
from c2c_hf.project.state import State

ACTIONS = ("keep", "drop", "move", "undo")


def decide(state: State, label: str, pictures: Sequence[str], action: str, to: str | None) -> None:
    if action not in ACTIONS or (action == "move") != (to is not None):
        raise C2CError(f"A decision is one of {', '.join(ACTIONS)}; move, and only move, needs a class to move to.")
    shown_in = state.category(label).id
    shown = [row for row in join(state) if row["label_id"] == shown_in and row["hash"]]
    hashes = {row[name]: row["hash"] for row in shown for name in ("hash", "url")}
    pictures = [picture if picture in hashes else storable(source(picture)) for picture in pictures]
    if unknown := [picture for picture in pictures if picture not in hashes]:
        raise C2CError(f"{label!r} has no picture {unknown[0]}; give a hash or a url from the project's dataset.")
    chosen = {hashes[picture] for picture in pictures}
    rows = [row for row in shown if row["hash"] in chosen]
    if any(row["labelled"] for row in rows):
        raise C2CError("That is one of your labelled pictures; move or delete it in your folder, and learn again.")
    target = shown_in if to is None else state.category(to).id
    keys = dict.fromkeys((row["class_id"], row["hash"]) for row in rows)
    state.decisions = [row for row in state.decisions if (row["class_id"], row["hash"]) not in keys]
    for class_id, hash in keys if action != "undo" else ():
        moved = target != class_id
        state.decisions.append(
            {
                "class_id": class_id,
                "hash": hash,
                "action": "drop" if action == "drop" else "move" if moved else "keep",
                "to": target if moved else None,
            }
        )


def rename(state: State, old: str, new: str) -> None:
    category, (spec,) = state.category(old), check_classes([ClassSpec(new)])
    if state.by_key().get(class_key(spec.name), category) is not category:
        raise C2CError(f"The project already has a class {spec.name!r}; choose another name, or remove that one first.")
    for search in category.searches:
        search.queries = search.queries or [category.name]  # Its pictures were found under the old name.
    category.name = spec.name


def remove(folder: Folder, state: State, names: Sequence[str], progress: Progress) -> None:
    state.discard({state.category(name).id for name in names})
    commit(folder, state, progress)
    _erase_unused(folder, state)


def refresh(folder: Folder, state: State, downloader: Downloader, progress: Progress) -> Counter[str]:
    """Ask for every link again. Returns how many gave each answer."""
    linked = {row["url"] for row in state.hits if not row["local"]}
    urls = [row["url"] for row in state.pictures if row["hash"] and row["url"] in linked]
    answers: Counter[str] = Counter()
    with closing(downloader.recheck(urls)) as outcomes:
        for outcome in outcomes:
            answers[outcome.status] += 1
            progress("refresh", answers.total(), len(urls))
    reconcile(folder, state)
    try:
        commit(folder, state, progress)
    except TooFewClasses:
        # No model can be made without the withdrawn pictures, and none made with them may stay.
        shutil.rmtree(folder.model, ignore_errors=True)
        folder.sheet.unlink(missing_ok=True)
        state.fit = {"warnings": ["Fewer than two classes have pictures left, so the model was removed; learn again."]}
        state.evaluation = None
        folder.save(state)
    _erase_unused(folder, state)
    return answers


def reconcile(folder: Folder, state: State) -> None:
    """Take in the withdrawals on the downloader's record, also after a killed refresh, and any copy that is lost."""
    known = known_outcomes(folder.store)
    before, changed = state.hashes(), []
    for row in state.pictures:
        if not row["hash"]:
            continue
        if row["url"] in known and known[row["url"]].status == "withdrawn":
            changed.append(known[row["url"]])
        elif not folder.pictures.has(row["hash"]):
            changed.append(Outcome(row["url"], "unreadable", "the project's copy is missing"))
    if changed:
        record_outcomes(state, changed)
        erase(folder, before - state.hashes())


def _erase_unused(folder: Folder, state: State) -> None:
    """Also the spare downloads of a top-up: they have no row, so no refresh would ever check their links."""
    erase(folder, {path.stem for path in folder.pictures.folder.glob("*/[!.]*.jpg")} - state.hashes())


def erase(folder: Folder, hashes: Collection[str]) -> None:
    if not hashes:
        return
    forget(folder.features, hashes)
    folder.pictures.remove(hashes)
    shutil.rmtree(folder.preview, ignore_errors=True)
