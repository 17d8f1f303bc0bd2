from dataclasses import replace

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st
from PIL import Image

from c2c_hf.core.examples import Features
from c2c_hf.core.messages import C2CError
from c2c_hf.core.vectors import softmax, unit
from c2c_hf.core.views import VIEWS
from c2c_hf.fit import Tuning, fit
from c2c_hf.stats.gda import Gda
from c2c_hf.stats.matrix import FeatureMatrix
from c2c_hf.stats.zero_shot import prompt
from c2c_hf.train.heads.experts import OwnBoost
from c2c_hf.train.heads.logistic import log_loss, minimise, residual_regression
from tests.clean.world import BREEDS, TEXT, clean_results, direction, encode, pictures, recall, scrape
from tests.support.examples import accuracy, blobs, with_wrong_labels

ZERO_SHOT = Tuning(head="zero-shot", clean="none")


def test_leave_one_out_equals_fitting_without_the_row():
    rows = FeatureMatrix(blobs(3, 6, width=70))
    x, weights = rows.read(rows.all).astype(float), np.linspace(0.5, 1, 18)
    gda = Gda.fit(rows, weights)

    def moments(weights):
        member = (rows.labels == np.arange(3)[:, None]) * weights
        means = member @ x / member.sum(axis=1, keepdims=True)
        rest = x - means[rows.labels]
        return member.sum(axis=1), means, (rest.T * weights) @ rest / gda.degrees_of_freedom

    target = np.eye(70) * np.trace(moments(weights)[2]) / 70
    for row, quick in enumerate(gda.leave_one_out(x, rows.labels, weights)):
        counts, means, within = moments(weights * (rows.all != row))
        gaps = x[row] - gda.centre - (means - gda.centre) * gda.mean_shrinkage(counts)[:, None]
        precision = np.linalg.inv((1 - gda.shrinkage) * within + gda.shrinkage * target)
        assert quick == pytest.approx(-np.diag(gaps @ precision @ gaps.T) / 2, rel=1e-3)


def test_minimise_solves_a_least_squares_problem():
    generator = np.random.default_rng(0)
    a, b = generator.normal(size=(30, 8)), generator.normal(size=30)
    found = minimise(lambda x: (float(((a @ x - b) ** 2).sum()), 2 * a.T @ (a @ x - b)), np.zeros(8))
    assert found == pytest.approx(np.linalg.lstsq(a, b)[0], abs=0.01)


@given(st.integers(0, 10_000), st.integers(2, 6))
def test_the_gradient_of_the_log_loss_is_its_slope(seed, classes):
    generator = np.random.default_rng(seed)
    logits, step = 3 * generator.normal(size=(2, 5, classes))
    rows = generator.integers(classes, size=5), generator.random(5)
    slope = (log_loss(logits + 1e-6 * step, *rows)[0] - log_loss(logits - 1e-6 * step, *rows)[0]) / 2e-6
    assert np.vdot(log_loss(logits, *rows)[1], step) == pytest.approx(slope, abs=1e-4)


def test_a_residual_regression_repairs_its_offsets_through_the_given_classes_alone():
    examples = blobs(2, 50)
    x, labels, logits = examples.features[0].vectors, examples.labels, np.float32([[2, 0]] * 100)
    logits[:, [1]] += x @ residual_regression(x, logits, labels, np.ones(100, np.float32), np.array([1]), penalty=1).T
    assert (logits.argmax(axis=1) == labels).all()


def test_classes_that_are_not_gaussian_are_told_apart():
    def two_looks(seed):
        """A fifth of one class looks very different, which pulls its mean and a GDA's boundary away."""
        generator, labels = np.random.default_rng(seed), np.repeat([0, 1], 500)
        x = 0.2 * generator.normal(size=(1000, 8)).astype(np.float32)
        x[:, 0] += labels * np.where(generator.random(1000) < 0.2, 8, 1)
        return replace(blobs(2, 500), features=[Features(x)])

    assert accuracy(fit(two_looks(0), Tuning(clean="none")), two_looks(1)) > 0.9


def test_zero_shot_is_the_scaled_cosine_to_each_prompt():
    examples, _ = scrape(clean_results(BREEDS, 2), "cat")
    cosines = unit(examples.features[0].vectors) @ encode([prompt(name, "cat") for name in BREEDS]).T
    assert fit(examples, ZERO_SHOT).logits(examples.features) == pytest.approx(TEXT.scale * cosines, abs=1e-3)


def test_zero_shot_needs_text():
    with pytest.raises(C2CError, match="reads text"):
        fit(blobs(), ZERO_SHOT)


def test_a_habit_of_web_pictures_does_not_overrule_the_names():
    names = ["car", "tree", "boat"]
    examples, things = scrape(clean_results(names))
    examples.features[0].vectors[things == "car"] += 20 * direction("studio")
    in_a_studio = {"shift": 1.5 * direction("studio")}
    assert recall(fit(examples, Tuning()).head, names, **in_a_studio).min() == 1
    blind = replace(examples, features=[replace(examples.features[0], text=None)])
    assert recall(fit(blind, Tuning()).head, names, **in_a_studio).min() < 0.5


def test_pictures_correct_names_that_are_known_but_confused():
    def muddled(prompts):
        return encode([text.replace("ragdoll", "birman") for text in prompts]) + 0.04 * encode(prompts)

    examples, _ = scrape(clean_results(BREEDS), "cat", noise=0.6)
    examples = replace(examples, features=[replace(examples.features[0], text=replace(TEXT, encode=muddled))])
    assert recall(fit(examples, ZERO_SHOT).head, BREEDS, noise=0.6).min() < 0.5
    assert recall(fit(examples, Tuning()).head, BREEDS, noise=0.6).min() > 0.9


