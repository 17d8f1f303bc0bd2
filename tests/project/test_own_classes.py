"""Classes that come from the user's own pictures: labelled folders, corrections, and what is published of them."""

import json
import shutil
from hashlib import sha256
from pathlib import Path

import numpy as np
import pyarrow as pa
import pyarrow.parquet as pq
import pytest
from PIL import Image

from c2c_hf import C2CError, Project, config
from c2c_hf.core.pictures import Picture
from c2c_hf.pipeline import Pipeline
from tests.project.conftest import SKUS
from tests.project.test_formats import FIXTURES
from tests.support.web import class_folders, picture


def photo(name, colour, index=900):
    Path(name).write_bytes(picture(colour, index))
    return name


def owned(project):
    return {name: counts["own"] for name, counts in project.record()["classes"].items()}


def is_anywhere(project, hash):
    """In the rows, the picture store or the feature cache."""
    shards = project.folder.features.rglob("*.safetensors")
    cached = any(sha256(hash.encode()).digest()[:12] in shard.read_bytes() for shard in shards)
    return {any(row["hash"] == hash for row in project.rows()), project.picture_path(hash).exists(), cached}


def asked_about(colours):
    return {request.query["q"] for request in colours.requests if request.path == "/search"}


def test_a_folder_alone_is_learned_with_no_search(own, small_backbone, monkeypatch):
    for stage in ("searcher", "downloader"):
        monkeypatch.setattr(Pipeline, stage, property(lambda self: pytest.fail("The web was opened.")))
    project = Project("project")
    report = project.learn(labelled=own, backbone=small_backbone)
    assert report.complete and project.history[0]["classes"] == project.classes == list(SKUS)
    assert [(each["found"], each["own"], each["kept"]) for each in report.classes.values()] == [(0, 5, 5)] * 2
    assert project.predict(picture("yellow", 1))[0]["label"] == "SKU-B2"


@pytest.mark.parametrize("way", ["no names", "folder engine", "folder engine first"])
def test_own_classes_count_once_follow_their_folder_and_are_never_searched(own, small_backbone, colours, way):
    project = Project("project")
    if way == "folder engine first":
        project.learn(list(SKUS), engine=f"folder:{own}", backbone=small_backbone)
    typed = {"names": list(SKUS), "engine": f"folder:{own}"} if way == "folder engine" else {}
    report = project.learn(labelled=own, backbone=small_backbone, **typed)
    assert (report.classes["SKU-A17"]["kept"], report.classes["SKU-A17"]["dropped"], len(project.rows())) == (5, {}, 10)

    deleted = Picture.of(own / "SKU-A17" / "300.jpg").hash
    assert is_anywhere(project, deleted) == {True}
    (own / "SKU-A17" / "300.jpg").unlink()
    assert any("300.jpg" in warning for warning in project.learn().warnings)
    assert is_anywhere(project, deleted) == {False}

    project.learn("red", engine=colours.engine, per_class=6, allow_private_hosts=True)
    project.learn(per_class=8, suffix="paint", allow_private_hosts=True)
    assert asked_about(colours) == {"red", "red paint"} and owned(project) == {"SKU-A17": 4, "SKU-B2": 5, "red": 0}


def test_typing_an_own_class_searches_for_it(learn, tmp_path):
    learn([], labelled=class_folders(tmp_path / "own", ["red", "green"], count=3, first=300))
    assert [each["downloaded"] for each in learn("red").classes.values()] == [0, 8]


def test_folders_add_up_and_are_forgotten_one_by_one(shop, tmp_path):
    more = class_folders(tmp_path / "more", {"sku a17": "blue", "red": "red"}, count=2, first=400)
    shop.learn(labelled=more)
    assert owned(shop) == {"SKU-A17": 7, "SKU-B2": 5, "red": 2}
    hash = Picture.of(more / "red" / "400.jpg").hash
    shutil.rmtree(more)
    assert "c2c forget" in shop.retrain().warnings[0] and owned(shop)["red"] == 2
    assert "'red'" in shop.forget("more").warnings[0]
    assert owned(shop) == {"SKU-A17": 5, "SKU-B2": 5} and shop.model.labels == list(SKUS)
    assert is_anywhere(shop, hash) == {False}
    with pytest.raises(C2CError, match="fewer than two"):
        shop.learn(labelled="")
    with pytest.raises(C2CError, match=r"neither a folder.*It follows"):
        shop.forget("more")
    assert shop.settings.labelled == [str(tmp_path / "own")]


