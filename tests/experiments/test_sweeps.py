import json
import re
import statistics
from collections import Counter
from pathlib import Path

import numpy as np
import pytest
import typer
from typer.testing import CliRunner

from c2c_hf import pipeline
from c2c_hf.cli.run import run as command
from c2c_hf.core.messages import C2CError
from c2c_hf.core.pictures import Picture
from c2c_hf.embed import Backbone
from c2c_hf.pipeline import NOT_SCREENED, Pipeline
from c2c_hf.train.heads import HEADS
from tests.experiments.conftest import class_folders, picture
from tests.support.models import tiny_siglip
from tests.support.server import serve

SEEDS = {"head": "mlp", "budget": 1, "seed": [0, 1, 2]}


def c2c_run(*arguments):
    app = typer.Typer()
    app.command()(command)
    return CliRunner().invoke(app, arguments)


def test_seeds_repeat_exactly_and_give_a_mean_and_spread(run):
    results = run(**SEEDS)
    assert run(out="again", **SEEDS)["runs"] == results["runs"]
    accuracies = [result["accuracy"] for result in results["runs"]]
    assert len(set(accuracies)) > 1
    (row,) = results["summary"]
    assert row["accuracy"] == pytest.approx({"mean": statistics.mean(accuracies), "std": statistics.stdev(accuracies)})


def test_an_interrupted_sweep_resumes_but_changed_pictures_do_not(run):
    def interrupt(stage, done, total):
        if (stage, done) == ("runs", 2):
            raise KeyboardInterrupt

    with pytest.raises(KeyboardInterrupt):
        run(**SEEDS, progress=interrupt)
    resumed = run(**SEEDS)
    assert resumed["resumed_runs"] == 2 and resumed["runs"] == run(out="whole", **SEEDS)["runs"]
    next(Path("out/runs").glob("*.json")).write_text("{")
    mended = run(**SEEDS)
    assert mended["resumed_runs"] == len(resumed["runs"]) - 1 and mended["runs"] == resumed["runs"]
    class_folders(Path("web"), [20], ["red"])
    assert run(**SEEDS)["resumed_runs"] == 0


def test_a_sweep_asks_for_each_set_of_features_once(run, monkeypatch):
    asked, features = [], Backbone.features
    monkeypatch.setattr(Backbone, "features", lambda self, p, **k: asked.append(len(p)) or features(self, p, **k))
    run(scenario="class-incremental", steps=2, head=["ncm", "knn"], clean=["none", "c2c"])
    assert asked == [32, 12]


def test_only_pictures_that_a_run_reads_are_embedded(run, monkeypatch, tmp_path):
    asked, features = [], Backbone.features
    monkeypatch.setattr(Backbone, "features", lambda self, p, **k: asked.extend(p) or features(self, p, **k))
    monkeypatch.delattr(Backbone, "warm")
    run(head="finetune", budget=1)
    assert not asked
    run(downscale=20, backbone=str(tiny_siglip(tmp_path / "siglip")))
    assert Counter(min(each.open().size) for each in asked) == {20: 32, 48: 12}


def test_every_backbone_trains_on_the_pictures_that_pass_the_content_check(run, backbone, monkeypatch, tmp_path):
    pages = {f"/{name}/{seed}": picture(name, seed) for name in ("red", "blue") for seed in range(3)}
    bad = Picture.of(pages["/red/0"]).hash
    monkeypatch.setattr(Pipeline, "explicit", lambda self, each: {p.hash for p in each if self.text_backbone} & {bad})
    backbones = [[str(backbone)], [str(tiny_siglip(tmp_path / "siglip"))]]
    with serve(pages) as server:
        Path("links.csv").write_text("url,label\n" + "".join(f"{server.url}{at},{at.split('/')[1]}\n" for at in pages))
        results = run(engine="table:links.csv", classes=["red", "blue"], backbone=backbones, allow_private_hosts=True)
    assert [(each["pictures"]["kept"], each["pictures"]["by_reason"]) for each in results["runs"]] == [
        (5, {"explicit": 1})
    ] * 2
    assert NOT_SCREENED not in results["warnings"]
    assert len(list(Path("cache/downloads-256px/pictures").rglob("*.jpg"))) == 5


def test_words_to_avoid_are_a_recipe_key(run, monkeypatch, tmp_path):
    def first_rows(features, words, names, suffixes, labels):
        return np.arange(len(labels)) < len(words)

    monkeypatch.setattr(pipeline, "avoided", first_rows)
    runs = run(avoid=[["drawing", "toy"], ["toy"]], backbone=str(tiny_siglip(tmp_path / "siglip")))["runs"]
    assert [each["pictures"]["by_reason"] for each in runs] == [{"avoided": 2}, {"avoided": 1}]
    with pytest.raises(C2CError, match="Avoiding pictures by words needs"):
        run(avoid="drawing")


