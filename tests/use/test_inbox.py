import csv
import json
import os
import subprocess
import sys
from pathlib import Path

import pytest
from hypothesis import given
from hypothesis import strategies as st

from c2c_hf import C2CError, Classifier, Project
from c2c_hf.core.classlist import SET_ASIDE_FOLDERS, folder_names
from c2c_hf.core.tabular import write_spreadsheet
from c2c_hf.readers.labelled import read_labelled
from tests.project.conftest import snapshot
from tests.support.server import serve
from tests.support.web import class_folders, picture
from tests.use.conftest import c2c, grey_pictures


@pytest.fixture
def inbox():
    """Each of its three folders has the files 500.jpg to 503.jpg."""
    grey_pictures(Path("inbox/c"), 4)
    return class_folders(Path("inbox"), {"a": "red", "b": "green"}, count=4, first=500)


def sheet(name="out.csv"):
    with Path(name).open(encoding="utf-8-sig", newline="") as file:
        return list(csv.DictReader(file))


def test_pictures_are_copied_by_label_and_unrelated_ones_set_aside(project, inbox):
    before = snapshot(inbox)
    said = c2c("predict", "inbox", "--sort-into", "sorted", "--csv", "out.csv")
    assert {path.name: len(list(path.iterdir())) for path in Path("sorted").iterdir()} == {
        "red": 4,
        "=green": 4,
        "_none of these": 4,
    }
    assert snapshot(inbox) == before and "(none of these)" in said
    assert [row["status"] for row in sheet()] == ["unrelated"] * 4 + ["sure"] * 8
    for row in sheet():
        original, copy = Path(row["image"]), Path(row["copy"])
        assert (original.read_bytes(), original.stat().st_mtime) == (copy.read_bytes(), copy.stat().st_mtime)
    assert {row["label"] for row in sheet()} == {"none of these", "red", "'=green"}
    assert set(read_labelled("sorted").names) == {"red", "=green"}
    assert project.sort("inbox", strictness=0).unrelated == 0


def test_the_least_sure_come_first(project, inbox):
    rows = sorted(json.loads(c2c("predict", "inbox", "--json")), key=lambda row: row["score"])
    counts = project.sort("inbox", "sorted", csv="out.csv", min_score=rows[3]["score"], strictness=0)
    assert (counts.unsure, sum(counts.classes.values())) == (3, 9)
    assert [row["image"] for row in sheet()] == [row["image"] for row in rows]
    names = sorted(path.name for path in Path("sorted/_unsure").iterdir())
    assert [name[:6] for name in names] == [f"{row['score']:.3f} " for row in rows[:3]]
    assert f"{rows[0]['image']} " in c2c("predict", "inbox", "--min-score", 1, "--strictness", 0).splitlines()[2]


def test_nothing_is_overwritten_and_a_second_run_adds_nothing(project, inbox):
    (inbox / "c/500.jpg").write_bytes(picture("red", 700))
    (inbox / "sorted/red").mkdir(parents=True)
    (inbox / "sorted/red/501.jpg").write_text("mine")
    first = project.sort(inbox, inbox / "sorted")
    after = snapshot(inbox)
    assert first.classes["red"] == 5 and len(list(inbox.glob("sorted/red/*"))) == 6
    assert (inbox / "sorted/red/501.jpg").read_text() == "mine"
    assert project.sort(inbox, inbox / "sorted") == first and snapshot(inbox) == after


def test_an_output_that_would_replace_a_picture_is_refused(project, inbox):
    before = snapshot(inbox)
    for option in ("--csv", "--sort-into"):
        with pytest.raises(C2CError, match=r"500\.jpg"):
            c2c("predict", option, *sorted(inbox.glob("a/*")))
    assert snapshot(inbox) == before