def test_class_folders_come_and_go_but_a_removed_class_stays_away(shop, own):
    class_folders(own, ["red", "green"], count=2)
    assert list(shop.retrain().classes) == [*SKUS, "green", "red"]
    shop.remove("red")
    shop.rename("green", "lime")
    shutil.rmtree(own / "green")
    class_folders(own, ["green"], count=3, first=50)
    assert shop.learn().warnings[0].startswith("Forgot 2") and owned(shop) == {"SKU-A17": 5, "SKU-B2": 5, "lime": 3}
    assert list(shop.learn(labelled=own).classes) == [*SKUS, "lime", "red"]


def test_a_folder_that_moved_is_followed_at_its_new_place(shop, own, tmp_path):
    own.rename(tmp_path / "moved")
    assert "seems to have moved" in shop.learn(labelled="moved").warnings[0]
    assert shop.settings.labelled == [str(tmp_path / "moved")] and len(shop.rows()) == 10


def test_unchanged_photos_are_not_read_again_and_a_replaced_one_is(shop, own, monkeypatch):
    replaced, read, of = photo(own / "SKU-B2" / "300.jpg", "yellow"), [], Picture.of
    monkeypatch.setattr(Picture, "of", lambda source: read.append(source) or of(source))
    shop.learn()
    assert [source for source in read if isinstance(source, Path)] == [replaced]
    assert is_anywhere(shop, of(replaced).hash) == {True}


def test_a_photo_in_two_class_folders_is_named(shop, own):
    shutil.copy(own / "SKU-B2" / "301.jpg", own / "SKU-A17" / "copy.jpg")
    assert any("copy.jpg" in warning and "301.jpg" in warning for warning in shop.learn().warnings)


def test_a_correction_outlives_its_file_and_its_file_name(shop):
    first = Picture.of(photo("IMG_1.jpg", "red")).hash
    assert shop.label("mug", "IMG_1.jpg").classes["mug"]["kept"] == 1
    shop.label("SKU-B2", photo("IMG_1.jpg", "yellow"))
    Path("IMG_1.jpg").unlink()
    shop.learn()
    assert owned(shop) == {"SKU-A17": 5, "SKU-B2": 6, "mug": 1} and shop.history[-1]["classes"] == ["mug"]
    assert shop.predict(picture("red", 1))[0]["label"] == "mug"
    shop.forget(first)
    assert shop.classes == list(SKUS) and is_anywhere(shop, first) == {False}


def test_a_mistyped_class_is_pointed_out_and_goes_when_its_picture_does(shop):
    assert "If you meant 'SKU-A17'" in shop.label("SKU-A71", photo("new.jpg", "blue")).warnings[0]
    shop.label("sku a17", "new.jpg")
    assert owned(shop) == {"SKU-A17": 6, "SKU-B2": 5}


def test_a_correction_overrules_the_web_and_a_folder_until_it_is_forgotten(learn, own):
    learn(["red", *SKUS], labelled=own, clean="none")
    project, misfiled = learn.project, own / "SKU-A17" / "300.jpg"

    def kept_as(source):
        hash = Picture.of(source).hash
        return [row["label"] for row in project.rows() if row["hash"] == hash and row["status"] == "kept"]

    assert "300.jpg" in project.label("SKU-B2", [misfiled, picture("red", 0)]).warnings[0]
    learn([])
    assert kept_as(misfiled) == kept_as(picture("red", 0)) == ["SKU-B2"]
    project.forget(misfiled)
    assert kept_as(misfiled) == ["SKU-A17"]
    with pytest.raises(C2CError, match="Delete it there"):
        project.forget(misfiled)


def test_an_unreadable_correction_is_named_and_the_rest_count(shop):
    Path("notes.jpg").write_text("no picture")
    report = shop.label("SKU-A17", ["notes.jpg", photo("good.jpg", "blue")], retrain=False)
    assert "notes.jpg" in report.failures[0] and report.classes["SKU-A17"]["own"] == 6
    with pytest.raises(C2CError, match=r"no picture to label.*nowhere\.jpg"):
        shop.label("mug", "nowhere.jpg")
    assert shop.classes == list(SKUS)


def test_a_lost_copy_of_a_correction_is_made_again_or_named(shop):
    shop.label("SKU-A17", [photo("stays.jpg", "blue"), photo("goes.jpg", "blue", 901)])
    for name in ("stays.jpg", "goes.jpg"):
        shop.picture_path(Picture.of(name).hash).unlink()
    Path("goes.jpg").unlink()
    assert any("label them again" in warning and "goes.jpg" in warning for warning in shop.learn().warnings)
    assert shop.record()["classes"]["SKU-A17"]["kept"] == owned(shop)["SKU-A17"] == 6


