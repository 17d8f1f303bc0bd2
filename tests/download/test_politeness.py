import time
from email.utils import formatdate
from types import SimpleNamespace

import pytest

from c2c_hf.download import Link, hosts, urls
from c2c_hf.download.robots import opts_out
from tests.download.support import Crowd, download, picture, pictures, statuses
from tests.support.server import Reply, serve


@pytest.fixture
def clock(monkeypatch):
    clock = SimpleNamespace(now=100.0, monotonic=lambda: clock.now)
    monkeypatch.setattr(hosts, "time", clock)
    return clock


def test_one_host_gets_an_honest_name_and_few_kept_alive_connections(monkeypatch):
    monkeypatch.setenv("C2C_CONTACT", "me@example.org\r\nX-Injected: 1")
    crowd = Crowd()

    def handler(request):
        with crowd:
            time.sleep(0.02)
        return None if request.path.endswith("7") else pictures(request)

    with serve(handler) as server:
        assert statuses(*(f"{server.url}/{n}" for n in range(100))).count("ok") == 90
    assert 1 < crowd.most <= hosts.HOST_LIMIT
    assert len({request.client_port for request in server.requests}) <= hosts.HOST_LIMIT
    assert server.paths.count("/robots.txt") == 1
    headers = server.requests[0].headers
    assert headers["User-Agent"].startswith("c2c-hf/") and "me@example.org" in headers["User-Agent"]
    assert "X-Injected" not in headers


def test_the_limit_holds_for_a_host_that_others_redirect_to():
    crowd = Crowd()

    def busy(request):
        with crowd:
            time.sleep(0.03)
        return pictures(request)

    with serve(busy) as target:

        def onward(request):
            return pictures(request) and Reply(status=302, headers={"Location": target.url + request.path})

        with serve(onward) as one, serve(onward) as other:
            assert set(statuses(*(f"{site.url}/{n}" for site in (one, other) for n in range(15)))) == {"ok"}
    assert crowd.most <= hosts.HOST_LIMIT


def test_a_host_that_takes_two_at_once_gives_all_twenty_and_is_not_asked_again():
    crowd = Crowd()

    def handler(request):
        with crowd as at_once:
            if at_once > 2:
                return Reply(status=429, headers={"Retry-After": "1"})
            time.sleep(0.05)
            return pictures(request)

    with serve(handler) as server:
        links = [f"{server.url}/{n}" for n in range(20)]
        assert set(statuses(*links)) == {"ok"}
        asked = len(server.requests)
        assert set(statuses(*links)) == {"ok"}
    assert 21 < asked == len(server.requests) < 35


@pytest.mark.parametrize("status", [429, 503])
def test_a_pause_given_as_a_date_holds_for_the_whole_host(status):
    reply = Reply(status=status, headers={"Retry-After": formatdate(time.time() + 600, usegmt=True)})
    with serve(lambda request: pictures(request) and reply) as server:
        assert set(statuses(*(f"{server.url}/{n}" for n in range(30)))) == {"passing"}
    assert len(server.requests) <= 1 + hosts.HOST_LIMIT


def test_robots_txt_is_obeyed_before_asking_and_after_a_redirect():
    rules = (
        "\ufeffUser-agent: *\nDisallow: /\n\nUser-agent: c2c-hf\nDisallow: /own/\nDisallow: /*.gif$\nAllow: /own/free"
    )
    moved = Reply(status=302, headers={"Location": "/own/b"})
    with serve(lambda request: {"/robots.txt": rules, "/moved": moved}.get(request.path, picture())) as server:
        links = [Link(server.url + path, f"{server.url}/thumb") for path in ("/own/a", "/a.gif", "/moved", "/own/free")]
        assert statuses(*links) == ["opted-out", "opted-out", "opted-out", "ok"]
    assert sorted(server.paths) == ["/moved", "/own/free", "/robots.txt"]


def test_nothing_is_fetched_while_robots_txt_is_out_of_order():
    with serve({"/robots.txt": 500, "/a": picture()}) as server:
        [outcome] = download(f"{server.url}/a")
    assert (outcome.status, outcome.reason) == ("passing", "robots.txt: HTTP 500")
    assert "/a" not in server.paths


@pytest.mark.parametrize(
    ("header", "expected"),
    [
        ("NoAI", True),
        ("nofollow, noimageindex", True),
        ("none", True),
        ("c2c-hf: noindex", True),
        ("otherbot: nofollow, c2c-hf: noai", True),
        ("unavailable_after: 25 Jun 2010 15:00:00 PST, noai", True),
        ("max-image-preview: large, noai", True),
        ("max-image-preview: none", False),
        ("otherbot: noindex, noai", False),
        ("all, nofollow", False),
    ],
)
def test_robots_tags(header, expected):
    assert opts_out([header]) is expected


def test_wikimedia_is_one_host_with_two_slots_and_25_megabits(clock):
    [name] = {urls.host_of(urls.parse(f"https://{part}.wikimedia.org/a")) for part in ("upload", "THUMB")}
    assert urls.host_of(urls.parse("https://notwikimedia.org/a")) != name
    limits = hosts.Hosts()
    first, second, third = (limits.enter(name).ticket for _ in range(3))
    assert None not in (first, second) and third is None
    for ticket in (first, second):
        limits.leave(name, ticket, False, None, 25_000_000 // 8)
    assert limits.enter(name) == (None, 2.0)


def test_a_host_that_only_fails_is_rested_and_then_tried_again(clock):
    limits = hosts.Hosts()
    tickets = [limits.enter("a").ticket for _ in range(hosts.HOST_LIMIT)]
    clock.now += 30
    for ticket in tickets:
        limits.leave("a", ticket, True, None, 0)
    assert limits.enter("a") == (None, hosts.REST_SECONDS)
    assert limits.enter("b").ticket is not None
    clock.now += hosts.REST_SECONDS
    assert limits.enter("a").ticket is not None


def test_slots_that_are_never_handed_back_expire(clock):
    limits = hosts.Hosts()
    assert [limits.enter("a").ticket for _ in range(hosts.HOST_LIMIT + 1)][-1] is None
    clock.now += 61
    assert limits.enter("a").ticket is not None
