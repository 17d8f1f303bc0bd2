"""The user's decisions to keep, drop or move a picture. A decision also holds for the picture's copies in its class."""

from collections.abc import Iterable, Sequence
from dataclasses import replace

from c2c_hf.core import advice
from c2c_hf.core.messages import C2CError
from c2c_hf.core.options import place
from c2c_hf.core.pictures import PictureStore
from c2c_hf.project.local_files import storable
from c2c_hf.project.rows import Rows
from c2c_hf.project.store import DECISIONS, VERDICTS, Decision, Store
from c2c_hf.stats.copies import copy_groups

ACTIONS = ("keep", "drop", "move", "undo")


def decide(store: Store, label: str, pictures: Sequence[str], action: str, to: str | None) -> None:
    """`pictures` are hashes, links or paths of pictures that now show in the class `label`."""
    if action not in ACTIONS or (action == "move") != (to is not None):
        raise C2CError(f"A decision is one of {', '.join(ACTIONS)}; move, and only move, needs a class to move to.")
    shown_in = store.state.category(label).id
    target = shown_in if to is None else store.state.category(to).id
    shown = [(row, hash) for row in Rows(store).of_class(shown_in) if (hash := row["hash"])]
    hashes = {name: hash for row, hash in shown for name in (hash, row["url"])}
    pictures = [picture if picture in hashes else storable(place(picture)) for picture in pictures]
    if unknown := [picture for picture in pictures if picture not in hashes]:
        raise C2CError(f"{label!r} has no picture {unknown[0]}; give a hash or a url from the project's dataset.")
    chosen = {hashes[picture] for picture in pictures}
    if any(row["labelled"] and hash in chosen for row, hash in shown):
        raise C2CError(f"That is one of your labelled pictures; {advice.CHANGE_OWN}.")

    originals = _originals(store, shown_in)
    groups = {originals.get(hash, hash) for hash in chosen}
    for row, hash in shown:
        if row["labelled"] or (original := originals.get(hash, hash)) not in groups:
            continue
        moved = target != row["found_id"]
        # The copy of a kept picture needs no decision: the cleaner takes it for a duplicate.
        if action == "undo" or not (action == "drop" or moved or hash in chosen):
            store.connection.execute("DELETE FROM decisions WHERE class_id = ? AND hash = ?", (row["found_id"], hash))
        else:
            done = "drop" if action == "drop" else "move" if moved else "keep"
            DECISIONS.put(
                store.connection, [Decision(row["found_id"], hash, done, target if moved else None, original)]
            )


def extend_to_copies(store: Store, class_ids: Iterable[int], pictures: PictureStore) -> bool:
    """Drop or move the copies that `decide` could not know of: they came later, or the cleaner looks for none.

    Returns whether there were any.
    """
    found = False
    for id in class_ids:
        decided = list(DECISIONS.select(store.connection, "WHERE class_id = ? AND action != 'keep'", id))
        decided = [each for each in decided if pictures.has(each.hash)]
        if not decided:
            continue
        known = _originals(store, id)
        rows = (row for row in Rows(store).of_class(id) if not (row["labelled"] or row["decision"]))
        unknown = list(dict.fromkeys(hash for row in rows if (hash := row["hash"]) and hash not in known))
        unknown = list(filter(pictures.has, unknown))
        if not unknown:
            continue
        groups = copy_groups([pictures.get(hash) for hash in (*(each.hash for each in decided), *unknown)]).tolist()
        by_group = dict(zip(groups, decided, strict=False))
        for hash, group in zip(unknown, groups[len(decided) :], strict=True):
            if decision := by_group.get(group):
                original = decision.original or decision.hash
                DECISIONS.put(store.connection, [replace(decision, hash=hash, original=original)])
                found = True
    return found


def _originals(store: Store, id: int) -> dict[str, str]:
    """For the pictures that show in this class, where it is known, the hash that stands for each and its copies."""
    verdicts = VERDICTS.select(store.connection, "WHERE class_id = ?", id)
    decisions = DECISIONS.select(store.connection, 'WHERE class_id = ?1 OR "to" = ?1', id)
    originals = {each.hash: each.original for each in verdicts if each.original}
    return originals | {each.hash: each.original for each in decisions if each.original}
