import json
import os
import shutil
import socket
import subprocess
import sys
from pathlib import Path

import numpy as np
import pyarrow.parquet as pq
import pytest
from accelerate import Accelerator
from accelerate.tracking import GeneralTracker
from PIL import Image

from c2c_hf.core.messages import C2CError
from c2c_hf.fit import Tuning, fit
from c2c_hf.model import Classifier
from c2c_hf.scripts import embed, train
from c2c_hf.train.task import Runtime
from tests.support.examples import blobs, with_pictures
from tests.support.models import tiny_dinov2, tiny_resnet, tiny_siglip

NAMES = ["red", "green", "blue"]


@pytest.fixture(scope="module")
def backbone(tmp_path_factory):
    return str(tiny_dinov2(tmp_path_factory.mktemp("backbone")))


def class_folders(folder, per_class=11, seed=0):
    examples = with_pictures(blobs(3, per_class), seed)
    for row, (label, picture) in enumerate(zip(examples.labels, examples.pictures, strict=True)):
        (Path(folder) / NAMES[label]).mkdir(parents=True, exist_ok=True)
        (Path(folder) / NAMES[label] / f"{row}.png").write_bytes(picture.source)
    return str(folder)


def results(out):
    return json.loads(Path(out, "training.json").read_text()), pq.read_table(Path(out, "verdicts.parquet")).to_pydict()


def launch(processes, *arguments):
    """`accelerate launch` once for each process, as on several machines. On CPUs it starts no others without MPI."""
    with socket.create_server(("127.0.0.1", 0)) as free:
        port = free.getsockname()[1]
    command = [sys.executable, "-m", "accelerate.commands.launch", "--cpu", "-m", *arguments]
    shared = {"WORLD_SIZE": str(processes), "MASTER_ADDR": "127.0.0.1", "MASTER_PORT": str(port)}
    shared |= {"GLOO_SOCKET_IFNAME": socket.if_indextoname(1), "PYTHONPATH": str(Path(__file__).parents[2])}
    ranks = [{"RANK": str(rank), "LOCAL_RANK": str(rank)} for rank in range(processes)]
    running = [subprocess.Popen(command, env=os.environ | shared | rank) for rank in ranks]
    try:
        assert [process.wait(300) for process in running] == [0] * processes
    finally:
        for process in running:
            process.kill()


@pytest.mark.skipif(sys.platform == "win32", reason="gloo names its interfaces differently there")
def test_two_processes_give_what_one_gives(backbone):
    # 33 pictures in eights leave a last mini-batch of one, so a process has nothing to do.
    common = [class_folders("web"), "--backbone", backbone, "--batch-size", "8", "--epochs", "6", "--ramp-epochs", "2"]
    runs = [
        ["--head", "linear", "--clean", "update-drop"],
        ["--head", "linear", "--clean", "co-teaching"],
        ["--head", "finetune", "--clean", "update-drop", "--accumulate", "2", "--learning-rate", "0.0001"],
    ]
    both = [[*common, *run, "--out", f"two{index}"] for index, run in enumerate(runs)]
    Path("runs.json").write_text(json.dumps(both))
    launch(2, "tests.scripts.several_runs", "runs.json")
    for index, run in enumerate(runs):
        train.main([*common, *run, "--out", f"one{index}", "--cache", "alone"])
        (one, one_rows), (two, two_rows) = results(f"one{index}"), results(f"two{index}")
        assert 0 in one_rows["weight"] and one_rows["weight"] == two_rows["weight"]
        assert two["history"] == [pytest.approx(epoch, abs=1e-3) for epoch in one["history"]]
        assert two_rows["score"] == pytest.approx(one_rows["score"], abs=1e-3)


@pytest.mark.parametrize(("make", "rate"), [(tiny_resnet, "0.01"), (tiny_siglip, "0.0003")])
def test_a_fine_tuned_model_loads_in_the_stock_pipeline(make, rate):
    from transformers import pipeline

    settings = ["--head", "finetune", "--clean", "update-drop", "--epochs", "10", "--batch-size", "6"]
    settings += ["--learning-rate", rate, "--omega", "0.95"]  # At 0.5, three classes leave a margin within the noise.
    train.main([class_folders("web"), "--backbone", str(make("tiny")), "--out", "out", *settings, "--drop-rate", "0.1"])
    files = [str(next(Path(class_folders("test", 1, 5), name).iterdir())) for name in NAMES]
    theirs = [answers[0] for answers in pipeline("image-classification", model="out/model")([*map(Image.open, files)])]
    ours = Classifier.from_pretrained("out/model").predict(files)
    assert [answer["label"] for answer in theirs] == [answer["label"] for answer in ours] == NAMES
    assert [answer["score"] for answer in theirs] == pytest.approx([answer["score"] for answer in ours], abs=1e-2)


