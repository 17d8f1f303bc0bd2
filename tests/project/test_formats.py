import json
import shutil
import subprocess
import sys
from pathlib import Path
from subprocess import PIPE

import pytest
from filelock import FileLock

from c2c_hf import C2CError, Project
from c2c_hf.download import known_outcomes
from c2c_hf.project import migration
from c2c_hf.project.folder import FORMAT
from tests.support.web import picture

FIXTURES = Path(__file__).parents[1] / "fixtures"


@pytest.mark.parametrize("version", range(1, FORMAT + 1))
def test_a_project_of_every_format_opens_whole_and_learns_on(version, tmp_path, colours):
    shutil.copytree(FIXTURES / f"format-{version}", tmp_path, dirs_exist_ok=True)
    project, written = Project("project"), json.loads(Path("rows.json").read_bytes())
    assert project.classes == ["red", "green", "blue"]
    assert all(row.items() >= then.items() for row, then in zip(project.rows(), written, strict=True))
    assert {"dead link", "dropped by you", "withdrawn"} <= {row["reason"] for row in written}
    assert project.predict(picture("blue", 500))[0]["label"] == "blue"

    project.learn("yellow", engine=colours.engine, allow_private_hosts=True)
    assert [
        row["label"] for row in project.predict([picture(each, 500) for each in project.classes])
    ] == project.classes
    assert [row["decision"] for row in project.rows()[: len(written)]] == [row["decision"] for row in written]
    assert {row["query"] for row in project.rows() if row["label"] == "yellow"} == {"yellow paint"}


KILLED_AT = """
import os, sys
from c2c_hf import Project
project, left = Project("project"), int(sys.argv[1])
def count(event, arguments):
    global left
    changes = ("os.rename", "os.remove", "os.rmdir", "sqlite3.connect", "open")
    if event in changes and (event != "open" or str(project.path) in str(arguments[0])) and (left := left - 1) < 0:
        os._exit(9)
import c2c_hf.project.migration
while True:  # Each child starts from the same imports, and dies one step later than the last.
    print(flush=True)
    if not sys.stdin.readline():
        break
    if not os.fork():
        sys.addaudithook(count)
        project.classes
        os._exit(0)
    print(os.waitstatus_to_exitcode(os.wait()[1]), end="")
    left += 1
"""


@pytest.mark.skipif(sys.platform != "linux", reason="It forks, to be quick, which is safe only on Linux.")
def test_a_migration_survives_a_kill_at_any_step(tmp_path):
    written, kills = json.loads((FIXTURES / "format-1" / "rows.json").read_bytes()), 0
    with subprocess.Popen([sys.executable, "-c", KILLED_AT, "0"], stdin=PIPE, stdout=PIPE, text=True) as killer:
        killer.stdout.readline()
        while True:
            shutil.rmtree("project", ignore_errors=True)
            shutil.copytree(FIXTURES / "format-1" / "project", "project")
            print(file=killer.stdin, flush=True)
            killed = killer.stdout.readline() == "9\n"
            assert Project("project").rows() == written
            assert json.loads(Path("project/project.json").read_bytes()) == {"format": FORMAT}
            if not killed:
                break
            kills += 1
    assert kills > 15
    assert not Path("project/store/tables").exists()


def test_a_migration_keeps_withdrawals_and_does_without_damaged_verdicts(tmp_path):
    shutil.copytree(FIXTURES / "format-1", tmp_path, dirs_exist_ok=True)
    (verdicts,) = Path("project/store/tables").glob("verdicts-*")
    verdicts.write_bytes(b"damaged")
    project, written = Project("project"), json.loads(Path("rows.json").read_bytes())
    project.retrain()
    fates = [[(row["url"], row["decision"], row["status"]) for row in rows] for rows in (project.rows(), written)]
    assert fates[0] == fates[1]
    assert "withdrawn" in {outcome.status for outcome in known_outcomes(project.folder.store).values()}


def test_a_migrated_project_can_be_pushed_with_no_retraining(tmp_path):
    shutil.copytree(FIXTURES / "format-1", tmp_path, dirs_exist_ok=True)
    assert "model" in Project("project").push_to_hub("ann/colours", dry_run=True).files


@pytest.mark.parametrize("name", ["store/tables/hits-*", "project.json"])
def test_a_format_1_file_that_cannot_be_made_again_is_named(tmp_path, name):
    shutil.copytree(FIXTURES / "format-1", tmp_path, dirs_exist_ok=True)
    (path,) = Path("project").glob(name)
    path.unlink()
    with pytest.raises(C2CError, match=f"{path.name} is missing.*backup"):
        Project("project").retrain()
    assert Project("project").predict(picture("blue", 500))[0]["label"] == "blue"


def test_a_reader_is_not_misled_by_a_migration_that_ends_meanwhile(tmp_path, monkeypatch):
    shutil.copytree(FIXTURES / "format-1", tmp_path, dirs_exist_ok=True)
    project, copy = Project("project"), migration.copy_format_1
    other_run = FileLock(project.folder.store / "lock")
    other_run.acquire()

    def copy_too_late(*arguments):
        monkeypatch.setattr(migration, "copy_format_1", copy)
        other_run.release()
        assert Project("project").classes
        copy(*arguments)

    monkeypatch.setattr(migration, "copy_format_1", copy_too_late)
    assert project.rows() == json.loads(Path("rows.json").read_bytes())
