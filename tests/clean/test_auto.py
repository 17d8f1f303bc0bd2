import subprocess
import sys
from dataclasses import replace

import numpy as np
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from c2c_hf.clean import CLEANERS
from c2c_hf.clean.auto import clean_auto
from c2c_hf.core.examples import Features
from c2c_hf.fit import Tuning, fit
from tests.clean.world import BREEDS, clean_results, direction, pictures, recall, scrape
from tests.support.examples import blobs, with_labelled, with_wrong_labels

UNSEEN = ["za", "zb", "zc", "zd", "ze", "zf"]


def kept(examples):
    return clean_auto(examples, Tuning()).weights > 0


@pytest.mark.parametrize("name", CLEANERS)
def test_every_cleaner_gives_a_reason_and_a_score_and_spares_trusted_rows(name):
    examples, _ = scrape({breed: [breed] * 20 + ["junk"] * 2 for breed in BREEDS}, "cat")
    verdicts = CLEANERS[name](with_labelled(examples, [21]), Tuning(outlier_cosine=0.5))
    assert [bool(reason) for reason in verdicts.reasons] == (verdicts.weights == 0).tolist()
    assert ((verdicts.scores >= 0) & (verdicts.scores <= 1)).all()
    assert verdicts.weights[21] == 1
    assert (verdicts.weights[20] == 0) == (name != "none")


@pytest.mark.parametrize("flood", ["gin", "junk"])
@pytest.mark.parametrize(("suffix", "text"), [("cat", True), ("", True), ("cat", False)])
def test_a_class_that_is_mostly_something_else_is_saved_and_named(flood, suffix, text):
    examples, things = scrape(clean_results(BREEDS) | {"bombay": ["bombay"] * 5 + [flood] * 40}, suffix, text)
    result = fit(examples, Tuning())
    kept = result.verdicts.weights > 0
    assert kept[things != flood].all() and kept[things == flood].mean() < 0.2
    assert recall(result.head, BREEDS).min() > 0.9
    (warning,) = result.warnings
    assert '"bombay"' in warning and "of 45 were kept" in warning and "--query" in warning


def test_a_class_with_no_true_picture_is_served_by_its_name():
    examples, things = scrape(clean_results(BREEDS) | {"bombay": ["gin"] * 30}, "cat")
    result = fit(examples, Tuning())
    assert not result.verdicts.weights[things == "gin"].any()
    assert recall(result.head, BREEDS).min() > 0.9


@pytest.mark.parametrize("names", [UNSEEN, [*UNSEEN[:3], *BREEDS[:3]], ["za", "car", "tree"]])
@pytest.mark.parametrize("suffix", ["cat", ""])
def test_unknown_names_are_learned_alone_and_among_known_ones(names, suffix):
    result = fit(scrape(clean_results(names), suffix)[0], Tuning())
    assert result.verdicts.weights.all()
    assert recall(result.head, names).min() > 0.95


def test_a_new_product_with_an_old_name_keeps_its_pictures():
    examples, things = scrape(clean_results(["car", "tree"]) | {"boat": ["boat"] * 5 + ["drone"] * 30})
    assert kept(examples)[things == "drone"].all()


@pytest.mark.parametrize("text", [True, False])
def test_an_unrelated_class_among_siblings_is_not_taken_for_a_flood(text):
    examples, things = scrape(clean_results(BREEDS) | {"car": ["car"] * 30 + BREEDS[:4]}, text=text)
    assert (kept(examples) == ((things == "car") | (examples.labels < 6))).all()


@pytest.mark.parametrize("text", [True, False])
@pytest.mark.parametrize("names", [BREEDS, BREEDS[:2], ["car", "tree", "boat"]])
@pytest.mark.parametrize("each", [1, 2, 5, 40])
def test_clean_data_is_left_alone(names, each, text):
    result = fit(scrape(clean_results(names, each), text=text)[0], Tuning())
    assert result.verdicts.weights.all() and not result.warnings
    assert recall(result.head, names).min() > 0.9


def test_wrong_labels_are_dropped_and_score_low():
    wrong = np.arange(0, 160, 5)
    verdicts = clean_auto(with_wrong_labels(blobs(4, 40), wrong), Tuning())
    assert np.flatnonzero(verdicts.weights == 0).tolist() == wrong.tolist()
    assert {verdicts.reasons[row] for row in wrong} == {"looks like another class"}
    assert verdicts.scores[wrong].max() < 0.3 < np.delete(verdicts.scores, wrong).min()


