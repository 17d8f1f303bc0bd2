import io
import json
import shutil
from pathlib import Path

import pytest
from hypothesis import given
from hypothesis import strategies as st
from PIL import Image

from c2c_hf import C2CError, Project
from c2c_hf.download import Outcome
from c2c_hf.project import training
from c2c_hf.project.decisions import decide
from c2c_hf.project.folder import Folder
from c2c_hf.project.rows import Rows
from c2c_hf.project.store import Category, State, StoredHit
from tests.project.conftest import snapshot
from tests.support.server import Reply
from tests.support.web import class_folders, picture


def row_of(project, ending):
    (row,) = [row for row in project.rows() if row["url"].endswith(ending)]
    return row


def test_decisions_outrank_the_cleaner_and_survive_later_steps(learn, colours):
    learn(["red", "green"])
    project = learn.project
    project.decide("red", f"{colours.url}/red/0.jpg", "move", to="Green")
    project.decide("red", row_of(project, "/red/1.jpg")["hash"], "drop")
    learn("blue")
    learn("red", per_class=10)
    project.rename("green", "lime")
    moved, dropped = row_of(project, "/red/0.jpg"), row_of(project, "/red/1.jpg")
    assert (moved["label"], moved["found_as"], moved["status"]) == ("lime", "red", "kept")
    assert (dropped["status"], dropped["reason"]) == ("dropped", "dropped by you")
    project.decide("lime", moved["hash"], "undo")
    assert row_of(project, "/red/0.jpg")["label"] == "red"


@pytest.mark.parametrize("clean", ["auto", "none"])
@pytest.mark.parametrize(("action", "to"), [("drop", None), ("move", "green")])
def test_a_decision_holds_for_copies_also_those_that_come_later(learn, colours, clean, action, to):
    for name, size in (("7", (96, 72)), ("9", (128, 96))):
        Image.open(io.BytesIO(picture("red", 0))).resize(size).save(copy := io.BytesIO(), "JPEG", quality=95)
        colours.replies[f"/red/{name}.jpg"] = copy.getvalue()
    learn(["red", "green"], clean=clean)
    project = learn.project

    def fates():
        rows = [row for row in project.rows() if row["url"].endswith(("/red/0.jpg", "/red/7.jpg", "/red/9.jpg"))]
        return [(row["label"], row["decision"]) for row in rows]

    project.decide("red", f"{colours.url}/red/0.jpg", action, to=to)
    project.retrain()
    assert fates() == [(to or "red", action)] * 2
    learn("red", per_class=10)
    assert fates() == [(to or "red", action)] * 3
    assert sum(bool(row["decision"]) for row in project.rows()) == 3
    project.decide(to or "red", f"{colours.url}/red/9.jpg", "undo")
    project.retrain()
    assert fates() == [("red", None)] * 3


def test_a_renamed_class_is_not_searched_again(learn, colours):
    learn(["red", "green"])
    colours.requests.clear()
    learn.project.rename("red", "Scarlet")
    learn("scarlet")
    assert colours.paths == []
    assert learn.project.predict(picture("red", 500))[0]["label"] == "Scarlet"
    with pytest.raises(C2CError, match="already has"):
        learn.project.rename("green", "SCARLET")


def test_a_removed_class_takes_its_pictures_but_not_those_moved_out(learn, colours):
    learn(["red", "green", "blue"])
    project = learn.project
    gone = row_of(project, "/red/1.jpg")["hash"]
    project.decide("red", f"{colours.url}/red/0.jpg", "move", to="green")
    project.remove("red")
    assert project.model.labels == ["blue", "green"]
    assert not project.picture_path(gone).exists()
    assert row_of(project, "/red/0.jpg")["status"] == "kept"
    with pytest.raises(C2CError, match="Fewer than two"):
        project.remove("blue")
    assert project.classes == ["green", "blue"]


