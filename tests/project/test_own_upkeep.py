"""Own pictures over time: folders that move or are out of reach, names that are reused, and photos that must go."""

from pathlib import Path

import pytest

from c2c_hf import C2CError, Project
from c2c_hf.core.pictures import Picture
from c2c_hf.project import training
from tests.project.conftest import SKUS
from tests.project.test_own_classes import is_anywhere, owned, photo
from tests.support.web import class_folders, picture


def folders_of(project):
    return {name: {Path(row["url"]).parent.name for row in project.rows(name)} for name in project.classes}


@pytest.mark.parametrize("inner", [["photos"], ["train", "test"]])
def test_a_later_folder_of_new_classes_is_unwrapped_like_the_first(shop, inner):
    for number, name in enumerate(inner):
        class_folders(Path("supplier", name), ["green", "red"], count=2, first=10 * number)
    shop.learn(labelled="supplier")
    assert owned(shop) == {"SKU-A17": 5, "SKU-B2": 5, "green": 2, "red": 2}


def test_a_renamed_class_with_sub_folders_is_no_wrapper(shop):
    class_folders(Path("more/SKU-A17"), {"front": "blue", "back": "blue"}, count=1)
    photo("more/SKU-A17/back/000.jpg", "blue")
    shop.learn(labelled="more")
    shop.rename("SKU-A17", "vase")
    shop.retrain()
    assert owned(shop) == {"vase": 7, "SKU-B2": 5}


def test_system_folders_and_invisible_characters_make_no_class(shop, own):
    class_folders(own, {"$RECYCLE.BIN": "red", "SKU-B2/@eaDir": "yellow", "SKU-A17\u200b": "blue"}, count=1)
    shop.retrain()
    assert shop.classes == list(SKUS) and owned(shop) == {"SKU-A17": 6, "SKU-B2": 5}


def test_a_renamed_class_keeps_its_folder_when_that_moves_or_its_name_is_reused(shop, own):
    shop.rename("SKU-A17", "vase")
    own.rename("moved")
    shop.learn(labelled="moved")
    assert owned(shop) == {"vase": 5, "SKU-B2": 5}
    shop.label("SKU-A17", photo("new.jpg", "red"))
    assert owned(shop) == {"vase": 5, "SKU-B2": 5, "SKU-A17": 1}


def test_a_folder_that_was_renamed_with_its_class_frees_its_name(shop, own):
    shop.rename("SKU-A17", "vase")
    (own / "SKU-A17").rename(own / "vase")
    class_folders(own, {"SKU-A17": "red"}, count=2)
    shop.retrain()
    assert folders_of(shop) == {name: {name} for name in ("vase", *SKUS)}


def test_a_class_folder_on_an_unplugged_disk_keeps_its_copies(shop, own, tmp_path):
    disk = class_folders(tmp_path / "disk", ["red"], count=2)
    (own / "red").symlink_to(disk / "red", target_is_directory=True)
    shop.retrain()
    disk.rename("unplugged")
    assert any("out of reach" in warning for warning in shop.retrain().warnings) and owned(shop)["red"] == 2
    (own / "red").unlink()
    assert list(shop.retrain().classes) == list(SKUS)


def test_forgetting_a_reused_file_name_takes_only_the_photo_that_is_meant(shop):
    hashes = []
    for index in (900, 901):
        shop.label("SKU-A17", photo("IMG_1.jpg", "blue", index), retrain=False)
        hashes.append(Picture.of("IMG_1.jpg").hash)
    Path("IMG_1.jpg").rename("latest.jpg")
    with pytest.raises(C2CError, match="Several photos"):
        shop.forget("IMG_1.jpg")
    Path("latest.jpg").rename("IMG_1.jpg")
    shop.forget("IMG_1.jpg", retrain=False)
    with pytest.raises(C2CError, match=f"IMG_1.jpg#{hashes[0][:12]}"):
        shop.forget("IMG_1.jpg")
    assert {row["hash"] for row in shop.rows()} & set(hashes) == {hashes[0]}


def test_a_deleted_photo_that_was_also_corrected_is_not_called_forgotten(shop, own):
    hash = Picture.of(file := own / "SKU-A17" / "300.jpg").hash
    shop.label("SKU-B2", file, retrain=False)
    file.unlink()
    warnings = " ".join(shop.retrain().warnings)
    assert "stays in the project" in warnings and "Forgot" not in warnings
    shop.forget(warnings.split('"')[1])
    assert is_anywhere(shop, hash) == {False}


def test_forgetting_deletes_the_copy_before_there_is_a_model(small_backbone):
    project, first = Project("project"), picture("red", 1)
    project.label("red", [first, picture("red", 2)], backbone=small_backbone)
    project.forget(hash := Picture.of(first).hash)
    assert is_anywhere(project, hash) == {False}


def test_a_deleted_photo_leaves_no_trace_in_a_large_projects_model(small_backbone, monkeypatch):
    monkeypatch.setattr(training, "UPDATE_FROM", 1)
    own, project = class_folders(Path("own"), SKUS, count=20), Project("project")
    project.learn(labelled=own, backbone=small_backbone)
    (own / "SKU-A17" / "000.jpg").unlink()
    project.retrain()
    fresh = Project("fresh")
    fresh.learn(labelled=own, backbone=small_backbone)
    assert project.model.head.layers[0][0] == pytest.approx(fresh.model.head.layers[0][0], abs=1e-4)


def test_the_old_name_of_a_catch_all_is_not_remembered(shop, own):
    class_folders(own, {"returns of Ann": "red", "seconds": "green"}, count=2)
    shop.learn(catch_all=["returns of Ann", "seconds"])
    shop.rename("returns of Ann", "misc")
    shop.remove("seconds")
    assert shop.settings.catch_all == ["other", "others", "background", "misc"]


def test_pictures_are_not_exported_into_a_followed_folder(shop, own):
    with pytest.raises(C2CError, match="take the copies for your own"):
        shop.export(own / "export", "pictures")
    assert not (own / "export").exists()
