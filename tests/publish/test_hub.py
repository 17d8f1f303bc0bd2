"""The real huggingface_hub client against the loopback Hub."""

import json
from importlib import metadata
from pathlib import Path

import pytest
from datasets import load_dataset
from huggingface_hub import SpaceCard, constants
from packaging.requirements import Requirement
from packaging.utils import canonicalize_name

from c2c_hf.core.messages import C2CError
from c2c_hf.publish import Onnx, check_push, plan_push, push, push_results, read_links
from c2c_hf.publish.cards import as_text
from c2c_hf.publish.dataset import LinkTable
from c2c_hf.publish.space import space_files
from tests.publish.plain import links_of, record_of, row, rows_of

REPO = "ann/cats"
ROWS = rows_of("a", "b")


def onnx_of(weights):
    files = {"model.onnx": weights, "config.json": b"{}"}
    return Onnx(files, lambda: files | {"index.html": b"page"})


def no_page():
    raise C2CError("No runtime.")


@pytest.fixture
def model(tmp_path):
    folder = tmp_path / "model"
    folder.mkdir()
    for name in ("c2c.json", "model.safetensors", "notes.txt", "README.md"):
        (folder / name).write_text("{}")
    return folder


def test_three_private_repositories_go_up(hub, model):
    pushed = push(REPO, model, record_of(ROWS), ROWS)
    assert {key: repo.private for key, repo in hub.repos.items()} == {(kind, REPO): True for kind in pushed.urls}
    assert list(pushed.urls) == ["model", "dataset", "space"]
    assert set(hub.repos["model", REPO].files) == {"c2c.json", "model.safetensors", "README.md"}
    assert list(load_dataset(REPO, split="train")["url"]) == [each["url"] for each in ROWS]
    space = hub.repos["space", REPO].files
    card = SpaceCard(space["README.md"].decode()).data
    assert (card.sdk, card.models, card.datasets) == ("gradio", [REPO], [REPO])
    assert {card.app_file, "c2c_hf/__init__.py", "c2c_hf/_shipped/cards/model.md"} < set(space)
    assert b"transformers" in space["requirements.txt"]
    assert b"c2c" not in space["requirements.txt"]


def test_the_space_pins_the_tested_versions_and_a_cpu_torch():
    def needs(package, *extras):
        wanted = map(Requirement, metadata.requires(package))
        return [r for r in wanted if not r.marker or any(r.marker.evaluate({"extra": each}) for each in ("", *extras))]

    files = space_files(REPO)
    index, *lines = files["requirements.txt"].decode().splitlines()
    pins = dict(line.split("==") for line in lines)
    assert index.endswith("/whl/cpu") and pins["torch"].endswith("+cpu")
    assert pins["gradio"] == SpaceCard(files["README.md"].decode()).data.sdk_version
    assert all(each.specifier.contains(pins[canonicalize_name(each.name)]) for each in needs("c2c-hf"))
    assert "aiohttp" in pins and not pins.keys() & {"pytest", "ray"}  # Only `fsspec[http]` needs aiohttp.
    # The Hub adds these to the same `pip install`.
    for each in needs("gradio", "oauth", "mcp"):
        assert each.name not in pins or each.specifier.contains(pins[each.name]), each


def test_a_second_push_removes_old_links_and_keeps_the_owners_files(hub, model):
    push(REPO, model, record_of(ROWS), ROWS, space=False)
    hub.repos["dataset", REPO].files["LICENSE"] = b"mine"
    push(REPO, model, record_of(ROWS[1:]), ROWS[1:], private=False, space=False)
    assert len(links_of(read_links(REPO))) == 3
    assert "LICENSE" in hub.repos["dataset", REPO].files
    assert not any(repo.private for repo in hub.repos.values())


def test_a_private_push_never_lands_in_a_public_repository(hub, model):
    hub.add("dataset", REPO, model, private=False)
    with pytest.raises(C2CError, match="exists and is public"):
        push(REPO, model, record_of(ROWS), ROWS)
    assert {request.method for request in hub.requests} == {"GET"}


def test_onnx_files_go_up_and_never_outlive_their_model(hub, model):
    assert not push(REPO, model, record_of(ROWS), ROWS, onnx=Onnx(onnx_of(b"one").files, no_page)).refused
    files = hub.repos["model", REPO].files
    assert files["onnx/model.onnx"] == b"one" and b"onnx/model.onnx" in files["README.md"]
    files["onnx/mine.onnx"] = b"the owner's"
    push(REPO, model, record_of(ROWS), ROWS)
    assert [name for name in files if "onnx" in name] == ["onnx/mine.onnx"] and b"onnx" not in files["README.md"]


def test_without_a_plan_the_space_is_static_and_as_private_as_the_model(hub, model):
    hub.refuse["gradio"] = 402
    pushed = push(REPO, model, record_of(ROWS), ROWS, onnx=onnx_of(b"one"))
    space = hub.repos["space", REPO]
    assert (pushed.refused, list(pushed.urls)) == (None, ["model", "dataset", "space"])
    assert ["static page" in warning for warning in pushed.warnings] == [True]
    assert all(repo.private for repo in hub.repos.values())
    assert (
        space.files.keys() == pushed.files["space"].keys() == {"index.html", "model.onnx", "config.json", "README.md"}
    )
    assert b"/spaces/" in hub.repos["model", REPO].files["README.md"]

    space.space["visibility"] = "protected"
    with pytest.raises(C2CError, match="open to everyone"):
        push(REPO, model, record_of(ROWS), ROWS, onnx=onnx_of(b"two"))
    assert space.files["model.onnx"] == b"one"

    push(REPO, model, record_of(ROWS), ROWS, private=False, onnx=onnx_of(b"two"))
    assert (space.files["model.onnx"], space.private) == (b"two", False)
    assert SpaceCard(space.files["README.md"].decode()).data.sdk == space.space["sdk"] == "static"
    assert "keeps its earlier model" in push(REPO, model, record_of(ROWS), ROWS, private=False).refused