@pytest.mark.parametrize("reply", [404, Reply(picture("red", 0), headers={"X-Robots-Tag": "noai"})])
def test_a_withdrawn_picture_leaves_the_caches_the_model_and_the_export(learn, colours, tmp_path, reply):
    learn(["red", "green"], clean="none")
    project = learn.project
    hash, head = row_of(project, "/red/0.jpg")["hash"], (project.model_path / "predictor.safetensors").read_bytes()
    features = snapshot(project.folder.features)
    colours.replies["/red/0.jpg"] = reply
    assert project.refresh(allow_private_hosts=True)["withdrawn"] == 1
    assert row_of(project, "/red/0.jpg")["reason"] == "withdrawn"
    assert not project.picture_path(hash).exists()
    assert sum(map(len, snapshot(project.folder.features).values())) < sum(map(len, features.values()))
    assert (project.model_path / "predictor.safetensors").read_bytes() != head
    assert project.export(tmp_path / "export").links == 15
    colours.replies.clear()
    learn("red")
    assert row_of(project, "/red/0.jpg")["reason"] == "withdrawn"


def test_an_outage_is_no_withdrawal(learn, colours):
    learn(["red", "green"])
    before = snapshot(learn.project.model_path)
    colours.replies["/red/0.jpg"] = 503
    result = learn.project.refresh(allow_private_hosts=True)
    assert (result["withdrawn"], result["unchecked"]) == (0, 1)
    assert snapshot(learn.project.model_path) == before


def test_no_model_stays_when_a_whole_class_of_two_is_withdrawn(learn, colours):
    learn(["red", "green"])
    colours.replies |= {f"/red/{index}.jpg": 410 for index in range(8)}
    assert "model was removed" in learn.project.refresh(allow_private_hosts=True)["warnings"][0]
    assert not learn.project.model_path.exists()


def test_evaluation_reaches_the_card_only_from_unseen_pictures(learn, tmp_path):
    learn(["red", "green"])
    project, card = learn.project, learn.project.model_path / "README.md"
    assert "trained on" in project.evaluate(class_folders(tmp_path / "seen", ["red", "green"]))["warnings"][0]
    assert "model-index" not in card.read_text("utf-8")
    result = project.evaluate(class_folders(tmp_path / "test", ["red", "green", "blue"], first=500))
    assert list(result["per_class"]) == ["green", "red"]
    assert "'blue'" in result["warnings"][0]
    assert "model-index" in card.read_text("utf-8")
    learn("blue")
    assert "model-index" not in card.read_text("utf-8")


def test_smaller_copies_of_the_training_pictures_are_no_test(learn, tmp_path):
    learn(["red", "green"])
    for path in class_folders(tmp_path / "seen", ["red", "green"]).glob("*/*"):
        Image.open(path).resize((58, 43)).save(path)
    assert "or on copies" in learn.project.evaluate("seen")["warnings"][0]
    assert learn.project.record()["evaluation"] is None


def test_adapting_lasts_through_later_steps_and_can_be_undone(learn, tmp_path):
    learn(["red", "green"])
    project, head = learn.project, learn.project.model_path / "predictor.safetensors"
    project.adapt(class_folders(tmp_path / "mine", ["red", "green", "blue"], count=30, first=500))
    learn("blue")
    adapted = head.read_bytes()
    assert project.predict(picture("blue", 900))[0]["label"] == "blue"
    project.adapt(None)
    assert head.read_bytes() != adapted


def test_the_nearest_training_picture_of_a_training_picture_is_itself(learn):
    learn(["red", "green"], clean="none")
    assert learn.project.nearest(picture("green", 3))[0]["url"].endswith("/green/3.jpg")


NAMES = ["a", "b", "c"]
DECISIONS = st.tuples(st.integers(0, 8), st.sampled_from(["keep", "drop", "move", "undo"]), st.sampled_from(NAMES))


