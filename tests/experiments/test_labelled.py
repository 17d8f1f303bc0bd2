import json
from pathlib import Path

import pyarrow as pa
import pyarrow.parquet as pq
import pytest

from c2c_hf.core.messages import C2CError
from c2c_hf.readers.labelled import read_labelled
from tests.experiments.conftest import class_folders, picture


def parquet(path, labels, names=None, images=None):
    images = images or [{"bytes": picture("red", seed), "path": None} for seed in range(len(labels))]
    table = pa.table({"image": images, "label": labels, "row": range(len(labels))})
    if names:
        features = {"label": {"names": names, "_type": "ClassLabel"}}
        table = table.replace_schema_metadata({"huggingface": json.dumps({"info": {"features": features}})})
    Path(path).parent.mkdir(exist_ok=True)
    pq.write_table(table, path)
    return path


def test_class_folders_keep_every_class_and_report_broken_files(tmp_path):
    folder = class_folders(tmp_path / "set", [0], ["red", "blue", "green"])
    (folder / "red").rename(folder / "train")
    (folder / "green").rename(folder / ".ipynb_checkpoints")
    (folder / "blue" / "cut.png").write_bytes(picture("blue", 1)[:200])
    (folder / "blue" / "notes.txt").write_text("no picture")
    read = read_labelled(folder)
    assert read.names == ["blue", "train"]
    assert len(read.unreadable) == 1 and "cut.png" in read.unreadable[0]


def test_parquet_labels_are_text_or_named_numbers():
    assert read_labelled(parquet("a.parquet", ["x", "y"])).names == ["x", "y"]
    read = read_labelled(parquet("b.parquet", [1, -1, 0], ["x", "y"]))
    assert (read.names, read.columns, len(read.unreadable)) == (["y", "x"], {"row": [0, 2]}, 1)
    assert read_labelled("b.parquet", label_names=["p", "q"]).names == ["q", "p"]


def test_bare_numbers_need_label_names():
    with pytest.raises(C2CError, match="no label names"):
        read_labelled(parquet("a.parquet", [1, 0]))
    with pytest.raises(C2CError, match="cover 0 to 0"):
        read_labelled("a.parquet", label_names=["p"])
    with pytest.raises(C2CError, match=r"no label column \(breed\). It has: image, label"):
        read_labelled("a.parquet", label_column="breed")


def test_a_spreadsheet_of_paths(tmp_path):
    class_folders(tmp_path / "set", [0], ["red"])
    Path("set/t.csv").write_text("Path;Class;Date\r\nred\\000.png;red;2020\r\n", encoding="utf-8-sig")
    read = read_labelled("set/t.csv")
    assert (read.names, read.columns) == (["red"], {"date": ["2020"]})


def test_a_dataset_has_splits_and_cannot_name_files_outside_itself(tmp_path):
    (tmp_path / "private.png").write_bytes(picture("red", 9))
    images = [{"bytes": picture("red", 0), "path": None}, {"bytes": None, "path": str(tmp_path / "private.png")}]
    parquet("set/test.parquet", ["x", "y"], images=images)
    parquet("set/train.parquet", ["z", "z"], images=images)
    read = read_labelled("set")
    assert read.names == ["x"] and "outside the dataset" in read.unreadable[0]
    assert read_labelled("set", split="train").names == ["z"]
    with pytest.raises(C2CError, match="no split 'dev'"):
        read_labelled("set", split="dev")


@pytest.mark.parametrize(("source", "message"), [("nowhere", "does not exist"), (".", "no readable labelled picture")])
def test_nothing_to_read(source, message):
    with pytest.raises(C2CError, match=message):
        read_labelled(source)
