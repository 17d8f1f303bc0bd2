from dataclasses import replace

import numpy as np
from hypothesis import given
from hypothesis import strategies as st

from c2c_hf.core.examples import Features
from c2c_hf.core.predictors import Layers
from c2c_hf.core.vectors import softmax
from c2c_hf.export.distillation import Distiller, Pairs, match_logits
from tests.support.examples import blobs

RANDOM = np.random.default_rng(0)
X, WEIGHT, LABELS = RANDOM.normal(size=(300, 8)) + 3, RANDOM.normal(size=(4, 8)), RANDOM.integers(-1, 4, 300)


def scores(head, x=X):
    return softmax(head.logits([Features(x)]))


def test_an_affine_teacher_is_recovered_without_labels():
    student = match_logits([(X, X @ WEIGHT.T, np.full(300, -1))], np.ones(4))
    np.testing.assert_allclose(scores(student), softmax(X @ WEIGHT.T), atol=0.01)


def test_labels_decide_where_the_teacher_is_in_doubt():
    x = np.random.default_rng(1).normal(size=(5000, 3))
    labels, noise = (x[:, 0] > 0).astype(int), np.random.default_rng(2).normal(size=(5000, 2))
    assert (scores(match_logits([(x, noise, labels)], np.ones(2)), x).argmax(axis=1) == labels).mean() > 0.8


def test_a_class_of_twice_the_weight_counts_as_if_its_rows_came_twice():
    logits, again = np.sin(X @ WEIGHT.T), LABELS == 3
    twice = match_logits([(X, logits, LABELS), (X[again], logits[again], LABELS[again])], np.ones(4))
    weighted = match_logits([(X, logits, LABELS)], np.array([1, 1, 1, 2]))
    np.testing.assert_allclose(scores(weighted), scores(twice), atol=1e-5)


@given(st.integers(1, 299), st.floats(0.01, 100), st.floats(-50, 50))
def test_batches_the_scale_of_features_and_a_shift_of_logits_change_nothing(cut, scale, shift):
    logits = X @ WEIGHT.T
    parts = [(scale * X[rows], logits[rows] + shift, LABELS[rows]) for rows in (slice(cut), slice(cut, None))]
    expected = scores(match_logits([(X, logits, LABELS)], np.arange(1, 5)))
    np.testing.assert_allclose(scores(match_logits(parts, np.arange(1, 5)), scale * X), expected, atol=1e-3)


def test_a_student_is_as_sure_as_its_teacher_and_blind_to_the_rows_left_out():
    examples, rows = blobs(3, 30, spread=2), np.arange(0, 90, 2)
    (features,) = examples.features
    teacher = Layers([(blobs(3, 1, spread=0).features[0].vectors / 4, np.zeros(3, np.float32))])

    def student(vectors):
        view = Pairs([features], vectors, np.arange(90))
        distiller = Distiller(None, replace(examples, features=[Features(vectors)]), [view, view])
        return scores(distiller.student(teacher, rows, np.ones(45)).head, features.vectors[rows])

    spoilt = features.vectors.copy()
    spoilt[1::2] = 100
    np.testing.assert_array_equal(student(spoilt), student(features.vectors))
    sure = scores(teacher, features.vectors[rows]).max(axis=1).mean()
    assert abs(student(spoilt).max(axis=1).mean() - sure) < 0.01