@given(
    st.lists(st.integers(0, 3), min_size=9, max_size=9),
    st.lists(DECISIONS, max_size=8),
    st.sets(st.integers(0, 2), max_size=2),
)
def test_no_decisions_make_rows_collide(contents, decisions, removed):
    with Folder(Path("nowhere")).reading() as store:  # An empty database of its own.
        store.state = State(classes=[Category(id, name) for id, name in enumerate(NAMES)])
        store.put_hits(StoredHit(f"u{index}", "web", class_id=index % 3) for index in range(9))
        store.put_outcomes(Outcome(f"u{index}", "ok", picture=f"h{each}") for index, each in enumerate(contents))

        def row(index):
            return next(row for row in Rows(store) if row["url"] == f"u{index}")

        def candidates():
            return sorted((row["label"], row["hash"]) for row in Rows(store) if row["candidate"])

        def assert_cached_summaries_are_true():
            cached = Rows(store).summaries()
            store.connection.execute("DELETE FROM summaries")
            fresh = Rows(store).summaries(save=True)
            assert json.dumps(cached, default=vars) == json.dumps(fresh, default=vars)

        for index, action, target in decisions:
            assert_cached_summaries_are_true()
            before = row(index)
            decide(store, before["label"], [before["hash"]], action, target if action == "move" else None)
            after = row(index)
            assert after["label"] == {"move": target, "undo": after["found_as"]}.get(action, before["label"])
            assert (after["reason"] == "dropped by you") == (action == "drop")
        assert_cached_summaries_are_true()
        store.put_outcomes([Outcome("u0", "withdrawn"), Outcome("u1", "ok", picture="h0")])
        assert_cached_summaries_are_true()
        staying = [(label, hash) for label, hash in candidates() if NAMES.index(label) not in removed]
        store.remove_classes(removed)
        assert candidates() == staying
        assert_cached_summaries_are_true()


@pytest.mark.parametrize("tidy", [lambda p: p.remove("blue"), lambda p: p.refresh(allow_private_hosts=True)])
def test_spare_downloads_are_not_kept_beyond_reach_of_a_withdrawal(learn, colours, tidy):
    colours.results["blue"] = ["/dead.jpg", *(f"/blue/{index}.jpg" for index in range(12))]
    colours.replies["/dead.jpg"] = Reply(status=404)
    project = learn.project

    def spare():
        stored = {path.stem for path in project.folder.pictures.folder.rglob("*.jpg")}
        return stored - {row["hash"] for row in project.rows()}

    learn(["red", "green", "blue"])
    assert spare()
    tidy(project)
    assert not spare()
    assert learn("blue", per_class=12).classes["blue"]["downloaded"] == 12


def test_renaming_keeps_the_words_that_were_searched_for(learn, colours):
    colours.results["red fox"] = [f"/red/{index}.jpg" for index in range(12)]
    learn(["red_fox", "green"])
    learn.project.rename("red_fox", "fox")
    assert learn("fox", per_class=12).classes["fox"]["queries"] == ["red fox"]


def test_a_step_loses_its_test_accuracy_when_its_model_changes(learn, tmp_path):
    learn(["red", "green"])
    test, project = class_folders(tmp_path / "test", ["red", "green"], first=500), learn.project
    accuracy = project.evaluate(test)["accuracy"]
    learn("blue")
    project.evaluate(test)
    learn([], head="ncm")
    assert [step["test_accuracy"] for step in project.history] == [accuracy, None]


def test_an_update_judges_a_shared_picture_for_both_classes(tmp_path, small_backbone, monkeypatch):
    monkeypatch.setattr(training, "UPDATE_FROM", 100)
    folder, project = class_folders(tmp_path / "in", ["red", "green", "blue"], count=60), Project("project")
    project.learn(["red", "green", "blue"], engine="folder:in", backbone=small_backbone, per_class=100)
    shared = [row for row in project.rows("red") if row["status"] == "kept"][-1]
    monkeypatch.delattr(training, "fit")
    shutil.copy(shared["url"], folder / "green" / "same.jpg")
    project.learn("green")
    project.decide("green", shared["hash"], "keep")
    project.retrain()
    fates = [(row["label"], row["reason"]) for row in project.rows() if row["hash"] == shared["hash"]]
    assert fates == [("red", "found for another class"), ("green", "")]


