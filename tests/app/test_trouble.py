"""What the page says when the network lets it down."""

import threading
import time
from unittest.mock import Mock

import pytest

from c2c_hf import Project
from c2c_hf.app.session import Owner
from tests.app.conftest import finished
from tests.support.hub import Hub, loopback_hub
from tests.support.server import Reply, serve


@pytest.mark.parametrize(("status", "cause"), [(403, "403"), (500, "500"), (None, "did not answer")])
def test_an_engine_that_refuses_fails_or_hangs(owner, project, monkeypatch, status, cause):
    monkeypatch.setattr("c2c_hf.search.source.RETRY_WAITS", (0, 0))
    monkeypatch.setattr("c2c_hf.search.web.TIMEOUT", 90 if status else 0.05)
    ended, settings = threading.Event(), project.settings
    with serve(lambda request: status or (ended.wait(90) and 500)) as engine:
        said = owner.job("learn", {"names": "yellow", "engine": f"searxng:{engine.url}"})
        ended.set()
    assert "Nothing was learned; the model is unchanged" in said and cause in said
    assert (project.classes, project.settings) == (["red", "green", "blue"], settings)


def test_a_first_download_of_the_backbone_that_breaks_off_or_is_slow(
    connect, web, small_backbone, tmp_path, monkeypatch
):
    answer, begun, release, broken = Hub.__call__, threading.Event(), threading.Event(), True

    def troubled(hub, request):
        reply = answer(hub, request)
        if request.method != "GET" or not request.path.endswith("model.safetensors"):
            return reply

        def halves():
            yield reply.body[: len(reply.body) // 2]
            if not broken:
                begun.set()
                release.wait(90)
                yield reply.body[len(reply.body) // 2 :]

        return Reply(halves(), reply.status, reply.headers | {"Content-Length": str(len(reply.body))})

    monkeypatch.setattr(Hub, "__call__", troubled)
    monkeypatch.setattr("huggingface_hub.file_download.time", Mock(wraps=time, sleep=Mock()))  # Between its retries.
    owner = connect(Owner(tmp_path / "project", allow_private_hosts=True))
    form = {"names": "red, green", "engine": web.engine, "backbone": "user/backbone", "per_class": 4}
    with loopback_hub() as hub:
        hub.add("model", "user/backbone", small_backbone)
        said = owner.job("learn", form)
        assert "Not done" in said and "user/backbone" in said and "network" in said
        assert "user/backbone</textarea>" in owner.get("learn")

        broken = False
        owner.post("learn", form)
        assert begun.wait(90)
        assert "The first run downloads the backbone" in owner.get("learn")
        release.set()
        assert finished(owner.session).succeeded
    assert Project(tmp_path / "project").classes == ["red", "green"]
