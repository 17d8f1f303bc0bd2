"""Nothing twice, nothing lost: caching, streaming, kills, a full disk and withdrawals."""

import errno
import json
import os
import subprocess
import sys
import threading
from collections import Counter
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path

import pytest

from c2c_hf.core.messages import C2CError
from c2c_hf.download import Downloader, Link, known_outcomes
from c2c_hf.download.hosts import HOST_LIMIT
from tests.download.support import FOLDER, download, drip, picture, pictures, statuses, stored
from tests.support.server import Reply, serve

SCRIPT = """
import sys
from c2c_hf.download import Downloader, Link
with Downloader("project", allow_private_hosts=True) as downloader:
    for outcome in downloader.get(map(Link, sys.argv[1:])):
        print(outcome.status, flush=True)
print(*sys.modules)
"""


def recheck(*urls):
    with Downloader(FOLDER, allow_private_hosts=True) as downloader:
        return list(downloader.recheck(urls))


def test_only_passing_failures_are_retried_and_only_by_the_next_run():
    routes = {"/ok": picture(), "/copy": picture(), "/page": "<html>", "/busy": 503}
    with serve(routes) as server:
        links = [Link(server.url + path) for path in [*routes, "/dead", "/ok"]]
        with Downloader(FOLDER, allow_private_hosts=True) as downloader:
            first = set(downloader.get(links))
            server.requests.clear()
            assert set(downloader.get(links)) == first == set(known_outcomes(FOLDER).values())
        assert (len(first), len(stored()), server.paths) == (5, 1, [])
        routes["/busy"] = picture(1)
        assert statuses(*links) == ["ok", "ok", "unreadable", "ok", "dead", "ok"]
    assert server.paths == ["/robots.txt", "/busy"]


def test_nothing_heavy_is_imported_and_less_when_nothing_is_new():
    with serve(pictures) as server:
        command = [sys.executable, "-c", SCRIPT, f"{server.url}/a"]
        first, second = (set(subprocess.check_output(command, text=True).split()) for _ in range(2))
    assert {"ok", "exifread"} <= first and "ok" in second  # Only img2dataset's downloader imports exifread.
    assert not first & {"wandb", "albumentations", "cv2", "pandas", "torch", "ray"}
    assert not second & {"exifread", "pyarrow", "fsspec", "urllib3"}


def test_off_the_main_thread_outcomes_stream_past_a_slow_link_and_leaving_hangs_up():
    dripping, hung_up = threading.Event(), threading.Event()

    def slow():
        try:
            dripping.set()
            yield from drip()
        finally:
            hung_up.set()

    def consume():
        with Downloader(FOLDER, allow_private_hosts=True) as downloader:
            stream = downloader.get(Link(f"{server.url}/{name}") for name in ["slow", *range(20)])
            assert {next(stream).status for _ in range(20)} == {"ok"}
            assert dripping.wait(20)
            stream.close()
            assert hung_up.wait(20)
            assert next(downloader.get([Link(f"{server.url}/later")])).status == "ok"

    with serve(lambda request: Reply(slow()) if request.path == "/slow" else pictures(request)) as server:
        ThreadPoolExecutor(1).submit(consume).result()
    assert f"{server.url}/slow" not in known_outcomes(FOLDER)


def test_a_killed_run_is_finished_by_fetching_only_what_it_had_not_recorded():
    killed = threading.Event()

    def handler(request):
        if request.path[1:].isdigit() and int(request.path[1:]) >= 20:
            killed.wait(60)
        return pictures(request)

    with serve(handler) as server:
        links = [f"{server.url}/{n}" for n in range(40)]
        with subprocess.Popen([sys.executable, "-c", SCRIPT, *links], stdout=subprocess.PIPE) as run:
            assert {run.stdout.readline().strip() for _ in range(20)} == {b"ok"}
            run.kill()
        killed.set()
        assert set(statuses(*links)) == {"ok"}
    twice = {path for path, count in Counter(server.paths).items() if count > 1} - {"/robots.txt"}
    assert len(twice) <= HOST_LIMIT and not twice & {f"/{n}" for n in range(20)}
    assert len(stored()) == len(known_outcomes(FOLDER)) == 40


def test_the_journal_of_an_earlier_version_keeps_its_withdrawals():
    with serve(pictures) as server:
        FOLDER.mkdir()
        withdrawn = json.dumps({"url": f"{server.url}/1", "status": "withdrawn", "reason": "HTTP 404"})
        (FOLDER / "links.jsonl").write_text(f'\n{withdrawn}\n{{"url": "http://torn')
        assert list(statuses(f"{server.url}/1")) == ["withdrawn"]
        assert server.paths == []


