"""What each kind of reply leads to."""

import gzip
import itertools
import socket
import threading

import pytest
from hypothesis import given
from hypothesis import strategies as st

from c2c_hf.core.messages import C2CError
from c2c_hf.core.pictures import Picture
from c2c_hf.download import Link, connections, fetch, fetch_bytes, urls, worker
from c2c_hf.download.records import Failure
from tests.download.support import download, drip, picture, pictures, statuses, stored
from tests.support.server import Reply, serve

FAULTS = {
    "404": (lambda: 404, "dead", "HTTP 404"),
    "403": (lambda: 403, "dead", "HTTP 403"),
    "500": (lambda: 500, "passing", "HTTP 500"),
    "long pause": (lambda: Reply(status=429, headers={"Retry-After": "3600"}), "passing", "429"),
    "page": (lambda: "<html>Sign in</html>", "unreadable", "not a picture"),
    "empty": (lambda: b"", "unreadable", "not a picture"),
    "postscript": (lambda: picture(format="EPS"), "unreadable", "not a picture"),
    "half a file": (lambda: picture(size=(400, 300))[:2000], "unreadable", "damaged"),
    "cut transfer": (lambda: Reply(iter([b"ab"]), headers={"Content-Length": "99"}), "passing", "broken"),
    "endless": (lambda: Reply(itertools.repeat(bytes(1 << 20))), "unreadable", "32 MB"),
    "announced huge": (lambda: Reply(drip(), headers={"Content-Length": str(10**10)}), "unreadable", "32 MB"),
    "inflates": (
        lambda: Reply(gzip.compress(bytes(40 << 20), 1), headers={"Content-Encoding": "gzip"}),
        "unreadable",
        "32 MB",
    ),
    "loop": (lambda: Reply(status=302, headers={"Location": "/bad"}), "dead", "redirects"),
    "to a file": (lambda: Reply(status=302, headers={"Location": "file:///a.jpg"}), "dead", "http(s)"),
    "to nonsense": (lambda: Reply(status=302, headers={"Location": "http://[x"}), "dead", "malformed"),
}


@pytest.mark.parametrize("fault", FAULTS)
def test_a_faulty_link_gets_its_status_and_reason(fault):
    reply, status, reason = FAULTS[fault]
    with serve(lambda request: reply() if request.path == "/bad" else None) as server:
        [outcome] = download(f"{server.url}/bad")
    assert (outcome.status, outcome.picture, stored()) == (status, None, [])
    assert reason in outcome.reason


def test_only_http_links_are_followed(tmp_path):
    local = tmp_path / "own.jpg"
    local.write_bytes(picture())
    links = [local.as_uri(), str(local), "data:image/png;base64,AAAA", "", "http://", "http://[", "x" * 9000, "\ud800"]
    assert set(statuses(*links)) == {"dead"}


def test_too_many_pixels(monkeypatch):
    monkeypatch.setattr(worker, "MAX_WEB_PIXELS", 1000)
    with serve(pictures) as server:
        assert download(f"{server.url}/a")[0].reason == "over the limit of 1,000 pixels"


def test_paths_are_encoded_once():
    sent = {"/ñ.jpg": "/%C3%B1.jpg", "/a b.jpg": "/a%20b.jpg", "/c%20d.jpg": "/c%20d.jpg", "/5% e%20f": "/5%25%20e%20f"}
    routes = {path: picture(path) for path in sent.values()}
    routes["/moved"] = Reply(status=301, headers={"Location": "ñ.jpg".encode().decode("latin-1")})
    with serve(routes) as server:
        assert set(statuses(*(server.url + path for path in [*sent, "/moved"]))) == {"ok"}


@given(st.text() | st.text().map("http://".__add__) | st.text().map("https://example.org/".__add__))
def test_any_text_is_refused_or_becomes_a_stable_ascii_link(text):
    try:
        url = urls.parse(text)
    except Failure:
        return
    assert url.request_uri.isascii() and not set(url.request_uri) & set(" \r\n")
    assert urls.parse(url.url) == url


