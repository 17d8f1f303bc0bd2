import io
import random
import subprocess
import sys
import threading
from concurrent.futures import ThreadPoolExecutor
from types import SimpleNamespace

import pytest
from hypothesis import given
from hypothesis import strategies as st
from PIL import Image

from c2c_hf.core.messages import C2CError
from c2c_hf.download import Downloader
from c2c_hf.gather import Wanted, gather
from c2c_hf.search import Query, Searcher, engine_status, notices, resolve_engines, try_engine, web
from tests.search.fakes import FAKES, links, searxng
from tests.support.server import Reply, serve


def endless(request):
    return searxng(links(10, f"{request.query['q']}-{request.query['pageno']}"))


def noise(seed):
    file = io.BytesIO()
    Image.frombytes("RGB", (96, 96), random.Random(seed).randbytes(96 * 96 * 3)).save(file, "PNG")
    return file.getvalue()


def many_classes(engines, count=12):
    with Searcher(engines, None, top_k=2) as searcher, ThreadPoolExecutor(6) as pool:
        found = list(pool.map(lambda n: list(searcher.hits([Query(f"c{n}", f"c{n}")])), range(count)))
    return [len(hits) for hits in found], searcher


def test_default_engines_are_asked_at_once_strictly_and_merged_by_rank(start, search):
    together = threading.Barrier(2, timeout=20)
    servers = {}
    for name, urls in {"bing": links(3), "openverse": links(1) + links(1, "b")}.items():

        def answer(request, name=name, urls=urls):
            if len(servers[name].requests) == 1:
                together.wait()
            return FAKES[name].handler(urls)(request)

        servers[name] = start(name, answer)
    hits, searcher = search(None)
    order = [("openverse", 1), ("openverse", 2), ("bing", 2), ("bing", 3)]
    assert [(hit.engine, hit.rank) for hit in hits] == order
    assert all(FAKES[name].is_strict(request) for name, server in servers.items() for request in server.requests)
    assert searcher.warnings == []


def test_pages_are_fetched_only_when_needed(start, search):
    server = start("searxng", endless)
    for limit, requests in ((10, 1), (11, 2), (25, 3)):
        assert len(search(["searxng"], limit=limit)[0]) == limit
        assert len(server.requests) == requests


def test_999_pages_of_the_same_three_hits_give_three_pictures(start, tmp_path):
    with serve({f"/{number}.png": noise(number) for number in range(3)}) as host:
        urls = [f"{host.url}/{number}.png" for number in range(3)]
        engine = start("flickr", FAKES["flickr"].handler(urls, urls))
        with Searcher(["flickr"], None) as searcher, Downloader(tmp_path, allow_private_hosts=True) as downloader:
            (found,) = gather([Wanted([Query("fox", "fox")], 50)], searcher, downloader)
    assert len({outcome.picture for _, outcome in found if outcome.status == "ok"}) == 3
    assert len(engine.requests) == 2


def test_top_k_holds_for_each_query_and_suffixes_take_turns(start, search):
    server = start("searxng", endless)
    hits, _ = search(["searxng"], "dog", suffixes=("art", "photo"), top_k=10)
    assert [hit.query for hit in hits] == ["dog art", "dog photo"] * 10
    assert len(server.requests) == 2


def test_an_engine_that_always_answers_401_costs_one_request_and_one_warning(start):
    start("searxng", endless)
    bad = start("brave", lambda request: 401)
    counts, searcher = many_classes(["brave", "searxng"])
    assert counts == [2] * 12 and len(bad.requests) == 1
    (warning,) = searcher.warnings
    assert warning.startswith("brave answered 401")


def test_an_empty_html_page_is_named_and_the_others_go_on(start):
    start("searxng", endless)
    bad = start("bing", lambda request: "<html></html>")
    counts, searcher = many_classes(["bing", "searxng"])
    assert counts == [2] * 12 and len(bad.requests) == 5 * 3
    (warning,) = searcher.warnings
    assert warning.startswith("bing answered 200")


def test_one_failing_query_does_not_stop_the_engine(start):
    start("searxng", lambda request: 500 if request.query["q"] == "c0" else endless(request))
    counts, searcher = many_classes(["searxng"])
    assert counts == [0] + [2] * 11 and "'c0' is incomplete" in searcher.failures[0]


def test_a_failed_later_page_is_all_that_is_asked_again(start, search):
    broken = {"2"}
    server = start("searxng", lambda request: 400 if request.query["pageno"] in broken else endless(request))
    assert len(search(["searxng"], limit=20)[0]) == 10
    broken.clear()
    assert len(search(["searxng"], limit=20)[0]) == 20
    assert [request.query["pageno"] for request in server.requests] == ["1", "2", "2"]