def test_a_full_disk_stops_the_run_and_blames_no_link(monkeypatch):
    write = Path.write_bytes

    def write_half(path, data):
        write(path, data[:100])
        raise OSError(errno.ENOSPC, os.strerror(errno.ENOSPC))

    with serve(pictures) as server:
        links = [f"{server.url}/{n}" for n in range(30)]
        with monkeypatch.context() as full, pytest.raises(C2CError, match="No space left"):
            full.setattr(Path, "write_bytes", write_half)
            download(*links)
        assert [path for path in FOLDER.rglob("*") if path.is_file()] == [FOLDER / "c2c.db"]
        assert known_outcomes(FOLDER) == {}
        assert set(statuses(*links)) == {"ok"}


def test_two_runs_on_one_folder_corrupt_nothing():
    with serve(pictures) as server, ThreadPoolExecutor(2) as pool:
        links = [f"{server.url}/{n}" for n in range(30)]
        one, other = pool.map(lambda _: download(*links), range(2))
    assert one == other == [known_outcomes(FOLDER)[link] for link in links]
    assert stored() == sorted(outcome.picture for outcome in one)


def test_a_lost_file_is_fetched_again_but_never_replaced_by_a_thumbnail():
    routes = {"/a": picture(1), "/b": picture(2), "/t": picture(3)}
    with serve(routes) as server:
        links = [Link(f"{server.url}/{name}", f"{server.url}/t") for name in "ab"]
        download(*links)
        Downloader(FOLDER).store.remove(stored())
        del routes["/b"]
        assert statuses(*links) == ["ok", "withdrawn"]


LATER = {
    "unchanged": ({}, "ok"),
    "compressed anew": ({"/a": picture(size=(40, 30), format="WEBP", quality=30)}, "ok"),
    "404": ({"/a": 404}, "withdrawn"),
    "410": ({"/a": 410}, "withdrawn"),
    "robots.txt": ({"/robots.txt": "User-agent: *\nDisallow: /a"}, "withdrawn"),
    "header": ({"/a": Reply(picture(), headers={"X-Robots-Tag": "noai"})}, "withdrawn"),
    "placeholder": ({"/a": picture("removed")}, "withdrawn"),
    "503": ({"/a": 503}, "passing"),
    "blocked": ({"/a": 403}, "passing"),
    "maintenance page": ({"/a": Reply("<html>", headers={"X-Robots-Tag": "noindex"})}, "passing"),
    "robots.txt down": ({"/robots.txt": 503}, "passing"),
}


@pytest.mark.parametrize("case", LATER)
def test_a_withdrawal_removes_the_picture_and_an_outage_does_not(case):
    changes, status = LATER[case]
    routes = {"/a": picture(), "/t": picture(1)}
    with serve(routes) as server:
        link = Link(f"{server.url}/a", f"{server.url}/t")
        [before] = download(link)
        routes.update(changes)
        [now] = recheck(link.url)
        [after] = download(link)
    assert (now.status, now.picture) == (status, before.picture)
    if status == "withdrawn":
        assert (after.status, after.picture, stored()) == ("withdrawn", None, [])
    else:
        assert (after, stored()) == (before, [before.picture])
    assert "/t" not in server.paths


def test_a_host_that_is_down_withdraws_nothing():
    with serve(pictures) as server:
        [before] = download(f"{server.url}/a")
    assert [outcome.status for outcome in recheck(before.url)] == ["passing"]
    assert stored() == [before.picture]


def test_a_picture_stays_while_another_link_gives_it():
    routes = {"/a": picture(), "/b": picture()}
    with serve(routes) as server:
        download(f"{server.url}/a", f"{server.url}/b")
        for path, left in (("/a", 1), ("/b", 0)):
            del routes[path]
            assert recheck(server.url + path)[0].status == "withdrawn"
            assert len(stored()) == left


@pytest.mark.parametrize("change", [{"/t": 404}, {"/robots.txt": "User-agent: *\nDisallow: /a"}])
def test_a_thumbnail_stays_until_it_goes_or_the_owner_opts_out(change):
    routes = {"/t": picture()}
    with serve(routes) as server:
        [before] = download(Link(f"{server.url}/a", f"{server.url}/t"))
        assert recheck(before.url) == [before]
        routes.update(change)
        assert recheck(before.url)[0].status == "withdrawn"
