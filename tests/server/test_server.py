"""The server on loopback, asked by `InferenceClient` and by plain HTTP."""

import base64
import io
import json
import shutil
import socket
import subprocess
import sys
import threading
from concurrent.futures import ThreadPoolExecutor
from contextlib import contextmanager
from http.client import HTTPConnection
from pathlib import Path

import httpx
import pytest
from huggingface_hub import InferenceClient, constants
from huggingface_hub.errors import HfHubHTTPError
from hypothesis import given
from hypothesis import strategies as st
from PIL import Image
from starlette.exceptions import HTTPException
from typer.testing import CliRunner

from c2c_hf import Project
from c2c_hf.cli import app
from c2c_hf.core.messages import C2CError
from c2c_hf.server import Limits, LiveModel, address_of, api, build_app, listen, server_for
from tests.support.hub import loopback_hub
from tests.support.models import tiny_dinov2
from tests.support.server import serve
from tests.support.web import class_folders, picture

RED = picture("red", 99)
PATIENCE = 90
ROOMY = Limits(megabytes=1, queue=64, workers=2)


@contextmanager
def running(model, limits=ROOMY, **options):
    server = server_for(build_app(model, limits, **options))
    with listen("127.0.0.1", 0) as listener, httpx.Client(base_url=address_of(listener), timeout=PATIENCE) as client:
        thread = threading.Thread(target=server.run, args=([listener],), daemon=True)
        thread.start()
        try:
            yield client
        finally:
            server.should_exit = True
            thread.join(PATIENCE)


def until_queue_is(length, client):
    while client.get("/health").json()["queue"] != length:
        pass


def labels(answer):
    return [each["label"] for each in answer]


@pytest.fixture(autouse=True)
def _online(monkeypatch):
    monkeypatch.setattr(constants, "HF_HUB_OFFLINE", False)  # Offline, InferenceClient refuses even loopback.


@pytest.fixture(scope="module")
def project(tmp_path_factory, small_backbone):
    folder = tmp_path_factory.mktemp("served")
    project = Project(folder / "project")
    project.learn(["red", "green", "blue"], engine=f"folder:{class_folders(folder / 'web')}", backbone=small_backbone)
    return project


@pytest.fixture(scope="module")
def client(project):
    with running(LiveModel(project.model_path, log=print)) as client:
        yield client


class Gated:
    """A model that answers only once its gate is open."""

    def __init__(self):
        self.entered, self.gate, self.seen = threading.Event(), threading.Event(), []

    def classify(self, picture, top):
        self.seen.append(picture)
        self.entered.set()
        assert self.gate.wait(PATIENCE)
        return [{"label": "a", "score": 1.0}]

    def health(self):
        return {"labels": ["a"]}


def test_the_hubs_client_gets_what_predict_gives(client, project):
    hub_client = InferenceClient(str(client.base_url))
    Path("photo.jpg").write_bytes(RED)
    expected = project.predict(RED, top=3)[0]["top"]
    for sent in (RED, "photo.jpg"):
        answer = hub_client.image_classification(sent)
        assert labels(answer) == labels(expected)
        assert [each.score for each in answer] == pytest.approx([each["score"] for each in expected], abs=1e-4)
    assert labels(hub_client.image_classification(RED, top_k=1, function_to_apply="softmax")) == ["red"]
    assert len(client.post("/?top_k=2", content=RED).json()) == 2
    wrapped = "data:image/jpeg;base64," + base64.encodebytes(RED).decode()
    assert labels(client.post("/", content=json.dumps({"inputs": wrapped})).json()) == labels(expected)
    assert client.get("/health").json() == {"status": "ok", "queue": 0, "labels": project.model.labels}
    with pytest.raises(HfHubHTTPError, match="over the limit of 1 MB"):
        hub_client.image_classification(bytes(8_000_000))


@pytest.mark.parametrize(
    ("sent", "status", "cause"),
    [
        ({"content": b""}, 400, "holds no picture"),
        ({"content": b"hello"}, 400, "not a picture"),
        ({"content": RED[:-200]}, 400, "damaged picture"),
        ({"content": b"P6 20000 20000 255 "}, 400, "pixels"),
        ({"content": b"{oops"}, 400, "not valid JSON"),
        ({"json": {"inputs": ["a", "b"]}}, 400, "ONE_PICTURE"),
        ({"json": {"inputs": "photo.jpg"}}, 400, "not in base64"),
        ({"json": {"inputs": "", "parameters": {"function_to_apply": "sigmoid"}}}, 400, "softmax"),
        ({"content": RED, "params": {"top_k": 0}}, 400, "top_k"),
        ({"content": RED, "headers": {"Host": "other.example"}}, 403, "--host"),
        ({"content": RED, "url": "/predict"}, 404, "POST a picture"),
        ({"method": "GET"}, 405, "POST a picture"),
        ({"content": [bytes(600_000)] * 2}, 413, "1 MB"),  # In chunks, with no length given ahead.
        ({"files": {"file": RED}}, 415, "--data-binary"),
    ],
    ids=lambda value: value if isinstance(value, str) else "",
)
def test_a_bad_request_is_told_the_cause(client, sent, status, cause):
    reply = client.request(**{"method": "POST", "url": "/"} | sent)
    assert reply.status_code == status
    assert cause in reply.json()["error"]
    assert labels(client.post("/", content=RED).json())[0] == "red"