def test_views_teach_the_head_to_ignore_quality_at_a_tenth_more_pictures():
    examples, asked = blobs(2, 100), []
    x = examples.features[0].vectors
    x[100:, 0] += 20  # One class's search returned only thumbnails.

    def view(name, rows):
        asked.extend(rows)
        return Features(x[rows] + 20 * np.eye(16, dtype=np.float32)[0])

    assert accuracy(fit(examples, Tuning()), blobs(2, 100, seed=1)) < 0.6
    assert accuracy(fit(replace(examples, features=[Features(x, view=view)]), Tuning()), blobs(2, 100, seed=1)) == 1
    assert len(asked) <= 20


@pytest.mark.parametrize("size", [(300, 200), (1, 900), (8, 8)])
@pytest.mark.parametrize("name", VIEWS)
def test_a_view_is_a_small_rgb_picture(name, size):
    altered = VIEWS[name](Image.new("RGB", size))
    assert altered.mode == "RGB" and 1 <= min(altered.size) <= 56


@pytest.mark.parametrize("spread", [2, 4])
def test_the_mean_score_is_the_accuracy(spread):
    result, test = fit(blobs(5, 200, spread=spread), Tuning()), blobs(5, 400, spread=spread, seed=1)
    assert softmax(result.logits(test.features)).max(axis=1).mean() == pytest.approx(accuracy(result, test), abs=0.06)


@pytest.mark.parametrize("seed", range(6))
def test_a_weak_head_does_not_give_every_class_the_same_score(seed):
    result = fit(with_wrong_labels(blobs(5, 160, spread=5, seed=seed), slice(None, None, 5)), Tuning())
    assert 0.3 < softmax(result.logits(blobs(5, 100, spread=5, seed=9).features)).max(axis=1).mean() < 0.45


def test_two_backbones_beat_either_whatever_their_scales():
    def both(seed, chosen):
        parts = [blobs(4, 100, spread=3, seed=seed + part).features[0].vectors for part in range(2)]
        return replace(blobs(4, 100), features=[Features(parts[part] * 1000**part) for part in chosen])

    first, second, together = (accuracy(fit(both(0, c), Tuning()), both(10, c)) for c in ([0], [1], [0, 1]))
    assert together > max(first, second) + 0.05


@pytest.mark.parametrize("each", [1, 2, 3])
@pytest.mark.parametrize(("text", "noise"), [(False, 0.35), (False, 1.5), (False, 2.5), (True, 0.35), (True, 2.5)])
def test_scores_follow_the_accuracy_with_very_few_pictures(each, text, noise):
    test, gaps = pictures(BREEDS * 50, seed=99, noise=noise), []
    for seed in range(5):
        examples, _ = scrape(clean_results(BREEDS, each), "cat", text, seed=seed, noise=noise)
        scores = softmax(fit(examples, Tuning()).logits([test]))
        gaps.append(scores.max(axis=1).mean() - (scores.argmax(axis=1) == np.tile(np.arange(6), 50)).mean())
    assert abs(np.mean(gaps)) < 0.15


def test_a_backbone_that_sees_nothing_does_not_spoil_the_other():
    def with_noise(examples, seed):
        noise = np.random.default_rng(seed).normal(size=(len(examples.labels), 300)).astype(np.float32)
        return replace(examples, features=[*examples.features, Features(noise)])

    train, test = blobs(4, 40, spread=2), blobs(4, 300, spread=2, seed=1)
    both = fit(with_noise(train, 2), Tuning(clean="none"))
    alone = fit(train, Tuning(clean="none"))
    assert accuracy(both, with_noise(test, 3)) > accuracy(alone, test) - 0.02
    assert both.stock_head.logits(test.features) == pytest.approx(alone.logits(test.features), abs=0.01)


def test_corrections_that_lie_between_the_classes_do_not_outweigh_the_web():
    web, mine = blobs(6, 200), blobs(6, 10, seed=1)
    means = blobs(6, 1, spread=0).features[0].vectors
    hard = mine.features[0].vectors - 0.6 * (means - means.mean(axis=0))[mine.labels]
    labelled, labels = np.arange(1260) >= 1200, np.concatenate([web.labels, mine.labels])
    features = [Features(np.vstack([web.features[0].vectors, hard]))]
    matrix = FeatureMatrix(replace(web, labels=labels, features=features, trusted=labelled, labelled=labelled))
    assert OwnBoost.of(matrix, np.ones(1260, np.float32)).boost.max() == 1


def test_own_pictures_outweigh_many_web_pictures_of_something_slightly_else():
    def own(count, seed):
        examples = blobs(6, count, seed=seed)
        x = examples.features[0].vectors
        return replace(
            examples, features=[Features(x + 2 * blobs(6, 1, spread=0).features[0].vectors[examples.labels - 1])]
        )

    web, mine = blobs(6, 200), own(10, 1)
    labelled = np.arange(1260) >= 1200
    vectors = np.vstack([web.features[0].vectors, mine.features[0].vectors])
    labels = np.concatenate([web.labels, mine.labels])
    both = replace(web, labels=labels, features=[Features(vectors)], trusted=labelled, labelled=labelled)
    assert accuracy(fit(web, Tuning()), own(100, 2)) < 0.3
    assert accuracy(fit(both, Tuning()), own(100, 2)) > 0.9
