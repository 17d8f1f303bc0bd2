from dataclasses import replace

import numpy as np
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from c2c_hf.core.messages import C2CError
from c2c_hf.estimate import estimate, split, wrong_label_chances
from c2c_hf.fit import Tuning, fit
from c2c_hf.metrics import Cell
from c2c_hf.report.estimate import HeldOut, class_figure, next_step, sentences
from tests.clean.world import BREEDS, clean_results, recall, scrape
from tests.support.examples import accuracy, blobs


def measured(examples, seen=None, **options):
    def refit(some):
        if seen is not None:
            seen.append(some)
        return fit(some, Tuning(**options), novelty=False)

    result = fit(examples, Tuning(**options))
    return result, estimate(examples, result, refit)


def relabelled(examples, share):
    generator, classes = np.random.default_rng(0), len(examples.names)
    shifts = (generator.random(len(examples.labels)) < share) * generator.integers(1, classes, len(examples.labels))
    return replace(examples, labels=(examples.labels + shifts) % classes)


@pytest.mark.parametrize(("spread", "wrong"), [(1, 0), (3, 0), (5, 0), (1, 0.2), (3, 0.2)])
def test_it_is_the_true_accuracy_whatever_the_cleaner_drops_and_the_labels_say(spread, wrong):
    result, held_out = measured(relabelled(blobs(5, 200, spread=spread), wrong))
    truth = accuracy(result, blobs(5, 1000, spread=spread, seed=1))
    assert held_out.estimate["accuracy"] == pytest.approx(truth, abs=0.015 + held_out.estimate["margin"])
    assert held_out.estimate["margin"] < (0.12 if wrong else 0.04) and held_out.estimate["zero_shot"] is None


@pytest.mark.parametrize("seed", [0, 2, 3])
def test_wrong_labels_that_a_weak_model_cannot_tell_from_its_mistakes_only_lower_it(seed):
    result, held_out = measured(relabelled(blobs(5, 200, spread=5, seed=seed), 0.2))
    test, found = blobs(5, 1000, spread=5, seed=1), held_out.estimate
    lowest, truth = accuracy(result, relabelled(test, 0.2)), accuracy(result, test)
    assert lowest - 0.015 - found["margin"] < found["accuracy"] < truth + found["margin"]


def test_a_model_that_is_sure_and_mostly_wrong_does_not_blame_the_labels():
    said, labels = np.random.default_rng(0).integers(5, size=(2, 1000))
    labels[:250] = said[:250]
    logits = np.eye(5)[said] * np.tile([0.3, 3], 500)[:, None]
    assert not wrong_label_chances(logits, labels)[0].any()


@pytest.mark.parametrize("options", [{"head": "knn"}, {"head": "ncm"}, {"head": "knn", "k": 5, "clean": "none"}])
def test_it_measures_the_head_that_was_chosen(options):
    result, held_out = measured(blobs(5, 200, spread=4), **options)
    truth = accuracy(result, blobs(5, 1000, spread=4, seed=1))
    assert held_out.estimate["accuracy"] == pytest.approx(truth, abs=0.05)


@pytest.mark.parametrize("clean", ["auto", "none"])
def test_junk_is_no_test_even_where_the_model_learned_it(clean):
    examples, _ = scrape(clean_results(BREEDS) | {"bombay": ["gin"] * 40 + ["bombay"] * 4}, "cat")
    found = measured(examples, clean=clean)[1].estimate
    assert found["per_class"]["bombay"] == {"pictures": 4, "accuracy": None, "margin": None, "gain_from_more": None}
    assert class_figure(found, "bombay") == "too few" and class_figure(found, "bengal") == "100% ± 8"


def test_copies_of_a_held_out_picture_are_not_learned_from():
    noise, seen = blobs(4, 50, spread=1000), []
    thrice = noise.take(np.tile(np.arange(200), 3))
    found = measured(thrice, seen, head="knn", clean="none")[1].estimate
    assert 190 < found["pictures"] <= 200 and found["accuracy"] < 0.4
    assert [len(np.unique(some.features[0].vectors, axis=0)) for some in seen] == pytest.approx([160] * 5, abs=2)


def test_zero_shot_is_tested_on_the_same_pictures():
    names = [*BREEDS[:3], "za", "zb", "zc"]
    examples, _ = scrape(clean_results(names, 40), "cat", noise=0.8)
    found = measured(examples)[1].estimate
    by_name = fit(examples, Tuning(head="zero-shot", clean="none")).head
    assert found["zero_shot"]["accuracy"] == pytest.approx(recall(by_name, names, noise=0.8).mean(), abs=0.08)
    assert found["zero_shot"]["lead"] > found["zero_shot"]["lead_margin"] > 0
    assert measured(examples, head="zero-shot")[1].estimate["zero_shot"]["lead"] == 0


