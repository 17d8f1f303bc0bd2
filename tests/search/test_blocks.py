"""Soft blocks: replies with HTTP 200 that are a stub, or a full page for another query."""

import itertools

import pytest
from hypothesis import given
from hypothesis import strategies as st

from c2c_hf.search import Hit, Query, Searcher
from c2c_hf.search.blocks import BlockDetector
from c2c_hf.search.queries import better_queries
from c2c_hf.search.records import Page
from c2c_hf.search.source import METERED_TRIES, TRIES
from tests.search.fakes import FAKES, Titled, links

every_titled_engine = pytest.mark.parametrize("name", [name for name in FAKES if name != "inaturalist"])


def titled(title, count=20, folder=None):
    return [Titled(link, f"{title} {n}") for n, link in enumerate(links(count, folder or title))]


FOXES, MORE_FOXES, PANGOLINS = titled("Red foxes"), titled("A red fox cub"), titled("Facts about the pangolin")


def in_turn(name, first, later=((),)):
    """Successive requests for the first page get `first` in turn, and for later pages `later`. The last one stays."""
    turns = [itertools.chain(replies, itertools.repeat(replies[-1])) for replies in (later, first)]
    fake = FAKES[name]
    return lambda request: "vqd='4-1'" if request.path == "/" else fake.body(next(turns[fake.is_first(request)]))


def urls(hits):
    return [hit.url for hit in hits]


def cached(tmp_path):
    return " ".join(path.read_text() for path in tmp_path.glob("cache/*"))


@every_titled_engine
@pytest.mark.parametrize("block", [PANGOLINS, PANGOLINS[:1], titled("Red fox", 1), titled("Red panda animal")])
def test_a_block_is_asked_again_and_neither_used_nor_cached(name, block, start, search, tmp_path):
    start(name, in_turn(name, [block, FOXES]))
    hits, searcher = search([FAKES[name].engine], limit=20, suffixes=("animal",))
    assert urls(hits) == FOXES and not searcher.failed
    assert FOXES[0] in cached(tmp_path) and block[0] not in cached(tmp_path)


@every_titled_engine
@pytest.mark.parametrize("replies", [[PANGOLINS], [PANGOLINS[:1]], [titled(f"Lake {c}") for c in "abcdefgh"]])
def test_a_block_that_persists_is_named(name, replies, start, search, tmp_path):
    server = start(name, in_turn(name, replies))
    hits, searcher = search([FAKES[name].engine])
    assert replies[0][0] not in cached(tmp_path)
    if len(replies) == 1 and name in ("openverse", "flickr", "commons"):  # These match on text that they do not show.
        assert urls(hits) == replies[0] and any("contact sheet" in warning for warning in searcher.warnings)
        return
    assert hits == []
    assert "looks like a block" in searcher.failures[0] and "'red fox'" in searcher.failures[0]
    free = name in ("bing", "duckduckgo", "searxng")
    assert len(server.requests) - server.paths.count("/") == (TRIES if free else METERED_TRIES)


@pytest.mark.parametrize("block", [titled("Schuppentier"), FOXES[:1], []])
def test_a_block_on_a_later_page_is_asked_again(block, start, search):
    start("bing", in_turn("bing", [FOXES], [block, MORE_FOXES]))
    assert urls(search(["bing"])[0]) == FOXES + MORE_FOXES


def test_a_later_page_that_stops_naming_the_query_is_refused_though_it_repeats(start, search):
    start("bing", in_turn("bing", [FOXES], [titled("Schuppentier")]))
    for _ in ("asked", "cached"):
        hits, searcher = search(["bing"])
        assert urls(hits) == FOXES and searcher.failed


@pytest.mark.parametrize(("page", "blocks"), [(titled("Rotfuchs"), 2), (FOXES[:3], 4)])
def test_of_two_pages_that_repeat_the_likelier_is_taken(page, blocks, start, search):
    start("bing", in_turn("bing", [titled("Schuppentier")] * blocks + [page]))
    assert urls(search(["bing"])[0]) == page


def test_one_clear_reply_outweighs_a_decoy_that_repeats(start, search):
    start("bing", in_turn("bing", [titled("Schuppentier")] * (TRIES - 1) + [FOXES]))
    assert urls(search(["bing"])[0]) == FOXES


