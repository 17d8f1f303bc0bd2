from dataclasses import replace

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st
from safetensors.numpy import load, save

from c2c_hf.fit import Tuning, fit
from c2c_hf.stats.matrix import FeatureMatrix
from c2c_hf.stats.ood import OodDetector
from tests.clean.world import BREEDS, direction, pictures, scrape


@pytest.mark.parametrize("text", [True, False])
def test_a_saved_detector_answers_new_pictures_and_turns_away_junk_and_siblings(text):
    examples, _ = scrape({name: [name] * 30 + ["junk"] * 3 for name in BREEDS}, "cat", text)
    unknown = OodDetector.from_arrays(load(save(fit(examples, Tuning()).novelty.arrays()))).is_unknown
    assert unknown([pictures(["junk"] * 200, seed=5)]).mean() > 0.95
    assert unknown([pictures(BREEDS * 50, seed=6)]).mean() < 0.05
    assert unknown([pictures(BREEDS * 50, seed=7, shift=0.7 * direction("sketch"))]).mean() < 0.2
    assert unknown([pictures(["z, a breed never learned"] * 200, seed=8)]).mean() > 0.8


@given(st.lists(st.integers(0, 4), min_size=1, max_size=4), st.booleans(), st.sampled_from([0, 0.35, 3]), st.booleans())
def test_any_small_project_gives_finite_answers(kept, text, noise, one_word):
    names = BREEDS[: len(kept)] if one_word else [f"z{index}" for index in range(len(kept))]
    examples, _ = scrape({name: [name] * 4 for name in names}, "cat", text, noise=noise)
    matrix = FeatureMatrix(examples)
    weights = np.concatenate([np.arange(4) < count for count in kept]).astype(np.float32)
    with np.errstate(all="raise", under="ignore"):
        detector = OodDetector.fit(matrix, weights[matrix.order])
        assert np.isfinite(detector.familiarity([pictures(["junk", *names])])).all()


def test_a_model_of_one_class_answers_that_class():
    examples, _ = scrape({"za": ["za"] * 30}, text=False)
    unknown = fit(examples, Tuning()).novelty.is_unknown
    assert unknown([replace(pictures(["za"] * 100, seed=1), text=None)]).mean() < 0.05
    assert unknown([pictures(["junk"] * 100, seed=2)]).all()
