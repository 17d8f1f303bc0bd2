import csv
from pathlib import Path

import nbformat
import pytest
from nbclient import NotebookClient

from c2c_hf import Project
from c2c_hf.core.messages import silent
from tests.support.web import class_folders
from tests.use.conftest import c2c

ROOT = Path(__file__).parents[2]
# The kernel gets the tests' guard against other hosts, a loopback engine and a tiny backbone.
FIRST_CELL = """
import sys
sys.path.insert(0, {root!r})
import tests.conftest
from c2c_hf import Project
Project.learn = lambda self, names, learn=Project.learn, **options: learn(self, names, **options, **{here!r})
"""


def test_the_example_notebook_runs(colours, small_backbone, tmp_path, monkeypatch):
    for variable in ("IPYTHONDIR", "JUPYTER_DATA_DIR", "JUPYTER_CONFIG_DIR"):
        monkeypatch.setenv(variable, str(tmp_path / "jupyter"))
    for name, colour in {"bengal": "red", "bombay": "green", "sphynx": "blue"}.items():
        colours.results[f"{name} cat"] = [f"/{colour}/{index}.jpg" for index in range(10)]
    here = {"engine": colours.engine, "backbone": small_backbone, "allow_private_hosts": True}
    notebook = nbformat.read(ROOT / "docs/example.ipynb", 4)
    notebook.cells.insert(0, nbformat.v4.new_code_cell(FIRST_CELL.format(root=str(ROOT), here=here)))
    cells = [cell for cell in NotebookClient(notebook, startup_timeout=600).execute().cells if "outputs" in cell]
    (bars,) = (output.data["text/html"] for output in cells[1].outputs if output.output_type == "display_data")
    assert "<progress" in bars and "embed: 30/30" in bars
    report = cells[1].outputs[-1].data
    assert report["text/plain"].startswith("<Report: 3 classes, 30 pictures kept") and len(report["text/plain"]) < 100
    assert "<td>bengal</td>" in report["text/html"] and '<img src="data:image/jpeg' in report["text/html"]
    assert "predict: 2/2" in cells[4].outputs[0].data["text/html"] and Path("mistakes.html").exists()


def test_outside_a_notebook_nothing_is_shown_and_reprs_are_short(project):
    assert project.progress is silent
    for each in (project, project.model, project.retrain(), project.export("out", "pictures")):
        assert len(repr(each).replace(str(Path.cwd()), "")) < 400


@pytest.fixture
def awkward(small_backbone):
    """Two names that `datasets` takes for splits, and one that is no folder's name or plain text."""
    classes = {"train": "red", "test tube": "green", "=<b>AC/DC": "blue"}
    class_folders(
        Path("web"), {name.replace("/", "_").replace("<b>", "_b_"): colour for name, colour in classes.items()}
    )
    project = Project()
    assert "<b>AC" not in project.learn(list(classes), engine="folder:web", backbone=small_backbone)._repr_html_()
    project.decide("train", project.rows("train")[0]["hash"], "drop")
    return project


def test_the_kept_pictures_come_as_a_dataset_and_as_an_imagefolder(awkward):
    import datasets

    assert "23 pictures" in c2c("export", "pictures", "--as", "pictures")
    (loaded,) = datasets.load_dataset("imagefolder", data_dir="pictures").values()
    for dataset in (awkward.pictures(), loaded):
        assert dataset.features["label"].names == awkward.classes
        assert dataset.features["image"] == datasets.Image()
        assert sorted(dataset["label"]) == [0] * 7 + [1] * 8 + [2] * 8 and dataset[0]["image"].size == (64, 48)
        assert awkward.evaluate(dataset)["accuracy"] == 1

    awkward.picture_path(awkward.rows("train")[1]["hash"]).unlink()
    assert "Left out 1 kept picture" in awkward.export("pictures", "pictures").warnings[0]
    with Path("pictures/credits.csv").open(encoding="utf-8-sig") as file:
        rows = list(csv.DictReader(file))
    assert {Path("pictures", row["file"].lstrip("'")) for row in rows} == set(Path("pictures").rglob("*.jpg"))
    assert {row["url"] for row in rows} == {""} and "'=<b>AC/DC" in {row["label"] for row in rows}
    assert len(datasets.load_dataset("imagefolder", data_dir="pictures", split="train")) == 22


def test_web_pictures_are_credited(colours, small_backbone):
    project = Project()
    project.learn(
        ["red", "blue"], engine=colours.engine, backbone=small_backbone, per_class=3, allow_private_hosts=True
    )
    project.export("pictures", "pictures")
    row = project.pictures()[0]
    assert row["page"] == f"{colours.url}/page" and row["url"] in Path("pictures/credits.csv").read_text("utf-8")
