import json
import os
import subprocess
import sys
from pathlib import Path

import pytest

from c2c_hf.cli import console
from tests.support.web import class_folders

HEAVY = {"torch", "transformers", "datasets", "gradio", "img2dataset", "faiss", "evaluate"}


def c2c(*arguments, **environment):
    done = subprocess.run(
        [sys.executable, "-X", "importtime", "-m", "c2c_hf", *map(str, arguments)],
        capture_output=True,
        encoding="utf-8",
        env=os.environ | environment,
    )
    timed = [line for line in done.stderr.splitlines() if line.startswith("import time:")]
    done.imported = {line.rpartition("|")[2].strip() for line in timed}
    done.lines = [line for line in done.stderr.splitlines() if not line.startswith("import time:")]
    assert "Traceback" not in done.stderr
    return done


@pytest.fixture
def learned(tmp_path, small_backbone):
    class_folders(tmp_path / "web", {"maine_coon": "red", "green": "green", "bléu": "blue"})
    done = c2c("learn", "Maine Coon", "green", "--engine", "folder:web", "--backbone", small_backbone, "--json")
    assert done.returncode == 0
    return done


def test_learn_predict_evaluate(learned):
    assert learned.lines[0] == f"Adding to {Path('c2c-project').resolve()}, which has 0 classes."
    assert json.loads(learned.stdout)["classes"]["Maine Coon"].items() >= {"found": 8, "downloaded": 8}.items()

    later = c2c("learn", "bléu", "ghost", PYTHONIOENCODING="ascii")
    assert later.returncode == 1
    assert "which has 2 classes" in later.lines[0]
    assert later.lines[-1].startswith("error: No pictures for 'ghost'")
    assert "downloaded" in later.stdout and "Most easily confused" in later.stdout
    assert "Estimated accuracy: " in later.stdout and "c2c learn --per-class 40" in later.stdout
    assert not later.imported & HEAVY

    Path("broken.jpg").write_text("no picture")
    predicted = c2c("predict", "web/maine_coon/000.jpg", "broken.jpg", "web/bléu", "--json")
    rows = json.loads(predicted.stdout)
    assert [row["label"] for row in rows] == ["Maine Coon", None, *["bléu"] * 8]
    assert "error" in rows[1] and "broken.jpg" in predicted.lines[-1]
    assert predicted.returncode == 1
    assert not predicted.imported & HEAVY

    evaluated = json.loads(c2c("evaluate", "web", "--json").stdout)
    assert (evaluated["accuracy"], set(evaluated["per_class"])) == (1, {"Maine Coon", "green", "bléu"})


def test_a_class_list_typed_as_a_name_is_not_learned(learned):
    Path("names.txt").write_text("bléu", encoding="utf-8")
    done = c2c("learn", "names.txt")
    assert done.returncode == 1 and "--classes names.txt" in done.lines[-1]


def test_a_setting_may_have_an_exponent():
    assert console.key_values(["learning-rate=1e-3", "budget=tight"], "--tune") == {
        "learning_rate": 0.001,
        "budget": "tight",
    }


def test_ctrl_c_says_how_to_carry_on(capsys):
    with pytest.raises(KeyboardInterrupt), console.progress_bars():
        raise KeyboardInterrupt
    assert "same command again" in capsys.readouterr().err


def test_looking_after_classes(learned):
    assert c2c("learn", "--query", "bléu=blue thing").returncode == 0
    assert c2c("decide", "drop", "green", "web/green/000.jpg").stdout.count("1 dropped by you") == 1
    assert c2c("rename", "green", "[bold]lime").returncode == 0
    assert c2c("remove", "maine_coon").returncode == 0
    listed = c2c("classes").stdout
    assert "[bold]lime" in listed and "blue thing" in listed and "Maine" not in listed


@pytest.mark.parametrize(
    ("arguments", "cause"),
    [
        (["learn", "--engine", "folder:."], "No class names"),
        (["learn", "a", "b", "--engine", "folder:.", "--tune", "epochs"], "KEY=VALUE"),
        (["predict", "x.jpg"], "c2c learn"),
        (["classes"], "c2c learn"),
    ],
)
def test_an_error_is_one_line(arguments, cause):
    done = c2c(*arguments)
    assert done.returncode == 1
    assert [line for line in done.lines if not line.startswith("Adding to")] == [done.lines[-1]]
    assert cause in done.lines[-1]
    assert not Path("c2c-project").exists()


def test_with_no_network_the_engine_is_named(colours, small_backbone):
    colours.shutdown()
    colours.server_close()
    done = c2c("learn", "red", "green", "--engine", colours.engine, "--backbone", small_backbone)
    assert done.returncode == 1
    assert "searxng" in done.lines[-1]


@pytest.mark.parametrize(("arguments", "status"), [(["--help"], 0), (["--version"], 0), (["learn", "--nope"], 2)])
def test_help_imports_nothing_large(arguments, status):
    done = c2c(*arguments)
    assert done.returncode == status
    assert "typer" in done.imported
    assert not done.imported & (HEAVY | {"numpy"})


def test_engines_are_listed():
    listed = {each["name"]: each["ready"] for each in json.loads(c2c("engines", "--json").stdout)}
    assert (listed["duckduckgo"], listed["flickr"]) == (True, False)


def test_the_demo_runs_again_and_touches_no_other_project(learned, small_backbone):
    for _ in range(2):
        done = c2c("demo", "--backbone", small_backbone, "--json")
    result = json.loads(done.stdout)
    assert "drawn" in done.lines[0]
    assert len(result["classes"]) == 5 and result["pictures"] == 50
    assert {"dead link", "duplicate"} <= {why for each in result["classes"].values() for why in each["dropped"]}
    refused = c2c("demo", "--backbone", small_backbone, "--project", "c2c-project")
    assert refused.returncode == 1 and "not made by the demo" in refused.lines[-1]
