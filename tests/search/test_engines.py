"""What is particular to one engine."""

import gzip
import itertools
import json
import threading

import pytest

from c2c_hf.core.messages import C2CError
from c2c_hf.search import resolve_engines, web
from c2c_hf.search.engines import ENGINES
from tests.search.fakes import FAKES, links, searxng
from tests.support.server import Reply


@pytest.mark.parametrize(
    ("name", "options", "sent"),
    [
        ("flickr", {"since": 2019, "until": 2019}, {"min_upload_date": "1546300800", "max_upload_date": "1577836799"}),
        ("flickr", {"licence": "open"}, {"license": "4,5,8,9,10,11,12", "sort": "relevance"}),
        ("openverse", {"licence": "commercial"}, {"license": "by,by-nd,by-sa,cc0,pdm", "page_size": "20"}),
        ("serpapi", {"since": "2019-02", "until": "2020-02"}, {"start_date": "20190201", "end_date": "20200229"}),
        (
            "inaturalist",
            {"licence": "open", "since": 2019},
            {"photo_license": "cc-by,cc-by-sa,cc0", "d1": "2019-01-01"},
        ),
        ("commons", {"until": 2019}, {"gsrsearch": "filetype:bitmap red fox creationdate:<=2019-12-31"}),
    ],
)
def test_filters_are_sent_in_the_engines_terms(name, options, sent, start, search):
    server = start(name, FAKES[name].handler(links(1)))
    search([FAKES[name].engine], limit=1, **options)
    assert sent.items() <= server.requests[-1].query.items()


@pytest.mark.parametrize(
    ("name", "reply", "requests", "said"),
    [
        ("flickr", {"stat": "fail", "code": 100}, 1, "refused the key"),
        ("flickr", {"stat": "fail", "code": 105}, 3, "error 105"),
        ("serpapi", Reply({"error": "Your account has run out of searches."}, 429), 1, "run out"),
        ("serper", Reply({"message": "Not enough credits"}, 400), 1, "no credits"),
        ("brave", Reply({"error": {"code": "SUBSCRIPTION_TOKEN_INVALID"}}, 422), 1, "BRAVE_API_KEY"),
        ("commons", {"error": {"code": "x", "info": "Search is\n busy"}}, 1, "Search is busy"),
        ("openverse", Reply(status=429, headers={"Retry-After": "7200"}), 1, "120 minutes"),
        ("duckduckgo", 202, 1, "bot check"),
        ("searxng", {"results": [], "unresponsive_engines": [["bing images", "CAPTCHA"]]}, 1, "bing images: CAPTCHA"),
        ("searxng", 403, 1, "search.formats"),
    ],
)
def test_each_engines_way_of_failing_is_understood(name, reply, requests, said, start, search):
    server = start(name, lambda request: reply)
    _, searcher = search([FAKES[name].engine])
    assert said in searcher.failures[0] and len(server.requests) == requests


@pytest.mark.parametrize("name", FAKES)
@pytest.mark.parametrize(
    ("status", "body"),
    [
        (400, {"detail": "Not today"}),
        (401, {"error": {"message": "Not\n today"}}),
        (403, "<style>p{}</style><p>Not</p><p>today</p>"),
        (429, "Not today"),
    ],
)
def test_an_error_quotes_the_engine(name, status, body, start, search):
    start(name, lambda request: Reply(body, status))
    (failure,) = search([FAKES[name].engine])[1].failures
    assert f"answered {status}" in failure and '(it said "Not today")' in failure


def test_duckduckgos_bot_check_is_named_and_not_tried_again(start, search):
    server = start("duckduckgo", {"/": "vqd='4-1'", "/i.js": 403})
    assert "bot check" in search(["duckduckgo"])[1].failures[0] and server.paths == ["/", "/i.js"]


@pytest.mark.parametrize(("most", "sizes"), [(10, [100] + [10] * 12), (100, [100] * 2)])
def test_serper_gives_every_hit_in_the_largest_pages_that_the_key_allows(most, sizes, start, search):
    def answer(request):
        size, number, text = (request.json()[name] for name in ("num", "page", "q"))
        if size > most or (most == 10 and '"' in text):
            return Reply({"message": "Query pattern not allowed for free accounts.", "statusCode": 400}, 400)
        return FAKES["serper"].body(links(number * size)[-size:])

    server = start("serper", answer)
    for _ in ("asked", "cached"):
        hits, searcher = search(["google"], '12" record', limit=120)
        assert [hit.url for hit in hits] == links(120) and not searcher.failed
    assert [request.json()["num"] for request in server.requests] == sizes


