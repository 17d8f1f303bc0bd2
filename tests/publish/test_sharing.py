"""From a project to a folder or the loopback Hub, and back."""

import json
import os
import subprocess
import sys
from contextlib import suppress
from dataclasses import asdict
from pathlib import Path

import datasets
import pyarrow as pa
import pyarrow.parquet as pq
import pytest
from datasets import load_dataset
from huggingface_hub import constants
from PIL import Image
from typer.testing import CliRunner

from c2c_hf.cli import app
from c2c_hf.core.messages import C2CError
from c2c_hf.embed import Backbone
from c2c_hf.project import Project
from c2c_hf.search import Searcher
from tests.publish.conftest import PICTURES, picture

REPO = "ann/things"


def c2c(*arguments):
    return CliRunner().invoke(app, list(map(str, arguments)), catch_exceptions=False)


@pytest.fixture
def learn(web, backbone):
    def learn(names=("fox", "owl"), **options):
        usual = {"engine": web.engine, "backbone": backbone, "clean": "none", "per_class": PICTURES}
        project = Project("c2c-project")
        project.learn(names, allow_private_hosts=True, **usual | options)
        return project

    return learn


def kept(project):
    return sorted((r["label"], r["step"], r["url"], r["hash"]) for r in project.rows() if r["status"] == "kept")


def test_classes_named_train_and_test_tube_survive_an_export(learn):
    names = ["train", "test tube", "cat"]
    learn(names)
    assert json.loads(c2c("export", "links", "--json").stdout)["links"] == 3 * PICTURES
    splits = load_dataset("links")
    assert list(splits) == ["train"]
    assert sorted(splits["train"]["label"]) == sorted(names * PICTURES)


def test_push_then_pipeline_load_dataset_and_rebuild(learn, hub, backbone, web, capsys):
    hub.add("model", "org/tiny", backbone)
    learn(backbone="org/tiny", suffix="animal", head="ncm")
    project = learn(["<img src=x>"], backbone=None)
    assert f"{hub.url}/spaces/{REPO}" in c2c("push", REPO).stdout

    Path("photo.jpg").write_bytes(picture("owl animal", "new"))
    card = hub.repos["model", REPO].files["README.md"].decode()
    exec(card.split("```python\n")[1].split("```")[0], {})
    assert capsys.readouterr().out.startswith(f"[{{'label': {project.predict('photo.jpg')[0]['label']!r}")
    assert len(load_dataset(REPO, split="train")) == 3 * PICTURES

    searches, again = len(web.searxng.requests), Project("again")
    rebuilt = again.rebuild(REPO, allow_private_hosts=True)
    assert (rebuilt.dead, rebuilt.changed, len(web.searxng.requests)) == ({}, [], searches)
    assert kept(again) == kept(project)
    assert again.predict("photo.jpg") == project.predict("photo.jpg")
    assert asdict(again.settings) == asdict(project.settings) | {"engine": []}
    again.learn(["fox", "elk"], engine=web.engine, allow_private_hosts=True)
    assert [step["classes"] for step in again.history] == [["fox", "owl"], ["<img src=x>"], ["elk"]]


@pytest.mark.parametrize("head", ["gda", "mlp"])
def test_nothing_local_is_pushed_and_the_cards_snippet_runs(learn, hub, web, tmp_path, head, capsys):
    for folder in ("secret-own", "secret-test", "secret-web"):
        for name in ("fox", "owl"):
            (tmp_path / folder / name).mkdir(parents=True)
            (tmp_path / folder / name / "secret.jpg").write_bytes(picture(name, folder))
    tune = {} if head == "gda" else {"epochs": 2}
    project = learn(engine=[web.engine, "folder:secret-web"], labelled="secret-own", head=head, tune=tune)
    project.evaluate("secret-test")
    pushed = project.push_to_hub(REPO)
    assert "4 pictures have no link" in pushed.warnings[0]
    for (kind, _), repo in hub.repos.items():
        for name, data in repo.files.items():
            if name.endswith(".parquet"):
                data = str(pq.read_table(pa.BufferReader(data)).to_pylist()).encode()
            local = [str(tmp_path.parent), web.searxng.url, "secret-", os.environ["HF_TOKEN"]]
            assert not [text for text in local if text.encode() in data], (kind, name)
    card = hub.repos["model", REPO].files["README.md"].decode()
    assert "Accuracy is" in card
    Path("photo.jpg").write_bytes(picture("owl", "new"))
    exec(card.split("```python\n")[1].split("```")[0], {})
    assert f"'label': {project.predict('photo.jpg')[0]['label']!r}" in capsys.readouterr().out[:50]


