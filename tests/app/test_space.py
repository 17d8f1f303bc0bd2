import os
import sysconfig

import httpx
import pytest
from playwright.sync_api import expect

from c2c_hf import Project
from c2c_hf.app import visitors
from c2c_hf.app.markup import TABS
from c2c_hf.app.visitors import Visit, Visitors
from tests.app.conftest import Client, choose, finished, open_tab, photos, press, run_job, started
from tests.support.hub import loopback_hub
from tests.support.proxy import proxy_to
from tests.support.server import under_public_name
from tests.support.web import class_folders, colour_web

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
def two(pushed, connect, tmp_path):
    """Two visitors of one Space."""
    engine = [f"folder:{class_folders(tmp_path / 'web')}"]
    first = connect(Visitors(REPO, REPO, tmp_path / "visitors", engine), "a" * 32)
    return first, Client(first.host, "b" * 32, first.http)


@pytest.fixture
def links_are_public(monkeypatch):
    """The dataset's links are on loopback, where a Space never goes."""
    create = Visit.__init__
    monkeypatch.setattr(
        Visit, "__init__", lambda self, *more: create(self, *more) or setattr(self, "allow_private_hosts", True)
    )


def test_the_pushed_folder_runs_as_a_space_behind_a_proxy_that_drops_connections(pushed, visit, tmp_path):
    folder = pushed.repos["space", REPO].save(tmp_path / "space")
    script, engine = (folder / "app.py").read_text(), f"folder:{class_folders(tmp_path / 'web')}"
    assert 'pushed["dataset"])' in script
    (folder / "app.py").write_text(script.replace('pushed["dataset"])', f'pushed["dataset"], engine=[{engine!r}])'))
    # -S leaves out the hooks through which this package is installed. The folder of app.py comes before the libraries.
    libraries = os.pathsep.join(map(sysconfig.get_path, ("stdlib", "purelib", "platlib")))
    environment = {"PYTHONPATH": libraries, "HF_HUB_CACHE": str(tmp_path / "empty"), "SPACE_ID": REPO}
    with started("-S", "app.py", cwd=folder, environment=environment) as address, proxy_to(address) as proxy:
        for path in ("config", "gradio_api/file=app.py"):
            assert httpx.get(address + path, follow_redirects=True).status_code == 404
        page, other = visit(proxy.url), visit(proxy.url)
        open_tab(page, "Learn")
        expect(page.locator("#classes")).to_contain_text("This model knows 2 classes")
        assert page.get_by_label("Engines").count() == 0
        page.get_by_role("checkbox", name="Keep this model's classes").uncheck()
        proxy.down = True
        page.get_by_label("Class names").fill("blue, yellow")
        press(page, "Learn")
        expect(page.locator("#notice")).to_contain_text("The connection broke")
        proxy.down = False
        run_job(page, lambda: press(page, "Learn"), "Learned")

        open_tab(page, "Try")
        proxy.down = True
        choose(page, photos("blue", 99))
        expect(page.locator("#offline")).to_be_visible()
        proxy.down = False
        expect(page.locator(".score span")).to_have_text(["blue", "yellow"])
        page.goto(proxy.url, wait_until="commit")  # As when the Hub's page is reloaded.
        expect(page.locator(".score span")).to_have_text(["blue", "yellow"])
        expect(page.locator(".nearest b").first).to_have_text("blue")
        choose(other, photos("green", 99))
        expect(other.locator(".score span")).to_have_text(["green", "red"])


def test_the_pushed_classes_are_fetched_once_and_reviewed_apart(two, pushed, links_are_public):
    requests = []
    for visitor, names in zip(two, ("blue", ""), strict=True):
        assert "No pictures to review" in visitor.get("review")
        assert "Learned" in visitor.job("learn", {"extend": "yes", "names": names})
        requests.append(len(pushed.web.requests))
    assert requests[0] == requests[1]
    first, second = (each.session.project for each in two)
    assert (first.classes, second.classes) == (["green", "red", "blue"], ["green", "red"])
    assert first.settings.suffix == ["paint"]
    two[0].post("decide", {"action": "drop", "picture": f"{first.review.arranged('red')['kept'][0]['key']} red"})
    assert (first.review.unapplied(), second.review.unapplied()) == (1, 0)
    assert two[0].http.get(f"{two[1].token}/picture?hash={first.rows('blue')[0]['hash']}").status_code == 404
    assert "only be kept at the start" in two[0].post("learn", {"extend": "yes"}).text


