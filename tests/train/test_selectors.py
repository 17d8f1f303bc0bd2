from dataclasses import replace
from functools import partial

import numpy as np
import pytest
from PIL import Image

from c2c_hf.core.examples import Features
from c2c_hf.fit import Tuning, fit
from c2c_hf.train.history import Epoch, overlap_rates, plot_evidence
from c2c_hf.train.selectors import SELECTORS, Predictions, Selection
from tests.support.examples import accuracy, blobs, with_labelled, with_wrong_labels

QUICK = partial(Tuning, head="linear", epochs=12, ramp_epochs=3, batch_size=10)
SURE, UNSURE, FLIPPED = [0.99, 0.01], [0.5, 0.5], [0.01, 0.99]


def kept_after(name, *epochs, rows=(0, 1, 2, 3)):
    """Show a selector these probabilities [network, row, class], an epoch each. The rows kept in each epoch."""
    examples = replace(blobs(2, 2), labels=np.zeros(4, int))
    tuning = Tuning(clean=name, ramp_epochs=1)
    selection, kept, rows = Selection(SELECTORS[name], examples, tuning, np.ones(4, bool)), [], np.array(rows)
    for number, probabilities in enumerate(epochs, 1):
        selection.begin(number)
        selection.record(np.arange(4), np.log(probabilities))
        kept.append([rows[mask].tolist() for mask in selection.keep(rows)])
        selection.end(Epoch(number, 0, 0, 0, 0, 0))
    return kept


def test_the_row_that_changed_is_dropped_and_returns():
    before, after = [[SURE, SURE, UNSURE, FLIPPED]], [[SURE, FLIPPED, UNSURE, FLIPPED]]
    everything = [[0, 1, 2, 3]]
    assert kept_after("update-drop", before, after, after, after) == [everything, everything, [[0, 2, 3]], [[0, 1, 3]]]


def test_selection_by_loss_drops_the_steady_wrong_label_instead():
    steady = [[SURE, SURE, UNSURE, FLIPPED]]
    assert kept_after("loss-drop", steady, steady, steady)[-1] == [[0, 1, 2]]


def test_a_clean_mini_batch_loses_a_row_only_to_selection_within_it():
    epochs = [[[SURE, [0.9, 0.1], SURE, UNSURE]]] * 3
    assert kept_after("update-drop", *epochs, rows=(0, 1))[-1] == [[0, 1]]
    assert kept_after("batch-drop", *epochs, rows=(0, 1))[-1] == [[0]]


@pytest.mark.parametrize(
    ("name", "kept"),
    [
        ("co-teaching", [[0, 1, 2], [1, 2, 3]]),
        ("co-teaching-update-drop", [[0, 1, 3], [0, 2, 3]]),
        ("peer-drop", [[0, 1, 2], [0, 1, 2]]),
        ("decoupling", [[0, 3], [0, 3]]),
    ],
)
def test_two_networks(name, kept):
    peers = [[[0.1, 0.9], UNSURE, SURE, SURE], [SURE, SURE, UNSURE, FLIPPED]]
    assert kept_after(name, peers, peers, peers)[-1] == kept


def test_the_peer_score():
    seen = Predictions(np.log([[[0.5, 0.5]], [[0.25, 0.75]]]), np.zeros((2, 1)), np.array([0]))
    assert SELECTORS["peer-drop"].score(seen) == pytest.approx(np.log(16 / 3) / 2)


@pytest.mark.parametrize("clean", SELECTORS)
def test_a_selector_learns_gives_reasons_and_spares_the_users_pictures(clean):
    examples = with_labelled(with_wrong_labels(blobs(6, width=64), [0, 20, 40]), [0, 1, 20])
    fitted = fit(examples, Tuning(head="linear", clean=clean, epochs=20))
    dropped = fitted.verdicts.weights == 0
    assert accuracy(fitted, blobs(6, width=64, seed=1)) >= 0.9
    assert dropped.any() and [bool(reason) for reason in fitted.verdicts.reasons] == dropped.tolist()
    assert not any(epoch.dropped[examples.trusted].any() for epoch in fitted.history)
    assert ((fitted.verdicts.scores >= 0) & (fitted.verdicts.scores <= 1)).all()


def test_dropping_by_loss_keeps_wrong_labels_out_of_the_weights():
    wrong = np.arange(0, 80, 5)
    examples = with_wrong_labels(blobs(4), wrong)
    plain = partial(QUICK, clean="loss-drop", smooth=False, normalise=False, epochs=30, learning_rate=0.01)
    dropping, keeping = fit(examples, plain()), fit(examples, plain(drop=False))
    assert not dropping.verdicts.weights[wrong].any() and keeping.verdicts.weights.all()
    assert dropping.verdicts.scores[wrong].mean() < keeping.verdicts.scores[wrong].mean() / 2


def test_with_every_part_off_it_is_plain_training():
    off = fit(blobs(), QUICK(clean="update-drop", drop=False, smooth=False, normalise=False, budget=50))
    assert np.allclose(off.head.layers[0][0], fit(blobs(), QUICK(clean="none", budget=50)).head.layers[0][0], atol=1e-6)


def test_each_kind_of_picture_is_smoothed_by_its_own_omega():
    examples = with_labelled(blobs(3, 4, spread=0), range(4))
    scores = fit(
        examples,
        QUICK(clean="update-drop", drop=False, normalise=False, epochs=150, batch_size=12, learning_rate=0.003),
    ).verdicts.scores
    assert scores == pytest.approx([0.8] * 4 + [0.5] * 8, abs=0.02)


def test_two_classes_are_told_of_their_omega():
    assert any("0.75" in warning for warning in fit(blobs(2), QUICK(clean="update-drop")).warnings)


def test_a_class_is_never_emptied_and_never_thinned_in_silence():
    examples = blobs(5, 10)
    vectors = examples.features[0].vectors.copy()
    vectors[:10] = 0  # Nothing to learn, so the least certain of all.
    fitted = fit(replace(examples, features=[Features(vectors)]), QUICK(clean="update-drop", smooth=False))
    assert all(not epoch.dropped[:10].all() for epoch in fitted.history)
    assert fitted.verdicts.weights[:10].sum() == 1
    assert any("1 of the 10 pictures of 'class 0'" in warning for warning in fitted.warnings)


def test_a_budget_that_ends_before_dropping_starts_is_reported():
    assert any(
        "dropped nothing" in warning for warning in fit(blobs(), QUICK(clean="update-drop", budget="tight")).warnings
    )


def test_overlap_rates_over_a_history():
    rows = ([0, 0, 0, 0], [1, 0, 0, 0], [1, 1, 0, 0], [1, 0, 1, 0], [0, 1, 1, 0])
    history = [Epoch(number, 0, 0, 0, 0, 0, dropped=np.array(r, bool)) for number, r in enumerate(rows, 1)]
    assert overlap_rates(history, 2) == [1, 0.5, 0.5, 0.5]
    assert overlap_rates(history, None)[1:] == [1, 0.5, 0]


def test_the_evidence_is_plotted(tmp_path):
    runs = {name: fit(blobs(), QUICK(clean=name), validation=blobs(seed=1)).history for name in ("update-drop", "none")}
    paths = plot_evidence(runs | {"$\\broken$": runs["none"], "gda": ()}, tmp_path, ["clean", "off topic"] * 30)
    assert [path.stem for path in paths] == ["accuracy", "overlap-rate", "batch-noise", "score-and-loss"]
    assert all(np.asarray(Image.open(path)).std() > 0 for path in paths)
    assert plot_evidence({"gda": ()}, tmp_path) == []