def test_top_k_counts_for_each_engine(run):
    class_folders(Path("other"), range(30, 35))
    runs = run(engine=[["folder:web"], ["folder:web", "folder:other"]], top_k=[2, 6])["runs"]
    assert [result["pictures"]["kept"] for result in runs] == [8, 24, 16, 44]


def test_the_head_in_the_docs_runs_and_an_edit_is_noticed(run, monkeypatch):
    monkeypatch.setitem(HEADS, "ridge.py", None)  # So that it is removed afterwards.
    page = (Path(__file__).parents[2] / "docs/experiments.md").read_text(encoding="utf-8")
    source = re.search(r"```python\n(# ridge.py.*?)```", page, re.DOTALL)[1]
    Path("ridge.py").write_text(source)
    (result,) = run(head="ridge.py")["runs"]
    assert (result["head"], result["accuracy"]) == ("ridge.py", 1)
    Path("ridge.py").write_text(source.replace("weight.T", "-weight.T"))
    assert run(head="ridge.py")["runs"][0]["accuracy"] == 0
    Path("ridge.py").write_text("")
    with pytest.raises(C2CError, match="defines no head"):
        run(head="ridge.py")


def test_the_shipped_evidence_recipe_adds_noise_and_draws_it(run, backbone):
    class_folders(Path("junk"), range(60, 62))
    settings = {"engine": "folder:web", "backbone": str(backbone), "epochs": 6, "variants": [{}]}
    (result,) = run(source="update-drop-evidence", **settings)["runs"]
    assert result["pictures"]["by_engine"]["junk"]["found"] == 6
    assert set(result["pictures"]["dropped_share"]) == {"clean", "mislabelled", "off-topic"}
    plots = {f"selection-1-{name}.png" for name in ("accuracy", "overlap-rate", "batch-noise", "score-and-loss")}
    assert {path.name for path in Path("out").glob("*.png")} == plots


def test_fine_tuning_carries_on_over_steps(run):
    (result,) = run(head="finetune", budget=2, scenario="class-incremental", steps=2)["runs"]
    assert result["optimiser_steps"] == 4 and len(result["accuracy_matrix"]) == 2


def test_the_command_runs_a_shipped_recipe_on_other_paths(run, backbone):
    assert "split-cifar100" in c2c_run().stdout
    assert len(json.loads(c2c_run("split-cifar100", "--dry-run", "--json").stdout)["runs"]) == 15
    class_folders(Path("curated"), [50, 51])
    for folder in ("web", "test", "curated"):
        Path(folder, "red").rename(Path(folder, "=[red](x) $^"))
    paths = ["--test", "test", "--curated", "curated", "--engine", "folder:web", "--backbone", str(backbone)]
    done = c2c_run("split-cifar100", *paths, "--set", "steps=2", "--set", "budget=tight", "--json")
    assert done.exit_code == 0, done.exception
    out = Path("results/split-cifar100")
    results = json.loads(done.stdout)
    assert results == json.loads((out / "results.json").read_bytes())
    assert {"search and download", "embed", "clean and train", "test"} <= results["seconds"].keys()
    assert results["runs"][0]["settings"]["downscale"] == 32 and "torch" in results["versions"]
    assert re.search(r"\| knn \|.*\| 59.8 \|", (out / "results.md").read_text(encoding="utf-8"))
    assert (out / "accuracy.png").read_bytes().startswith(b"\x89PNG")


def test_partial_results_are_saved_but_are_no_success(run):
    Path("web/green").rename("green")
    done = c2c_run("recipe.yaml", "--out", "out")
    assert isinstance(done.exception, C2CError) and "No pictures for green" in done.stderr
    assert Path("out/results.json").exists()


def test_a_search_servers_login_is_used_but_never_written(run):
    def answer(request):
        if request.path == "/search" and request.query["pageno"] == "1":
            name = request.query["q"]
            return {"results": [{"img_src": f"{server.url}/{name}/{seed}"} for seed in range(3)]}
        if request.path.startswith(("/red/", "/blue/")):
            return picture(request.path.split("/")[1], int(request.path[-1]))
        return {"results": []} if request.path == "/search" else None

    with serve(answer) as server:
        engine = "searxng:" + server.url.replace("://", "://me:hunter2@")
        results = run(engine=[engine], classes=["red", "blue"], allow_private_hosts=True)
    assert results["runs"][0]["pictures"]["by_engine"] == {"searxng": {"found": 6, "kept": 6}}
    assert NOT_SCREENED in results["warnings"]
    assert all(request.headers["Authorization"] for request in server.requests if request.path == "/search")
    assert not any(b"hunter2" in file.read_bytes() for file in Path("out").rglob("*") if file.is_file())
