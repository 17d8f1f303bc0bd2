"""`learn --head FILE.py`, and that nobody else's project or dataset gets a file run."""

import json
import re
import shutil
from pathlib import Path

import pytest

from c2c_hf import C2CError, Project
from c2c_hf.train.heads import HEADS
from tests.support.web import picture

PAGE = Path(__file__).parents[2] / "docs" / "experiments.md"
RIDGE = re.search(r"```python\n(# ridge.py.*?)```", PAGE.read_text("utf-8"), re.DOTALL)[1]
RAN = Path("ran")


@pytest.fixture
def project(learn):
    """Its head leaves the file `RAN` whenever it is run."""
    built_in = set(HEADS)
    Path("Ridge.py").write_text(f"{RIDGE}\nopen('{RAN}', 'w').close()\n")
    learn(["red", "green"], head="Ridge.py")
    RAN.unlink()
    yield learn.project
    for name in set(HEADS) - built_in:
        del HEADS[name]


def test_a_recipes_head_is_learned_remembered_and_follows_its_file(project, learn):
    learn("blue")
    assert RAN.exists() and project.predict(picture("blue", 50))[0]["label"] == "blue"
    assert "| Head | Ridge.py |" in (project.model_path / "README.md").read_text("utf-8")

    Path("Ridge.py").write_text(RIDGE.replace("weight.T", "-weight.T"))
    with pytest.raises(C2CError, match="it has changed"):
        project.retrain()
    learn([], head="Ridge.py")
    assert project.predict(picture("blue", 50))[0]["label"] != "blue"

    Path("Ridge.py").write_text("def fit(examples, weights, tuning):\n    return 'code'")
    with pytest.raises(C2CError, match="must return a Layers"):
        learn([], head="Ridge.py")
    with pytest.raises(C2CError, match=r"nowhere\.py does not exist"):
        learn([], head="nowhere.py")


def test_a_project_from_someone_else_runs_no_code(project):
    theirs = Project(shutil.copytree(project.path, "theirs"))
    changes = (theirs.retrain, theirs.learn, lambda: theirs.rename("red", "pink"))
    for change in (*changes, lambda: theirs.label("red", picture("red", 50))):
        with pytest.raises(C2CError, match="was not run"):
            change()
    assert theirs.predict(picture("red", 50))[0]["label"] == "red"
    assert theirs.learn(head="gda").complete and not RAN.exists()


@pytest.mark.parametrize("head", [None, "{folder}/Ridge.py", " Ridge.py "])
def test_a_dataset_from_someone_else_runs_no_code(project, head):
    project.export("links")
    assert not any(str(Path.cwd()).encode() in file.read_bytes() for file in Path("links").glob("*.*"))
    if head:
        (file,) = Path("links").glob("*.json")
        manifest = json.loads(file.read_bytes())
        manifest["settings"]["head"] = head.format(folder=Path.cwd())
        file.write_text(json.dumps(manifest))
    again = Project("again")
    report = again.rebuild("links", backbone=project.settings.backbone, allow_private_hosts=True)
    assert any("never runs code" in warning for warning in report.warnings)
    assert again.settings.head == "gda" and not RAN.exists()


def test_a_head_file_that_holds_own_pictures_features_is_not_pushed(project, learn):
    Path("nearest.py").write_text("from c2c_hf.train.heads import HEADS\nfit = HEADS['knn']")
    project.label("red", picture("red", 50), retrain=False)
    learn([], head="nearest.py")
    with pytest.raises(C2CError, match="holds the features of every picture"):
        project.push_to_hub("ann/colours", dry_run=True)


def test_an_export_is_measured_on_held_out_pictures_in_a_later_run(project):
    del HEADS[project.settings.head]
    assert project.export("onnx", "onnx").comparison.held_out