@pytest.mark.parametrize("title", ["Schuppentier", "Grey wolf"])
def test_one_page_for_every_class_goes_only_to_a_class_that_it_names(title, start):
    start("bing", in_turn("bing", [titled(title)]))
    queries = [Query("fox", "fox"), Query("wolf", "wolf")]
    with Searcher(["bing"], None) as searcher:
        searcher.check(queries)
        assert [len(list(searcher.hits([query]))) for query in queries] == [0, 20 * ("wolf" in title)]
    assert "another class" in searcher.failures[0]


@every_titled_engine
@pytest.mark.parametrize(
    ("query", "page"),
    [
        ("red fox", titled("Rotfuchs im Schnee")),
        ("red fox", titled("アカギツネの写真")),
        ("红狐", titled("A fox in the snow")),
        ("red fox", titled("Red fox", 2)),
        ("red fox", titled("IMG_0123", 1)),
        ("red fox", titled("Renard roux", 3)),
        ("red fox", FOXES[:2] + PANGOLINS),
        ("red fox", titled("DSC") + PANGOLINS[:9]),
    ],
)
def test_true_results_that_look_doubtful_are_learned_amid_blocks(name, query, page, start, search):
    start(name, in_turn(name, [page, titled("Summit Lake"), page]))
    hits, searcher = search([FAKES[name].engine], query, limit=len(page))
    assert urls(hits) == page and not searcher.failed


@pytest.mark.parametrize(("page", "said"), [(titled("Rotfuchs"), "contact sheet"), (FOXES[:2], "only a few hits")])
def test_a_page_that_is_believed_only_for_repeating_is_named_and_not_cached(page, said, start, search, tmp_path):
    start("bing", in_turn("bing", [page]))
    hits, searcher = search(["bing"])
    (warning,) = searcher.warnings
    assert urls(hits) == page and said in warning and not cached(tmp_path)
    assert [searcher.may_have_more([Query(text, text)]) for text in ("red fox", "wolf")] == [True, False]


@pytest.mark.parametrize(
    ("query", "title"),
    [
        ("puppy", "Cute PUPPIES"),
        ("wolves", "Wolves at dusk"),
        ("creme brulee", "Crème brûlée"),
        ("maine coon", "mainecoon kitten"),
        ("cat", "\ue000Cats\ue001 asleep"),
        ("Boeing 747", "A Boeing 747-400"),
        ("猫", "かわいい猫の写真"),
        ("波斯猫", "白色的波斯猫图片"),
        ("고양이", "고양이가 잔다"),
        ("बिल्ली", "सफ़ेद बिल्ली"),
        ("red fox", "IMG_0123.JPG"),
    ],
)
def test_titles_that_name_the_query_or_say_nothing_cost_one_request(query, title, start, search):
    server = start("openverse", in_turn("openverse", [titled(title)]))
    hits, searcher = search(["openverse"], query, limit=20)
    assert (len(hits), len(server.requests), searcher.warnings) == (20, 1, [])


@pytest.mark.parametrize(
    "match", [{"tags": [{"name": "redfox"}, {"name": "fox"}, {"name": "red"}]}, {"fields_matched": ["description"]}]
)
@pytest.mark.parametrize("count", [2, 20])
def test_openverse_is_asked_once_for_hits_that_match_on_tags_or_description(match, count, start, search):
    body = FAKES["openverse"].body(titled("A walk in the park", count))
    server = start("openverse", lambda request: {"page_count": 1, "results": [hit | match for hit in body["results"]]})
    assert (len(search(["openverse"])[0]), len(server.requests)) == (count, 1)


@given(st.text(min_size=1), st.sampled_from(["{}", "Lovely {} outside", "{} - Wikipedia"]))
def test_a_full_page_whose_titles_hold_the_query_is_clear(text, frame):
    page = Page([Hit(link) for link in links(9)], titles=[frame.format(text)] * 9)
    assert BlockDetector(is_catalogue=False).is_clear(Query(text, text), page)


@pytest.mark.parametrize("text", better_queries("bombay", "cat"))
@pytest.mark.parametrize(("title", "clear"), [("My Bombay kitten", True), ("Persian cat, a close-up type", False)])
def test_words_added_to_the_name_count_neither_way(text, title, clear):
    page = Page([Hit(link) for link in links(20, "a")], titles=[title] * 20)
    assert BlockDetector(is_catalogue=False).is_clear(Query("bombay", text), page) == clear
