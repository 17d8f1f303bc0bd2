import inspect
import shutil
from pathlib import Path

import pytest

import c2c_hf
from c2c_hf import C2CError, Project
from c2c_hf.config import LearnOptions
from c2c_hf.core.classlist import ClassSpec
from c2c_hf.core.pictures import Picture
from c2c_hf.embed import backbone as backbone_module
from tests.project.conftest import snapshot
from tests.support.models import tiny_siglip
from tests.support.server import Reply
from tests.support.web import class_folders, picture


def queries(server):
    return {request.query["q"] for request in server.requests if request.path == "/search"}


def test_names_become_a_classifier(learn, tmp_path):
    report = learn(["red", "green", "blue"])
    assert {name: (each["found"], each["downloaded"]) for name, each in report.classes.items()} == dict.fromkeys(
        ["red", "green", "blue"], (8, 8)
    )
    result = learn.project.evaluate(class_folders(tmp_path / "test", ["red", "green", "blue"], first=500))
    assert result["accuracy"] == 1
    dataset = learn.project.dataset()
    assert len(dataset) == 24
    assert all((row["status"] == "kept") == (row["reason"] == "") for row in dataset)
    assert learn.project.folder.sheet.is_file()


@pytest.mark.parametrize("reads_text", [False, True])
def test_the_stock_pipeline_gives_the_same_labels(learn, tmp_path, reads_text):
    from transformers import pipeline

    learn(["red", "green", "blue"], **({"backbone": tiny_siglip(tmp_path / "siglip")} if reads_text else {}))
    rows = learn.project.predict(class_folders(tmp_path / "test", count=3, first=500))
    stock = pipeline("image-classification", model=str(learn.project.model_path))
    assert [stock(row["image"])[0]["label"] for row in rows] == [row["label"] for row in rows]
    assert len({row["label"] for row in rows}) == 3


def test_a_later_step_does_only_its_own_work_and_keeps_the_settings(learn, colours, monkeypatch):
    learn(["red", "green"], suffix="paint")
    colours.requests.clear()
    decoded = set()
    decode = backbone_module.CacheKey.decode
    monkeypatch.setattr(backbone_module.CacheKey, "decode", lambda spec, p: decoded.add(p.hash) or decode(spec, p))
    report = learn("blue")
    assert list(report.classes) == ["red", "green", "blue"]
    assert queries(colours) == {"blue paint"}
    assert not [path for path in colours.paths if path.startswith(("/red", "/green"))]
    assert decoded == {row["hash"] for row in learn.project.rows() if row["label"] == "blue"}
    assert [step["classes"] for step in learn.project.history] == [["red", "green"], ["blue"]]


def test_nothing_new_changes_nothing(learn, colours):
    learn(["red", "green"])
    before = snapshot(learn.project.path)
    colours.requests.clear()
    assert list(learn(["RED", "Green"]).classes) == ["red", "green"]
    assert colours.paths == []
    assert snapshot(learn.project.path) == before


def test_the_order_of_arrival_does_not_change_the_model(learn):
    learn(["blue", "red"])
    learn("green")
    stepwise, learn.project = learn.project, Project("at-once")
    learn(["red", "green", "blue"])
    heads = [(each.model_path / "predictor.safetensors").read_bytes() for each in (stepwise, learn.project)]
    assert heads[0] == heads[1]


def test_a_new_suffix_is_a_new_step_and_leaves_other_classes_their_own(learn, colours):
    learn(["red", "green"])
    report = learn("red", suffix="sketch")
    assert (report.classes["red"]["downloaded"], report.classes["green"]["downloaded"]) == (16, 8)
    colours.requests.clear()
    assert learn("green").classes["green"]["downloaded"] == 8
    assert queries(colours) == set()
    assert {row["step"] for row in learn.project.rows() if row["label"] == "red"} == {1, 2}