def test_a_large_project_is_updated_and_agrees_with_a_full_fit(tmp_path, small_backbone, monkeypatch):
    monkeypatch.setattr(training, "UPDATE_FROM", 100)
    class_folders(tmp_path / "in", ["red", "green", "blue"], count=60)
    class_folders(tmp_path / "in", ["yellow"], count=6)
    project = Project("project")
    project.learn(["red", "green", "blue"], engine="folder:in", backbone=small_backbone, per_class=100)
    untouched = project.rows("blue")
    with monkeypatch.context() as patched:
        patched.delattr(training, "fit")
        project.decide("red", project.rows("red")[0]["hash"], "drop")
        project.decide("red", project.rows("red")[1]["hash"], "move", to="green")
        assert project.retrain().classes["green"]["found"] == 61
        project.rename("green", "lime")
        assert project.learn("yellow").classes["yellow"]["kept"] > 3
        assert project.retrain() == project.retrain()
    assert project.rows("blue") == untouched
    assert "not trained on yet" not in {row["reason"] for row in project.rows()}
    test = class_folders(tmp_path / "test", count=5, first=500)
    updated = [row["label"] for row in project.predict(test)]
    project.retrain(full=True)
    assert [row["label"] for row in project.predict(test)] == updated and len(set(updated)) == 4


def test_a_withdrawal_is_never_a_mere_update(learn, colours, monkeypatch):
    monkeypatch.setattr(training, "UPDATE_FROM", 10)
    learn(["red", "green", "blue"])
    monkeypatch.delattr(training, "update")
    colours.replies["/red/0.jpg"] = 404
    assert learn.project.refresh(allow_private_hosts=True)["withdrawn"] == 1


def test_a_withdrawn_picture_that_was_dropped_leaves_the_contact_sheet(learn, colours):
    learn(["red", "green"])
    project = learn.project
    project.decide("red", f"{colours.url}/red/0.jpg", "drop")
    project.retrain()
    before = project.folder.sheet.read_bytes()
    colours.replies["/red/0.jpg"] = 404
    project.refresh(allow_private_hosts=True)
    assert project.folder.sheet.read_bytes() != before


def test_a_class_with_no_pictures_is_no_longer_named_once_it_is_removed(learn):
    learn(["red", "green", "blue"])
    project = learn.project
    project.decide("blue", (row["hash"] for row in project.rows("blue")), "drop")
    assert any("'blue' has no pictures" in warning for warning in project.retrain().warnings)
    assert not any("blue" in warning for warning in project.remove("blue").warnings)
    assert "blue" not in (project.model_path / "README.md").read_text("utf-8")


def test_pictures_are_named_by_a_column_of_the_dataset_and_not_by_rows(learn):
    learn(["red", "green"])
    project = learn.project
    project.decide("red", project.dataset().select([0, 1])["hash"], "drop")
    assert [row["decision"] for row in project.rows()[:3]] == ["drop", "drop", None]
    with pytest.raises(C2CError, match='"hash" or "url"'):
        project.decide("red", project.rows()[:2], "keep")


def test_folders_that_cannot_be_meant_are_refused(learn, tmp_path):
    learn(["red", "green"])
    class_folders(tmp_path / "private")
    with pytest.raises(C2CError, match="name is empty"):
        learn.project.adapt("")
    with pytest.raises(C2CError, match="project's own files"):
        learn.project.export("project/model/links")


def test_a_cancelled_retry_of_a_rebuild_lets_no_changed_picture_in(learn, colours, small_backbone):
    learn(["red", "green"], clean="none")
    learn.project.export("links")
    colours.replies["/red/0.jpg"] = picture("blue", 1)
    project = Project("rebuilt")
    first = project.rebuild("links", backbone=small_backbone, allow_private_hosts=True)

    def cancel(stage, done, total):
        if stage == "download" and done == total:
            raise KeyboardInterrupt

    with pytest.raises(KeyboardInterrupt):
        Project("rebuilt", progress=cancel).rebuild("links", allow_private_hosts=True)
    assert project.retrain().classes["red"]["kept"] == 7
    assert project.rebuild("links", allow_private_hosts=True).classes == first.classes
