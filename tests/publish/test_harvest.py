"""The EvoTrends script, from a timeline to the recipe's results."""

import runpy
import shutil
from pathlib import Path

import pytest
from datasets import get_dataset_config_names, load_dataset

from c2c_hf.core.messages import C2CError
from c2c_hf.experiments.recipe import load_recipe
from c2c_hf.experiments.runner import run_recipe
from c2c_hf.pipeline import Pipeline
from c2c_hf.publish import push_results
from c2c_hf.publish.benchmark import unharvested_card
from c2c_hf.publish.timeline import EVOTRENDS
from tests.publish.conftest import PICTURES
from tests.support.models import tiny_siglip

SCRIPT = Path(__file__).parents[2] / "dataset_scripts" / "build_evotrends.py"


@pytest.fixture
def build(web, backbone):
    Path("toys.csv").write_text("year,name,query\n2001,train,toy train\n2001,top,\n2003,=1+1,sum\n2010,kite,\n")
    usual = {"timeline": Path("toys.csv"), "engine": [web.engine], "backbone": str(backbone), "per_class": PICTURES}
    return lambda **options: runpy.run_path(str(SCRIPT))["build"](**usual | {"allow_private_hosts": True} | options)


def test_a_timeline_becomes_a_benchmark_that_the_recipe_runs(build, web, hub, backbone, tmp_path):
    build(push="ann/toys")
    assert not any("time_range" in request.query for request in web.searxng.requests)
    assert hub.repos["dataset", "ann/toys"].private
    for place in ("toys", "ann/toys"):
        assert get_dataset_config_names(place) == ["all", "2001", "2003", "2010", "timeline"]
        links = load_dataset(place)
        assert set(links["train"]["label"]) == set(links["test"]["label"]) == {"train", "top", "=1+1", "kite"}
        assert not set(links["train"]["hash"]) & set(links["test"]["hash"])
        assert set(load_dataset(place, "2003", split="test")["label"]) == {"=1+1"}
        assert list(load_dataset(place, "timeline", split="train")["year"]) == [2001, 2001, 2003, 2010]
    assert 0.18 < len(links["test"]) / sum(links.num_rows.values()) < 0.3
    assert "model-written" not in Path("toys/README.md").read_text()

    places = {"test": str(tmp_path / "toys"), "engine": [f"table:{tmp_path / 'toys'}"], "backbone": [str(backbone)]}
    results = run_recipe(load_recipe("evotrends", places | {"allow_private_hosts": True}), Path("results"))
    assert {tuple(map(len, run["accuracy_matrix"])) for run in results["runs"]} == {(1, 2, 3)}

    push_results(Path("results"), "ann/results")
    for name, data in hub.repos["dataset", "ann/results"].files.items():
        assert str(tmp_path.parent).encode() not in data, name


def test_evotrends_itself_is_harvested_into_a_clone(build):
    Path("evotrends").mkdir()
    Path("evotrends/README.md").write_text(unharvested_card(), encoding="utf-8")
    shutil.copy(EVOTRENDS, "evotrends")
    assert load_dataset("evotrends", split="train").num_rows == 39
    build(timeline=None, per_class=4, clean="none", near_duplicate=0.999)
    assert len(set(load_dataset("evotrends", split="test")["label"])) == 39
    assert load_dataset("evotrends", "timeline", split="train").num_rows == 39
    assert len(get_dataset_config_names("evotrends")) == 23
    assert "model-written" in Path("evotrends/README.md").read_text(encoding="utf-8")


def test_harvesting_again_asks_for_nothing_unless_told_to_recheck(build, web):
    build()
    url, asked = load_dataset("toys", split="train")[0]["url"], len(web.requests)
    web.changes[url.removeprefix(web.url)] = 410
    build()
    assert len(web.requests) == asked
    build(recheck=True)
    assert not any(url in list(split["url"]) for split in load_dataset("toys").values())


def test_the_card_says_whether_the_pictures_were_checked(build, tmp_path, monkeypatch):
    build(clean="none")
    unchecked, before = Path("toys/README.md").read_text(), load_dataset("toys", split="train")[0]
    assert "not checked" in unchecked.lower()
    monkeypatch.setattr(Pipeline, "explicit", lambda self, pictures: {before["hash"]})
    build(clean="none", backbone=str(tiny_siglip(tmp_path / "siglip")))
    assert "not checked" not in Path("toys/README.md").read_text().lower()
    assert not any(before["url"] in list(split["url"]) for split in load_dataset("toys").values())


def test_private_hosts_are_refused_by_default(build):
    with pytest.raises(C2CError, match="--allow-private-hosts"):
        build(allow_private_hosts=False)
    assert not Path("toys").exists()


def test_secret_links_are_not_harvested_and_private_ones_not_pushed(build, web, hub):
    search = web.searxng.handler

    def with_secrets(request):
        reply = search(request)
        for result in reply["results"][:1]:
            result["img_src"] += "?token=hidden"
        for result in reply["results"][1:3]:
            result["img_src"] = result["img_src"].replace("pictures.example", web.host)
        return reply

    web.searxng.handler = with_secrets
    build(push="ann/toys", clean="none", near_duplicate=0.999)
    for place, private in (("toys", 8), ("ann/toys", 0)):
        links = [url for split in load_dataset(place).values() for url in split["url"]]
        assert (str(links).count("hidden"), str(links).count(web.host)) == (0, private)
    card = hub.repos["dataset", "ann/toys"].files["README.md"].decode()
    assert "| carries a signature or token | 4 |" in card and "| at a private address | 8 |" in card