def test_a_date_range_is_a_new_step(tmp_path, small_backbone):
    class_folders(tmp_path / "dated" / "2001", ["red", "green"])
    class_folders(tmp_path / "dated" / "2002", ["red", "green"], count=5, first=50)
    project = Project("project")
    project.learn(["red", "green"], engine="folder:dated", backbone=small_backbone, since=2001, until=2001)
    assert project.learn(since=2002, until=2002).classes["red"]["downloaded"] == 13
    assert [step["step"] for step in project.history] == [1, 2]


def test_a_class_can_be_searched_by_other_words(learn, colours):
    report = learn([ClassSpec("african ass", queries=("red",)), "green"])
    assert report.classes["african ass"]["queries"] == ["red"]
    with pytest.raises(C2CError, match="explicit"):
        learn("wild ass")
    assert queries(colours) == {"red", "green"}


def test_dead_links_and_repeats_are_topped_up(learn, colours):
    colours.replies |= {"/red/0.jpg": 404, "/red/1.jpg": "<html>", "/red/2.jpg": picture("red", 3)}
    counts = learn(["red", "green"], clean="none").classes["red"]
    assert (counts["found"], counts["kept"]) == (11, 8)
    assert counts["dropped"] == {"dead link": 1, "unreadable": 1, "duplicate": 1}


def test_raising_per_class_fetches_only_the_rest(learn, colours):
    learn(["red", "green"])
    colours.requests.clear()
    assert learn([], per_class=10).classes["red"]["downloaded"] == 10
    assert sorted(path for path in colours.paths if path.startswith("/red")) == ["/red/8.jpg", "/red/9.jpg"]


def test_an_engine_that_repeats_itself_gives_a_shortfall(learn, colours):
    colours.results["red"] = ["/red/0.jpg", "/red/1.jpg", "/red/2.jpg"] * 999
    report = learn(["red", "green"], per_class=50)
    assert report.classes["red"]["downloaded"] == 3
    assert report.complete
    assert any("short of the 50" in warning and "red 3" in warning for warning in report.warnings)
    assert len(colours.paths) < 30


def test_the_same_pictures_for_two_classes_are_not_trained_on(learn, colours):
    colours.results["crimson"] = colours.results["red"] = [f"/red/{index}.jpg" for index in range(8)]
    report = learn(["red", "crimson", "green", "blue"])
    assert report.classes["red"]["kept"] == report.classes["crimson"]["kept"] == 0
    assert any("red" in warning and "crimson" in warning for warning in report.warnings)


def test_a_name_with_no_pictures_is_reported_and_not_saved(learn):
    report = learn(["red", "ghost", "green"])
    assert not report.complete
    assert "'ghost'" in report.failures[0]
    assert learn.project.classes == ["red", "green"]


def test_a_block_is_named_leaves_the_model_and_is_not_cached(learn, colours):
    learn(["red", "green"])
    before = snapshot(learn.project.model_path)
    colours.replies["/search"] = Reply(status=403)
    (failure,) = learn("blue", head="ncm").failures
    assert "searxng" in failure and "403" in failure
    assert snapshot(learn.project.model_path) == before
    assert learn.project.settings.head == "gda"
    colours.replies.clear()
    assert learn("blue").classes["blue"]["downloaded"] == 8


def test_private_links_need_the_option_each_time(learn, colours):
    with pytest.raises(C2CError, match="--allow-private-hosts"):
        learn(["red", "green"], allow_private_hosts=False)
    assert set(colours.paths) == {"/search"}
    assert learn(["red", "green"]).complete
    assert "--allow-private-hosts" in learn("blue", allow_private_hosts=False).failures[0]


