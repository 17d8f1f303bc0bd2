import io
from dataclasses import replace

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st
from PIL import Image, ImageOps

from c2c_hf.clean import neighbours
from c2c_hf.clean.auto import clean_auto
from c2c_hf.clean.cosine_rule import clean_c2c
from c2c_hf.core.examples import Features
from c2c_hf.core.messages import C2CError
from c2c_hf.core.pictures import Picture
from c2c_hf.core.vectors import unit
from c2c_hf.fit import Tuning, fit
from tests.clean.world import clean_results, recall, scrape
from tests.support.examples import blobs, with_labelled


def copied(examples, source, to):
    examples.features[0].vectors[to] = examples.features[0].vectors[source]
    return examples


def dropped(examples, cleaner=clean_auto, **settings):
    return {row: reason for row, reason in enumerate(cleaner(examples, Tuning(**settings)).reasons) if reason}


def jpeg(image, quality=95):
    image.save(file := io.BytesIO(), "JPEG", quality=quality)
    return Picture.of(file.getvalue())


@pytest.mark.parametrize("cleaner", [clean_auto, clean_c2c])
def test_of_many_copies_the_trusted_one_stays(cleaner):
    examples = with_labelled(copied(blobs(), 0, slice(1, 9)), [4])
    assert dropped(examples, cleaner) == dict.fromkeys([0, 1, 2, 3, 5, 6, 7, 8], "duplicate")


def test_pixels_decide_between_pictures_whose_features_are_close():
    examples, generator = blobs(2, 10), np.random.default_rng(0)
    images = [Image.fromarray(generator.integers(0, 255, (12, 12, 3), np.uint8)).resize((160, 160)) for _ in range(20)]
    pictures = [jpeg(image) for image in images]
    pictures[1], pictures[3] = jpeg(images[0].resize((70, 70)), 60), jpeg(ImageOps.mirror(images[2]))
    x = copied(examples, [0, 2, 4], [1, 3, 5]).features[0].vectors
    x[[1, 3]] += 0.25 * generator.normal(size=(2, 16))  # Too far for features alone.
    assert len(dropped(examples)) == 1  # 4 or 5, which are different pictures.
    assert [row // 2 for row in dropped(replace(examples, pictures=pictures))] == [0, 1]


def test_a_picture_found_for_two_classes_goes_to_the_one_it_clearly_shows():
    assert dropped(copied(blobs(), 0, 25)) == {25: "found for another class"}


def test_a_picture_between_two_classes_counts_for_neither():
    examples = blobs(2, 200, spread=1.5)
    x = examples.features[0].vectors
    x[0] = x[200] = x.mean(axis=0)
    assert dropped(examples).items() >= dict.fromkeys([0, 200], "found for another class").items()


def test_the_users_word_settles_a_shared_picture():
    assert dropped(with_labelled(copied(blobs(), 0, 25), [25])) == {0: "found for another class"}


@pytest.mark.parametrize("others", [[], ["boat"]])
def test_two_classes_with_the_same_pictures_get_a_warning_and_no_contradiction(others):
    examples, _ = scrape({"car": ["junk"] * 8, "tree": ["junk"] * 8} | clean_results(others))
    result = fit(copied(examples, slice(0, 8), slice(8, 16)), Tuning())
    assert not result.verdicts.weights[:16].any()
    assert '"car" and "tree" got 8 of the same pictures' in result.warnings[0]
    assert recall(result.head, examples.names).min() > 0.9


def test_without_text_nothing_is_left_and_the_error_says_why():
    with pytest.raises(C2CError, match="got 8 of the same pictures"):
        fit(copied(blobs(2, 8), slice(0, 8), slice(8, 16)), Tuning())


def test_the_papers_rule_on_angles_worked_out_by_hand():
    # cos 5 = 0.996 and cos 10 = 0.985; cos 78 = 0.208, so 108 is far from all but 30, which is near all.
    angles = np.radians([0, 5, 15, 30, 108])
    circle = Features(np.column_stack([np.cos(angles), np.sin(angles)]).astype(np.float32))
    examples = replace(with_labelled(blobs(1, 5), [0]), cleaning_features=circle)
    assert dropped(examples, clean_c2c) == {1: "duplicate", 4: "outlier"}
    assert clean_c2c(examples, Tuning()).scores[2:].tolist() == [0.75, 1, 0.25]
    assert dropped(examples, clean_c2c, duplicate_cosine=0.999, outlier_cosine=-1) == {}


def test_the_approximate_index_finds_the_copies_that_the_exact_search_finds(monkeypatch):
    x = unit(blobs(10, 100, width=32).features[0].vectors)
    x[500:600] = unit(x[:100] + 0.01 * np.random.default_rng(1).normal(size=(100, 32)))
    exact = neighbours.nearest(x.__getitem__, len(x), 2)[1]
    monkeypatch.setattr(neighbours, "EXACT_UP_TO", 0)
    approximate = neighbours.nearest(x.__getitem__, len(x), 2)[1]
    assert exact[:100, 0].tolist() == approximate[:100, 0].tolist() == list(range(500, 600))


@given(st.lists(st.tuples(st.integers(0, 11), st.integers(0, 11)), max_size=15))
def test_groups_are_the_connected_components(pairs):
    reach = np.eye(12, dtype=bool)
    for first, second in pairs:
        reach[first, second] = reach[second, first] = True
    expected = np.linalg.matrix_power(reach, 12).argmax(axis=1)
    assert neighbours.groups(12, np.array(pairs, int).reshape(-1, 2)).tolist() == expected.tolist()