def test_a_visitor_cannot_name_engines_files_or_private_hosts(two, pushed, tmp_path):
    (first, second), asked = two, len(pushed.web.requests)
    options = {"engine": pushed.web.engine, "labelled": tmp_path / "web", "backbone": "elsewhere", "head": "finetune"}
    assert "Learned" in first.job("learn", options | {"names": "red, blue", "allow_private_hosts": "yes"})
    project = first.session.project
    assert {row["engine"] for row in project.rows()} == {"folder"}
    assert not project.settings.labelled and project.settings.head == "gda"
    assert first.post("evaluate", {"test": tmp_path / "web"}).status_code == 400

    said = second.job("learn", {"names": "blue", "extend": "yes"})  # To a Space, the dataset's links are dead.
    assert "This model's classes cannot be kept" in said and "green" not in said
    assert len(pushed.web.requests) == asked
    assert (second.session.model.labels, second.session.lessons) == (["green", "red"], 0)


def test_a_visitor_corrects_the_pushed_model_and_downloads_theirs(two, links_are_public):
    visitor = two[0]
    visitor.post("try", visitor.upload(photos("blue", 1)))
    assert "This is really" in visitor.get("try")
    (tried,) = visitor.host.uploads.tried(visitor.token)
    assert "Added your photos" in visitor.job("correct", {"picture": tried.id, "class": "blue"})
    assert visitor.session.model.labels == ["blue", "green", "red"]
    assert "Prepared" in visitor.job("export", {"format": "links"})
    assert [visitor.http.get(f"{each.token}/download").status_code for each in two] == [200, 404]
    for name, values in (("preview-push", {"repo": REPO}), ("export", {"format": "pictures"})):
        assert visitor.post(name, values).status_code == 400


def test_a_visitor_starts_from_photos_alone_within_the_cap(two, monkeypatch):
    first, second = two
    assert "A model is made once" in first.job("photos", first.upload(photos("blue", 1, 2)) | {"class": "bleu"})
    assert not any("This cannot be shown" in first.get(tab) for tab in TABS)
    assert "Renamed" in first.job("rename", {"class": "bleu", "to": "blue"})
    assert "Added your photos" in first.job("photos", first.upload(photos("red", 1, 2)) | {"class": "red"})
    assert first.session.model.labels == ["blue", "red"]

    files = {f"all/{colour}/{name}": data for colour in ("red", "yellow") for name, data in photos(colour, 1).items()}
    said = second.job("photos", second.upload(files | {"all/cover.jpg": files["all/red/red-1.jpg"]}))
    assert "in no class's folder: all/cover.jpg" in said and second.session.model.labels == ["red", "yellow"]
    monkeypatch.setattr(visitors, "MOST_PHOTOS", 2)
    for name in ("photos", "test-photos"):
        assert "takes in up to 2 photos" in second.job(name, second.upload(photos("red", 3)) | {"class": "red"})


def test_learning_is_capped_and_a_refusal_costs_no_turn(two, monkeypatch):
    (first, second), many = two, ",".join(f"class {index}" for index in range(visitors.MOST_CLASSES - 1))
    monkeypatch.setattr(visitors, "MOST_LESSONS", 1)
    monkeypatch.setattr(visitors, "MOST_LEARNERS", 1)
    for values in ({"names": many, "extend": "yes"}, {"per_class": 41}, {"suffix": "x, y"}):
        assert "install c2c-hf" in first.post("learn", {"names": "a, b"} | values).text
    for _ in range(8):
        assert "Not done" in first.job("learn", {"names": "red, " + "x" * 1000})
    assert "Learned" in first.job("learn", {"names": "red, blue"})
    assert "turns at learning" in first.post("learn", {"names": "green"}).text
    assert "Too many visitors" in second.post("learn", {"names": "red, blue"}).text

    monkeypatch.setattr(visitors, "IDLE_SECONDS", -1)
    folder = first.session.project.path
    second.post("learn", {"names": "red, blue"})
    assert finished(second.session).succeeded  # It was queued behind the clearing up.
    assert not folder.exists() and first.session.project.classes == []
