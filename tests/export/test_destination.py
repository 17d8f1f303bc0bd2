import json

import pytest

from c2c_hf import C2CError
from c2c_hf.export import destination
from c2c_hf.export.destination import Destination
from c2c_hf.publish.files import files_in


def contents(folder):
    return {name: path.read_bytes() for name, path in files_in(folder).items()}


def test_an_export_replaces_the_last_one_and_leaves_all_else(tmp_path):
    (tmp_path / "notes.txt").write_bytes(b"mine")
    Destination(tmp_path, "web").write({"a": b"1", "old/deep/b": b"2", "edited": b"3"})
    Destination(tmp_path, "pictures").write({"c": b"4"})
    (tmp_path / "edited").write_bytes(b"now mine")
    Destination(tmp_path, "web").write({"a": b"5"})
    assert contents(tmp_path) == {"a": b"5", "c": b"4", "edited": b"now mine", "notes.txt": b"mine"}
    assert not (tmp_path / "old").exists()


@pytest.mark.parametrize(
    "name, why", [("mine", "is not from"), ("edited", "was changed"), ("folder", "is not from"), ("mine/x", "a file")]
)
def test_nothing_is_written_if_a_users_file_is_in_the_way(tmp_path, name, why):
    Destination(tmp_path, "onnx").write({"first": b"1", "edited": b"2"})
    (tmp_path / "folder").mkdir()
    for mine in ("mine", "edited"):
        (tmp_path / mine).write_bytes(b"mine")
    before = contents(tmp_path)
    with pytest.raises(C2CError, match=why):
        Destination(tmp_path, "onnx").write({"first": b"new", name: b"new"})
    assert contents(tmp_path) == before


def test_an_interrupted_export_can_be_run_again(tmp_path, monkeypatch):
    target, write_files = Destination(tmp_path, "onnx"), destination.write_files
    target.write({"a": b"1", "b": b"1"})

    def write_one(files, folder):
        write_files({"a": files["a"]}, folder)
        raise KeyboardInterrupt

    with monkeypatch.context() as patch, pytest.raises(KeyboardInterrupt):
        patch.setattr(destination, "write_files", write_one)
        target.write({"a": b"2", "b": b"2"})
    target.write({"a": b"3", "b": b"3"})
    assert contents(tmp_path) == {"a": b"3", "b": b"3"}


def test_the_list_cannot_reach_outside_its_folder(tmp_path):
    Destination(tmp_path, "onnx").write({"outside": b"1"})
    listed = json.loads((tmp_path / ".c2c-onnx.json").read_text())
    (tmp_path / "sub").mkdir()
    (tmp_path / "sub/.c2c-onnx.json").write_text(json.dumps({"../outside": listed["outside"]}))
    Destination(tmp_path / "sub", "onnx").write({"a": b"2"})
    assert contents(tmp_path) == {"outside": b"1", "sub/a": b"2"}