@pytest.mark.parametrize("text", [True, False])
def test_a_search_that_keeps_returning_another_class_is_seen_through(text):
    results = {name: [name] * 30 + [BREEDS[label - 1]] * 10 for label, name in enumerate(BREEDS)}
    examples, things = scrape(results, "cat", text, noise=0.6)
    assert (kept(examples) == (things == np.array(BREEDS)[examples.labels])).mean() > 0.97


@settings(max_examples=8, deadline=None)
@given(st.permutations(range(6)), st.permutations(range(6 * 14)))
def test_the_order_of_classes_and_rows_changes_nothing(classes, rows):
    examples, _ = scrape({name: [name] * 11 + ["junk", "za", "bengal"] for name in BREEDS}, "cat", noise=0.8)
    shuffled = replace(
        examples,
        names=[examples.names[label] for label in classes],
        labels=np.argsort(classes)[examples.labels[rows]],
        features=[examples.features[0].take(np.array(rows))],
    )
    first, second = fit(examples, Tuning()), fit(shuffled, Tuning())
    assert np.array_equal(first.verdicts.weights[rows], second.verdicts.weights)
    for one, other in zip(first.head.layers[0], second.head.layers[0], strict=True):
        assert np.array_equal(one[classes], other)


@settings(max_examples=40, deadline=None)
@given(st.lists(st.tuples(st.integers(0, 2), st.lists(st.integers(-1, 1), min_size=3, max_size=3)), min_size=1))
def test_degenerate_features_give_finite_numbers(rows):
    labels, vectors = (np.array(part) for part in zip(*rows, strict=True))
    trusted = np.arange(len(labels)) == 0
    examples = replace(blobs(3), labels=labels, features=[Features(vectors.astype(np.float32))])
    with np.errstate(invalid="raise", divide="raise"):
        result = fit(replace(examples, trusted=trusted, labelled=trusted), Tuning())
    assert np.isfinite(result.verdicts.scores).all() and np.isfinite(result.logits(examples.features)).all()


def test_memory_mapped_features_give_the_same_model(tmp_path):
    examples = blobs()
    np.save(tmp_path / "x.npy", examples.features[0].vectors)
    mapped = replace(examples, features=[Features(np.load(tmp_path / "x.npy", mmap_mode="r"))])
    assert np.array_equal(fit(mapped, Tuning()).head.layers[0][0], fit(examples, Tuning()).head.layers[0][0])


def test_the_default_fit_needs_only_numpy():
    script = (
        "import sys; from tests.support.examples import blobs; from c2c_hf.fit import fit, Tuning;"
        "fit(blobs(), Tuning()); sys.exit(sorted({'faiss', 'scipy', 'sklearn', 'torch'} & set(sys.modules)) or 0)"
    )
    subprocess.run([sys.executable, "-c", script], check=True)


@pytest.mark.parametrize("text", [True, False])
def test_odd_pictures_score_lowest_although_the_classes_are_far_apart(text):
    examples, things = scrape(clean_results(["car", "tree", "boat", "gin"]), text=text)
    odd = np.arange(len(things)) % 30 < 2
    examples.features[0].vectors[odd] += 5 * pictures(["junk"] * odd.sum()).vectors / 96**0.5
    verdicts = fit(examples, Tuning()).verdicts
    assert verdicts.weights.min() > 0.99
    assert 0.3 < verdicts.scores[odd].max() < 0.9 < np.median(verdicts.scores)
    assert verdicts.scores[odd].max() < verdicts.scores[~odd].min()


def test_without_text_unusual_views_stay_while_junk_goes():
    examples, _ = scrape(clean_results(BREEDS, 40), text=False)
    odd = np.arange(len(examples.labels)) % 10 == 0
    close_up, junk = (replace(examples, features=[Features(examples.features[0].vectors.copy())]) for _ in range(2))
    close_up.features[0].vectors[odd] += 12 * direction("close-up")
    junk.features[0].vectors[odd] = pictures(["junk"] * odd.sum()).vectors
    assert kept(close_up).all()
    assert (kept(junk) == ~odd).all()


def test_hard_pictures_keep_their_weight():
    weights = clean_auto(blobs(10, 60, spread=4), Tuning()).weights
    assert np.median(weights) > 0.9 and (weights > 0).mean() > 0.95
