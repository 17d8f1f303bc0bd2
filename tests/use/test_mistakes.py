import json
import re
import shutil
from pathlib import Path

import numpy as np
import pytest

from c2c_hf import C2CError, Project
from c2c_hf.report.mistakes import suspect_labels
from tests.clean.world import BREEDS, pictures
from tests.support.web import class_folders, picture
from tests.use.conftest import CLASSES, c2c, grey_pictures

MISFILED = str(Path("test/red/<img src=x onerror=alert(1)>.jpg"))


@pytest.fixture
def test_set():
    class_folders(Path("test"), CLASSES, first=500)
    grey_pictures(Path("test/grey"), 8)
    Path(MISFILED).write_bytes(picture("blue", 900))


def test_the_wrong_file_is_listed_and_its_label_questioned(project, test_set):
    result = json.loads(c2c("evaluate", "test", "--json"))
    (mistake,) = result["mistakes"]
    assert mistake.pop("image").endswith(MISFILED) and result["pictures"] == 25
    assert mistake == {"label": "red", "predicted": "bléu", "score": pytest.approx(1, abs=0.1)}
    assert [each["label"] for each in result["suspect_labels"]] == ["red"]
    assert re.search(
        r"worst first:.*?red +88.9%.*confusions:.*red +bléu +1.*look wrong:.*onerror", c2c("evaluate", "test"), re.S
    )
    assert "onerror" not in json.dumps(project.record()) + (project.model_path / "README.md").read_text("utf-8")


def test_none_of_these_is_measured_on_classes_never_learned(project, test_set):
    measured = project.evaluate("test")["none_of_these"]
    assert measured["unlearned_pictures"] == 8 and measured["per_class"]["grey"] > 0.8
    learned = [Path("test", name) for name in CLASSES]
    for level in measured["levels"]:
        known, others = (
            np.mean(
                [row["label"] == "none of these" for row in project.predict(images, strictness=level["strictness"])]
            )
            for images in (learned, "test/grey")
        )
        assert (level["answered"], level["turned_away"]) == pytest.approx((1 - known, others))


def test_the_page_needs_no_other_file_and_names_stay_text(project, test_set):
    c2c("evaluate", "test", "--html", "pages/report.html")
    page = Path("pages/report.html").read_text("utf-8")
    assert re.findall(r'<img src="(.{23})', page) == ["data:image/jpeg;base64,"]
    assert "<img src=x" not in page and "&lt;img src=x" in page and "Labels that look wrong (1)" in page
    assert Path.cwd().name not in page
    with pytest.raises(C2CError, match="not replaced"):
        project.evaluate("test", html=MISFILED)


def test_a_model_is_tested_without_a_project(project, test_set):
    shutil.copytree(project.model_path, "run/model")
    result = json.loads(c2c("evaluate", "test", "--model", "run/model", "--project", "nothing", "--json"))
    assert result["accuracy"] == 24 / 25 and not Path("nothing").exists()
    assert Project().evaluate("test", model="run/model") and project.record()["evaluation"] is None


def test_a_class_that_the_model_has_wrong_is_not_blamed_on_its_labels():
    truth = np.repeat(np.arange(6), 12)
    labels, answers = truth.copy(), np.where(truth == 2, 4, truth)
    labels[[0, 70]] = 3, 1
    suspect = suspect_labels(np.eye(6)[answers], labels, [pictures([BREEDS[index] for index in truth])])
    assert np.flatnonzero(suspect).tolist() == [0, 70]