def test_the_local_model_has_a_card_whose_snippet_runs(learn, monkeypatch, capsys):
    project = learn()
    monkeypatch.chdir(project.model_path)
    Path("photo.jpg").write_bytes(picture("owl", "new"))
    exec(Path("README.md").read_text(encoding="utf-8").split("```python\n")[1].split("```")[0], {})
    assert capsys.readouterr().out.startswith(f"[{{'label': {project.predict('photo.jpg')[0]['label']!r}")


def test_a_dry_run_needs_no_token_and_sends_nothing(learn, hub, monkeypatch):
    learn()
    monkeypatch.delenv("HF_TOKEN")
    listed = json.loads(c2c("push", REPO, "--dry-run", "--json").stdout)
    assert list(listed["files"]) == ["model", "dataset", "space"]
    with Image.open(listed["sheet"]) as sheet:
        assert sheet.format == "JPEG"
    assert "config.json" in c2c("push", REPO, "--dry-run").stdout
    with pytest.raises(C2CError, match="hf auth login"):
        c2c("push", REPO)
    assert not hub.requests


def test_a_dropped_picture_leaves_the_model_before_a_push(learn, hub):
    project = learn()
    label, _, url, _ = kept(project)[0]
    project.decide(label, url, "drop")
    with pytest.raises(C2CError, match="c2c retrain"):
        project.push_to_hub(REPO)
    project.retrain()
    hub.refuse["space"] = 403
    with pytest.raises(C2CError, match="the Space did not"):
        c2c("push", REPO)
    assert url not in list(load_dataset(REPO, split="train")["url"])


def test_a_withdrawn_picture_leaves_the_export(learn, web):
    project = learn()
    project.export("links")
    web.changes["/fox/0"] = 410
    project.refresh(allow_private_hosts=True)
    assert project.export("links").links == len(load_dataset("links", split="train")) == 2 * PICTURES - 1


def test_rebuild_reports_dead_links_and_changed_pictures(learn, web, backbone):
    learn().export("links")
    web.changes.update({"/fox/0": 404, "/owl/1": picture("advert", 0)})
    command = ["rebuild", "links", "--backbone", backbone, "--json", "--project"]
    with pytest.raises(C2CError, match="--allow-private-hosts"):
        c2c(*command, "again")
    result = json.loads(c2c(*command, "again", "--allow-private-hosts").stdout)
    assert (list(result["dead"]), result["changed"]) == ([f"{web.url}/fox/0"], [f"{web.url}/owl/1"])
    assert [each["dropped"] for each in result["classes"].values()] == [{"dead link": 1}, {"changed": 1}]
    result = json.loads(c2c(*command, "lenient", "--allow-private-hosts", "--keep-changed").stdout)
    assert result["classes"]["owl"]["kept"] == PICTURES
    with pytest.raises(C2CError, match="already holds a project"):
        c2c(*command, "c2c-project")


