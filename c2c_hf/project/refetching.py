"""Which web pictures a project keeps a copy of, and fetching again those that it needs and has no copy of."""

import math
from collections.abc import Iterator
from itertools import compress

from c2c_hf.core import advice
from c2c_hf.core.database import transaction
from c2c_hf.core.messages import C2CError, counted
from c2c_hf.download import Link, Outcome
from c2c_hf.download.ledger import embedded_links
from c2c_hf.pipeline import Pipeline
from c2c_hf.project.store import Store
from c2c_hf.project.training import UPDATE_FROM

COPIES = 100  # Enough of each search for the contact sheet, a review and the head's altered views.
_SAMPLE = 1000
_CHECKED_AT_ONCE, _FETCHED_AT_ONCE = 500_000, 50_000  # Resource bounds.


def copies_needed(store: Store, links: float) -> float:
    """The rank up to which hits are stored, in a project of about so many links. Only Ray's workers can spare any.

    A small project keeps them all, since its fit looks at every picture's pixels.
    """
    return math.inf if links < UPDATE_FROM or _fine_tunes(store) else COPIES


def fetch_again(store: Store, pipeline: Pipeline, *, thorough: bool) -> list[str]:
    """Returns warnings. Unless it is `thorough`, a sample decides whether every picture's features are looked for."""
    warnings = []
    if lost := [Link(hit.url, hit.thumbnail, end.lost_picture) for hit, end in store.lost_links()]:
        fetched = sum(bool(outcome.picture) for outcome in pipeline.fetch(lost))
        warnings.append(f"The project's copies of {counted(len(lost), 'picture')} were lost; {fetched:,} came again.")
    if not (thorough or _unusable(store, pipeline, embedded_links(store.connection, "", _SAMPLE))):
        return warnings
    asked = came = 0
    for links in _unusable_links(store, pipeline):
        outcomes = pipeline.fetch([Link(url, copy=_fine_tunes(store)) for url in links])
        asked, came = asked + len(links), came + sum(bool(outcome.picture) for outcome in outcomes)
        with transaction(store.connection):  # The next `learn` asks for these again.
            unanswered = (each.url for each in outcomes if each.status in ("passing", "refused"))
            store.put_outcomes(Outcome(url, "lost", "it did not answer", lost_picture=links[url]) for url in unanswered)
    again = f"Asked again for {counted(asked, 'picture')} of which the project had no copy; {came:,} came."
    return warnings + [again] * bool(asked)


def require_features(store: Store, pipeline: Pipeline) -> None:
    """Refuse to go on without pictures that only a download can bring back."""
    if any(_unusable_links(store, pipeline)):
        raise C2CError(
            "Ray's workers sent only the features of some pictures. Those are damaged, or were made for another "
            f"backbone, head or kind of processor; {advice.LEARN} to fetch the pictures again."
        )


def _unusable_links(store: Store, pipeline: Pipeline) -> Iterator[dict[str, str]]:
    """Batches of links, each with its picture's hash."""
    after = ""
    while links := embedded_links(store.connection, after, _CHECKED_AT_ONCE):
        unusable, after = _unusable(store, pipeline, links), links[-1][1]
        for first in range(0, len(unusable), _FETCHED_AT_ONCE):
            yield dict(unusable[first : first + _FETCHED_AT_ONCE])


def _unusable(store: Store, pipeline: Pipeline, links: list[tuple[str, str]]) -> list[tuple[str, str]]:
    if _fine_tunes(store) or not links:
        return links
    return list(compress(links, pipeline.remote_features.lacks([picture for _, picture in links])))


def _fine_tunes(store: Store) -> bool:
    return store.state.settings.tuning.head == "finetune"
