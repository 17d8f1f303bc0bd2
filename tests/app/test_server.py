import socket

import httpx
import pytest

from c2c_hf import Project
from c2c_hf.app import serve
from c2c_hf.app.server import running
from c2c_hf.app.session import LocalSessions
from c2c_hf.core.messages import C2CError
from tests.support.server import serve as serve_http
from tests.support.web import class_folders


@pytest.fixture(scope="module")
def served(tmp_path_factory, small_backbone):
    folder = tmp_path_factory.mktemp("served")
    project = Project(folder / "project")
    project.learn(["red", "green"], engine=f"folder:{class_folders(folder / 'input')}", backbone=small_backbone)
    sessions = LocalSessions(project.path)
    with pytest.MonkeyPatch.context() as patch:
        # What a user may have set for other Gradio apps.
        patch.setenv("GRADIO_SERVER_NAME", "127.0.0.2")
        patch.setenv("GRADIO_ALLOWED_PATHS", str(folder))
        with running(sessions) as address, httpx.Client(base_url=address) as client:
            yield client, sessions.of("")


def test_it_listens_on_loopback_with_analytics_off(served):
    client, _ = served
    assert client.base_url.host == "127.0.0.1"
    assert client.get("config").json()["analytics_enabled"] is False
    assert "default-src 'self'" in client.get("").headers["Content-Security-Policy"]


def test_the_projects_pictures_are_the_only_files_served(served):
    client, session = served
    row = session.project.rows()[0]
    assert (
        client.get(session.picture_url(row["hash"])).content == session.project.picture_path(row["hash"]).read_bytes()
    )
    for path in (f"pictures/other/{row['hash']}.jpg", session.picture_url("0" * 64), session.picture_url("..%2Fsheet")):
        assert client.get(path).status_code == 404
    with serve_http({"/a.jpg": b"elsewhere"}) as other:
        for file in (session.project.folder.manifest, session.project.folder.sheet, row["url"], f"{other.url}/a.jpg"):
            assert client.get(f"gradio_api/file={file}").status_code == 403
    assert other.paths == []


@pytest.mark.parametrize("header", [{"Host": "site.example"}, {"Origin": "http://site.example"}, {"Origin": "null"}])
def test_other_sites_pages_are_refused(served, header):
    assert served[0].get("config", headers=header).status_code == 403


def test_a_taken_or_impossible_port_and_a_damaged_project_are_named(tmp_path):
    with socket.create_server(("127.0.0.1", 0)) as taken:
        for port in (taken.getsockname()[1], 70_000):
            with pytest.raises(C2CError, match="--port"):
                serve(tmp_path, port=port)
    (tmp_path / "project.json").write_text("{}")
    with pytest.raises(C2CError, match="damaged"):
        serve(tmp_path)