def test_rebuilding_again_retries_only_what_failed_for_a_passing_reason(learn, web, backbone):
    original = learn(["fox", "owl", "elk"])
    original.export("links")
    outage = ["/fox/0", *(f"/owl/{number}" for number in range(PICTURES))]
    web.changes.update(dict.fromkeys(outage, 500) | {"/elk/0": 404, "/elk/1": picture("advert", 0)})
    again = Project("again")
    first = again.rebuild("links", backbone=backbone, allow_private_hosts=True)
    assert again.classes == ["fox", "elk"]
    assert any(f"{len(outage)} links may answer later" in warning for warning in first.warnings)
    again.decide("fox", f"{web.url}/fox/1", "drop")

    for path in outage:
        del web.changes[path]
    asked = len(web.requests)
    second = again.rebuild("links", allow_private_hosts=True)
    # A changed picture is not kept, so it is looked at again too.
    assert {request.path for request in web.requests[asked:]} == {*outage, "/elk/1", "/robots.txt"}
    assert (list(second.dead), second.changed) == ([f"{web.url}/elk/0"], [f"{web.url}/elk/1"])
    assert kept(again) == [row for row in kept(original) if not row[2].endswith(("/fox/1", "/elk/0", "/elk/1"))]
    assert sorted(again.model.labels) == ["elk", "fox", "owl"]

    again.rename("fox", "vixen")
    with pytest.raises(C2CError, match="already holds a project"):
        again.rebuild("links", allow_private_hosts=True)


@pytest.mark.parametrize("use", ["push", "rebuild", "table", "backbone", "test set"])
def test_the_python_api_sends_no_telemetry(use, learn, hub, backbone, monkeypatch):
    hub.add("model", "org/tiny", backbone)
    project = learn()
    project.push_to_hub(REPO, space=False)
    monkeypatch.setattr(constants, "HF_HUB_DISABLE_TELEMETRY", False)
    monkeypatch.setattr(datasets.config, "HF_UPDATE_DOWNLOAD_COUNTS", True)
    monkeypatch.setattr(datasets.config, "S3_DATASETS_BUCKET_PREFIX", f"{hub.url}/counter")
    asked = len(hub.requests)
    with suppress(C2CError):  # The links are on loopback, and are no test set.
        {
            "push": lambda: project.push_to_hub(REPO, space=False),
            "rebuild": lambda: Project("again").rebuild(REPO, backbone=backbone),
            "table": lambda: Searcher([f"table:{REPO}"], None).close(),
            "backbone": lambda: Backbone.open("org/tiny"),
            "test set": lambda: project.evaluate(REPO),
        }[use]()
    assert hub.requests[asked:]
    for request in hub.requests[asked:]:
        assert not request.path.startswith(("/counter", "/api/agent", "/api/telemetry"))
        agent = request.headers["User-Agent"]
        assert "torch/" not in agent or agent.startswith("datasets/")  # That library always names its own versions.


def test_a_strangers_rows_are_neither_local_nor_trusted(web, backbone, tmp_path):
    (tmp_path / "mine.jpg").write_bytes(picture("fox", "mine"))
    rows = [{"url": f"{web.url}/{name}/{n}", "label": name, "step": 70} for name in ("fox", "owl") for n in range(6)]
    rows += [{"url": str(tmp_path / "mine.jpg"), "label": "fox"}, {"url": f"{web.url}/gone", "label": "elk"}]
    (tmp_path / "theirs/data").mkdir(parents=True)
    table = pa.Table.from_pylist([each | {"engine": "labelled", "local": True} for each in rows])
    pq.write_table(table, tmp_path / "theirs/data/train-0.parquet")
    with pytest.raises(C2CError, match="No pictures for 'elk'"):
        c2c("rebuild", "theirs", "--backbone", backbone, "--allow-private-hosts")
    rebuilt = Project("c2c-project").rows()
    assert len(rebuilt) == 12
    assert not any(each["local"] or each["labelled"] for each in rebuilt)


def test_the_space_carries_a_package_that_works_alone(learn, hub, tmp_path):
    learn().push_to_hub(REPO)
    space = hub.repos["space", REPO].save(tmp_path / "space")
    code = "import c2c_hf.app, c2c_hf.publish.resources as r; print(r.resource('cards/model.md').resolve(strict=True))"
    found = subprocess.run([sys.executable, "-c", code], cwd=space, capture_output=True, text=True, check=True)
    assert Path(found.stdout.strip()).is_relative_to(space)
