import pytest

from c2c_hf import Project
from c2c_hf.core.messages import C2CError
from tests.support.web import class_folders


@pytest.fixture
def project(tmp_path, colours, small_backbone):
    colours.results["red"] = ["/green/50.jpg", "/green/51.jpg", *(f"/red/{index}.jpg" for index in range(12))]
    project = Project(tmp_path / "project")
    options = {"engine": colours.engine, "backbone": small_backbone, "per_class": 14, "allow_private_hosts": True}
    project.learn(["red", "green"], **options)
    return project


def keys(project, label="red"):
    return {status: [row["key"] for row in rows] for status, rows in project.review.arranged(label).items()}


def test_the_closest_calls_come_first_and_a_theme_can_be_gathered(project):
    arranged = project.review.arranged("red")
    scores = [row["score"] for row in arranged["kept"]]
    assert scores == sorted(scores)
    rows = [*arranged["kept"], *arranged["dropped"]]
    stray = next(row for row in rows if row["url"].endswith("/green/51.jpg"))
    assert [row["url"][-12:] for row in project.review.by_likeness(rows, stray["hash"])[:2]] == [
        *("green/51.jpg", "green/50.jpg")
    ]


@pytest.mark.parametrize(("action", "to"), [("drop", None), ("move", "green")])
def test_an_undo_after_a_retrain_puts_the_picture_back_at_once(project, action, to):
    review, key = project.review, keys(project)["kept"][-1]
    review.decide({key: "red"}, action, to)
    project.retrain()
    assert key not in keys(project)["kept"] and review.unapplied() == 0
    review.decide({key: to or "red"}, "undo")
    assert key in keys(project)["kept"] and review.unapplied() == 1
    with pytest.raises(C2CError, match="have left the project"):
        review.decide({key: "red", "0-gone": "red"}, "drop")


def test_a_merge_keeps_the_kept_and_the_own_pictures_and_follows_their_folder(project, tmp_path):
    own = class_folders(tmp_path / "own", ["red", "blue"], count=2, first=300)
    project.learn(labelled=own)
    unwanted = next(row["hash"] for row in project.rows("red") if row["url"].endswith("/red/0.jpg"))
    project.decide("red", unwanted, "drop")
    kept = {row["hash"] for row in project.rows() if row["status"] == "kept" and row["label"] != "green"}
    with pytest.raises(C2CError, match="into itself"):
        project.merge("red", "Red")
    project.merge("red", "blue")
    assert project.model.labels == ["blue", "green"] and not project.picture_path(unwanted).exists()
    assert {row["hash"] for row in project.rows("blue") if row["status"] == "kept"} == kept
    class_folders(own, ["red"], count=1, first=400)
    assert {name: each["own"] for name, each in project.retrain().classes.items()} == {"green": 0, "blue": 5}
