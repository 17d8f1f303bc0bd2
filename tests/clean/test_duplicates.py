from dataclasses import replace

import numpy as np
import pytest

from c2c_hf.clean.auto import clean_auto
from c2c_hf.clean.cosine_rule import clean_c2c
from c2c_hf.core.examples import Features
from c2c_hf.core.messages import C2CError
from c2c_hf.fit import Tuning, fit
from tests.clean.world import clean_results, recall, scrape
from tests.support.copies import COPIES, jpeg, masked, scene
from tests.support.examples import blobs, with_labelled


def copied(examples, source, to):
    examples.features[0].vectors[to] = examples.features[0].vectors[source]
    return examples


def dropped(examples, cleaner=clean_auto, **settings):
    return {row: reason for row, reason in enumerate(cleaner(examples, Tuning(**settings)).reasons) if reason}


@pytest.mark.parametrize("cleaner", [clean_auto, clean_c2c])
def test_of_many_copies_the_trusted_one_stays(cleaner):
    examples = with_labelled(copied(blobs(), 0, slice(1, 9)), [4])
    assert dropped(examples, cleaner) == dict.fromkeys([0, 1, 2, 3, 5, 6, 7, 8], "duplicate")


def test_pixels_decide_and_each_row_names_the_one_that_stands_for_its_copies():
    examples = copied(blobs(2, 10), 4, 5)  # Different pictures with the same features.
    pictures = [jpeg(scene(seed)) for seed in range(20)]
    pictures[1], pictures[13] = COPIES["half size"](scene(0)), COPIES["corner 75%"](scene(12))
    verdicts = clean_auto(replace(examples, pictures=pictures), Tuning())
    assert [row // 2 for row, reason in enumerate(verdicts.reasons) if reason] == [0, 6]
    assert verdicts.copy_of[0] == verdicts.copy_of[1] in (0, 1)
    assert verdicts.copy_of[12] == verdicts.copy_of[13] in (12, 13)
    assert len(set(verdicts.copy_of)) == 18


def test_the_same_photos_with_and_without_a_small_mask_are_two_classes():
    examples, photos = copied(blobs(2, 30), slice(0, 30), slice(30, 60)), [scene(seed) for seed in range(30)]
    examples.features[0].vectors[30:, 0] += 3
    pictures = [jpeg(each) for each in [*photos, *(masked(photo, 0.08) for photo in photos)]]
    assert dropped(replace(examples, pictures=pictures)) == {}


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