@pytest.mark.parametrize(
    ("names", "options", "cause"),
    [
        ([], {}, "No class names"),
        (["other", "OTHER"], {}, "two classes"),
        (["red", "green"], {"engine": "altavista"}, "altavista"),
        (["red", "green"], {"backbone": "nobody/nothing"}, "nobody/nothing"),
        (["red", "green"], {"head": "forest"}, "forest"),
        (["red", "green"], {"head": "zero-shot"}, "reads text"),
        (["red", "green"], {"clean": "soap"}, "soap"),
        (["red", "green"], {"per_class": 0}, "per_class cannot be 0"),
        (["red", "green"], {"tune": {"k": 5}}, "k is a setting of the head knn"),
        (["red", "green"], {"head": "finetune", "backbone": ["a/b", "c/d"]}, "one backbone"),
        (["red", "green"], {"since": "1/2/2020"}, "not a date"),
        (["red", "green"], {"tune": {"epoch": 3}}, "epochs"),
        (["red", "green"], {"labelled": "nowhere"}, "nowhere"),
        (["red", "green"], {"licence": "open"}, "cannot filter by licence"),
    ],
)
def test_bad_input_is_refused_before_any_work(learn, colours, names, options, cause):
    with pytest.raises(C2CError, match=cause):
        learn(names, **options)
    assert colours.paths == []
    assert not learn.project.path.exists()


def test_an_unreadable_file_is_named_and_the_rest_goes_on(tmp_path, small_backbone):
    folder = class_folders(tmp_path / "in", ["red", "green"])
    (folder / "red" / "broken.jpg").write_bytes(b"no picture")
    report = Project("project").learn(["red", "green"], engine=f"folder:{folder}", backbone=small_backbone)
    assert report.classes["red"]["downloaded"] == 8
    assert any("broken.jpg" in warning for warning in report.warnings)


@pytest.mark.parametrize("inside", [".", "project", "red/project"])
def test_a_project_among_its_inputs_changes_none_and_reads_none_of_its_own(tmp_path, small_backbone, inside):
    folder = class_folders(tmp_path / "in", ["red", "green"])
    inputs, project = snapshot(folder), Project(folder / inside)
    for _ in range(2):
        report = project.learn(["red", "green"], engine=f"folder:{folder}", backbone=small_backbone)
        assert report.classes["red"]["found"] == 8
    assert inputs.items() <= snapshot(folder).items()


def test_an_input_folder_named_like_ours_is_not_overwritten(tmp_path, small_backbone):
    folder = class_folders(tmp_path / "in", {"model": "red", "store": "green"})
    inputs = snapshot(folder)
    with pytest.raises(C2CError, match="not ours"):
        Project(folder).learn(["model", "store"], engine=f"folder:{folder}", backbone=small_backbone)
    assert snapshot(folder) == inputs


def test_odd_names_are_labels_as_typed(learn):
    names = {"AC/DC": "red", '"=1+1"': "green", "../猫 ñ": "blue"}
    learn([ClassSpec(name, queries=(colour,)) for name, colour in names.items()])
    assert [learn.project.predict(picture(colour, 500))[0]["label"] for colour in names.values()] == list(names)


def test_labelled_pictures_are_never_dropped_and_outlive_their_folder(learn, tmp_path):
    own = class_folders(tmp_path / "own", {"Red": "red", "green": "green", "blue": "blue"}, count=2, first=300)
    (own / "green" / "odd.jpg").write_bytes(picture("yellow", 1))
    report = learn(["red", "green"], labelled=own)
    assert any("'blue'" in warning for warning in report.warnings)
    learn("blue")
    shutil.rmtree(own)
    assert any("is gone" in warning for warning in learn("yellow").warnings)
    assert [row["status"] for row in learn.project.rows() if row["labelled"]] == ["kept"] * 7


def test_a_licence_filter_also_holds_for_earlier_pictures(tmp_path, small_backbone):
    class_folders(tmp_path, ["red", "green"])
    lines = [f"{c},{c}/{i:03}.jpg,{'CC BY 4.0' if i % 2 else ''}" for c in ("red", "green") for i in range(8)]
    (tmp_path / "links.csv").write_text("\n".join(["label,url,licence", *lines]))
    project = Project("project")
    project.learn(["red", "green"], engine="table:links.csv", backbone=small_backbone, per_class=4, clean="none")
    assert project.learn(licence="open").classes["red"]["dropped"] == {"licence": 2}
    assert [row["licence"] for row in project.rows() if row["status"] == "kept"] == ["CC BY 4.0"] * 8


