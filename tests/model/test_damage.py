"""A model folder that is damaged, or is being replaced while it is read."""

import errno
import json
import os
import shutil
import threading
from pathlib import Path

import numpy as np
import pytest

from c2c_hf.core.files import read_json, write_json
from c2c_hf.core.messages import C2CError
from c2c_hf.core.predictors import Layers
from c2c_hf.embed import Backbone, backends, storage
from c2c_hf.model import Classifier, is_intact, save_model
from c2c_hf.publish.redact import redacted
from tests.model.test_saved_models import LABELS, layers, saved
from tests.support.models import tiny_dinov2

WEIGHTS = "backbone.safetensors"


@pytest.fixture
def source(tmp_path):
    return tiny_dinov2(tmp_path / "source", seed=7)


@pytest.fixture
def other(tmp_path):
    return Backbone.open(tiny_dinov2(tmp_path / "other", seed=8))


@pytest.fixture(autouse=True)
def _no_weights_loaded_yet(monkeypatch):
    monkeypatch.setattr(backends, "_loaded", {})


def always(label, labels):
    """A head that gives this label to every picture."""
    return Layers([(np.zeros((len(labels), 64), np.float32), np.float32([9 * (each == label) for each in labels]))])


def as_released(folder, backbone):
    """As version 0.1 saved it: no checksums, and weights that are a hard link into the cache."""
    saved(backbone, folder)
    write_json(folder / "c2c.json", {k: v for k, v in read_json(folder / "c2c.json").items() if k != "checksums"})
    (folder / WEIGHTS).unlink()
    os.link(backbone.encoder.folder / WEIGHTS, folder / WEIGHTS)
    return folder


def assert_named(folder, name):
    assert not is_intact(folder)
    with pytest.raises(C2CError, match="c2c retrain") as caught:
        Classifier.from_pretrained(folder)
    assert str(folder / name) in str(caught.value)


def test_overwriting_one_models_weights_harms_neither_the_cache_nor_another(source, other, pictures, tmp_path):
    backbone = Backbone.open(source)
    a, b = saved(backbone, tmp_path / "a"), saved(backbone, tmp_path / "b")
    cached = (backbone.encoder.folder / WEIGHTS).read_bytes()
    shutil.copyfile(other.encoder.folder / WEIGHTS, a / WEIGHTS)
    assert (backbone.encoder.folder / WEIGHTS).read_bytes() == (b / WEIGHTS).read_bytes() == cached
    assert is_intact(b)
    assert_named(a, WEIGHTS)
    assert is_intact(saved(backbone, a)) and (a / WEIGHTS).read_bytes() == cached


def test_released_models_that_were_spoiled_through_their_links_say_so(source, other, tmp_path):
    backbone = Backbone.open(source)
    a, b = as_released(tmp_path / "a", backbone), as_released(tmp_path / "b", backbone)
    assert is_intact(b) and Classifier.from_pretrained(b).labels == LABELS
    shutil.copyfile(other.encoder.folder / WEIGHTS, a / WEIGHTS)
    assert_named(a, WEIGHTS)
    again = Backbone.open(source)
    assert again.encoder.fingerprint == backbone.encoder.fingerprint
    assert is_intact(saved(again, a))
    assert_named(b, WEIGHTS)  # Though nothing links to its weights any more.


def test_saving_again_ends_a_released_models_link(source, tmp_path):
    backbone = Backbone.open(source)
    folder = saved(backbone, as_released(tmp_path / "a", backbone))
    assert (folder / WEIGHTS).stat().st_nlink == 1


def test_saving_again_neither_copies_nor_hashes_the_weights(source, tmp_path, monkeypatch):
    monkeypatch.setattr(storage, "_QUICK_TO_HASH", 0)
    backbone, hashed, file_digest = Backbone.open(source), [], storage.hashlib.file_digest
    monkeypatch.setattr("hashlib.file_digest", lambda file, kind: hashed.append(file.name) or file_digest(file, kind))
    before = storage.stamp(saved(backbone, tmp_path / "a") / WEIGHTS)
    assert storage.stamp(saved(backbone, tmp_path / "a") / WEIGHTS) == before and is_intact(tmp_path / "a")
    assert hashed and not any(name.endswith(WEIGHTS) for name in hashed)


@pytest.mark.parametrize("harm", ["truncate", "alter", "delete"])
@pytest.mark.parametrize("head", [layers(64), layers(64, 8)], ids=["stock", "mlp"])
def test_every_damaged_file_is_named_and_saving_again_repairs_it(harm, head, folders, tmp_path):
    backbone, folder = Backbone.open(folders("dinov2")), tmp_path / "model"
    save_model(folder, [backbone], head, LABELS)
    for file in [path for path in folder.rglob("*") if path.is_file()]:
        data = file.read_bytes()
        if harm == "delete":
            file.unlink()
        elif harm == "truncate":
            file.write_bytes(data[:-9])
        elif file.suffix == ".json":
            write_json(file, json.loads(data) | {"labels": LABELS[::-1]})
        else:
            file.write_bytes(data[:-2] + bytes([data[-2] ^ 1]) + data[-1:])
        assert_named(folder, file.relative_to(folder))
        save_model(folder, [backbone], head, LABELS)
        assert is_intact(folder)


