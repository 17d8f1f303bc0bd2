"""Whatever can be made again is, and otherwise a message names the file and the way back."""

import os
import shutil
import sqlite3
import subprocess
import sys
import tempfile
from contextlib import closing
from pathlib import Path

import pytest

from c2c_hf import C2CError, Project, pipeline
from c2c_hf.project.folder import Folder
from tests.project.conftest import snapshot
from tests.support.web import class_folders, picture


@pytest.fixture
def project(learn):
    learn(["red", "green", "blue"])
    return learn.project


def stored(project, label):
    return [project.picture_path(row["hash"]) for row in project.rows(label)]


def answers(project):
    return [row["label"] for row in project.predict([picture(name, 500) for name in project.classes])]


def fit_id(project):
    return (project.model_path / "inputs.json").read_bytes()


@pytest.mark.parametrize("name", ["predictor.safetensors", "head.safetensors", "c2c.json", "backbone.safetensors"])
def test_retrain_makes_a_truncated_model_again(project, name):
    whole = (project.model_path / name).read_bytes()
    os.truncate(project.model_path / name, 40)
    project.retrain()
    assert len((project.model_path / name).read_bytes()) == len(whole)
    assert answers(Project("project")) == project.classes


def test_retrain_fits_again_only_after_the_code_has_changed(project, monkeypatch):
    before = fit_id(project)
    project.retrain()
    assert fit_id(project) == before
    monkeypatch.setattr(pipeline, "source_digest", lambda: "other code")
    project.retrain()
    assert fit_id(project) != before


@pytest.mark.parametrize("damage", [lambda data: data[:200], lambda data: b"", lambda data: bytes(500) + data[-2:]])
def test_a_damaged_copy_is_dropped_with_a_warning_and_then_fetched_again(learn, project, damage):
    path = stored(project, "red")[0]
    whole = path.read_bytes()
    path.write_bytes(damage(whole))
    report = learn("yellow")
    assert report.complete and report.classes["red"]["dropped"]["copy lost"] == 1
    assert any("1 picture of 'red'" in warning and "c2c learn" in warning for warning in report.warnings)
    assert "copy lost" not in learn([]).classes["red"]["dropped"]
    assert path.read_bytes() == whole


def test_deleted_copies_are_named_by_retrain_and_fetched_again_by_learn(learn, project):
    before = project.rows()
    for path in stored(project, "red")[:5]:
        path.unlink()
    assert any("5 pictures" in warning and "c2c learn" in warning for warning in project.retrain().warnings)
    assert "5 came again" in learn([]).warnings[0]
    assert project.rows() == before


def test_a_deleted_copy_of_a_local_file_is_simply_made_again(tmp_path, small_backbone):
    project = Project("project")
    first = project.learn(["red", "green"], engine=f"folder:{class_folders(tmp_path / 'in')}", backbone=small_backbone)
    stored(project, "red")[0].unlink()
    assert project.retrain().classes == first.classes
    assert stored(project, "red")[0].exists()


@pytest.mark.parametrize("damage", [os.unlink, lambda path: path.write_text("{")])
def test_the_manifest_is_made_again(learn, project, damage):
    damage(project.folder.manifest)
    assert answers(Project("project")) == ["red", "green", "blue"]
    assert learn("yellow").complete
    assert "2" in project.folder.manifest.read_text()


def overwrite_table(database, table):
    with closing(sqlite3.connect(database)) as connection:
        (page,) = connection.execute("SELECT rootpage FROM sqlite_master WHERE name = ?", (table,)).fetchone()
        (size,) = connection.execute("PRAGMA page_size").fetchone()
    with database.open("r+b") as file:
        file.seek((page - 1) * size)
        file.write(b"\xff" * size)


@pytest.mark.parametrize("table", ["verdicts", "summaries", "results", "hits_by_url"])
def test_retrain_makes_damaged_results_again_and_keeps_the_decisions(project, table):
    project.decide("red", project.rows("red")[0]["hash"], "drop")
    project.retrain()
    before = project.rows()
    overwrite_table(project.folder.database, table)
    with pytest.raises(C2CError, match=r"c2c\.db is damaged.*c2c retrain"):
        project.rows(), project.record(), project.remove("blue")
    project.retrain()
    assert project.rows() == before
    assert project.remove("blue").complete


