"""Run by test_ray.py, inside namespaces of its own: a head with no CPUs, and a worker that does the downloading."""

import os
import subprocess
import sys
import time

import pytest

from c2c_hf.core.messages import C2CError
from c2c_hf.download import Downloader, Link
from c2c_hf.download.hosts import HOST_LIMIT
from tests.download.support import FOLDER, Crowd, download, drip, picture, pictures, statuses, stored
from tests.support.server import Reply, serve


def start(*options, **environment):
    """Nodes avoid 127.0.0.1, which Ray would swap for an outward address."""
    command = [sys.executable, "-m", "ray.scripts.scripts", "start", *options]
    command += ["--disable-usage-stats", "--object-store-memory=100000000"]
    subprocess.run(command, env=os.environ | environment, check=True)


def main():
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
        start(
            "--address=127.0.0.2:6379",
            "--node-ip-address=127.0.0.3",
            "--num-cpus=2",
            RAY_ENABLE_WINDOWS_OR_OSX_CLUSTER="1",
        )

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


if __name__ == "__main__":
    main()