def test_a_released_models_truncated_head_is_named(source, tmp_path):
    head = as_released(tmp_path / "a", Backbone.open(source)) / "predictor.safetensors"
    head.write_bytes(head.read_bytes()[:-9])
    assert_named(head.parent, head.name)


def test_publishing_a_new_card_and_other_line_endings_are_no_damage(source, tmp_path):
    write_json(source / "config.json", read_json(source / "config.json") | {"nested": {"_name_or_path": "/home/me"}})
    folder = tmp_path / "model"
    save_model(folder, [Backbone.open(source)], layers(64), LABELS, extra_files={"README.md": "old"})
    (folder / "README.md").write_text("new")
    write_json(folder / "config.json", redacted(read_json(folder / "config.json")))
    write_json(folder / "c2c.json", read_json(folder / "c2c.json") | {"backbones": ["(local)"]})
    for file in folder.glob("*.json"):
        file.write_bytes(file.read_bytes().replace(b"\n", b"\r\n"))
    assert b"(local)" in (folder / "config.json").read_bytes() and is_intact(folder)
    assert not is_intact(tmp_path / "nothing")


def test_a_manifest_cannot_name_files_outside_its_folder(source, tmp_path):
    folder = saved(Backbone.open(source), tmp_path / "model")
    write_json(folder / "c2c.json", read_json(folder / "c2c.json") | {"checksums": {"../source/config.json": ""}})
    assert_named(folder, "c2c.json")


@pytest.mark.parametrize("released", [False, True])
def test_a_commit_at_any_point_of_opening_gives_one_whole_model(released, folders, pictures, tmp_path, monkeypatch):
    backbone, folder, read_bytes = Backbone.open(folders("dinov2")), tmp_path / "model", Path.read_bytes
    if released:  # Without checksums, which would notice a mix by themselves.
        monkeypatch.setattr("c2c_hf.model.Manifest.verify", lambda manifest, folder: None)
    for point in range(1, 100):
        save_model(folder, [backbone], always("x", ["x", "y"]), ["x", "y"])
        reads = []

        def commit_meanwhile(path, point=point, reads=reads):
            data = read_bytes(path)
            reads.append(path)
            if len(reads) == point:
                save_model(folder, [backbone], always("x", ["w", "x"]), ["w", "x"])
            return data

        with monkeypatch.context() as patch:
            patch.setattr(Path, "read_bytes", commit_meanwhile)
            model = Classifier.from_pretrained(folder)
        assert model.predict(pictures[0])[0]["label"] == "x"
        if len(reads) < point:
            break
    assert 3 < point < 99


@pytest.mark.parametrize("head", [layers(64), layers(64, 8)], ids=["stock", "mlp"])
def test_a_reader_between_the_two_renames_gets_the_old_model(head, folders, pictures, tmp_path, monkeypatch):
    backbone, folder, rename, seen = Backbone.open(folders("dinov2")), tmp_path / "model", Path.rename, []
    save_model(folder, [backbone], head, LABELS)

    def read_first(path, target):
        if path.name == ".model.new":
            model = Classifier.from_pretrained(folder)
            seen.append((model.predict(pictures[0])[0]["label"] in LABELS, is_intact(folder), folder.exists()))
        return rename(path, target)

    monkeypatch.setattr(Path, "rename", read_first)
    save_model(folder, [backbone], head, list("abc"))
    assert seen == [(True, True, False)] and Classifier.from_pretrained(folder).labels == list("abc")


def test_weights_that_are_read_late_never_meet_another_models_head(source, other, pictures, tmp_path):
    opened = Classifier.from_pretrained(saved(Backbone.open(source), tmp_path / "model"))
    save_model(tmp_path / "model", [other], layers(64), list("abc"))
    with pytest.raises(C2CError, match="replaced"):
        opened.scores(pictures)
    assert opened.predict(iter(pictures)) == Classifier.from_pretrained(tmp_path / "model").predict(pictures)


def test_predicting_beside_a_busy_writer(source, other, pictures, tmp_path):
    versions = [(Backbone.open(source), ["x", "y"]), (other, ["w", "x"])]

    def write(times):
        for backbone, labels in versions * times:
            save_model(tmp_path / "model", [backbone], always("x", labels), labels)

    write(1)
    writer = threading.Thread(target=write, args=(15,))
    writer.start()
    answers = set()
    while writer.is_alive() or not answers:
        backends._loaded.clear()
        answers.add(Classifier.from_pretrained(tmp_path / "model").predict(pictures[0])[0]["label"])
    assert answers == {"x"}


def test_a_full_disk_is_blamed_on_the_model_and_not_on_the_cache(source, tmp_path, monkeypatch):
    def no_room(source, target):
        raise OSError(errno.ENOSPC, "No space left on device", str(source), None, str(target))

    backbone = Backbone.open(source)
    monkeypatch.setattr(shutil, "copyfile", no_room)
    with pytest.raises(OSError) as caught:
        saved(backbone, tmp_path / "model")
    assert (caught.value.errno, caught.value.filename) == (errno.ENOSPC, str(tmp_path / "model"))


def test_a_model_prints_as_one_line(folders, tmp_path):
    text = repr(Classifier.from_pretrained(saved(Backbone.open(folders("dinov2")), tmp_path / "model")))
    assert "3 labels" in text and "maine coon" in text and len(text) < 120