@pytest.mark.parametrize(
    ("refused", "onnx", "cause"),
    [("space", onnx_of(b""), "paid plan"), ("gradio", None, "ONNX"), ("gradio", Onnx({}, no_page), "No runtime")],
)
def test_model_and_dataset_go_up_when_no_space_can(hub, model, refused, onnx, cause):
    hub.refuse[refused] = 402
    assert cause in push(REPO, model, record_of(ROWS), ROWS, onnx=onnx).refused
    assert set(hub.repos) == {("model", REPO), ("dataset", REPO)}
    assert not any(b"/spaces/" in repo.files["README.md"] for repo in hub.repos.values())


def test_refusals_are_one_line(hub, model, monkeypatch):
    monkeypatch.setenv("HF_TOKEN", "hf_readonly")
    with pytest.raises(C2CError, match="token that can write") as caught:
        push(REPO, model, record_of(ROWS), ROWS)
    assert "\n" not in str(caught.value) and "hf_readonly" not in str(caught.value)
    with pytest.raises(C2CError, match="no dataset ann/none"):
        read_links("ann/none")
    monkeypatch.setattr(constants, "HF_HUB_OFFLINE", True)
    with pytest.raises(C2CError, match="could not be reached"):
        push(REPO, model, record_of(ROWS), ROWS)


@pytest.mark.parametrize(
    ("repo", "message"),
    [(REPO, "hf auth login"), ("cats", "user/name"), ('a/b")', "user/name"), ("a/b\n", "user/name")],
)
def test_a_missing_token_or_bad_name_is_named_first(repo, message, monkeypatch):
    monkeypatch.delenv("HF_TOKEN", raising=False)
    with pytest.raises(C2CError, match=message):
        check_push(repo)


def test_a_project_with_no_links_pushes_its_model_alone(model):
    rows = [row(label, 0, url="/a.jpg", local=True) for label in "ab"]
    plan = plan_push(REPO, model, record_of(rows), rows, space=False)
    assert list(plan.files) == ["model"]
    assert b"/datasets/" not in plan.files["model"]["README.md"]


def test_knn_features_of_private_pictures_stay_here(model):
    assert plan_push(REPO, model, record_of(ROWS, head="knn"), ROWS).files
    rows = [*ROWS, row("a", 5, url="/a.jpg", local=True, labelled=True)]
    with pytest.raises(C2CError, match="1 of these pictures are private"):
        plan_push(REPO, model, record_of(rows, head="knn"), rows)
    rows = [*ROWS, row("a", 5, url="https://a.example/?sig=a"), row("a", 6, url="http://nas/a.jpg")]
    with pytest.raises(C2CError, match="2 of these pictures are private"):
        plan_push(REPO, model, record_of(rows, head="knn"), rows)


def test_the_sample_is_random_and_of_published_pictures():
    rows = [*rows_of("a", each=1000), row("a", -1, labelled=True), row("a", -2, status="dropped")]
    first, second = LinkTable(rows, pushed=True).sample, LinkTable(rows, pushed=True).sample
    assert len(first) == 280 and first != second
    assert len(LinkTable(rows[-5:], pushed=True).sample) == 3


def pushed_results(hub, swept):
    run = {"engine": ["folder:web/cats", "searxng:http://search.lan/", "table:ann/links"], "classes": ["a/b"]}
    run |= {"test": "C:\\Users\\zoe\\test", "backbone": "org/model", "head": "/home/zoe/mine.py", "warnings": []}
    warnings = ["Skipped /home/zoe/my_cat.jpg", "Too few"]
    results = {"runs": [run], "summary": [{"settings": {swept: run[swept]}}], "warnings": warnings}
    Path("results.json").write_text(json.dumps(results))
    Path("results.md").write_text("".join(f"- {as_text(line)}\n" for line in warnings))
    for name in ("accuracy.png", "holiday.png"):
        Path(name).write_bytes(b"picture")
    assert push_results(Path(), REPO) == f"{hub.url}/datasets/{REPO}"
    return hub.repos["dataset", REPO].files


def test_results_go_up_without_paths_or_other_files(hub):
    files = pushed_results(hub, "backbone")
    assert set(files) == {"README.md", "results.json", "results.md", "accuracy.png"}
    (run,) = json.loads(files["results.json"])["runs"]
    assert run["engine"] == ["folder:(local)", "searxng:(local)", "table:ann/links"]
    assert (run["backbone"], run["head"], run["classes"]) == ("org/model", "mine.py", ["a/b"])
    assert files["results.md"] == b"- Too few\n"
    assert not any(b"zoe" in data for data in files.values())


def test_plots_labelled_with_local_places_stay_here(hub):
    assert set(pushed_results(hub, "engine")) == {"README.md", "results.json"}