def test_deleted_verdicts_are_made_again(project):
    before = project.rows()
    with closing(sqlite3.connect(project.folder.database)) as connection, connection:
        connection.execute("DELETE FROM verdicts")
    project.retrain()
    assert project.rows() == before


@pytest.mark.parametrize("damage", [os.unlink, lambda path: os.truncate(path, 0), lambda p: overwrite_table(p, "hits")])
def test_what_cannot_be_made_again_is_named_and_the_model_still_answers(project, damage):
    damage(project.folder.database)
    model = snapshot(project.model_path)
    with pytest.raises(C2CError, match=r"c2c\.db is (missing|damaged).*backup"):
        project.retrain()
    with pytest.raises(C2CError, match=r"c2c\.db"):
        project.learn(["red", "yellow"], allow_private_hosts=True)
    assert snapshot(project.model_path) == model
    assert Project("project").predict(picture("red", 500))[0]["label"] == "red"


def test_a_remove_killed_after_its_commit_finishes_when_run_again(project):
    copies = stored(project, "blue")
    code = "import c2c_hf, os; c2c_hf.Project('project', progress=lambda *at: at == ('save', 1, 1) and os._exit(9)).remove('blue')"  # noqa: E501
    assert subprocess.run([sys.executable, "-c", code]).returncode == 9
    assert project.classes == ["red", "green"] and copies[0].exists()
    assert list(project.remove("blue").classes) == ["red", "green"]
    assert not any(path.exists() for path in copies)
    with pytest.raises(C2CError, match="no class"):
        project.remove("blue")


def test_a_full_database_is_named_and_nothing_is_lost(project, monkeypatch):
    connect, before = Folder._connect, project.rows()

    def full(folder):
        connection = connect(folder)
        connection.execute("PRAGMA max_page_count = 1")  # It may not grow.
        return connection

    with monkeypatch.context() as patched, pytest.raises(C2CError, match=r"project.store.c2c\.db: .* is full"):
        patched.setattr(Folder, "_connect", full)
        project.learn(labelled=class_folders(project.path.parent / "own", ["red"], count=80, first=300))
    assert project.rows() == before


AS_NOBODY = """
import os, sys
from c2c_hf import Project
project = Project(sys.argv[1] + "/twin")
project.evaluate(sys.argv[1] + "/test")  # Imports everything while that is still allowed.
if os.geteuid() == 0:
    os.setuid(65534)
project = Project(sys.argv[1] + "/project")
print(project.classes, project.evaluate(sys.argv[1] + "/test")["accuracy"])
"""


@pytest.mark.skipif(os.name == "nt", reason="It needs Unix permissions.")
@pytest.mark.parametrize("version", [1, 2])
def test_a_read_only_project_can_be_evaluated(version):
    with tempfile.TemporaryDirectory() as name:
        root = Path(name)
        for copy in ("project", "twin"):
            shutil.copytree(Path(__file__).parents[1] / "fixtures" / f"format-{version}" / "project", root / copy)
        class_folders(root / "test", ["blue"], count=2, first=500)
        before, paths = snapshot(root / "project"), [root / "project", *(root / "project").rglob("*")]
        root.chmod(0o755)
        for path in paths:
            path.chmod(0o555)
        home = os.environ | {"HF_HOME": str(root / "home")}
        run = subprocess.run([sys.executable, "-c", AS_NOBODY, name], env=home, capture_output=True, text=True)
        assert run.stdout == "['red', 'green', 'blue'] 1.0\n", run.stderr
        assert snapshot(root / "project") == before


def test_with_every_copy_lost_the_model_stays_and_the_remedy_is_named(learn, project, colours, tmp_path):
    rows, model = project.rows(), snapshot(project.model_path)
    shutil.rmtree(project.folder.pictures.folder)
    result = project.evaluate(class_folders(tmp_path / "test", project.classes, count=2, first=500))
    assert result["accuracy"] == 1 and "kept off" in result["warnings"][0]
    for command in (project.retrain, project.refresh):  # Without its option, `refresh` reaches no link here.
        with pytest.raises(C2CError, match=r"missing or damaged.*c2c learn"):
            command()
    assert snapshot(project.model_path) == model
    learn([])
    assert project.rows() == rows


def test_a_project_whose_first_run_failed_has_nothing_to_retrain(learn):
    with pytest.raises(C2CError):
        learn(["nothing", "nowhere"])
    with pytest.raises(C2CError, match="learned nothing yet"):
        learn.project.retrain()
