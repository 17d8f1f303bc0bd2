"""Hosts that publish sizes, and hosts that throttle originals."""

import hashlib
import re

import pytest
from hypothesis import given
from hypothesis import strategies as st

from c2c_hf.download import Downloader, Link, hosts, worker
from c2c_hf.download.sizes import Sizes, is_original, sizes_of
from c2c_hf.project import Project
from tests.download.support import FOLDER, download, picture, pictures, statuses
from tests.support.server import Reply, serve

WIKI, THUMB = "/wikipedia/commons/3/32/", "/wikipedia/commons/thumb/3/32/"
STAY_AWAY = Reply(status=429, headers={"Retry-After": "600"})


def wikimedia(throttled=False):
    """Files named WIDTH-anything.jpg. A thumbnail exists only if it is narrower than its file."""

    def answer(request):
        if not (found := re.search(r"/((\d+)-[^/]*)(?:/(\d+)px-.*)?$", request.path)):
            return None
        width = int(found[3] or found[2])
        if found[3] and width >= int(found[2]):
            return 400
        return STAY_AWAY if throttled and not found[3] else picture(found[1], (width, width * 2 // 3))

    return answer


def sha256(name, width):
    return hashlib.sha256(picture(name, (width, width * 2 // 3))).hexdigest()


@pytest.mark.parametrize(
    ("path", "side", "best"),
    [
        (f"{WIKI}A_(b).JPG?utm_source=x", 256, f"{THUMB}A_(b).JPG/500px-A_(b).JPG?utm_source=x"),
        (f"{WIKI}A.jpg", 518, f"{THUMB}A.jpg/960px-A.jpg"),
        (f"{WIKI}A.jpg", 2000, None),
        (f"{WIKI}A.svg", 256, f"{THUMB}A.svg/500px-A.svg.png"),
        (f"{WIKI}A.tif", 256, f"{THUMB}A.tif/lossy-page1-500px-A.tif.jpg"),
        (f"{WIKI}A.ogv", 256, None),
        (f"{THUMB}9px-A.jpg/1200px-9px-A.jpg", 256, f"{THUMB}9px-A.jpg/500px-9px-A.jpg"),
        (f"{THUMB}A.jpg/500px-A.jpg", 256, None),
        ("/65535/123_abcdef0123_b.jpg", 256, "/65535/123_abcdef0123_z.jpg"),
        ("/65535/123_abcdef0123_b.jpg", 518, "/65535/123_abcdef0123_c.jpg"),
        ("/65535/123_abcdef0123_c.jpg", 640, None),
        ("/65535/123_abcdef0123_o.jpg", 256, None),
        ("/65535/123_abcdef0123_k.jpg", 256, None),
        ("/65535/123_abcdef0123_q.jpg", 256, None),
        ("/photos/7/original.jpeg?1", 256, "/photos/7/medium.jpeg?1"),
        ("/photos/7/medium.jpg", 518, "/photos/7/large.jpg"),
        ("/blog/photos/7/original.jpg", 256, None),
    ],
)
def test_the_smallest_size_that_is_large_enough_is_chosen(path, side, best):
    assert sizes_of(f"https://host.example{path}", side).best == f"https://host.example{best or path}"


@given(st.text(st.characters(exclude_characters="/?#"), min_size=1), st.integers(1, 1280))
def test_every_size_of_a_file_leads_to_the_same_sizes_and_is_no_original(name, side):
    original = f"https://host.example{WIKI}{name}.png"
    sizes = sizes_of(original, side)
    assert is_original(original)
    for link in (sizes.best, *sizes.smaller, *sizes.larger):
        assert sizes_of(link, side) == sizes and not is_original(link)


def test_an_original_is_asked_for_only_where_the_size_does_not_exist():
    with serve(wikimedia()) as host:
        wide, narrow = download(f"{host.url}{WIKI}900-a.jpg", f"{host.url}{WIKI}400-b.jpg")
    assert (wide.picture, wide.from_thumbnail) == (sha256("900-a.jpg", 500), False)
    assert narrow.picture == sha256("400-b.jpg", 400) and f"{WIKI}900-a.jpg" not in host.paths


def test_throttled_originals_are_left_alone_and_stop_nothing_else():
    with serve(wikimedia(throttled=True)) as host, serve(pictures) as engine:
        tiny = [Link(f"{host.url}{WIKI}200-{n}.jpg", f"{engine.url}/{n}" if n % 2 else None) for n in range(20)]
        others = [f"{host.url}{WIKI}{width}-{n}.jpg" for width in (400, 900) for n in range(10)]
        outcomes = download(*tiny, *others)
    assert [(each.status, each.from_thumbnail) for each in outcomes[:20]] == [("passing", False), ("ok", True)] * 10
    assert {each.status for each in outcomes[20:]} == {"ok"}
    assert sum(path.startswith(WIKI) for path in host.paths) <= hosts.HOST_LIMIT + hosts.REFUSALS_TO_STOP


def test_one_throttled_file_on_any_host_is_asked_for_once_and_stops_no_other():
    with serve(lambda request: STAY_AWAY if request.path == "/0" else pictures(request)) as host:
        assert statuses(*(f"{host.url}/{n}" for n in range(30))) == ["passing"] + ["ok"] * 29
    assert host.paths.count("/0") == 1


def test_a_host_that_throttles_every_size_is_left_alone():
    with serve(lambda request: pictures(request) and STAY_AWAY) as host:
        assert set(statuses(*(f"{host.url}{WIKI}900-{n}.jpg" for n in range(50)))) == {"passing"}
    assert len(host.requests) <= 1 + hosts.HOST_LIMIT + hosts.REFUSALS_TO_STOP


def test_a_robots_rule_for_a_picture_holds_for_its_sizes():
    rules = f"User-agent: *\nDisallow: {WIKI}"
    with serve(lambda request: pictures(request) or rules) as host:
        assert statuses(f"{host.url}{WIKI}a.jpg") == ["opted-out"]
    assert host.paths == ["/robots.txt"]


@pytest.mark.parametrize("width", [1100, 960, 500, 330])
def test_a_published_hash_is_found_whichever_size_it_was_taken_from(width):
    with serve(wikimedia()) as host:
        (outcome,) = download(Link(f"{host.url}{WIKI}1100-a.jpg", sha256=sha256("1100-a.jpg", width)))
    assert outcome.picture == sha256("1100-a.jpg", width)


def test_a_published_hash_is_found_in_the_thumbnail():
    with serve(pictures) as host:
        expected = hashlib.sha256(picture("/small")).hexdigest()
        (outcome,) = download(Link(f"{host.url}/large", f"{host.url}/small", expected))
    assert (outcome.picture, outcome.from_thumbnail) == (expected, True)


@pytest.mark.parametrize(("throttled", "status"), [(True, "passing"), (False, "ok")])
def test_a_hash_that_no_size_has_waits_for_a_throttled_original(throttled, status):
    with serve(wikimedia(throttled)) as host:
        assert statuses(Link(f"{host.url}{WIKI}900-a.jpg", sha256="0" * 64)) == [status]


@pytest.mark.parametrize(("handler", "status"), [(wikimedia(throttled=True), "ok"), (lambda _: 404, "withdrawn")])
def test_a_picture_that_came_from_the_original_is_refreshed_by_a_smaller_size(handler, status, monkeypatch):
    with serve(wikimedia()) as host:
        with monkeypatch.context() as without_sizes:
            without_sizes.setattr(worker, "sizes_of", lambda url, side: Sizes(url))
            (before,) = download(f"{host.url}{WIKI}900-a.jpg")
        host.handler = handler
        with Downloader(FOLDER, allow_private_hosts=True) as downloader:
            (after,) = downloader.recheck([before.url])
    assert (after.status, after.picture) == (status, sha256("900-a.jpg", 900))


@pytest.mark.parametrize("from_originals", [True, False])
def test_an_export_rebuilds_whether_it_hashed_originals_or_sizes(from_originals, small_backbone, tmp_path, monkeypatch):
    with serve(wikimedia()) as host:
        rows = [f"{label},{host.url}{WIKI}600-{label}{n}.jpg\n" for label in "ab" for n in range(4)]
        (tmp_path / "links.csv").write_text("label,url\n" + "".join(rows))
        with monkeypatch.context() as without_sizes:
            if from_originals:
                without_sizes.setattr(worker, "sizes_of", lambda url, side: Sizes(url))
            first = Project("first")
            options = {"backbone": small_backbone, "clean": "none", "allow_private_hosts": True}
            first.learn(["a", "b"], engine="table:links.csv", **options)
            first.export("export")
        assert any(path.startswith(WIKI) for path in host.paths) == from_originals
        second = Project("second")
        rebuilt = second.rebuild("export", backbone=small_backbone, allow_private_hosts=True)
    assert not rebuilt.changed and not rebuilt.dead
    assert {row["hash"] for row in second.rows()} == {row["hash"] for row in first.rows()}
