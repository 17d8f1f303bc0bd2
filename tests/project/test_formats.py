import json
import shutil
from pathlib import Path

import pytest

from c2c_hf import Project
from c2c_hf.project.folder import FORMAT
from tests.support.web import picture


@pytest.mark.parametrize("version", range(1, FORMAT + 1))
def test_a_project_of_every_format_opens_whole_and_learns_on(version, tmp_path, colours):
    shutil.copytree(Path(__file__).parents[1] / "fixtures" / f"format-{version}", tmp_path, dirs_exist_ok=True)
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
