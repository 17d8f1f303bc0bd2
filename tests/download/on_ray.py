"""Run by test_ray.py, inside namespaces of its own: a head with no CPUs, and two workers that do the work."""

import os
import subprocess
import sys
import threading
import time
from collections import Counter
from contextlib import suppress
from pathlib import Path
from unittest.mock import patch

import psutil
import pytest
from safetensors.numpy import load_file

from c2c_hf import Project
from c2c_hf.core.messages import C2CError
from c2c_hf.download import Downloader, Link
from c2c_hf.download.hosts import HOST_LIMIT
from c2c_hf.embed import backends
from c2c_hf.project import refetching
from tests.download.support import FOLDER, Crowd, download, drip, picture, pictures, statuses, stored
from tests.support import web
from tests.support.server import Reply, serve

HALF = 12


def start(*options, **environment):
    """Nodes avoid 127.0.0.1, which Ray would swap for an outward address."""
    command = [sys.executable, "-m", "ray.scripts.scripts", "start", *options]
    command += ["--disable-usage-stats", "--object-store-memory=100000000"]
    subprocess.run(command, env=os.environ | environment, check=True)


def start_worker(address):
    """Returns the processes that it has so far."""
    before = set(psutil.process_iter())
    options = "--address=127.0.0.2:6379", f"--node-ip-address={address}", "--num-cpus=1"
    start(*options, RAY_ENABLE_WINDOWS_OR_OSX_CLUSTER="1")
    return set(psutil.process_iter()) - before


def learn_while_a_worker_dies(doomed, backbone):
    """Each host holds back the second half of its pictures until the first halves are in, and a worker is killed."""
    killed, held, asked = threading.Event(), threading.Semaphore(0), Counter()

    def site(request):
        if request.path == "/robots.txt":
            return None
        asked[request.path] += 1
        colour, number = request.path[1:].split("/")
        if int(number) >= HALF:
            held.release()
            killed.wait()
        return web.picture(colour, int(number))

    def progress(stage, done, total):
        if stage == "download" and done == 2 * HALF:
            for _ in range(2 * HOST_LIMIT):
                held.acquire()
            for process in [each for parent in doomed for each in (*parent.children(recursive=True), parent)]:
                with suppress(psutil.NoSuchProcess):
                    process.kill()
            killed.set()

    refetching.UPDATE_FROM, refetching.COPIES = 0, 3
    with serve(site) as red, serve(site) as blue:
        hosts = {"red": red, "blue": blue}
        links = [f"{name},{host.url}/{name}/{n}\n" for name, host in hosts.items() for n in range(2 * HALF)]
        Path("links.csv").write_text("label,url\n" + "".join(links))
        project, options = Project("learned", progress=progress), {"backbone": backbone, "per_class": 2 * HALF}
        with patch.object(backends, "_load", wraps=backends._load) as loaded, patch("c2c_hf.gather._ROUND_SECONDS", 60):
            project.learn(hosts, engine="table:links.csv", allow_private_hosts=True, ray=True, **options)

    assert len({row["hash"] for row in project.rows() if row["hash"]}) == 4 * HALF
    # Only the requests that the dead worker had open were made again.
    again = [path for path, count in asked.items() if count > 1]
    assert len(again) == HOST_LIMIT and all(int(path.split("/")[2]) >= HALF for path in again), again
    shards = [load_file(path) for path in project.folder.features.rglob("*.safetensors")]
    assert sum(len(shard["keys"]) for shard in shards) == 4 * HALF and not loaded.called
    assert len(list(project.folder.pictures.folder.rglob("*.jpg"))) == 2 * 3
    assert project.predict(web.picture("blue", 99))[0]["label"] == "blue"


def main(backbone):
    crowd = Crowd()

    def counted(request):
        with crowd:
            time.sleep(0.3)
        return pictures(request)

    def site(request):
        return {"/robots.txt": "User-agent: *\nDisallow: /own", "/a": picture(), "/slow": Reply(drip())}.get(
            request.path
        )

    with serve(site) as one, serve(site) as other, serve(counted) as engine:
        with pytest.raises(C2CError, match="ray start --head"):
            download(f"{one.url}/a", ray=True)
        start("--head", "--node-ip-address=127.0.0.2", "--port=6379", "--num-cpus=0", "--include-dashboard=false")
        doomed = start_worker("127.0.0.3")
        start_worker("127.0.0.4")

        assert statuses(f"{one.url}/a", f"{other.url}/a", ray=True, allow_private_hosts=False) == ["refused"] * 2
        assert one.requests == other.requests == []

        # Two tasks, in two processes, whose dead links all lead to one host's thumbnails.
        dead = [Link(f"{at.url}/{n}", f"{engine.url}/{at.port}-{n}") for at in (one, other) for n in range(18)]
        own, *outcomes = download(f"{one.url}/own", f"{one.url}/a", *dead, ray=True)
        assert own.status == "opted-out" and {outcome.status for outcome in outcomes} == {"ok"}
        assert engine.paths.count("/robots.txt") == 2 and 1 < crowd.most <= HOST_LIMIT
        assert stored() == sorted(outcome.picture for outcome in outcomes)

        with Downloader(FOLDER, allow_private_hosts=True, ray=True) as downloader:
            stream = downloader.get([Link(f"{one.url}/slow"), *(Link(f"{engine.url}/{n}") for n in range(600))])
            assert next(stream).status == "ok"
            stream.close()
            assert next(downloader.recheck([f"{one.url}/a"])) == outcomes[0]
        assert len(engine.requests) < 400

    learn_while_a_worker_dies(doomed, backbone)


if __name__ == "__main__":
    main(sys.argv[1])
