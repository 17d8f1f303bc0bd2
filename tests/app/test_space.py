import os
import subprocess
import sys
import sysconfig
import threading
from contextlib import closing
from functools import partialmethod

import pytest
from playwright.sync_api import expect

from c2c_hf import Project
from c2c_hf.app import visitors
from c2c_hf.app.server import running
from c2c_hf.app.visitors import Visitors
from c2c_hf.core.messages import C2CError
from tests.app.conftest import finished, open_tab, upload
from tests.support.hub import loopback_hub
from tests.support.server import under_public_name
from tests.support.web import class_folders, colour_web, picture

REPO = "user/colours"


@pytest.fixture(scope="module")
def pushed(tmp_path_factory, small_backbone):
    with loopback_hub() as hub, colour_web() as web, under_public_name(web):
        project = Project(tmp_path_factory.mktemp("pushed"))
        options = {"suffix": "paint", "engine": web.engine, "backbone": small_backbone}
        project.learn(["red", "green"], **options, allow_private_hosts=True)
        project.push_to_hub(REPO)
        hub.web = web
        yield hub


@pytest.fixture
def space(pushed, tmp_path):
    engine = [f"folder:{class_folders(tmp_path / 'web')}"]
    with closing(Visitors(REPO, REPO, tmp_path / "visitors", engine)) as space:
        yield space


def test_the_pushed_folder_starts_without_the_installed_package(pushed, visit, tmp_path):
    folder = pushed.repos["space", REPO].save(tmp_path / "space")
    # -S leaves out the hooks through which this package is installed. The folder of app.py comes before the libraries.
    libraries = os.pathsep.join(map(sysconfig.get_path, ("stdlib", "purelib", "platlib")))
    environment = os.environ | pushed.environment | {"PYTHONPATH": libraries, "HF_HUB_CACHE": str(tmp_path / "empty")}
    command = [sys.executable, "-S", "app.py"]
    with subprocess.Popen(command, cwd=folder, env=environment, stdout=subprocess.PIPE, text=True) as process:
        try:
            page = visit(process.stdout.readline().removeprefix("The app is at ").split()[0])
            upload(page, picture("green", 99))
            expect(page.locator("#answer .score span")).to_have_text(["green", "red"])
            open_tab(page, "Learn")
            expect(page.locator("#classes")).to_contain_text("This model knows 2 classes")
            assert page.get_by_role("button", name="Settings").count() == page.get_by_label("Test set").count() == 0
        finally:
            process.terminate()


def test_what_one_visitor_teaches_no_other_sees(space, visit, monkeypatch):
    monkeypatch.setattr(Project, "learn", partialmethod(Project.learn, allow_private_hosts=True))
    with running(space) as address:
        first, second = visit(address), visit(address)
        open_tab(first, "Learn")
        expect(first.get_by_label("Pictures a class")).to_have_value(str(visitors.MOST_PER_CLASS))
        first.get_by_label("Class names").fill("blue")
        first.locator("#learn").click()
        expect(first.locator("#classes .card b")).to_have_text(["green", "red", "blue"])
        for page, classes in ((first, 3), (second, 2)):
            upload(page, picture("blue", 99))
            expect(page.locator("#answer .score")).to_have_count(classes)
        open_tab(second, "Review")
        expect(second.locator("#gallery")).to_contain_text("No pictures to review")
        shown = second.request.get(address + first.locator("#classes img").first.get_attribute("src"))
        assert shown.ok
        left, leave = threading.Event(), space.leave
        monkeypatch.setattr(space, "leave", lambda session_id: (leave(session_id), left.set()))
        first.close()
        assert left.wait(90)
        assert second.request.get(shown.url).status == 404
        second.close()


def test_the_pushed_classes_are_fetched_once_and_reviewed_apart(space, pushed, monkeypatch):
    monkeypatch.setattr(Project, "learn", partialmethod(Project.learn, allow_private_hosts=True))
    requests = []
    for session_id in ("a", "b"):
        space.learn(session_id, [], {"extend": True})
        assert finished(space.of(session_id)).report
        requests.append(len(pushed.web.requests))
    assert requests[0] == requests[1]
    first, second = space.of("a"), space.of("b")
    assert first.project.settings.suffix == ["paint"]
    first.decide("red", next(row["hash"] for row in first.project.rows() if row["label"] == "red"), "drop")
    assert not any(row["decision"] for row in second.project.rows())
    space.leave("a")
    second.retrain()  # Queued behind the clearing up.
    assert finished(second).report
    assert not first.project.path.exists()
    assert space.with_token(first.token) is None


def test_a_visitor_cannot_name_engines_files_or_private_hosts(space, pushed, tmp_path):
    asked = len(pushed.web.requests)
    options = {"engine": [pushed.web.engine], "labelled": str(tmp_path / "web"), "backbone": ["elsewhere"]}
    space.learn("a", ["red", "blue"], options | {"allow_private_hosts": True, "head": "finetune"})
    assert finished(space.of("a")).report
    project = space.of("a").project
    assert {row["engine"] for row in project.rows()} == {"folder"}
    assert (project.settings.labelled, project.settings.head) == ([], "gda")
    space.learn("b", ["blue"], {"extend": True, "allow_private_hosts": True})  # The dataset's links are on loopback.
    assert "No pictures" in finished(space.of("b")).error
    assert len(pushed.web.requests) == asked
    assert space.of("b").model.labels == ["green", "red"]


def test_learning_is_capped(space, monkeypatch):
    many = [f"class {index}" for index in range(visitors.MOST_CLASSES - 1)]
    for names, options in ((many, {"extend": True}), (["a", "b"], {"per_class": 41}), (["a"], {"suffix": ["x", "y"]})):
        with pytest.raises(C2CError, match="install c2c-hf"):
            space.learn("a", names, options)
    monkeypatch.setattr(visitors, "MOST_LESSONS", 1)
    monkeypatch.setattr(visitors, "MOST_LEARNERS", 1)
    space.learn("a", ["red", "blue"], {})
    finished(space.of("a"))
    with pytest.raises(C2CError, match="turns at learning"):
        space.learn("a", ["green"], {})
    with pytest.raises(C2CError, match="Too many visitors"):
        space.learn("b", ["red", "blue"], {})
    monkeypatch.setattr(visitors, "IDLE_SECONDS", -1)
    space.learn("b", ["red", "blue"], {})
    assert space.of("a").project.classes == []