def test_a_hiccup_is_retried_within_the_run():
    answers = [502, Reply(iter([b"ab"]), headers={"Content-Length": "99"}), picture()]
    with serve(lambda request: answers.pop(0) if request.path == "/a" else None) as server:
        assert statuses(f"{server.url}/a") == ["ok"]


@pytest.mark.parametrize(
    ("module", "limit", "reason"), [(fetch, "LINK_SECONDS", "timed out"), (fetch, "GRACE_SECONDS", "too slow")]
)
def test_a_link_that_drips_for_ever_ends_and_the_others_arrive(monkeypatch, module, limit, reason):
    monkeypatch.setattr(module, limit, 1.5)
    with serve(lambda request: Reply(drip()) if request.path == "/slow" else pictures(request)) as server:
        slow, *others = download(*(f"{server.url}/{name}" for name in ["slow", *range(10)]))
    assert (slow.status, slow.reason) == ("passing", reason)
    assert {outcome.status for outcome in others} == {"ok"}


def test_headers_that_drip_are_cut_too(monkeypatch):
    monkeypatch.setattr(fetch, "LINK_SECONDS", 0.3)

    def answer(listener):
        with listener.accept()[0] as client, pytest.raises(ConnectionError):
            client.sendall(b"HTTP/1.1 200 OK\r\nX-Endless: ")
            for byte in drip():
                client.sendall(byte)

    with socket.create_server(("127.0.0.1", 0)) as listener:
        threading.Thread(target=answer, args=(listener,), daemon=True).start()
        with pytest.raises(C2CError, match="timed out"):
            fetch_bytes(f"http://127.0.0.1:{listener.getsockname()[1]}/a", True)


def test_a_silent_server_is_not_asked_twice(monkeypatch):
    monkeypatch.setattr(connections, "SILENCE_SECONDS", 0.2)
    over = threading.Event()
    with serve(lambda request: over.wait(20) and None) as server, pytest.raises(C2CError, match="timed out"):
        fetch_bytes(f"{server.url}/a", True)
    over.set()
    assert server.paths == ["/a"]


@pytest.mark.parametrize(
    ("original", "status", "from_thumbnail"),
    [
        (404, "ok", True),
        ("<html>", "ok", True),
        (picture(), "ok", False),
        (503, "passing", False),
        (Reply(picture(), headers={"X-Robots-Tag": "noai"}), "opted-out", False),
        (Reply(status=403, headers={"X-Robots-Tag": "noimageai"}), "opted-out", False),
        (Reply(status=404, headers={"X-Robots-Tag": "noindex"}), "ok", True),
    ],
    ids=["404", "page", "alive", "outage", "opted out", "blocked and opted out", "unindexed error page"],
)
def test_the_thumbnail_stands_in_for_a_dead_link_only(original, status, from_thumbnail):
    with serve({"/a": original}) as site, serve({"/t": picture(1)}) as engine:
        [outcome] = download(Link(f"{site.url}/a", f"{engine.url}/t"))
    assert (outcome.status, outcome.from_thumbnail) == (status, from_thumbnail)
    assert ("/t" in engine.paths) == from_thumbnail == (outcome.picture == Picture.of(picture(1)).hash)


def test_a_host_that_is_down_is_passing_unless_there_is_a_thumbnail():
    with serve(pictures) as engine:
        with serve(pictures) as down:
            pass
        assert statuses(f"{down.url}/a", Link(f"{down.url}/b", f"{engine.url}/t")) == ["passing", "ok"]


def test_fetch_bytes_gives_the_original_or_one_line():
    with serve({"/a": picture()}) as server:
        assert fetch_bytes(f"{server.url}/a", True) == picture()
        with pytest.raises(C2CError, match="HTTP 404"):
            fetch_bytes(f"{server.url}/b", True)
        with pytest.raises(C2CError, match="--allow-private-hosts"):
            fetch_bytes(f"{server.url}/a", False)
