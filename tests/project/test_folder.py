import errno
import json
import subprocess
import sys
from pathlib import Path

import pytest

from c2c_hf import C2CError, Project
from c2c_hf.core.files import atomic_folder
from tests.project.conftest import snapshot
from tests.support.web import picture

KILLED_AT = """
import os, sys
from c2c_hf import Project
stage, done = sys.argv[1], int(sys.argv[2])
def progress(now, count, total):
    if now == stage and count >= done:
        os._exit(9)
Project("project", progress=progress).learn("blue", allow_private_hosts=True)
"""


@pytest.mark.parametrize(("stage", "done"), [("search", 1), ("download", 4), ("embed", 1), ("clean", 1), ("save", 0)])
def test_a_killed_run_leaves_the_model_and_resumes(learn, colours, stage, done):
    learn(["red", "green"])
    assert subprocess.run([sys.executable, "-c", KILLED_AT, stage, str(done)]).returncode == 9
    assert learn.project.predict(picture("red", 500))[0]["label"] == "red"
    colours.requests.clear()
    assert learn("blue").classes["blue"]["downloaded"] == 8
    in_flight = {"search": 8, "download": 4, "embed": 7}.get(stage, 0)
    assert sum(path.startswith("/blue") for path in colours.paths) <= in_flight


def test_a_full_disk_at_any_write_corrupts_nothing(learn, monkeypatch):
    learn(["red", "green"])
    learn("blue")
    replace, failed = Path.replace, 0
    for allowed in range(100):
        writes = iter(range(allowed))

        def fill_up(path, target, writes=writes):
            if next(writes, None) is None:
                raise OSError(errno.ENOSPC, "No space left on device")
            return replace(path, target)

        with monkeypatch.context() as patched:
            patched.setattr(Path, "replace", fill_up)
            try:
                learn.project.rename("blue", "navy")
                break
            except OSError:
                failed += 1
        assert Project("project").classes == ["red", "green", "blue"]
        assert Project("project").predict(picture("red", 500))[0]["label"] == "red"
        learn.project.retrain()
        assert Project("project").model.labels == ["blue", "green", "red"]
    assert failed > 3
    assert Project("project").model.labels == ["green", "navy", "red"]


def test_a_second_run_on_one_folder_is_refused(learn):
    learn(["red", "green"])
    with learn.project.folder.writing(), pytest.raises(C2CError, match="Another run"):
        learn("blue")
    assert learn("blue").complete


def test_cancelling_leaves_the_project_as_it_was(learn):
    learn(["red", "green"])

    def cancel(stage, done, total):
        if stage == "download":
            raise KeyboardInterrupt

    with pytest.raises(KeyboardInterrupt):
        Project("project", progress=cancel).learn("blue", allow_private_hosts=True)
    assert learn.project.classes == ["red", "green"]


def test_a_swap_killed_halfway_is_undone(learn):
    learn(["red", "green"])
    learn.project.model_path.rename(learn.project.path / ".model.old")
    assert Project("project").predict(picture("red", 500))[0]["label"] == "red"


def test_a_failed_swap_keeps_the_old_folder(tmp_path):
    with atomic_folder(tmp_path / "f") as new:
        (new / "a").touch()
    with pytest.raises(ZeroDivisionError), atomic_folder(tmp_path / "f") as new:
        (new / "b").write_text(str(1 / 0))
    assert [path.name for path in tmp_path.rglob("*")] == ["f", "a"]


def test_a_newer_format_is_refused_and_left_untouched(learn):
    learn(["red", "green"])
    manifest = learn.project.folder.manifest
    manifest.write_text(json.dumps(json.loads(manifest.read_bytes()) | {"format": 99}))
    before = snapshot(learn.project.path)
    for use in (lambda: Project("project").learn("blue"), learn.project.rows, lambda: learn.project.predict("x.jpg")):
        with pytest.raises(C2CError, match="newer c2c-hf"):
            use()
    assert snapshot(learn.project.path) == before


@pytest.mark.parametrize("content", ["{", "[]", '{"name": "another tool"}'])
def test_someone_elses_manifest_is_not_overwritten(learn, content):
    learn.project.path.mkdir()
    learn.project.folder.manifest.write_text(content)
    with pytest.raises(C2CError, match="not a c2c project"):
        learn(["red", "green"])
    assert learn.project.folder.manifest.read_text() == content