def test_the_confusion_adds_up_to_the_figure_and_names_the_classes_that_look_alike():
    held_out = measured(scrape(clean_results(BREEDS) | {"za": ["za"] * 30, "zb": ["za"] * 30}, "cat")[0])[1]
    right = sum(cell.pictures for cell in held_out.confusion if cell.true == cell.predicted)
    assert held_out.estimate["accuracy"] == right / sum(cell.pictures for cell in held_out.confusion) < 0.92
    assert next_step(held_out, [], []) == {"action": "tell apart", "classes": ["za", "zb"]}


def test_the_order_of_the_rows_leaves_no_trace():
    examples = blobs(4, 40, spread=3)
    assert measured(examples)[1] == measured(examples.take(np.random.default_rng(0).permutation(160)))[1]


def test_a_large_project_is_measured_on_one_fit_of_a_sample_and_says_so():
    seen = []
    found = measured(blobs(3, 12_000), seen, clean="none", head="ncm")[1].estimate
    assert len(seen) == 1 and len(seen[0].labels) < 10_000
    assert "27% of the pictures" in sentences(found, "")[-1]


def test_there_is_no_figure_from_few_pictures_or_from_a_fit_that_fails():
    def failing(some):
        raise C2CError("Cleaning dropped every picture.")

    examples = blobs(3, 20)
    for held_out in (measured(blobs(3, 6))[1], estimate(examples, fit(examples, Tuning()), failing)):
        assert held_out.estimate is None and not held_out.confusion and held_out.why_none


@settings(derandomize=True)
@given(st.lists(st.tuples(st.integers(0, 3), st.integers(0, 40)), min_size=1, max_size=60))
def test_a_split_keeps_copies_together_and_tests_each_fair_picture_once(rows):
    labels, groups = np.array(sorted(rows)).T
    junk = groups % 7 == 0
    fold, tested = split(labels, groups, junk)
    for group in set(groups):
        copies = groups == group
        assert len(set(fold[copies])) == 1
        assert tested[copies].sum() <= (len(set(labels[copies])) == 1 and not junk[copies].any())
    for row in np.flatnonzero(tested):
        assert (labels[fold != fold[row]] == labels[row]).any()


def test_mistakes_that_come_with_no_sign_of_sureness_are_not_blamed_on_the_labels():
    labels = np.arange(3000) % 4
    said = np.where(np.random.default_rng(0).random(3000) < 0.3, (labels + 1) % 4, labels)
    assert not wrong_label_chances(10.0 * np.eye(4)[said], labels)[0].any()


def test_an_update_carries_the_figures_and_marks_what_changed():
    held_out = measured(scrape(clean_results(BREEDS), "cat")[0])[1]
    later = held_out.carried_past(["bengal", "za"], {*BREEDS[:-1], "za"})
    assert later.estimate["outdated"] == ["bengal", "sphynx", "za"]
    assert [class_figure(later.estimate, name) for name in ("bengal", "birman", "za")] == [
        "100% ± 8 (changed since)",
        "100% ± 8",
        "not measured",
    ]
    assert "sphynx" not in {cell.true for cell in later.confusion}
    assert "from before" in sentences(later.estimate, "")[-1] and next_step(later, [], [])["action"] == "measure"


@pytest.mark.parametrize(
    ("changes", "swamped", "scarce", "action"),
    [
        ({}, [], [], "evaluate"),
        ({"gain_from_more": 0.05}, ["a"], ["a"], "query"),
        ({}, [], ["a"], "more pictures"),
        ({"gain_from_more": 0.05}, [], [], "more pictures"),
        ({"zero_shot": {"lead": -0.05, "lead_margin": 0.02}}, [], [], "zero-shot"),
        ({"zero_shot": {"lead": -0.01, "lead_margin": 0.02}}, [], [], "evaluate"),
        ({"wrong_labels": 30}, [], [], "review"),
    ],
)
def test_the_next_step(changes, swamped, scarce, action):
    good = {"pictures": 100, "wrong_labels": 0, "zero_shot": None, "gain_from_more": 0, "per_class": {}, "outdated": []}
    assert next_step(HeldOut(good | changes, [Cell("a", "a", 100)]), swamped, scarce)["action"] == action
