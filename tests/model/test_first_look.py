"""`predict` on many pictures, on a processor without bf16."""

from dataclasses import replace
from types import SimpleNamespace

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st

from c2c_hf.core.predictors import Layers, joined
from c2c_hf.embed import Backbone
from c2c_hf.model import Classifier, first_look
from tests.support.backbones import blotches

PICTURES = [blotches(seed) for seed in range(40)]


@pytest.fixture(autouse=True)
def without_bf16(monkeypatch):
    monkeypatch.setattr("c2c_hf.embed.backends.has_bf16", lambda: False)
    monkeypatch.setattr("c2c_hf.embed.backends.pick_device", lambda: "cpu")
    monkeypatch.setattr("c2c_hf.embed.backends._TINY", 0)


@pytest.fixture
def classifier(folders):
    """Two backbones and two labels, with logits that differ by about 2."""
    backbones = [Backbone.open(folders(family)) for family in ("siglip", "dinov2")]
    x = joined([backbone.features(PICTURES, exact=True) for backbone in backbones])
    axis = np.linalg.svd(x - x.mean(axis=0))[2][0]
    weight = np.array([axis, -axis]) / (x @ axis).std()
    return Classifier(["left", "right"], backbones, Layers([(weight, -weight @ x.mean(axis=0))]))


def is_exact(classifier, rows):
    return np.abs([row["top"][0]["score"] for row in rows] - classifier.scores(PICTURES).max(axis=1)) < 1e-6


def test_labels_are_those_of_exact_features_and_only_close_calls_cost_them(classifier):
    *rows, broken = classifier.predict([*PICTURES, b"no picture"])
    scores, exact = classifier.scores(PICTURES), is_exact(classifier, rows)
    assert [row["label"] for row in rows] == [classifier.labels[index] for index in scores.argmax(axis=1)]
    close = scores.max(axis=1) < 0.58
    assert close.any() and exact[close].all() and exact.mean() < 0.5
    np.testing.assert_allclose([row["score"] for row in rows], scores.max(axis=1), atol=0.03)
    assert "error" in broken


def test_thresholds_are_applied_to_exact_scores(classifier):
    assert is_exact(classifier, classifier.predict(PICTURES, min_score=0.9, strictness=0)).all()
    wary = replace(classifier, novelty=SimpleNamespace(familiarity=lambda features: np.full(len(PICTURES), 4)))
    assert is_exact(wary, wary.predict(PICTURES, none_of_these=True)).all()


def test_a_few_pictures_or_a_finer_precision_get_exact_scores(classifier, monkeypatch):
    assert is_exact(classifier, [*classifier.predict(PICTURES[:20]), *classifier.predict(PICTURES[20:])]).all()
    monkeypatch.setenv("C2C_PRECISION", "bf16")
    assert is_exact(classifier, classifier.predict(PICTURES)).all()


def test_where_most_calls_are_close_the_other_pictures_skip_the_first_look(classifier, monkeypatch):
    ((weight, bias),), rough, features = classifier.head.layers, [], Backbone.features

    def counting(backbone, pictures, *, exact, **options):
        rough.extend([] if exact else pictures)
        return features(backbone, pictures, exact=exact, **options)

    monkeypatch.setattr(Backbone, "features", counting)
    unsure = replace(classifier, head=Layers([(weight / 50, bias / 50)]))
    assert is_exact(unsure, unsure.predict(PICTURES)).all() and set(rough) == set(PICTURES[:16])


def test_a_folder_of_unreadable_files_gets_its_errors(classifier):
    assert all("error" in row for row in classifier.predict([b"%d" % number for number in range(40)]))


@given(st.lists(st.tuples(st.floats(-6, 6), st.floats(0, 0.49)), min_size=2, max_size=5))
def test_an_error_within_the_margin_changes_only_close_calls(classes):
    logits, errors = np.array(classes).T[:, None]
    assert first_look.nearly_tied(logits, 0.5)[0] or logits.argmax() == (logits + errors).argmax()
