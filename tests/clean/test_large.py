"""The short cuts of a large fit, on small ones with the limits lowered."""

from dataclasses import replace

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st

from c2c_hf.clean.duplicates import copies
from c2c_hf.core.examples import Features
from c2c_hf.core.pictures import Picture, PictureStore
from c2c_hf.core.stored import StoredPictures
from c2c_hf.fit import Tuning, fit
from c2c_hf.stats import gda, matrix
from c2c_hf.stats.matrix import FeatureMatrix
from tests.clean.world import BREEDS, clean_results, recall, scrape
from tests.support.copies import scene


@pytest.mark.parametrize("text", [True, False])
def test_a_cleaner_fitted_on_a_sample_judges_every_row(monkeypatch, text):
    found = {name: [name] * 260 + [BREEDS[at - 1]] * 25 + ["junk"] * 15 for at, name in enumerate(BREEDS)}
    examples, things = scrape(found, "cat", text=text)
    whole = fit(examples, Tuning())
    monkeypatch.setattr(matrix, "LARGE", 600)
    monkeypatch.setattr(matrix, "_LEAST_FITTED", 50)
    monkeypatch.setattr(gda, "_COVARIANCE_ROWS", 400)
    assert FeatureMatrix(examples).fitting_sample().sum() == 600
    sampled = fit(examples, Tuning())
    kept, right = sampled.verdicts.weights > 0, things == np.array(BREEDS)[examples.labels]
    assert (kept == (whole.verdicts.weights > 0)).mean() > 0.98
    assert kept[right].mean() > 0.95 and kept[~right].mean() < 0.05
    assert recall(sampled, BREEDS).min() > 0.95


def test_a_covariance_from_a_sample_gives_nearly_the_same_likelihoods(monkeypatch):
    rows = FeatureMatrix(scrape(clean_results(BREEDS, 1500))[0])
    weights, some = np.full(len(rows), 0.8, np.float32), rows.all[::50]

    def left_out():
        return gda.Gda.fit(rows, weights).leave_one_out(rows.read(some), rows.labels[some], weights[some])

    whole = left_out()
    monkeypatch.setattr(gda, "_COVARIANCE_ROWS", 5000)
    np.testing.assert_allclose(left_out(), whole, rtol=0.05)


@given(st.lists(st.integers(0, 12), min_size=2, max_size=6).filter(any))
def test_parts_hold_whole_classes_and_every_row_once(sizes):
    rows = FeatureMatrix(scrape({name: [name] * size for name, size in zip(BREEDS, sizes, strict=False)})[0])
    with pytest.MonkeyPatch.context() as patched:
        patched.setattr(matrix, "LARGE", 10)
        parts = list(rows.parts())
    labels = [set(rows.labels[part]) for part in parts]
    assert np.concatenate(parts).tolist() == rows.all.tolist() and sum(map(len, labels)) == np.count_nonzero(sizes)
    assert all(len(part) <= 10 or len(held) == 1 for part, held in zip(parts, labels, strict=True))


def test_pixels_decide_on_copies_where_there_are_some_and_features_elsewhere(monkeypatch, tmp_path):
    monkeypatch.setattr(matrix, "LARGE", 20)
    examples, store = scrape(clean_results(BREEDS[:2], 20))[0], PictureStore(tmp_path)
    hashes = np.array([Picture.of(b"%d" % row).hash for row in range(40)], "S64")
    for row in range(3):
        store.path(hashes[row].decode()).parent.mkdir(exist_ok=True)
        scene(row).save(store.path(hashes[row].decode()))
    x = examples.features[0].vectors
    x[1] = x[0]  # Their pixels differ.
    x[10], x[12] = x[2], x[11]
    hashes[30] = hashes[15]  # The same file, in another part.
    rows = FeatureMatrix(replace(examples, features=[Features(x)], pictures=StoredPictures(store, hashes)))
    group = rows.restore(copies(rows))
    assert len(set(group)) == 37 and group[[2, 11, 15]].tolist() == group[[10, 12, 30]].tolist()
    assert sorted(rows.order[rows.with_pixels(rows.all, 16)]) == [0, 1, 2]
