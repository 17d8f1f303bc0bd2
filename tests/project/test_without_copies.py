"""A large project on Ray holds only the features of most pictures. Here the workers are threads of this process."""

import shutil
import sys
from importlib.machinery import ModuleSpec
from types import SimpleNamespace

import numpy as np
import pytest

from c2c_hf import Project
from c2c_hf.core.messages import C2CError
from c2c_hf.core.stored import StoredPictures
from c2c_hf.download.shards import Local
from c2c_hf.embed import Backbone
from c2c_hf.embed.cache import VectorCache
from c2c_hf.project import refetching
from tests.support.models import tiny_vit
from tests.support.server import Reply
from tests.support.web import class_folders, picture

NAMES = ["red", "green", "blue"]


@pytest.fixture
def project(learn, monkeypatch):
    """Of each class's eight pictures, the first two have a copy."""
    monkeypatch.setitem(sys.modules, "ray", SimpleNamespace(__spec__=ModuleSpec("ray", None)))
    monkeypatch.setitem(sys.modules, "c2c_hf.download.cluster", SimpleNamespace(Cluster=Local))
    monkeypatch.setattr(refetching, "UPDATE_FROM", 20)
    monkeypatch.setattr(refetching, "COPIES", 2)
    learn(NAMES, ray=True)
    return learn.project


def copies(project):
    return sorted(path.stem for path in project.folder.pictures.folder.rglob("*.jpg"))


def features(project):
    hashes = np.array([row["hash"] for row in sorted(project.rows(), key=lambda row: row["url"])], "S64")
    pictures, backbone = StoredPictures(project.folder.pictures, hashes), Backbone.open(project.settings.backbone[0])
    return backbone.features(pictures, exact=False, cache=project.folder.features).vectors


def downloads(colours):
    return [path for path in colours.paths if path.endswith(".jpg")]


def has_features(project, hash):
    return any(hash in VectorCache(folder) for folder in project.folder.features.glob("*/"))


def test_workers_send_the_features_that_this_machine_would_compute(project, colours, small_backbone):
    assert copies(project) == sorted(row["hash"] for row in project.rows() if row["rank"] <= 2)
    assert len(project.rows()) == len(downloads(colours)) == 24
    project.learn()
    assert len(downloads(colours)) == 24
    assert project.predict(picture("blue", 99))[0]["label"] == "blue"
    assert {row["hash"] for row in project.nearest(picture("blue", 7))} <= set(copies(project))

    local = Project("local")
    local.learn(NAMES, engine=colours.engine, backbone=small_backbone, per_class=8, allow_private_hosts=True)
    np.testing.assert_allclose(features(project), features(local), atol=1e-5)


def test_a_small_project_keeps_every_copy(project, colours, small_backbone):
    small, options = Project("small"), {"engine": colours.engine, "backbone": small_backbone, "per_class": 8}
    small.learn(NAMES[:2], allow_private_hosts=True, ray=True, **options)
    assert len(copies(small)) == 16


def test_a_leak_is_found_and_a_decision_holds_without_a_copy(project, tmp_path):
    leaked = class_folders(tmp_path / "test", NAMES, count=1, first=5)
    for file in leaked.rglob("*.jpg"):
        file.write_bytes(file.read_bytes() + b"another hash")
    assert "trained on 3 of these" in " ".join(project.evaluate(leaked)["warnings"])
    row = project.rows("red")[5]
    project.decide("red", row["hash"], "move", to="green")
    project.retrain()
    assert row["hash"] in {each["hash"] for each in project.rows("green") if each["status"] == "kept"}


def test_features_go_with_a_withdrawn_link_or_a_removed_class(project, colours):
    gone, changed, same = (row["hash"] for row in project.rows("red")[4:7])
    blue, before = project.rows("blue")[7]["hash"], copies(project)
    colours.replies.update({"/red/4.jpg": Reply(status=404), "/red/5.jpg": picture("yellow", 0)})
    assert project.refresh(allow_private_hosts=True)["withdrawn"] == 2 and copies(project) == before
    assert [has_features(project, hash) for hash in (gone, changed, same, blue)] == [False, False, True, True]
    project.remove("blue")
    assert not has_features(project, blue)


def test_lost_features_are_fetched_again_and_never_done_without(project, learn, colours):
    shutil.rmtree(project.folder.features)
    with pytest.raises(C2CError, match="c2c learn"):
        project.retrain(full=True)
    assert all(row["hash"] for row in project.rows())

    colours.replies["/red/7.jpg"] = Reply(status=403)
    assert "18 pictures of which the project had no copy; 17 came" in " ".join(learn([], ray=True).warnings)
    assert len(copies(project)) == 6 and project.rows("red")[7]["reason"] == "copy lost"
    del colours.replies["/red/7.jpg"]
    learn([])
    assert all(row["hash"] for row in project.rows())


def test_another_backbone_gets_the_pictures_again(project, learn, tmp_path):
    learn(NAMES, backbone=str(tiny_vit(tmp_path / "vit")))
    assert len(copies(project)) == len(features(project)) == 24