@given(
    st.dictionaries(
        st.sampled_from(["inputs", "parameters", "top_k"]),
        st.recursive(
            st.none() | st.booleans() | st.floats() | st.integers() | st.text("ab=,1\ud800") | st.just("aGk="),
            lambda inner: st.lists(inner) | st.dictionaries(st.sampled_from(["top_k", "function_to_apply"]), inner),
        ),
    )
)
def test_any_json_is_read_or_refused(fields):
    try:
        sent, top = api._parse(json.dumps(fields).encode(), None)
    except HTTPException as refusal:
        assert refusal.status_code == 400
    else:
        assert sent and top >= 1


def test_no_url_is_fetched(client):
    with serve({"/red.jpg": RED}) as host:
        for sent in ({"content": f"{host.url}/red.jpg"}, {"json": {"inputs": f"{host.url}/red.jpg"}}):
            assert "fetches no URL" in client.post("/", **sent).json()["error"]
    assert not host.requests


def test_a_full_queue_answers_503_and_a_client_that_left_costs_nothing():
    model = Gated()
    with running(model, Limits(1, queue=2, workers=1), loopback_only=False) as client, ThreadPoolExecutor() as pool:
        first = pool.submit(client.post, "/", content=b"first", headers={"Host": "proxy.example"})
        assert model.entered.wait(PATIENCE)
        with socket.create_connection((client.base_url.host, client.base_url.port), PATIENCE) as leaver:
            leaver.sendall(b"POST / HTTP/1.1\r\nHost: localhost\r\nContent-Length: 4\r\n\r\nleft")
            until_queue_is(2, client)
            refused = client.post("/", content=b"third")
            leaver.shutdown(socket.SHUT_WR)
            assert leaver.recv(1) == b""  # The server has seen it leave.
        model.gate.set()
        assert (refused.status_code, refused.headers["Retry-After"]) == (503, "1")
        assert first.result().status_code == 200
        until_queue_is(0, client)
        assert client.post("/", content=b"last").status_code == 200
    assert model.seen == [b"first", b"last"]


@pytest.mark.parametrize(("length", "status"), [(100, 408), (2_000_000, 413)])
def test_a_body_that_never_comes_is_not_waited_for(length, status):
    with running(Gated(), Limits(1, 1, upload_seconds=0.05)) as client:
        connection = HTTPConnection(client.base_url.host, client.base_url.port, timeout=PATIENCE)
        connection.request("POST", "/", headers={"Content-Length": str(length)})
        assert connection.getresponse().status == status
        connection.close()
        assert client.get("/health").json()["queue"] == 0


def test_a_retrained_model_is_taken_up_and_no_request_is_dropped(project, tmp_path):
    copy, done = Project(shutil.copytree(project.path, tmp_path / "copy")), threading.Event()

    def keep_asking():
        answers = [client.post("/", content=RED)]
        while not done.wait(0.02):
            answers.append(client.post("/", content=RED))
        return {(answer.status_code, answer.json()[0]["label"]) for answer in answers}

    with running(LiveModel(copy.model_path, log=print)) as client, ThreadPoolExecutor() as pool:
        askers = [pool.submit(keep_asking) for _ in range(2)]
        try:
            copy.learn(["yellow"])
            copy.learn([], backbone=str(tiny_dinov2(tmp_path / "other", seed=1)))
        finally:
            done.set()
        assert [asker.result() for asker in askers] == [{(200, "red")}] * 2
        yellow = picture("yellow", 99)
        assert client.post("/?top_k=4", content=yellow).json() == copy.predict(yellow, top=4)[0]["top"]


def test_the_old_model_answers_until_a_copied_one_is_whole(project, tmp_path):
    newer = Project(shutil.copytree(project.path, tmp_path / "newer"))
    newer.rename("red", "crimson")
    folder, log = shutil.copytree(project.model_path, tmp_path / "model"), []
    live = LiveModel(str(folder), log=log.append)
    shutil.rmtree(folder)
    assert labels(live.classify(RED, 1)) == ["red"]
    shutil.copytree(newer.model_path, folder, ignore=shutil.ignore_patterns("predictor.*"))
    assert labels(live.classify(RED, 1)) == ["red"]
    assert "earlier model still answers" in live.health()["warning"]
    assert len(log) == 2 and "predictor.safetensors" in log[1]
    shutil.copy(newer.model_path / "predictor.safetensors", folder)
    assert labels(live.classify(RED, 1)) == ["crimson"]
    assert "warning" not in live.health()


def test_a_hub_id_is_served_with_none_of_these(project):
    Image.new("RGB", (64, 48), "yellow").save(yellow := io.BytesIO(), "PNG")
    with loopback_hub() as hub:
        hub.add("model", "ann/colours", project.model_path)
        live = LiveModel("ann/colours", none_of_these=True, log=print)
        asked = len(hub.requests)
        (answer,) = live.classify(yellow.getvalue(), 3)
        assert answer["label"] == "none of these" and 0.5 < answer["score"] <= 1
        assert labels(live.classify(picture("red", 0), 1)) == ["red"]
        assert len(hub.requests) == asked


def test_the_command_serves_a_project_on_loopback(project):
    command = [sys.executable, "-m", "c2c_hf", "serve", "--port", "0", "--project", project.path]
    with subprocess.Popen(command, stdout=subprocess.PIPE, text=True) as process:
        try:
            address = process.stdout.readline().split()[4]
            assert address.startswith("http://127.0.0.1:")
            assert InferenceClient(address).image_classification(RED)[0].label == "red"
            taken = ["serve", "--port", address.rpartition(":")[2], "--model", str(project.model_path)]
            with pytest.raises(C2CError, match="Cannot listen"):
                CliRunner().invoke(app, taken, catch_exceptions=False)
        finally:
            process.terminate()
    with pytest.raises(C2CError, match="c2c learn"):
        CliRunner().invoke(app, ["serve", "--port", "0"], catch_exceptions=False)
