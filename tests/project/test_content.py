"""The wiring of the content check. A harmless stand-in plays the explicit picture: here, any yellow one."""

import numpy as np
import pytest

from c2c_hf import C2CError, pipeline
from c2c_hf.core.pictures import Picture
from c2c_hf.core.vectors import unit
from c2c_hf.embed import Backbone
from tests.support.models import tiny_siglip
from tests.support.web import class_folders, picture

STAND_IN = picture("yellow", 1)


@pytest.fixture(scope="module")
def reader(tmp_path_factory):
    return str(tiny_siglip(tmp_path_factory.mktemp("siglip")))


@pytest.fixture
def is_stand_in(reader, colours):
    """In place of the zero-shot rule, which a random backbone cannot follow."""
    vector = unit(Backbone.open(reader).features([Picture.of(STAND_IN)], exact=True).vectors[0])
    colours.replies["/red/2.jpg"] = STAND_IN
    return lambda features, *_: unit(features.vectors) @ vector > 0.9999


def assert_gone(project, tmp_path):
    (row,) = [row for row in project.rows() if row["url"].endswith("/red/2.jpg")]
    assert (row["status"], row["reason"], row["hash"]) == ("dropped", "explicit", None)
    assert not project.picture_path(Picture.of(STAND_IN).hash).exists()
    assert project.export(tmp_path / "links").links == 15


def test_an_explicit_picture_is_deleted_and_never_fetched_again(
    learn, colours, reader, is_stand_in, monkeypatch, tmp_path
):
    monkeypatch.setattr(pipeline, "explicit", is_stand_in)
    report = learn(["red", "green"], backbone=reader, clean="none")
    assert report.classes["red"]["dropped"] == {"explicit": 1} and pipeline.NOT_SCREENED not in report.warnings
    assert_gone(learn.project, tmp_path)
    assert "also checked" in (learn.project.model_path / "README.md").read_text("utf-8")
    colours.requests.clear()
    assert learn("red").classes["red"]["kept"] == 8
    assert "/red/2.jpg" not in colours.paths


def test_pictures_are_checked_once_a_backbone_can(learn, reader, is_stand_in, monkeypatch, tmp_path):
    monkeypatch.setattr(pipeline, "explicit", is_stand_in)
    assert pipeline.NOT_SCREENED in learn(["red", "green"], clean="none").warnings
    assert "were not checked" in (learn.project.model_path / "README.md").read_text("utf-8")
    assert pipeline.NOT_SCREENED not in learn([], backbone=reader).warnings
    assert_gone(learn.project, tmp_path)


def test_the_users_own_files_are_never_taken_for_explicit(learn, reader, monkeypatch, tmp_path):
    monkeypatch.setattr(pipeline, "explicit", lambda features: np.ones(len(features.vectors), bool))
    report = learn(["red", "green"], backbone=reader, clean="none", engine=f"folder:{class_folders(tmp_path / 'in')}")
    assert report.classes["red"]["kept"] == 8


def test_avoiding_is_remembered_can_be_overruled_and_can_be_cleared(learn, reader, is_stand_in, monkeypatch, colours):
    monkeypatch.setattr(pipeline, "avoided", is_stand_in)
    assert learn(["red", "green"], backbone=reader, clean="none", avoid="x").classes["red"]["dropped"] == {"avoided": 1}
    assert learn("blue").classes["red"]["dropped"] == {"avoided": 1}
    learn.project.decide("red", f"{colours.url}/red/2.jpg", "keep")
    assert learn.project.retrain().classes["red"]["kept"] == 8
    learn.project.decide("red", f"{colours.url}/red/2.jpg", "undo")
    assert learn([], avoid="").classes["red"]["kept"] == 8


def test_avoiding_needs_a_backbone_that_reads_text(learn):
    with pytest.raises(C2CError, match="reads text"):
        learn(["red", "green"], avoid="drawing")


def test_a_picture_that_a_cancelled_run_brought_is_checked_too(learn, colours, reader, is_stand_in, monkeypatch):
    monkeypatch.setattr(pipeline, "explicit", is_stand_in)
    colours.replies["/red/2.jpg"] = 503
    learn(["red", "green"], backbone=reader, clean="none")
    colours.replies["/red/2.jpg"] = STAND_IN
    with monkeypatch.context() as patched, pytest.raises(ZeroDivisionError):
        patched.setattr(pipeline, "explicit", lambda features: 1 / 0)
        learn("red", per_class=9)
    assert learn.project.retrain().classes["red"]["dropped"] == {"explicit": 1}
    assert not learn.project.picture_path(Picture.of(STAND_IN).hash).exists()


def test_links_that_were_never_checked_are_not_shared_in_silence(learn, reader, tmp_path):
    learn(["red", "green"])
    assert any("explicit" in warning for warning in learn.project.export(tmp_path / "links").warnings)
    assert any("explicit" in warning for warning in learn.project.push_to_hub("ann/colours", dry_run=True).warnings)
    learn([], backbone=reader)
    assert not any("explicit" in warning for warning in learn.project.export(tmp_path / "links").warnings)
