"""The default cleaner: duplicates, then pictures of something else, then wrong labels. See docs/cleaning.md."""

import numpy as np

from c2c_hf.clean.advice import shared_pictures, troubled_classes
from c2c_hf.clean.agreement import Jury
from c2c_hf.clean.duplicates import copies, repeats
from c2c_hf.clean.family import strays
from c2c_hf.clean.reasons import Reason, verdicts
from c2c_hf.clean.topic import off_topic
from c2c_hf.core.examples import Examples, FitSettings, Verdicts
from c2c_hf.stats.prompts import Reader
from c2c_hf.stats.rows import Rows

_ROUNDS = 2
_DOUBTFUL = 0.3
_LEAST_WEIGHT = 0.1
_CLEAR = 0.9


def clean_auto(examples: Examples, tuning: FitSettings) -> Verdicts:
    rows = Rows(examples)
    reader = Reader.of(rows)
    reasons = np.zeros(len(rows), np.int8)

    def drop(which: np.ndarray, reason: Reason) -> None:
        reasons[which & (reasons == 0) & ~rows.trusted] = reason

    group = copies(rows)
    drop(repeats(rows, group), Reason.DUPLICATE)
    distinct = reasons == 0
    contested = distinct & _in_several_classes(rows, group)

    known = np.zeros(rows.classes, bool)
    if reader:
        drop(off_topic(reader, distinct), Reason.OFF_TOPIC)
        known = reader.known(reasons == 0)
    vetted = known | np.array([bool(reader and suffix) for suffix in rows.suffixes])

    # Each round starts from truer class means than the last.
    beliefs = np.ones(len(rows), np.float32)
    for _ in range(_ROUNDS):
        drop(strays(rows, reasons == 0, beliefs, vetted), Reason.UNLIKE_THE_REST)
        on_topic = reasons == 0
        jurors = on_topic & (~contested | rows.trusted)  # A contested copy cannot vouch for itself.
        jury = Jury.fit(rows, jurors * np.where(rows.trusted, 1, beliefs), reader, known)
        beliefs, plainness = jury.judge()

    drop(contested & ~_clear_winners(jury, group, contested), Reason.SHARED)
    drop((beliefs < _DOUBTFUL) & _has_believed_pictures(rows, beliefs, jurors), Reason.OTHER_CLASS)

    scores = np.where(rows.trusted, 1, np.where(on_topic | ~distinct, beliefs, 0))
    warnings = [*shared_pictures(rows, group, contested), *troubled_classes(rows, reasons)]
    # Look-alikes are mislabelled more often than any test can show, so a picture that could be either counts for less.
    weights = np.where(rows.trusted, 1, np.maximum(beliefs * np.sqrt(plainness), _LEAST_WEIGHT))
    return verdicts(rows, weights, reasons, scores, warnings)


def _in_several_classes(rows: Rows, group: np.ndarray) -> np.ndarray:
    claims = np.unique(group * rows.classes + rows.labels)
    return np.bincount(claims // rows.classes, minlength=len(rows))[group] > 1


def _clear_winners(jury: Jury, group: np.ndarray, contested: np.ndarray) -> np.ndarray:
    """Copies that hold nearly all the evidence for their picture. The user's word for a copy beats any."""
    rows, claims = jury.rows, np.zeros(len(group))
    for block in rows.blocks(np.flatnonzero(contested)):
        claims[block] = jury.probabilities(block)[np.arange(len(block)), rows.labels[block]]
    vouched = np.bincount(group, rows.trusted)[group] > 0
    return (claims > _CLEAR * np.bincount(group, claims)[group]) & ~vouched


def _has_believed_pictures(rows: Rows, beliefs: np.ndarray, jurors: np.ndarray) -> np.ndarray:
    """The label check never empties a class."""
    return np.bincount(rows.labels, jurors & ((beliefs >= _DOUBTFUL) | rows.trusted))[rows.labels] > 0
