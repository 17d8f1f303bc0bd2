"""Parsers against real replies. These belong to others, so they are not in the repository; no link is fetched."""

import json
from pathlib import Path
from xml.etree import ElementTree

import pytest

from c2c_hf.search.engines.flickr import LICENCES
from c2c_hf.search.licences import licence_code

REPLIES = Path(__file__).resolve().parents[3] / "shared" / "data" / "engine-replies"
pytestmark = pytest.mark.skipif(not REPLIES.is_dir(), reason="the recorded replies are not here")


def recorded(name):
    return json.loads((REPLIES / name).read_bytes())


@pytest.fixture
def replay(start, search):
    def replay(engine, name, query="vespinae"):
        before = {"/": "vqd='4-1'", "/v1/taxa/autocomplete": recorded("inaturalist_taxa_autocomplete.json")}
        start(engine, lambda request: before.get(request.path) or (REPLIES / name).read_bytes())
        return search([engine], query)

    return replay


def test_duckduckgo(replay):
    hits, searcher = replay("duckduckgo", "duckduckgo_ijs_safe_on.json", "minecraft")
    assert searcher.warnings == []
    results = recorded("duckduckgo_ijs_safe_on.json")["results"]
    assert [hit.url for hit in hits] == list(dict.fromkeys(item["image"] for item in results))
    assert all(hit.thumbnail and hit.page for hit in hits)


def test_brave(replay):
    hits, searcher = replay("brave", "brave_images.json", "hello world")
    assert searcher.warnings == []
    results = recorded("brave_images.json")["results"]
    assert [(hit.url, hit.page) for hit in hits] == [(item["properties"]["url"], item["url"]) for item in results]
    assert all(hit.thumbnail for hit in hits)


@pytest.mark.parametrize("name", ["duckduckgo_ijs_safe_on.json", "brave_images.json"])
def test_a_real_page_for_another_query_is_a_block(name, replay):
    hits, searcher = replay(name.partition("_")[0], name, "chair")
    assert hits == [] and "looks like a block" in searcher.failures[0]


def test_flickr(replay):
    hits, _ = replay("flickr", "flickr_search.json")
    assert len(hits) == 30 and all(licence_code(hit.licence) and hit.author and hit.page for hit in hits)
    assert (hits[0].licence, hits[0].date) == ("CC BY-NC-SA 2.0", "2020-02-10")


def test_flickrs_licence_numbers():
    listed = ElementTree.parse(REPLIES / "flickr_licenses.xml").iter("license")
    assert {licence.get("id"): licence.get("name") for licence in listed} == LICENCES


def test_flickrs_error_inside_a_200(replay):
    assert replay("flickr", "flickr_error_201_http200.xml")[1].failed


def test_commons_is_put_in_rank_order(replay):
    hits, _ = replay("commons", "commons_search.json", "cat")
    files = recorded("commons_search.json")["query"]["pages"].values()
    assert {hit.rank: hit.url for hit in hits} == {file["index"]: file["imageinfo"][0]["thumburl"] for file in files}


@pytest.mark.parametrize(("name", "count"), [("extmetadata", 1), ("continue", 9)])
def test_commons_credit_is_plain_text(name, count, replay):
    hits, _ = replay("commons", f"commons_imageinfo_{name}.json")
    assert len(hits) == count
    assert all(licence_code(hit.licence) and hit.date and hit.author and "<" not in hit.author for hit in hits)


def test_inaturalist(replay):
    (hit,), searcher = replay("inaturalist", "inaturalist_observations.json")
    assert "/medium.jpg" in hit.url and hit.author and hit.page
    assert (hit.licence, hit.date) == ("CC BY-NC", "2020-08-27")
    assert any("subfamily Vespinae" in warning for warning in searcher.warnings)


@pytest.mark.parametrize("name", ["duckduckgo_ijs_empty.json", "commons_search_empty.json", "inaturalist_empty.json"])
def test_an_empty_reply_is_no_failure(name, replay):
    hits, searcher = replay(name.partition("_")[0], name)
    assert hits == [] and not searcher.failed
