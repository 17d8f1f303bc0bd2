import errno
import tempfile
from collections.abc import Sequence
from dataclasses import replace
from pathlib import Path

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st
from PIL import ImageOps

from c2c_hf.core.pictures import Picture, PictureStore, UnreadablePicture
from c2c_hf.core.views import VIEWS
from c2c_hf.embed import Backbone, forget
from c2c_hf.embed import cache as cache_module
from c2c_hf.embed.cache import VectorCache
from c2c_hf.embed.storage import load_tensors, save_tensors
from tests.support.backbones import blotches
from tests.support.models import tiny_dinov2

BROKEN = Picture.of(b"not a picture")


@pytest.fixture
def backbone(folders):
    return Backbone.open(folders("dinov2"))


def without_pixels(pictures):
    """Only a cache can give these features."""
    return [replace(picture, source=b"") for picture in pictures]


def uncached(backbone, pictures, cache, **options):
    failures = {}
    backbone.features(without_pixels(pictures), cache=cache, failures=failures, **{"exact": False, **options})
    return [index for index, picture in enumerate(pictures) if picture.hash in failures]


def test_only_new_pictures_are_embedded_and_each_once(backbone, pictures, tmp_path):
    first = backbone.features(pictures[:4], exact=True, cache=tmp_path).vectors
    reports, again = [], [*without_pixels(pictures[:4]), *pictures[4:], pictures[5]]
    second = backbone.features(again, exact=True, cache=tmp_path, progress=lambda *r: reports.append(r)).vectors
    assert reports == [("embed", 1, 2), ("embed", 2, 2)]
    assert np.array_equal(second[:4], first) and np.array_equal(second[5], second[6])


@pytest.mark.parametrize("family", ["siglip", "resnet"])
def test_features_do_not_depend_on_other_pictures(family, folders, pictures):
    backbone = Backbone.open(folders(family))
    alone = [backbone.features([picture], exact=False).vectors[0] for picture in pictures]
    assert np.array_equal(backbone.features(pictures, exact=False).vectors, alone)


def test_features_of_different_cache_keys_never_mix(backbone, pictures, tmp_path, monkeypatch):
    monkeypatch.setattr("c2c_hf.embed.backends._TINY", 0)
    monkeypatch.setitem(VIEWS, "flipped", ImageOps.flip)
    cache, everything = tmp_path / "features", list(range(len(pictures)))
    features = backbone.features(pictures, exact=False, cache=cache)
    assert uncached(backbone, pictures, cache) == []
    assert uncached(replace(backbone, precision="torch"), pictures, cache) == everything
    assert uncached(Backbone.open(tiny_dinov2(tmp_path / "other", seed=1)), pictures, cache) == everything
    assert not backbone.route(exact=True).quantised
    if backbone.route(exact=False).quantised:
        assert uncached(backbone, pictures, cache, exact=True) == everything
    assert not np.allclose(features.view("flipped", np.array([2])).vectors, features.vectors[2])


def test_an_unreadable_picture_raises_or_is_noted(backbone, pictures):
    with pytest.raises(UnreadablePicture):
        backbone.features([BROKEN], exact=True)
    failures = {}
    vectors = backbone.features([BROKEN, pictures[0]], exact=True, failures=failures).vectors
    assert list(failures) == [BROKEN.hash] and vectors.any(axis=1).tolist() == [False, True]


def test_no_pictures_and_a_thin_strip(backbone):
    assert backbone.features([], exact=True).vectors.shape == (0, 64)
    assert backbone.features([blotches(0, (60_000, 1))], exact=True).vectors.any()


def test_a_stream_that_is_cut_short_keeps_its_work(backbone, pictures, tmp_path):
    def cancel(stage, done, total):
        if done == 2:
            raise KeyboardInterrupt

    with pytest.raises(KeyboardInterrupt):
        backbone.warm(iter(pictures), cache=tmp_path, progress=cancel)
    assert uncached(backbone, pictures, tmp_path) == [2, 3, 4, 5]
    assert list(backbone.warm(iter([BROKEN, *pictures]), cache=tmp_path)) == [BROKEN.hash]
    assert uncached(backbone, pictures, tmp_path) == []


def test_a_damaged_shard_is_embedded_again(backbone, pictures, tmp_path):
    backbone.warm(pictures[:2], cache=tmp_path)
    (shard,) = tmp_path.glob("*/*.safetensors")
    backbone.warm(pictures, cache=tmp_path)
    shard.write_bytes(shard.read_bytes()[:-9])
    assert uncached(backbone, pictures, tmp_path) == [0, 1]


@pytest.mark.parametrize("released", [False, True])
def test_a_damaged_row_is_embedded_again_once(released, backbone, pictures, tmp_path):
    expected = backbone.features(pictures, exact=False, cache=tmp_path).vectors
    (shard,) = tmp_path.glob("*/*.safetensors")
    tensors = load_tensors(shard)
    if released:  # With no checksums, only a row of zeros can be told.
        del tensors["checksums"]
    tensors["vectors"][2] *= 0 if released else -1
    save_tensors(shard, tensors)
    assert uncached(backbone, pictures, tmp_path) == [2]
    assert np.array_equal(backbone.features(pictures, exact=False, cache=tmp_path).vectors, expected)
    assert uncached(backbone, pictures, tmp_path) == []