def test_embedding_then_training_on_a_dataset_with_labelled_and_validation_pictures(backbone):
    import datasets

    for split, seed in (("train", 0), ("validation", 1)):
        examples = with_pictures(blobs(3, 8), seed)
        columns = {"image": [{"bytes": each.source} for each in examples.pictures], "label": examples.labels}
        features = datasets.Features(image=datasets.Image(), label=datasets.ClassLabel(names=NAMES))
        datasets.Dataset.from_dict(columns, features).to_parquet(f"set/{split}.parquet")
    embed.main(["set", "--backbone", backbone])
    assert any(Path("c2c-features").rglob("*"))
    extra = ["--validation", "set", "--labelled", class_folders("own", 2, 7), "--epochs", "14"]
    train.main(["set", "--backbone", backbone, "--out", "out", "--head", "mlp", "--clean", "loss-drop", *extra])
    training, rows = results("out")
    assert training["history"][-1]["validation_accuracy"] == 1
    assert (sum(rows["weight"][:24]), sum(rows["weight"][24:])) == (18, 6)
    assert Path("out/plots/accuracy.png").exists()


def test_training_from_a_project_uses_its_settings_and_decisions(backbone):
    from c2c_hf import Project

    project = Project("project")
    project.learn(NAMES, engine=f"folder:{class_folders('web')}", backbone=backbone, head="ncm", clean="none")
    dropped = project.rows()[0]
    project.decide(dropped["label"], dropped["hash"], "drop")
    train.main(["project", "--out", "out"])
    training, rows = results("out")
    assert training["settings"]["head"] == "ncm"
    assert len(rows["hash"]) == 32 and dropped["hash"] not in rows["hash"]


def test_a_projects_words_to_avoid_hold_in_the_script(monkeypatch):
    from c2c_hf import Project, pipeline

    def first_of_each_class(features, words, names, suffixes, labels):
        assert words == ["drawing"]
        return np.diff(labels, prepend=-1) != 0

    monkeypatch.setattr(pipeline, "avoided", first_of_each_class)
    project, engine = Project("project"), f"folder:{class_folders('web')}"
    project.learn(NAMES, engine=engine, backbone=str(tiny_siglip("tiny")), head="ncm", clean="none", avoid="drawing")
    train.main(["project", "--out", "out"])
    rows = results("out")[1]
    dropped = {
        (hash, reason)
        for hash, reason, weight in zip(rows["hash"], rows["reason"], rows["weight"], strict=True)
        if not weight
    }
    assert len(dropped) == 3 and dropped == {
        (row["hash"], row["reason"]) for row in project.rows() if not row["weight"]
    }
    train.main(["project", "--out", "all", "--avoid", ""])
    assert all(results("all")[1]["weight"])


def test_a_project_in_format_1_is_a_source(backbone):
    from c2c_hf import Project

    shutil.copytree(Path(__file__).parents[1] / "fixtures/format-1/project", "project")
    train.main(["project", "--out", "out", "--backbone", backbone, "--head", "ncm", "--clean", "none"])
    assert set(results("out")[1]["label"]) == set(Project("project").classes)


def test_a_setting_that_nothing_would_read_is_refused(backbone):
    with pytest.raises(C2CError, match="epochs is a setting of trained heads"):
        train.main([class_folders("web"), "--backbone", backbone, "--out", "out", "--epochs", "5"])
    assert not Path("c2c-features").exists()


def test_each_epoch_reaches_the_trackers():
    logged = []

    class Tracker(GeneralTracker):
        name, requires_logging_directory, tracker = "list", False, logged

        def log(self, values, step=None):
            logged.append((step, values["loss"]))

    accelerator = Accelerator(log_with=Tracker())
    accelerator.init_trackers("test")
    history = fit(blobs(), Tuning(head="linear", clean="none", epochs=2), runtime=Runtime(accelerator)).history
    assert logged == [(1, history[0].loss), (2, history[1].loss)]
    assert history[0].loss == pytest.approx(np.log(3))


@pytest.mark.parametrize(("option", "value"), [("--tracker", "tensorbored"), ("--head", "liner"), ("--omega", "high")])
def test_a_bad_option_is_named_before_the_source_is_read(option, value):
    with pytest.raises(C2CError, match=value):
        train.main(["nowhere", "--out", "out", option, value])
