"""What every engine must do. The web engines' cases include the field reports that concern one engine."""

import logging

import pytest

from c2c_hf.core.messages import C2CError
from c2c_hf.search.engines import ENGINES
from c2c_hf.search.engines.base import WebEngine
from tests.search.fakes import FAKES, KEY, PAGE, UPLOADED, links
from tests.support.server import Reply

every_web_engine = pytest.mark.parametrize("name", FAKES)


def engines(name):
    return [FAKES[name].engine]


@pytest.mark.parametrize("engine", ENGINES)
def test_an_engine_gives_ranked_hits_in_its_own_order(engine, start, search, tmp_path):
    spec, urls = engine, links(3)
    if issubclass(ENGINES[engine], WebEngine):
        name = next(name for name, fake in FAKES.items() if fake.engine == engine)
        start(name, FAKES[name].handler(urls))
    elif engine == "table":
        spec = "table:links.csv"
        (tmp_path / "links.csv").write_text("label,url\n" + "".join(f"red fox,{url}\n" for url in urls))
    else:
        spec, files = "folder:.", [tmp_path / "red_fox" / f"{number}.jpg" for number in range(3)]
        files[0].parent.mkdir()
        for file in files:
            file.write_bytes(b"picture")
        urls = [str(file.resolve()) for file in files]
    hits, searcher = search([spec])
    assert [(hit.url, hit.rank) for hit in hits] == list(zip(urls, (1, 2, 3), strict=True))
    assert {(hit.engine, hit.query, hit.local) for hit in hits} == {(engine, "red fox", engine == "folder")}
    assert not searcher.failed


@every_web_engine
def test_every_request_is_strict_or_the_run_says_there_is_no_safe_search(name, start, search):
    fake = FAKES[name]
    server = start(name, fake.handler(links(2), links(2, "b")))
    hits, searcher = search(engines(name))
    assert len(hits) == (2 if name == "brave" else 4)
    assert ENGINES[fake.engine].safe_search == bool(fake.is_strict)
    if fake.is_strict:
        assert all(map(fake.is_strict, server.requests))
    else:
        assert any(f"{name} has no safe search" in warning for warning in searcher.warnings)


@every_web_engine
def test_names_and_links_travel_unchanged(name, start, search):
    odd = [f"https://pictures.example/{path}" for path in ("ñ.jpg", "a b.jpg", "a%20b%2F.jpg?s=x%26y&t=1")]
    server = start(name, FAKES[name].handler(odd))
    text = "crème brûlée/猫 & l'eau #1"
    hits, _ = search(engines(name), text)
    assert [hit.url for hit in hits] == odd
    assert FAKES[name].text(server.requests[0]).endswith(text)


@every_web_engine
def test_only_web_links_come_from_the_web(name, start, search):
    bad = ["file:///a.jpg", "/a.jpg", "data:image/png;base64,AA", "https://me:secret@pictures.example/a", None, ""]
    start(name, FAKES[name].handler([*bad, "https://[", "https://pictures.example/\ud83d", *links(1)]))
    hits, _ = search(engines(name))
    assert [(hit.url, hit.rank) for hit in hits] == [(links(1)[0], 1)]


@every_web_engine
def test_credit_is_kept_and_filters_are_honoured_or_refused(name, start, search):
    server = start(name, FAKES[name].handler(links(1)))
    (hit,), _ = search(engines(name))
    assert hit.page == ("https://www.flickr.com/photos/2@N0/1" if name == "flickr" else PAGE)
    filters = frozenset() if name == "serper" else ENGINES[FAKES[name].engine].filters
    if "licence" in filters:
        assert (hit.licence[:5], hit.author) == ("CC BY", "Ann")
        assert search(engines(name), licence="open")[0] == [hit]
        assert search(engines(name), licence="cc0")[0] == []  # The fake ignores the filter.
    if "date" in filters:
        assert search(engines(name), since=2019, until=2019)[0] == [hit]
        if name != "serpapi":  # Its hits carry no date.
            assert hit.date == UPLOADED
            assert search(engines(name), since=2020)[0] == []
    asked = len(server.requests)
    for missing, option in (("licence", {"licence": "open"}), ("date", {"since": 2019})):
        if missing not in filters:
            with pytest.raises(C2CError, match=f"cannot filter by {missing}.*flickr"):
                search(engines(name), **option)
    assert len(server.requests) == asked


@every_web_engine
def test_a_block_is_named_and_never_cached_but_results_are(name, start, search):
    handlers = [lambda request: 403]
    server = start(name, lambda request: handlers[-1](request))
    hits, searcher = search(engines(name))
    assert (hits, len(server.requests)) == ([], 1)
    (failure,) = searcher.failures
    assert failure.startswith(FAKES[name].engine) and "403" in failure and "block" in failure

    handlers.append(FAKES[name].handler(links(3)))
    found, searcher = search(engines(name), limit=3)
    assert len(found) == 3 and not searcher.failed

    asked = len(server.requests)
    assert search(engines(name), limit=3)[0] == found
    assert len(server.requests) == asked


@every_web_engine
@pytest.mark.parametrize("body", ["<html></html>", "[1]", '{"results": 5, "query": 5, "stat": "ok"}'])
def test_a_page_that_is_not_results_is_a_failure(name, body, start, search, tmp_path):
    start(name, lambda request: body)
    hits, searcher = search(engines(name))
    assert hits == [] and searcher.failures[0].startswith(FAKES[name].engine)
    assert not (tmp_path / "cache").exists()


@every_web_engine
def test_no_results_is_asked_again(name, start, search):
    urls = []
    start(name, FAKES[name].handler(urls))
    hits, searcher = search(engines(name), limit=1)
    assert hits == [] and any("found nothing" in text or "no pictures" in text for text in searcher.warnings)
    urls += links(1)
    assert len(search(engines(name), limit=1)[0]) == 1


@every_web_engine
def test_repeating_pages_stop_the_search(name, start, search):
    server = start(name, FAKES[name].handler(links(3), links(3)))
    hits, _ = search(engines(name), limit=50)
    assert len(hits) == 3 and len(server.requests) <= 3


@pytest.mark.parametrize("name", [name for name, fake in FAKES.items() if fake.variable])
@pytest.mark.parametrize("status", [200, 302, 400, 401, 429, 500])
def test_a_key_is_sent_but_never_stored_logged_or_shown(name, status, start, search, tmp_path, caplog):
    caplog.set_level(logging.DEBUG)
    handlers = [FAKES[name].handler(links(1))]
    server = start(name, lambda request: handlers[-1](request))
    search(engines(name))
    handlers.append(lambda request: Reply({"error": f"bad key {KEY} in {request.target}"}, status, {"Location": "/x"}))
    _, searcher = search(engines(name), "wolf")
    assert searcher.failed and "/x" not in server.paths
    assert KEY in [*server.requests[0].query.values(), *server.requests[0].headers.values()]
    stored = [path.read_text() for path in (tmp_path / "cache").iterdir()]
    assert stored and "0123456789" not in " ".join([*stored, *searcher.warnings, caplog.text])
