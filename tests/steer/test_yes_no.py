"""One name alone, and catch-all classes in a project."""

import csv
from pathlib import Path

import pytest

from c2c_hf import C2CError, Project
from c2c_hf.core.examples import Features
from tests.support.web import class_folders, picture

SIBLINGS = ["bengal", "persian", "sphynx"] * 4


def answers(web, things):
    web.shows |= (hashes := {f"{number:08x}": thing for number, thing in enumerate(things)})
    model = web.project.model
    return [model.labels[at] for at in model.head.logits([Features(web.features(hashes))]).argmax(axis=1)]


@pytest.mark.parametrize("suffix", ["cat", None])
def test_one_name_gives_a_yes_no_model(web, suffix):
    web.results |= dict.fromkeys(["cat", "types of cat", "popular cat", "rare cat", "cat close-up photo"], SIBLINGS)
    report = web.learn("sphynx", suffix=suffix)
    assert report.complete and list(report.classes) == ["sphynx", "other"]
    assert report.kinds == ({} if suffix else {"sphynx": "cat"})
    assert {"bengal", "persian", "landscape", "food"} <= set(web.kept("other"))
    assert report.classes["other"]["dropped"]["looks like another class"] >= 10
    assert report.estimate["zero_shot"] is None and not any("resemble" in warning for warning in report.warnings)
    assert answers(web, ["sphynx"] * 9 + ["persian", "junk", "guitar"] * 3) == ["sphynx"] * 9 + ["other"] * 9

    asked = web.queries
    web.project.rename("other", "no")
    web.learn("bengal", suffix="cat")
    web.learn(suffix="cat")
    assert set(web.queries) - set(asked) <= {"bengal cat", "sphynx cat"}
    assert web.kept("no").count("bengal") < web.kept("no").count("persian") / 2 and "landscape" in web.kept("no")
    assert answers(web, ["sphynx", "bengal", "persian", "junk"]) == ["sphynx", "bengal", "no", "no"]


def test_a_yes_no_model_without_siblings_says_so(web):
    web.text = None
    assert any("resemble 'sphynx'" in warning for warning in web.learn("sphynx").warnings)


@pytest.mark.parametrize("engine", ["folder:web", "table:web.csv"])
def test_other_takes_the_other_classes_of_a_folder_or_table(small_backbone, engine):
    files = sorted(class_folders(Path("web")).rglob("*.jpg"))
    with Path("web.csv").open("w", newline="") as file:
        csv.writer(file).writerows([("label", "url"), *((each.parent.name, each) for each in files)])
    project = Project("project")
    project.learn("red", engine=engine, backbone=small_backbone, per_class=6)
    assert sorted(Path(row["url"]).parent.name for row in project.rows("other")) == sorted(
        ["blue", "green", "yellow"] * 2
    )
    assert [each["label"] for each in project.predict([picture("red", 50), picture("blue", 50)])] == ["red", "other"]
    assert engine != "folder:web" or project.record()["classes"]["other"]["queries"] == ["other"]
    tested = project.evaluate(class_folders(Path("test"), count=2, first=60))
    assert tested["pictures"] == 8 and tested["per_class"].keys() == {"red", "other"}
    project.learn("other", per_class=12)
    assert {Path(row["url"]).parent.name for row in project.rows("other")} == {"blue", "green", "yellow"}
    project.rename("other", "no")
    project.test_sets.run("test")
    tested, each_answer = project.test_sets.last()
    assert tested["pictures"] == len(each_answer) == 8 and tested["per_class"].keys() == {"red", "no"}


def test_catch_alls_are_chosen_remembered_and_rebuilt(web):
    web.results["misc"] = web.results["other"] = ["junk"] * 12
    web.results["other cat"] = ["junk"] * 12
    with pytest.raises(C2CError, match="'msic' is not a class"):
        web.learn(["bengal", "misc"], catch_all="msic")
    web.learn(["bengal", "persian", "misc", "other"], suffix="cat", catch_all="Misc")
    assert len(web.kept("other")) == len(web.kept("misc")) == 12

    web.learn(catch_all=["", "misc"])
    assert len(web.kept("misc")) == 12 and len(web.kept("other")) < 12
    web.project.export("links")
    again = Project("again")
    again.rebuild("links", backbone=web.backbone, allow_private_hosts=True)
    assert again.settings.catch_all == ["misc"]


def test_one_name_is_refused_where_nothing_else_can_be_found(small_backbone):
    with pytest.raises(C2CError, match="needs pictures of other things"):
        Project("project").learn("red", engine=f"folder:{class_folders(Path('web'), ['red'])}", backbone=small_backbone)
