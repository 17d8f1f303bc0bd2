import re
import socket
import threading

import pytest

from c2c_hf import Project
from c2c_hf.app import serve
from c2c_hf.app.jobs import RETRAIN
from c2c_hf.app.session import Owner
from c2c_hf.core.messages import C2CError
from tests.app.conftest import finished
from tests.support.web import picture


def test_nothing_is_served_without_the_token(owner, project):
    assert owner.http.base_url.host == "127.0.0.1"
    assert "default-src 'self'" in owner.http.get(f"{owner.token}/learn").headers["Content-Security-Policy"]
    wrong = "0" * len(owner.token)
    for path in ("", f"{wrong}/learn", f"{wrong}/picture?hash={project.rows()[0]['hash']}", "é/learn"):
        reply = owner.http.get(path)
        assert reply.status_code == 403 and owner.token not in reply.text
    assert owner.http.post(f"{wrong}/remove", data={"class": "red"}).status_code == 403
    assert owner.session.job is None


def test_the_page_runs_no_head_file(owner, project, tmp_path):
    (tmp_path / "head.py").write_text("open('ran', 'w')")
    reply = owner.post("learn", {"head": tmp_path / "head.py"})
    assert "command line" in reply.text and owner.session.job is None and not (tmp_path / "ran").exists()


def test_the_projects_pictures_are_the_only_files_served(owner, project):
    hash = project.rows()[0]["hash"]
    assert owner.http.get(f"{owner.token}/picture?hash={hash}").content == project.picture_path(hash).read_bytes()
    for path in (f"picture?hash={'0' * 64}", "picture?hash=../sheet", "project.json", f"tested?hash={hash}"):
        assert owner.http.get(f"{owner.token}/{path}").status_code == 404


def test_an_upload_stays_in_its_folder_and_under_its_limit(owner):
    def put(name, data=b"x", batch="1"):
        return owner.http.put(f"{owner.token}/upload", params={"batch": batch, "name": name}, content=data)

    assert [each.status_code for each in (put("../a.jpg"), put("/a.jpg"), put("a.jpg", batch=".."))] == [400] * 3
    owner.host.uploads.most_file_bytes = 1_000_000
    assert "over the limit of 1 MB" in put("a.jpg", bytes(1_000_001)).text
    assert "no picture among" in owner.post("try", owner.upload({"notes.txt": b"words"})).text
    assert owner.post("try", owner.upload({"no ending": picture("red", 99)})).status_code == 204


def test_the_count_of_unapplied_changes_outlives_a_restart(owner, connect, project):
    keys = [row["key"] for row in project.review.arranged("red")["kept"][:3]]
    chosen = {"class": "red", "picture": [f"{key} red" for key in keys]}
    owner.post("decide", chosen | {"action": "drop"})
    restarted = connect(Owner(project.path))
    assert "Retrain with 3 changes" in restarted.get("review")
    assert ">Retrain<" in restarted.post("decide", chosen | {"action": "undo"}).text


def test_the_address_holds_the_class_and_the_page(owner, project, monkeypatch):
    monkeypatch.setattr("c2c_hf.app.review_tab._A_PAGE", 5)
    keys, cards = [row["key"] for row in project.review.arranged("blue")["kept"]], re.compile('<figure id="(.+?)"')
    for start, expected in (("5", keys[5:10]), ("99", keys[-5:]), ("²", keys[:5])):
        page = owner.get("review", **{"class": "blue", "start": start})
        assert cards.findall(page) == expected

    # No picture is skipped when those before it have left the list.
    for action, key in zip(("drop", "drop", "keep"), keys, strict=False):
        owner.post("decide", {"action": action, "picture": f"{key} blue"})
    following = re.search('rel="next" href="(.+?)"', page)[1]
    assert cards.findall(owner.http.get(f"{owner.token}/{following}", follow_redirects=True).text) == keys[5:10]


def test_a_download_belongs_to_the_model_that_is_there_now(owner, project):
    def status():
        return owner.http.get(f"{owner.token}/download").status_code

    assert "Prepared" in owner.job("export", {"format": "links"})
    assert status() == 200 and "project-links.zip" in owner.get("ship")
    project.decide("blue", project.rows("blue")[0]["hash"], "drop")
    assert status() == 404 and "Retrain with 1 change" in owner.get("ship")
    assert "Press Retrain first" in owner.job("export", {"format": "onnx"})
    project.retrain()
    assert status() == 404


def test_a_page_that_was_read_before_a_job_ended_does_not_say_that_it_has(owner, monkeypatch):
    """Otherwise it would stop watching the job, and keep what it read."""
    release, record = threading.Event(), Project.record

    def record_and_end_the_job(project):
        read = record(project)
        release.set()
        finished(owner.session)
        return read

    owner.session.start(RETRAIN, lambda project: release.wait(90) and None)
    monkeypatch.setattr(Project, "record", record_and_end_the_job)
    assert "Retraining…" in owner.get("learn")
    assert "Retrained in" in owner.get("learn")


def test_a_list_in_the_settings_is_replaced_and_the_others_stay(owner, project):
    before = project.settings
    assert "Learned" in owner.job("learn", {"catch_all": "blue"})
    assert (project.settings.catch_all, project.settings.engine) == (["blue"], before.engine)


def test_advice_is_in_the_pages_words(owner):
    said = owner.job("learn", {"names": "nothing at all"})
    assert "try another kind of thing, or another engine under Settings" in said and "--" not in said


def test_kept_test_photos_follow_their_class(owner, project):
    for colour in ("red", "green"):
        owner.job("test-photos", owner.upload({"a.jpg": picture(colour, 99)}) | {"class": colour})
    project.rename("red", "warm/hot")
    project.merge("green", "warm/hot")
    owner.job("evaluate", {"set": "my photos"})
    evaluation, answers = project.test_sets.last()
    assert (evaluation["warnings"], [each.label for each in answers]) == ([], ["warm/hot"] * 2)
    owner.post("remove-set", {"set": "my photos"})
    assert project.test_sets.counts() == {}


def test_a_taken_or_impossible_port_and_a_damaged_project_are_named(tmp_path):
    with socket.create_server(("127.0.0.1", 0)) as taken:
        for port in (taken.getsockname()[1], 70_000):
            with pytest.raises(C2CError, match="--port"):
                serve(tmp_path, port=port)
    (tmp_path / "project.json").write_text("{}")
    with pytest.raises(C2CError, match="damaged"):
        serve(tmp_path)
