import sys
from unittest import mock

import numpy as np
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st
from PIL import Image, ImageEnhance

from c2c_hf.core.vectors import knn, unit
from c2c_hf.stats import alignment, copies, neighbours
from c2c_hf.stats.copies import CopyIndex, are_copies, copy_groups
from tests.support.copies import COPIES, EDITS, banana, cropped, jpeg, scaled, scene, t_shirt
from tests.support.examples import blobs


@pytest.fixture(scope="module")
def photos():
    return [jpeg(scene(seed)) for seed in range(40)]


@pytest.fixture
def decoded(monkeypatch):
    """The pictures that get the pixel test, once every set counts as large."""
    seen, pixels = set(), alignment.Pixels
    monkeypatch.setattr(copies, "DECODED_UP_TO", 0)
    monkeypatch.setattr(copies, "_ALWAYS_TESTED", 1)
    monkeypatch.setattr(alignment, "Pixels", lambda picture: seen.add(picture) or pixels(picture))
    return seen


@pytest.mark.parametrize("kind", COPIES)
def test_each_kind_of_copy_is_found_among_other_pictures(photos, kind):
    copy = COPIES[kind](scene(3))
    assert are_copies(photos[3], copy) and are_copies(copy, photos[3]) and not are_copies(photos[4], copy)
    group = copy_groups([*photos, copy])
    assert group[3] == group[40] and len(set(group)) == 40


@pytest.mark.parametrize("kind", EDITS)
def test_an_edit_makes_another_picture_that_still_leaks(photos, kind):
    edited = EDITS[kind](scene(3))
    assert not are_copies(photos[3], edited)
    assert are_copies(photos[3], edited, allow_edits=True)
    assert CopyIndex(photos).contains([edited]).all()


@settings(max_examples=25, derandomize=True, deadline=None)
@given(st.integers(0, 99), st.tuples(*[st.floats(0, 0.2)] * 4), st.integers(64, 300))
def test_any_modest_crop_at_any_size_is_a_copy(seed, cuts, side):
    left, top, right, bottom = cuts
    assert are_copies(jpeg(scene(seed)), jpeg(scaled(cropped(scene(seed), left, top, 1 - right, 1 - bottom), side)))


def fog(seed):
    return ImageEnhance.Contrast(scene(seed).convert("L")).enhance(0.05).convert("RGB")


@pytest.mark.parametrize("allow_edits", [False, True])
@pytest.mark.parametrize(("draw", "count"), [(t_shirt, 75), (banana, 24), (fog, 12)])
def test_plain_pictures_are_distinct_and_their_copies_are_found(draw, count, allow_edits):
    pictures = [*(jpeg(draw(seed)) for seed in range(count)), jpeg(scaled(draw(7), 200))]
    group = copy_groups(pictures, allow_edits=allow_edits)
    assert len(set(group)) == count and group[7] == group[count]


def test_more_copies_than_neighbours_make_one_group_in_any_order(photos):
    crop = cropped(scene(0), 0, 0, 0.85, 0.85)
    pictures = [*photos, photos[0], *(jpeg(image, q) for image in (scene(0), crop) for q in range(80, 89))]
    group = copy_groups(pictures)
    assert set(group[40:]) == {group[0]} and len(set(group)) == 40
    assert [pictures[::-1][row] for row in copy_groups(pictures[::-1])] == [pictures[row] for row in group[::-1]]


@pytest.mark.parametrize("size", [(1, 1), (1, 900), (2000, 3), (5, 7)])
def test_odd_shapes_are_compared(size):
    red, blue = (Image.new("RGB", size, colour) for colour in ("red", "blue"))
    group = copy_groups([jpeg(red), jpeg(red, 95), jpeg(blue), jpeg(scene(0))])
    assert group[0] == group[1] and len(set(group)) == 3


@pytest.mark.parametrize("known", [0, 1, 3, 30])
def test_an_index_knows_its_own_pictures_and_their_copies(photos, known):
    index, asked = CopyIndex(photos[:known]), [photos[0], COPIES["corner 75%"](scene(0)), photos[35], photos[35]]
    assert index.contains(asked).tolist() == index.contains(asked).tolist() == [known > 0, known > 0, False, False]
    assert len(index.contains([])) == len(copy_groups([])) == 0


def test_in_a_large_set_only_plausible_pairs_are_decoded(photos, decoded):
    vectors = np.random.default_rng(0).normal(size=(41, 512))
    vectors[40] = vectors[3] + 0.5 * vectors[40]
    copy = COPIES["half size"](scene(3))
    group = copy_groups([*photos, copy], vectors.__getitem__)
    assert group[3] == group[40] and len(set(group)) == 40
    assert CopyIndex(photos[1:], vectors[1:40]).contains([copy, photos[0]], vectors[[40, 0]]).tolist() == [True, False]
    assert decoded == {photos[3], copy}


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


@given(st.integers(1, 30), st.integers(1, 30), st.integers(1, 8))
def test_numpy_finds_the_neighbours_that_faiss_finds(queries, rows, k):
    faiss = pytest.importorskip("faiss")
    x = np.random.default_rng(queries).standard_normal((queries + rows, 8), np.float32)
    theirs = faiss.knn(x[:queries], x[queries:], min(k, rows), faiss.METRIC_INNER_PRODUCT)
    with mock.patch("c2c_hf.core.vectors.USES_FAISS", False), mock.patch.dict(sys.modules, faiss=None):
        ours = knn(x[:queries], x[queries:], k)
    np.testing.assert_allclose(ours[0], theirs[0], atol=1e-5)
    assert ours[1].tolist() == theirs[1].tolist()