@pytest.mark.parametrize(("cache", "bare"), [("store/features", 1), ("features", 0)])
def test_an_original_and_its_stored_copies_never_share_features(cache, bare, backbone, tmp_path):
    original, cache = blotches(1, (300, 200)), tmp_path / cache
    versions = [original, PictureStore(tmp_path / "8", 8).add(original.source)]
    versions += [] if bare else [PictureStore(tmp_path / "16", 16).add(original.source)]  # A project has one store.
    alone = np.concatenate([backbone.features([each], exact=True).vectors for each in versions])
    assert len(np.unique(alone, axis=0)) == len(versions)
    for each in versions:
        backbone.warm([each], cache=cache, exact=True)
    assert np.array_equal(backbone.features(without_pixels(versions), exact=True, cache=cache).vectors, alone)
    (folder,) = cache.iterdir()
    assert np.array_equal(VectorCache(folder).read([original.hash], 64)[0], alone[bare])  # As version 0.1 wrote it.
    forget(cache, [original.hash])
    assert not list(folder.glob("*.safetensors"))


def test_a_lazy_sequence_is_read_once_and_then_only_where_the_cache_lacks(backbone, pictures, tmp_path):
    asked = []

    class Lazy(Sequence):
        def __len__(self):
            return len(pictures)

        def __iter__(self):
            asked.append("all")
            return iter(pictures)

        def __getitem__(self, row):
            asked.append(row)
            return pictures[row]

    backbone.warm(pictures[:5], cache=tmp_path)
    backbone.features(Lazy(), exact=False, cache=tmp_path)
    assert asked == ["all", 5]


@pytest.mark.parametrize("number", [errno.EACCES, errno.EROFS])
def test_a_read_only_cache_is_read_and_the_rest_is_computed(number, backbone, pictures, tmp_path, monkeypatch):
    def refuse(*arguments, **options):
        raise OSError(number, "read-only")

    expected = backbone.features(pictures, exact=False).vectors
    backbone.warm(pictures[:2], cache=tmp_path)
    monkeypatch.setattr(Path, "mkdir", refuse)  # Every write starts with it, and permissions do not bind root.
    monkeypatch.setattr(cache_module, "_LARGE", 8)
    found = backbone.features([*without_pixels(pictures[:2]), *pictures[2:]], exact=False, cache=tmp_path).vectors
    assert np.array_equal(found, expected) and len(list(tmp_path.glob("*/*"))) == 1


def test_small_shards_are_merged_without_loss_even_under_a_reader(tmp_path, monkeypatch):
    names, reader = [str(number) for number in range(1, 21)], VectorCache(tmp_path)
    for name in names:
        reader.add([name], np.float32([[name]]))
        reader.flush()
    monkeypatch.setattr(cache_module, "_MOST_SMALL_SHARDS", 5)
    monkeypatch.setattr(cache_module, "_SHARD_ROWS", 10)
    allocate = reader._allocate  # Called once the first shard has been read.
    monkeypatch.setattr(reader, "_allocate", lambda *shape: VectorCache(tmp_path) and allocate(*shape))
    assert reader.read(names, 1)[:, 0].tolist() == list(range(1, 21))
    assert len(list(tmp_path.glob("*.safetensors"))) == 2


def test_forgetting_reaches_every_cache_key(backbone, pictures, tmp_path):
    before = backbone.features(pictures, exact=False, cache=tmp_path).vectors
    other = replace(backbone, precision="torch")
    other.warm(pictures[1:2], cache=tmp_path)
    forget(tmp_path, [pictures[1].hash])
    assert uncached(backbone, pictures, tmp_path) == [1]
    assert uncached(other, pictures[1:2], tmp_path) == [0]
    assert np.array_equal(backbone.features(pictures, exact=False, cache=tmp_path).vectors, before)


def test_prompts_are_cached_for_the_machine(folders, monkeypatch):
    Backbone.open(folders("siglip")).prepare(["one", "two"])
    monkeypatch.setattr("c2c_hf.embed.graph.text.TextRuntime", None)
    vectors = Backbone.open(folders("siglip")).text.encode(["two", "ONE", "two"])
    assert np.array_equal(vectors[0], vectors[2]) and not np.allclose(vectors[0], vectors[1])


@given(st.lists(st.lists(st.integers(1, 20), min_size=1), max_size=4), st.lists(st.integers(1, 20)))
def test_writers_that_know_nothing_of_each_other_share_a_folder(batches, asked):
    with tempfile.TemporaryDirectory() as folder:
        for writer, batch in [(VectorCache(Path(folder)), batch) for batch in batches]:
            writer.add([str(number) for number in batch], np.float32(batch)[:, None])
            writer.flush()
        found = VectorCache(Path(folder)).read([str(number) for number in asked], 1)
    assert found[:, 0].tolist() == [number * any(number in batch for batch in batches) for number in asked]


def test_many_rows_are_mapped_from_a_file(tmp_path, monkeypatch):
    monkeypatch.setattr(cache_module, "_LARGE", 8)
    cache = VectorCache(tmp_path)
    cache.add(["a", "b"], np.float32([[1, 2], [3, 4]]))
    cache.flush()
    found = cache.read(["b", "a"], 2)
    assert isinstance(found, np.memmap) and found.tolist() == [[3, 4], [1, 2]]