@pytest.mark.parametrize("head", ["linear", "mlp", "ncm", "knn", "finetune"])
def test_every_head_learns_predicts_and_evaluates(learn, tmp_path, head):
    tune = {} if head in ("ncm", "knn") else {"epochs": 30, "learning_rate": 0.01}
    learn(["red", "blue"], head=head, tune=tune, labelled=class_folders(tmp_path / "own", ["red"], 1, 300))
    assert learn.project.predict(picture("blue", 500))[0]["label"] == "blue"
    assert learn.project.evaluate(class_folders(tmp_path / "test", ["red", "blue"], first=500))["accuracy"] > 0.9


def test_the_project_follows_the_files_of_a_folder_engine(tmp_path, small_backbone):
    folder, project = class_folders(tmp_path / "in", ["red", "green"], count=5), Project("project")
    project.learn(["red", "green"], engine="folder:in", backbone=small_backbone, clean="none")
    before = {row["url"]: row["hash"] for row in project.rows()}
    (folder / "red" / "000.jpg").write_bytes(picture("red", 77))
    (folder / "red" / "001.jpg").unlink()
    (folder / "red" / "002.jpg").rename(folder / "green" / "moved.jpg")
    project.learn("red")
    rows = {row["url"]: (row["label"], row["hash"], row["status"]) for row in project.rows()}
    assert rows == {str(path): (path.parent.name, Picture.of(path).hash, "kept") for path in folder.glob("*/*")}
    assert not any(project.picture_path(before[str(folder / "red" / name)]).exists() for name in ("000.jpg", "001.jpg"))


def test_a_folder_engine_on_a_disk_that_is_not_mounted_loses_nothing(tmp_path, small_backbone):
    folder, project = class_folders(tmp_path / "in", ["red", "green"], count=5), Project("project")
    first = project.learn(["red", "green"], engine="folder:in", backbone=small_backbone)
    shutil.rmtree(folder)
    folder.mkdir()
    assert project.learn().classes == first.classes


def test_top_k_is_not_capped_by_the_default_count(tmp_path, small_backbone):
    class_folders(tmp_path / "in", ["red", "green"], count=104)
    options = {"engine": "folder:in", "backbone": small_backbone, "clean": "none", "head": "ncm", "top_k": 103}
    assert Project("a").learn(["red", "green"], **options).classes["red"]["downloaded"] == 103
    assert Project("b").learn(["red", "green"], **options, per_class=5).classes["red"]["downloaded"] == 5
    assert "raise --per-class to use all 50 hits" in Project("b").learn(top_k=50).warnings[0]


def test_a_remembered_setting_of_another_head_is_not_refused(learn):
    learn(["red", "green"], head="knn", tune={"k": 3})
    assert learn([], head="gda").complete


def test_help_shows_every_option_of_learn():
    options = LearnOptions.options()
    assert list(inspect.signature(Project.learn).parameters) == ["self", "names", *options]
    assert all(f"    {name}: {option.help}" in Project.learn.__doc__ for name, option in options.items())
    assert all(getattr(c2c_hf, name).__doc__ for name in c2c_hf.__all__)


def test_a_later_class_leaves_an_earlier_longer_name_its_captions(colours, small_backbone):
    captions = {"red": "a hot dog", "green": "a cat", "blue": "my dog"}
    lines = [f"{colours.url}/{colour}/{n}.jpg,{text}" for colour, text in captions.items() for n in range(4)]
    Path("list.csv").write_text("\n".join(["url,caption", *lines]))
    project = Project("project")
    project.learn(["hot dog", "cat"], engine="table:list.csv", backbone=small_backbone, allow_private_hosts=True)
    project.learn("dog", allow_private_hosts=True)
    assert [row["url"].split("/")[-2] for row in project.rows("dog")] == ["blue"] * 4


def test_a_search_that_ran_out_while_its_host_was_down_is_taken_up_again(learn, colours):
    colours.replies |= {f"/red/{index}.jpg": 503 for index in (10, 11)}
    assert learn(["red", "green"], per_class="auto", clean="none").classes["red"]["kept"] == 10
    colours.replies.clear()
    assert learn("red").classes["red"]["kept"] == 12
