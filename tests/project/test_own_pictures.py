"""Test folders and labelled folders, in the forms that people have them."""

import os
import shutil
import sys
import unicodedata
from pathlib import Path

import pytest

from c2c_hf import C2CError, Project
from c2c_hf.readers.labelled import read_labelled
from c2c_hf.report.sheet import title_font
from tests.support.web import class_folders, picture


def put(*paths):
    for index, path in enumerate(map(Path, paths)):
        path.parent.mkdir(parents=True, exist_ok=True)
        path.write_bytes(picture("red", 700 + index))


def own(project):
    return [row for row in project.rows() if row["labelled"]]


@pytest.mark.parametrize("classes", [(), ("cat", "dog")])
@pytest.mark.parametrize("wrapper", ["", "Archive/", "a/b/", "test/", "data/Val/"])
def test_wrapping_folders_are_entered(wrapper, classes):
    put(f"set/{wrapper}cat/1.JPG", f"set/{wrapper}dog/may/1.jpg", "set/__MACOSX/cat/1.jpg")
    put(f"set/{wrapper}cat/.ipynb_checkpoints/1-checkpoint.jpg")
    read = read_labelled("set", classes=classes)
    assert (read.names, read.warnings, read.unreadable) == (["cat", "dog"], [], [])


def test_one_class_sorted_into_sub_folders_is_no_wrapper():
    put("set/cat/may/1.jpg", "set/cat/june/1.jpg")
    assert read_labelled("set", classes=["cat", "dog"]).names == ["cat", "cat"]
    assert read_labelled("set", classes=["fox", "dog"]).names == ["cat", "cat"]


def test_splits_are_not_classes():
    put("set/train/cat/1.jpg", "set/train/dog/1.jpg", "set/test/fox/1.jpg", "set/test/dog/1.jpg")
    assert read_labelled("set").names == ["dog", "fox"]
    assert read_labelled("set", split="train").names == ["cat", "dog"]
    with pytest.raises(C2CError, match="no split 'dev'"):
        read_labelled("set", split="dev")


@pytest.mark.parametrize("folder", ["AC_DC", "acdc", "AC:DC"][: 2 if os.name == "nt" else 3])
def test_folders_match_names_that_no_folder_can_bear(folder):
    put(f"set/{folder}/1.jpg", f"set/{unicodedata.normalize('NFD', 'crème')}/1.jpg")
    assert read_labelled("set", classes=["AC/DC", "Crème"]).names == ["AC/DC", "Crème"]


def test_what_is_out_of_place_is_named(learn):
    learn(["red", "green", "blue"])
    put("set/red/1.jpg", "set/red/green/1.jpg", "set/loose.jpg", "set/blue/.1.jpg.icloud")
    result = learn.project.evaluate("set")
    assert result["pictures"] == 1
    for warnings in (result["warnings"], learn([], labelled="set").warnings):
        assert "loose.jpg" in warnings[0] and "inside another's" in warnings[1] and "'blue'" in warnings[2]


@pytest.mark.parametrize("source", ["", "set.zip", "photo.JPG"])
def test_what_is_no_test_set_is_told_so(source):
    put("set.zip", "photo.JPG", "red/1.jpg")
    with pytest.raises(C2CError, match="no folder or table"):
        read_labelled(source)


def test_a_table_from_a_notebook():
    put("red/1.jpg")
    Path("labels.csv").write_text(",filename,category\n0,red/1.jpg,red\n", encoding="utf-8")
    assert read_labelled("labels.csv").names == ["red"]


def test_a_project_inside_the_test_folder_is_not_tested_on(tmp_path, small_backbone):
    class_folders(tmp_path / "set", ["red", "green"], count=4)
    project = Project("set/red/project")
    project.learn(["red", "green"], engine="folder:set", backbone=small_backbone)
    assert project.evaluate("set")["pictures"] == len(project.predict("set")) == 8


def test_a_renamed_class_keeps_its_labelled_pictures(learn, tmp_path):
    class_folders(tmp_path / "mine", ["red"], count=2, first=500)
    learn(["red", "green"], labelled="mine")
    learn.project.rename("red", "crimson")
    put("mine/red/new.jpg")
    learn("blue")
    assert [row["label"] for row in own(learn.project)] == ["crimson"] * 3