def test_openverses_own_thumbnails_are_not_kept(start, search):
    hit = {"url": links(1)[0], "thumbnail": "https://openverse.example/v1/images/1/thumb/"}
    start("openverse", lambda request: {"page_count": 1, "results": [hit]})
    assert [hit.thumbnail for hit in search(["openverse"])[0]] == [None]


def test_serpapis_error_for_no_results_is_no_failure(start, search):
    start("serpapi", lambda request: {"error": "Google hasn't returned any results for this query."})
    assert not search(["google"])[1].failed


def test_duckduckgo_gets_one_token_and_keeps_one_identity(start, search):
    server = start("duckduckgo", FAKES["duckduckgo"].handler(links(1), links(1, "b")))
    search(["duckduckgo"])
    assert server.paths == ["/", "/i.js", "/i.js", "/i.js"]
    sent = [(request.query["vqd"], request.query.get("s")) for request in server.requests[1:]]
    assert sent == [("4-123", None), ("4-123", "100"), ("4-123", "200")]
    assert len({request.headers["User-Agent"] for request in server.requests}) == 1


@pytest.mark.parametrize("name", ["bing", "searxng"])
def test_both_transports_decompress(name, start, search):
    body = FAKES[name].body(links(2))
    packed = gzip.compress((body if name == "bing" else json.dumps(body)).encode())
    start(name, lambda request: Reply(packed, headers={"Content-Encoding": "gzip"}))
    assert len(search([name])[0]) == 2


@pytest.mark.parametrize("name", ["bing", "searxng"])
def test_both_transports_cap_an_endless_reply(name, start, search, monkeypatch):
    monkeypatch.setattr(web, "MAX_REPLY_BYTES", 100_000)
    start(name, lambda request: Reply(itertools.repeat(b" " * 10_000)))
    assert "does not end" in search([name])[1].failures[0]


@pytest.mark.parametrize("name", ["bing", "searxng"])
def test_both_transports_use_the_proxy(name, start, search, monkeypatch):
    engine = start(name, {})
    proxy = start("brave", FAKES[name].handler(links(1)))
    monkeypatch.setenv("http_proxy", proxy.url)
    assert len(search([name])[0]) == 1
    assert proxy.requests[0].target.startswith(engine.url) and not engine.requests


@pytest.mark.parametrize("name", ["bing", "searxng"])
def test_both_transports_give_up_on_a_reply_that_stalls(name, start, search, monkeypatch):
    monkeypatch.setattr(web, "TIMEOUT", 0.2)
    done = threading.Event()

    def stalling():
        yield b" "
        done.wait(30)

    start(name, lambda request: Reply(stalling()))
    _, searcher = search([name])
    done.set()
    assert "did not answer within 0.2 seconds" in searcher.failures[0]


@pytest.mark.parametrize("name", ["bing", "searxng"])
def test_both_transports_name_an_engine_that_is_not_there(name, start, search):
    server = start(name, {})
    server.shutdown()
    server.server_close()
    assert "could not be reached" in search([name])[1].failures[0]


def test_openverse_goes_past_an_empty_page_and_stops_at_its_depth(start, search):
    def answer(request):
        number = int(request.query["page"])
        return FAKES["openverse"].body([] if number == 2 else links(1, number))

    server = start("openverse", answer)
    assert len(search(["openverse"])[0]) == 11 and len(server.requests) == 12


def test_openverse_leaves_out_every_hit_that_it_marks_sensitive(start, search):
    body = FAKES["openverse"].body(links(3)) | {"page_count": 1}
    body["results"][0] |= {"mature": True}
    body["results"][1] |= {"mature": False, "unstable__sensitivity": ["sensitive_text"]}
    body["results"][2] |= {"mature": False, "unstable__sensitivity": []}
    start("openverse", lambda request: body)
    assert [hit.url for hit in search(["openverse"])[0]] == links(3)[2:]


