"""Catch-all classes, and classes that the user's own pictures define."""

from dataclasses import replace

import numpy as np
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from c2c_hf.adapt import adapt_fit
from c2c_hf.core.examples import Features
from c2c_hf.fit import Tuning, fit
from tests.clean.world import clean_results, pictures, scrape

THREE = ["bengal", "persian", "sphynx"]


def with_catch_alls(results, *names, **options):
    examples, things = scrape(results, **options)
    return replace(examples, catch_alls=frozenset(names)), things


def answers(result, things):
    logits = result.head.logits([pictures(things, seed=99)])
    return np.array(result.names)[logits.argmax(axis=1)]


@pytest.mark.parametrize("text", [True, False])
@pytest.mark.parametrize("clean", ["auto", "c2c"])
def test_a_catch_all_keeps_pictures_that_are_unlike_each_other(text, clean):
    other = ["junk"] * 40 + ["birman", "ragdoll"] * 4
    examples, _ = with_catch_alls({"other": other} | clean_results(THREE), "other", suffix="cat", text=text)
    result = fit(examples, Tuning(clean=clean))
    assert result.verdicts.weights.all() and not result.warnings
    assert set(answers(result, ["junk"] * 50 + ["birman"] * 20)) == {"other"}
    assert answers(result, THREE * 20).tolist() == THREE * 20
    assert len(result.head.layers) == 1 and result.summary is None


def test_a_known_name_turns_away_what_its_catch_all_has_no_picture_of():
    other = ["birman", "persian"] * 20
    examples, _ = with_catch_alls({"other": other, "sphynx": ["sphynx"] * 30}, "other", suffix="cat")
    result = fit(examples, Tuning())
    assert set(answers(result, ["sphynx"] * 50)) == {"sphynx"}
    assert set(answers(result, ["junk"] * 50 + ["bengal", "ragdoll"] * 25)) == {"other"}


@pytest.mark.parametrize("text", [True, False])
def test_pictures_on_the_wrong_side_of_a_yes_no_model_are_dropped(text):
    results = {"other": ["birman", "junk"] * 30 + ["sphynx"] * 6, "sphynx": ["sphynx"] * 30 + ["birman"] * 2}
    examples, things = with_catch_alls(results, "other", suffix="cat", text=text)
    dropped, wrong = fit(examples, Tuning()).verdicts.weights == 0, (things == "sphynx") != examples.labels
    assert not dropped[~wrong].any() and dropped[wrong].mean() > 0.7


def test_a_model_with_a_catch_all_is_not_adapted():
    examples, _ = with_catch_alls({"other": ["birman", "junk"] * 20, "sphynx": ["sphynx"] * 30}, "other", suffix="cat")
    result = fit(examples, Tuning())
    adapted = adapt_fit(result, examples, [pictures(["sphynx", "junk"] * 30, seed=7)])
    assert adapted.head is result.head and "not adapted: the catch-all 'other'" in adapted.warnings[-1]


def test_catch_alls_are_told_apart_and_may_be_the_only_classes():
    results = {"vehicles": ["car", "boat"] * 10, "other": ["tree", "gin"] * 10}
    for named in ({}, clean_results(["bengal"])):
        result = fit(with_catch_alls(results | named, *results)[0], Tuning())
        assert answers(result, ["car", "boat", "tree", "gin"]).tolist() == ["vehicles"] * 2 + ["other"] * 2


def test_a_picture_in_both_counts_for_the_named_class_unless_the_user_says_otherwise():
    examples, _ = with_catch_alls({"sphynx": ["sphynx"] * 20, "other": ["junk"] * 20}, "other")
    vectors = examples.features[0].vectors
    vectors[20:22], vectors[23] = vectors[:2], vectors[22]
    reasons = fit(replace(examples, trusted=np.arange(40) == 21), Tuning()).verdicts.reasons
    assert reasons[:2] == ["", "found for another class"] and reasons[20:22] == ["found for another class", ""]
    assert sorted(reasons[22:24]) == ["", "duplicate"]


@settings(max_examples=15)
@given(st.lists(st.integers(1, 7), min_size=2, max_size=4), st.integers(1, 3), st.randoms())
def test_the_head_is_finite_and_does_not_depend_on_the_order(sizes, catch_alls, random):
    results = {name: [name] * size for name, size in zip(["car", "tree", "boat", "gin"], sizes, strict=False)}
    examples, _ = with_catch_alls(results, *list(results)[:catch_alls])
    examples = replace(examples, features=[*examples.features, Features(examples.features[0].vectors[:, :8])])
    order = np.array(random.sample(range(sum(sizes)), sum(sizes)))
    one, other = fit(examples, Tuning()), fit(examples.take(order), Tuning())
    for head in ("head", "stock_head"):
        logits = [
            getattr(each, head).logits(examples.features[: 1 if head == "stock_head" else 2]) for each in (one, other)
        ]
        assert np.isfinite(logits).all()
        np.testing.assert_allclose(*logits, atol=1e-3)


def with_own(own, found, name="zx", others=("car", "tree"), **options):
    """The verdicts on the pictures that were `found` for a class that also has `own` ones."""
    examples, _ = scrape({name: [*own, *found]} | clean_results(others), **options)
    labelled = np.arange(len(examples.labels)) < len(own)
    result = fit(replace(examples, trusted=labelled, labelled=labelled), Tuning())
    return np.array(result.verdicts.reasons[len(own) :][: len(found)]), result.warnings


@pytest.mark.parametrize("text", [True, False])
@pytest.mark.parametrize(("own", "wrong"), [(5, "junk"), (1, "junk"), (5, "gin")])
def test_own_pictures_say_what_a_class_is(text, own, wrong):
    reasons, warnings = with_own(["zx"] * own, [wrong] * 25 + ["zx"] * 3, text=text)
    assert reasons.tolist() == ["unlike your pictures"] * 25 + [""] * 3
    assert any("25 of 28 stay out" in warning for warning in warnings)


@pytest.mark.parametrize("text", [True, False])
def test_wrong_results_stay_out_where_most_are_right(text):
    reasons, warnings = with_own(["zx"] * 5, ["junk"] * 8 + ["zx"] * 20, text=text)
    assert set(reasons[:8]) == {"unlike your pictures"} and set(reasons[8:]) == {""}
    assert not any("stay out" in warning for warning in warnings)


@pytest.mark.parametrize("own", [["zy"], ["car"], ["car"] * 4, ["zy", "zw", "junk"]])
def test_a_few_odd_corrections_cost_a_class_none_of_its_pictures(own):
    reasons, _ = with_own(own, ["zx"] * 25, others=("zv", "car"), text=False)
    assert "unlike your pictures" not in reasons