def test_an_emptied_labelled_folder_does_not_block_later_steps(learn, tmp_path):
    class_folders(tmp_path / "mine", ["red"], count=2, first=500)
    learn(["red", "green"], labelled="mine")
    shutil.rmtree("mine/red")  # As a disk that is not mounted leaves it.
    assert "copies of your labelled pictures" in learn("blue").warnings[0]
    assert len(own(learn.project)) == 2


def test_pictures_taken_back_leave_no_copy(learn, tmp_path):
    class_folders(tmp_path / "mine", ["red"], count=2, first=500)
    class_folders(tmp_path / "seen", ["red", "green"], first=600)
    project = learn.project
    learn(["red", "green"], labelled="mine")
    project.adapt("seen")
    assert "kept off its card" in project.evaluate("seen")["warnings"][0]
    Path("mine/red/500.jpg").unlink()
    learn([], labelled="mine")
    project.adapt(None)
    stored = {path.stem for path in project.folder.pictures.folder.rglob("*.jpg")}
    assert stored == {row["hash"] for row in project.rows()} and len(own(project)) == 1


def test_a_file_whose_name_is_not_utf8(tmp_path, small_backbone):
    class_folders(tmp_path / "web", ["red", "green"], count=4)
    odd = "web/red/caf\udc82.jpg"
    try:
        put(odd)
    except (OSError, UnicodeError):
        pytest.skip("This file system takes no such name.")
    project = Project("project")
    first = project.learn(["red", "green"], engine="folder:web", backbone=small_backbone)
    assert first.classes["red"]["downloaded"] == 5
    assert project.learn("red").classes == first.classes
    project.decide("red", odd, "drop")
    assert project.learn(labelled="web").classes["red"]["own"] == 5


def test_a_class_added_after_a_removal_has_its_own_history(learn):
    learn(["red", "green", "blue"])
    learn.project.remove("blue")
    learn("yellow")
    assert [step["classes"] for step in learn.project.history] == [["red", "green"], ["yellow"]]


def test_an_empty_step_does_not_say_that_the_class_was_lost(learn, colours):
    learn(["red", "green"])
    colours.results["red sketch"] = []
    assert learn("red", suffix="sketch").failures[0].startswith("No new pictures for 'red'")


@pytest.mark.parametrize("title", ["Crème brûlée: 4 kept", "кошка"])
def test_the_contact_sheet_has_the_letters_of_a_name(title):
    font = title_font(title)
    assert len({bytes(font.getmask(letter)) for letter in title}) == len(set(title))


def test_a_folder_that_is_cleared_for_the_next_class_costs_no_earlier_class(tmp_path, small_backbone):
    inbox, project = class_folders(tmp_path / "inbox", ["red", "green"], count=4), Project("project")
    first = project.learn(["red", "green"], engine="folder:inbox", backbone=small_backbone, clean="none")
    shutil.rmtree(inbox)
    class_folders(inbox, ["blue"], count=4)
    report = project.learn("blue")
    assert report.classes.items() > first.classes.items()
    assert any("no longer has pictures of 'red', 'green'" in warning for warning in report.warnings)


@pytest.mark.parametrize("name", ["in", *[os.fsdecode(b"caf\xe9")] * (sys.platform == "linux")])
def test_a_deleted_file_is_named_as_it_leaves_also_after_a_rename(tmp_path, small_backbone, name):
    root, project = class_folders(tmp_path / name, ["red", "green"], count=4), Project("project")
    project.learn(["red", "green"], engine=f"folder:{root}", backbone=small_backbone, clean="none")
    project.rename("red", "scarlet")
    (root / "red" / "001.jpg").unlink()
    report = project.learn()
    assert report.classes["scarlet"]["found"] == 3
    assert any("Forgot 1 picture" in warning and "001.jpg" in warning for warning in report.warnings)
    (root / "red").rename(root / "scarlet")
    assert project.learn().classes == report.classes
    assert {Path(row["url"]).parent.name for row in project.rows()} == {"scarlet", "green"}
