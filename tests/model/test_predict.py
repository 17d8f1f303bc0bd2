import io
from dataclasses import replace
from types import SimpleNamespace

import numpy as np
import pytest
from PIL import Image

from c2c_hf.core.messages import C2CError
from c2c_hf.core.predictors import Layers
from c2c_hf.embed import Backbone
from c2c_hf.model import Classifier
from tests.model.test_saved_models import LABELS, saved
from tests.support.server import serve


@pytest.fixture
def classifier(folders, tmp_path):
    return Classifier.from_pretrained(saved(Backbone.open(folders("dinov2")), tmp_path / "model"))


def test_every_kind_of_input_gets_a_row_in_order(classifier, pictures, tmp_path, monkeypatch):
    monkeypatch.setattr("c2c_hf.model.inputs._CHUNK", 3)
    for name in ("holiday", "empty"):
        (tmp_path / name).mkdir()
    for name, content in {"a.png": pictures[0].source, "b.jpg": b"cut short", "notes.txt": b"hello"}.items():
        (tmp_path / "holiday" / name).write_bytes(content)
    inputs = ["holiday", "missing.jpg", tmp_path / "empty", pictures[0].open(), pictures[0].source, 7, "a\0b"]
    rows = classifier.predict(inputs, top=2)
    assert ["error" in row for row in rows] == [False, True, True, True, False, False, True, True]
    assert rows[0]["image"].endswith("a.png") and rows[2]["image"] == "missing.jpg"
    assert [rows[4]["score"], rows[5]["score"]] == pytest.approx([rows[0]["score"]] * 2, abs=1e-5)
    scores = classifier.scores(pictures[:1])[0]
    assert (rows[0]["label"], rows[0]["score"]) == (LABELS[scores.argmax()], pytest.approx(scores.max(), abs=1e-5))
    assert [answer["score"] for answer in rows[0]["top"]] == pytest.approx(sorted(scores)[:0:-1], abs=1e-5)


def test_a_path_may_start_at_home(classifier, pictures, tmp_path, monkeypatch):
    for variable in ("HOME", "USERPROFILE"):
        monkeypatch.setenv(variable, str(tmp_path))
    (tmp_path / "holiday").mkdir()
    for name in ("holiday/a.png", "~photo.png"):
        (tmp_path / name).write_bytes(pictures[0].source)
    rows = classifier.predict(["~/holiday", "~/holiday/a.png", "~photo.png"])
    assert [row["label"] in LABELS for row in rows] == [True] * 3


@pytest.mark.parametrize(("mode", "format"), [("RGBA", "PNG"), ("P", "GIF"), ("CMYK", "JPEG"), ("RGB", "JPEG")])
def test_an_open_image_is_read_as_its_file_would_be(mode, format, classifier, pictures):
    exif = Image.Exif()
    exif[0x0112] = 6  # Lying on its side.
    pictures[0].open().convert(mode).save(file := io.BytesIO(), format, exif=exif)
    from_file, from_image = classifier.predict([file.getvalue(), Image.open(file)])
    assert from_file["score"] == pytest.approx(from_image["score"], abs=1e-5)


def test_links_are_fetched_within_the_download_guard(classifier, pictures):
    with serve({"/cat.png": pictures[0].source}) as server:
        links = [f"{server.url}/cat.png", f"{server.url}/gone.png"]
        assert all("error" in row for row in classifier.predict(links)) and not server.paths
        found, gone, local = classifier.predict([*links, pictures[0]], allow_private_hosts=True)
    assert (found["image"], found["top"]) == (links[0], local["top"]) and "404" in gone["error"]


def test_none_of_these_is_said_only_when_asked(classifier, pictures):
    with pytest.raises(C2CError, match="none of these"):
        classifier.predict(pictures, none_of_these=True)
    wary = replace(classifier, novelty=SimpleNamespace(familiarity=lambda features: np.array([2.0, 4.5])))
    _, unknown, known = wary.predict([b"junk", *pictures[:2]], none_of_these=True, min_score=1)
    assert (unknown["label"], unknown["score"]) == ("none of these", pytest.approx(0.731, abs=1e-3))
    assert known["label"] in LABELS and [unknown["unsure"], known["unsure"]] == [False, True]
    assert wary.predict(pictures[0])[0]["label"] == unknown["top"][0]["label"]
    for strictness, turned_away in ((0, 0), (2, 0), (2.5, 1), (5, 2)):
        rows = wary.predict(pictures[:2], none_of_these=True, strictness=strictness)
        assert sum(row["label"] == "none of these" for row in rows) == turned_away


@pytest.mark.parametrize("option", [{"strictness": 6}, {"strictness": np.nan}, {"min_score": 80}, {"min_score": -1}])
def test_a_threshold_out_of_range_is_refused(classifier, option):
    with pytest.raises(C2CError, match="runs from 0 to"):
        classifier.predict([], **option)


def test_no_pictures_and_no_labels_wanted(classifier, pictures):
    assert classifier.predict([]) == []
    with pytest.raises(C2CError, match="1 or more"):
        classifier.predict(pictures, top=0)


def test_close_calls_are_settled_in_full_precision(classifier, pictures, monkeypatch):
    features = classifier.features(pictures)
    weight = classifier.head.layers[0][0]
    tied = replace(classifier, head=Layers([(100 * weight, -100 * weight @ features[0].vectors[0])]))
    expected = tied.scores(pictures)
    monkeypatch.setattr("c2c_hf.embed.backends._TINY", 0)
    monkeypatch.setattr("c2c_hf.model.classifier._CLOSE_CALL", 1e9)
    if tied.backbones[0].route(exact=True).precision == "fp32":
        pytest.skip("this processor has no half precision")
    np.testing.assert_allclose(tied.scores(pictures), expected, atol=1e-4)