@pytest.mark.parametrize("name", ["openverse", "bing"])
def test_pages_cached_at_an_earlier_revision_are_asked_for_again(start, search, monkeypatch, name):
    server = start(name, FAKES[name].handler(links(6, "unsafe")))
    with monkeypatch.context() as released:
        released.setattr(ENGINES[name], "revision", 1)
        search([name], limit=6)
    server.handler = FAKES[name].handler(links(6))
    assert [hit.url for hit in search([name], limit=6)[0]] == links(6)


def test_commons_takes_a_name_as_words_and_names_the_contact(start, search, monkeypatch):
    monkeypatch.setenv("C2C_CONTACT", "me@example.org\r\n")
    server = start("commons", FAKES["commons"].handler(links(1)))
    search(["commons"], 'insource:"x" -ray')
    assert server.requests[0].query["gsrsearch"].split() == ["filetype:bitmap", "insource", "x", "ray"]
    assert server.requests[0].headers["User-Agent"].count("me@example.org") == 1


def test_inaturalist_prefers_the_exact_taxon_and_checks_each_photo(start, search):
    taxa = [
        {"id": 1, "name": "Vulpes", "rank": "genus"},
        {"id": 2, "name": "Vulpes vulpes", "rank": "species", "preferred_common_name": "Red Fox"},
    ]
    photos = [
        {"url": f"https://pictures.example/{number}/square.png?1", "license_code": code}
        for number, code in enumerate([None, "cc-by-nc", "cc0", "cc0"])
    ]
    observations = {"total_results": 1, "results": [{"photos": photos}]}
    server = start("inaturalist", {"/v1/taxa/autocomplete": {"results": taxa}, "/v1/observations": observations})
    for _ in ("asked", "cached"):
        hits, searcher = search(["inaturalist"], suffixes=("animal",), licence="open")
        assert [hit.url for hit in hits] == ["https://pictures.example/2/medium.png?1"]
        assert "inaturalist took 'red fox' to mean the species Vulpes vulpes." in searcher.warnings
    assert [request.query.get("taxon_id") for request in server.requests] == [None, "2"]


def test_searxng_drops_icons_and_does_not_cache_a_partial_answer(start, search, tmp_path):
    results = [{"img_src": links(1)[0], "engine": "lucide"}, {"img_src": "//pictures.example/b", "url": "javascript:1"}]
    start("searxng", lambda request: {"results": results, "unresponsive_engines": [["x", "timeout"]]})
    (hit,), searcher = search(["searxng"])
    assert (hit.url, hit.page, searcher.failed) == ("https://pictures.example/b", None, False)
    assert not (tmp_path / "cache").exists()


@pytest.mark.parametrize("typed", [True, False])
def test_a_searxng_login_is_sent_but_never_kept(typed, start, search, tmp_path, monkeypatch, caplog):
    caplog.set_level("DEBUG")
    server = start("searxng", lambda request: searxng(links(1)) if request.query["q"] == "red fox" else 401)
    url = f"http://me:hunter%402@{server.host}:{server.port}/sub/search?token=hunter3&safesearch=0"
    if not typed:
        monkeypatch.setenv("SEARXNG_URL", url)
    specs = resolve_engines([f"searxng:{url}" if typed else f"searxng:{server.url}/sub"])
    assert specs == [f"searxng:{server.url}/sub"]
    search(specs)
    _, searcher = search(specs, "wolf")
    sent = server.requests[0]
    assert (sent.path, sent.headers["Authorization"]) == ("/sub/search", "Basic bWU6aHVudGVyQDI=")
    assert (sent.query["token"], sent.query["safesearch"]) == ("hunter3", "2")
    stored = [path.read_text() for path in (tmp_path / "cache").iterdir()]
    assert "hunter" not in " ".join([*stored, *searcher.warnings, caplog.text])


@pytest.mark.parametrize(
    "spec",
    [
        "searxng:me:hunter2@localhost",
        "searxng:http://me:hunter2/x@localhost",
        "searxng:http://me:12#hunter2@localhost",
        "flickr:hunter2",
        "flickr=hunter2",
        "table:https://me:hunter2@localhost/a.csv",
        "http://me:hunter2@localhost",
    ],
)
def test_a_mistyped_spec_does_not_echo_its_secret(spec):
    with pytest.raises(C2CError) as raised:
        resolve_engines([spec])
    assert "hunter2" not in str(raised.value)