def test_retry_after_is_waited_out(start, search, monkeypatch):
    pauses, replies = [], [Reply(status=429, headers={"Retry-After": "30"}), 503]
    monkeypatch.setattr(web.Web, "pause", lambda self, seconds: pauses.append(seconds))
    start("searxng", lambda request: replies.pop(0) if replies else endless(request))
    hits, searcher = search(["searxng"], limit=1)
    assert hits and not searcher.failed and 20 < max(pauses) <= 30


def test_an_engine_that_never_answers_is_given_up_at_once(start, monkeypatch):
    monkeypatch.setattr(web, "TIMEOUT", 0.1)
    done = threading.Event()
    start("searxng", lambda request: done.wait() and None)
    _, searcher = many_classes(["searxng"], count=1)
    done.set()
    assert "did not answer" in searcher.failures[0] and "not asked again" in searcher.failures[0]


@given(st.lists(st.integers(0, 30), min_size=4, max_size=30))
def test_no_window_holds_more_requests_than_the_rate_allows(gaps):
    clock, connection, starts = [0], web.Web("", (3, 60)), []
    with pytest.MonkeyPatch.context() as patch:
        patch.setattr(web, "time", SimpleNamespace(monotonic=lambda: clock[0]))
        for gap in gaps:
            clock[0] += gap
            starts.append(clock[0] + connection._turn())
    assert starts[:3] == [sum(gaps[: n + 1]) for n in range(3)]
    assert all(later - earlier >= 60 for earlier, later in zip(starts, starts[3:], strict=False))


def test_a_damaged_cache_is_fetched_again(start, search, tmp_path):
    start("searxng", endless)
    hits, _ = search(["searxng"], limit=3)
    for path in (tmp_path / "cache").iterdir():
        path.write_text('{"hits": [')
    assert search(["searxng"], limit=3)[0] == hits


def test_an_engine_that_cannot_filter_is_left_out_by_name(start, search):
    start("openverse", FAKES["openverse"].handler(links(2)))
    hits, searcher = search(None, licence="open")
    assert {hit.engine for hit in hits} == {"openverse"}
    assert searcher.warnings == ["Left out: bing cannot filter by licence."]


def test_a_filter_is_refused_before_any_hit_is_asked_for(start):
    with Searcher(["bing"], None) as searcher, pytest.raises(C2CError, match="bing cannot filter by licence"):
        searcher.hits([Query("fox", "fox", licence="open")])


def test_engines_join_from_the_environment_unless_some_are_named(monkeypatch):
    assert resolve_engines(None) == ["bing", "openverse"]
    monkeypatch.setenv("SERPER_API_KEY", "k")
    monkeypatch.setenv("SEARXNG_URL", "http://localhost:8080/")
    assert resolve_engines(None)[2:] == ["google", "searxng:http://localhost:8080"]
    assert resolve_engines(["Bing", "bing"]) == ["bing"]
    status = {engine.name: (engine.ready, engine.default) for engine in engine_status()}
    assert [status[name] for name in ("google", "commons", "flickr")] == [(True, True), (True, False), (False, False)]


@pytest.mark.parametrize(
    ("spec", "said"),
    [
        ("duckduck", "Did you mean duckduckgo"),
        ("flickr", "FLICKR_API_KEY"),
        ("searxng", "SEARXNG_URL"),
        ("folder:nowhere", "not a folder"),
        ("folder", "not a folder"),
        ("table:data/missing.csv", "no file"),
    ],
)
def test_a_bad_spec_names_the_way_out(spec, said):
    with pytest.raises(C2CError, match=said):
        resolve_engines([spec])


def test_trying_an_engine_gives_a_result_either_way(start):
    start("searxng", endless)
    start("bing", lambda request: 403)
    assert try_engine("searxng").ok
    for name, said in (("bing", "403"), ("flickr", "FLICKR_API_KEY")):
        trial = try_engine(name)
        assert not trial.ok and said in trial.message


def test_cards_get_the_notices_of_the_engines_used():
    openverse, commons = notices(["commons", "bing", "folder:/x", "openverse"])
    assert "not endorsed" in openverse and "no safe search" in commons


def test_a_folder_search_imports_nothing_heavy():
    code = (
        "import sys; from c2c_hf.search import *; list(Searcher(['folder:.'], None).hits([Query('a', 'a')]));"
        "print({'httpx', 'primp', 'yaml', 'pyarrow', 'datasets', 'torch'} & set(sys.modules))"
    )
    assert subprocess.check_output([sys.executable, "-c", code], text=True).strip() == "set()"