def test_a_project_can_be_made_by_labelling_alone(small_backbone, monkeypatch):
    monkeypatch.setitem(config.QUALITIES, "normal", (small_backbone,))
    project = Project("project")
    assert "second class" in project.label("red", [picture("red", 1), picture("red", 2)]).warnings[0]
    project.label("green", [picture("green", 1), picture("green", 2)])
    assert project.predict(picture("red", 3))[0]["label"] == "red"


def test_pictures_in_memory_are_learned_and_stay(own, small_backbone):
    import datasets

    files = sorted(own.rglob("*.jpg"))
    columns = {"image": list(map(str, files)), "label": [file.parent.name for file in files]}
    dataset = datasets.Dataset.from_dict(columns).cast_column("image", datasets.Image()).class_encode_column("label")
    project = Project("project")
    project.learn(labelled=dataset, backbone=small_backbone)
    image = Image.open(photo("red.jpg", "red"))
    project.learn(labelled=((each, "red") for each in [image]))
    project.label("red", np.asarray(image)[::-1])
    project.label("SKU-B2", dataset.select([0]))
    shutil.rmtree(own)
    project.learn()
    assert owned(project) == {"SKU-A17": 4, "SKU-B2": 6, "red": 2} and project.settings.labelled == []


def test_cards_exports_and_rebuilds_say_where_each_class_came_from(learn, own, tmp_path):
    learn(["red", "green"])
    learn([], labelled=class_folders(own, ["red"], count=2, first=300))
    card = (learn.project.model_path / "README.md").read_text("utf-8")
    assert "from their names" not in card and "own pictures (2)" in card
    assert "| SKU-A17 | own pictures |  | 0 | 0 | 5 | 5 |" in card
    assert "| red | search and own pictures | red | 8 | 8 | 2 |" in card

    assert "'SKU-A17', 'SKU-B2'" in " ".join(learn.project.export("links").warnings)
    card = " ".join(Path("links/README.md").read_text("utf-8").split())
    assert "has 4 classes. These have no link here, and cannot be rebuilt from it: SKU-A17, SKU-B2." in card
    assert not any(str(own).encode() in file.read_bytes() for file in Path("links").rglob("*") if file.is_file())

    backbone = learn.project.settings.backbone
    rebuilt = Project("again").rebuild("links", backbone=backbone, allow_private_hosts=True)
    assert rebuilt.warnings[0].startswith("'SKU-A17', 'SKU-B2' cannot be rebuilt: they came from the maker's own")
    assert "own pictures of 'red'" in rebuilt.warnings[1]


def test_own_classes_of_format_1_are_followed_and_not_searched(tmp_path, own, colours):
    """Version 0.1 stored each photo twice, as found by the `folder:` engine and as labelled."""
    shutil.copytree(FIXTURES / "format-1", tmp_path, dirs_exist_ok=True)
    project, manifest = Project("project"), json.loads(Path("project/project.json").read_bytes())
    files = sorted(own.glob("SKU-B2/*"))

    def append(name, rows):
        table = pq.read_table(path := Path("project/store/tables", manifest["tables"][name]))
        pq.write_table(pa.concat_tables([table, pa.Table.from_pylist(rows, table.schema)]), path)

    hit = {"class_id": 3, "step": 1, "rank": 1, "query": "", "local": True}
    append("hits", [hit | {"url": str(file), "engine": engine} for engine in ("folder", "labelled") for file in files])
    outcome = {"status": "ok", "detail": "", "from_thumbnail": False}
    append("pictures", [outcome | {"url": str(file), "hash": project.folder.pictures.add(file).hash} for file in files])
    manifest["classes"].append({"id": 3, "name": "renamed", "searches": manifest["classes"][0]["searches"]})
    manifest["steps"][0]["class_ids"].append(3)
    manifest["settings"] |= {"labelled": str(own), "engine": [f"folder:{own}"]}
    Path("project/project.json").write_text(json.dumps(manifest))

    assert project.settings.labelled == [str(own)] and len(project.rows("renamed")) == 5
    files[0].unlink()
    report = project.learn(engine=colours.engine, per_class=7, allow_private_hosts=True)
    assert owned(project) == {"red": 0, "green": 0, "blue": 0, "renamed": 4} and len(project.rows("renamed")) == 4
    assert asked_about(colours) == {"red", "green", "blue paint"}
    assert any("'SKU-A17' were not used" in warning for warning in report.warnings)


def test_own_pictures_define_a_typed_class(learn, own, colours):
    colours.results["SKU-A17"] = [f"/{colour}/{index}.jpg" for index in range(40, 44) for colour in ("yellow", "red")]
    report = learn(["red", "green", "SKU-A17"], labelled=own)
    assert (report.classes["SKU-A17"]["kept"], report.classes["SKU-A17"]["dropped"]) == (5, {"unlike your pictures": 8})
    assert learn.project.predict(picture("red", 60))[0]["label"] == "red"