def test_links_odd_names_and_unreadable_files(project):
    odd = ["=SUM(1,2).jpg", "x" * 251 + ".jpg", *[os.fsdecode(b"caf\xe9.jpg")] * (sys.platform == "linux")]
    for index, name in enumerate(odd):
        Path(name).write_bytes(picture("red", 600 + index))
    Path("broken.jpg").write_text("no picture")
    with serve(lambda request: picture("red", 650)) as server, pytest.raises(C2CError, match=r"broken\.jpg"):
        options = ("--allow-private-hosts", "--top", 2, "--csv", "out.csv", "--sort-into", "sorted")
        c2c("predict", *odd, "broken.jpg", f"{server.url}/..%2F..%2Fup.jpg?size=2", *options)
    *rows, broken = sheet()
    assert (broken["status"], broken["label_2"]) == ("unreadable", "") and "known format" in broken["error"]
    assert "'=SUM(1,2).jpg" in [row["image"] for row in rows] and {row["label_1"] for row in rows} == {"red"}
    assert len(list(Path("sorted/red").glob("*.jpg"))) == len(odd) + 1 and Path("sorted/red/up.jpg").exists()


KILLED = """
import os, shutil, sys
from c2c_hf import Project
from c2c_hf.model import inputs
inputs._CHUNK, copies = 4, []
def copy(source, target, whole=shutil.copyfile):
    copies.append(whole(source, target))
    if len(copies) == 6:
        os.truncate(target, 100)
        os._exit(9)
shutil.copyfile = copy
Project().sort("inbox", "sorted", csv="out.csv")
"""


def test_a_killed_run_loses_nothing_and_carries_on(project, inbox, monkeypatch):
    before = snapshot(inbox)
    assert subprocess.run([sys.executable, "-c", KILLED]).returncode == 9
    assert snapshot(inbox) == before and not Path("out.csv").exists()
    assert all(path.read_bytes() in before.values() for path in Path("sorted").rglob("*.jpg"))
    with Path("sorted/.c2c-unfinished").open("a") as journal:
        journal.write('\n["cut sho')
    asked, answer = [], Classifier.answer
    monkeypatch.setattr(
        Classifier, "answer", lambda self, chunk, *rest: asked.extend(chunk) or answer(self, chunk, *rest)
    )
    assert project.sort("inbox", "sorted", csv="out.csv").classes == {"red": 4, "=green": 4, "bléu": 0}
    assert len(asked) == 4 and len(sheet()) == len(list(Path("sorted").rglob("*.jpg"))) == 12
    assert not Path("sorted/.c2c-unfinished").exists()


def test_an_unfinished_run_of_another_model_is_not_believed(project, inbox):
    def stop(stage, done, total):
        if list(Path("sorted").rglob("*.jpg")):
            raise KeyboardInterrupt

    with pytest.raises(KeyboardInterrupt):
        Project(progress=stop).sort("inbox", "sorted")
    project.rename("red", "crimson")
    assert project.sort("inbox", "sorted").classes["crimson"] == 4


@given(
    st.lists(
        st.text(st.sampled_from("aA./\\: _\0é") | st.characters(), max_size=300)
        | st.sampled_from(["CON", "_Unsure", ".."]),
        unique=True,
    )
)
def test_every_label_gets_a_folder_of_its_own(labels):
    names = list(folder_names(labels).values())
    assert len({name.casefold() for name in [*names, *SET_ASIDE_FOLDERS]}) == len(labels) + 2
    for name in names:
        assert Path(name).name == name and name[0] != "." and name[-1] not in ". " and name != "CON"
        assert len(os.fsencode(name)) < 255 and not {*name} & {*"\\:\0"}


def test_a_spreadsheet_finds_no_formula():
    texts = ["=1+1", "+1", "-1", "@A1", "\t=1", "a;=1", "a=b", '猫, "two"\nlines']
    with Path("out.csv").open("wb") as file:
        write_spreadsheet(file, ["text", "number"], [(text, -0.5) for text in texts])
    assert Path("out.csv").read_bytes().startswith(b"\xef\xbb\xbftext,number\r\n")
    assert [row["text"] for row in sheet()] == [*(f"'{text}" for text in texts[:5]), "a;'=1", *texts[6:]]
    assert {row["number"] for row in sheet()} == {"-0.5"}
