"""Our export goes to the stock `img2dataset` command, and `learn` reads what that writes."""

import io
import os
import re
import shlex
import shutil
import subprocess
import sysconfig
from pathlib import Path

import numpy as np
import pyarrow.parquet as pq
import pytest
from PIL import Image

from c2c_hf import Project
from c2c_hf.core.messages import C2CError
from c2c_hf.search import Query, Searcher
from tests.support.web import colour_web, picture

DOCS = Path(__file__).parents[1] / "docs" / "tables.md"
RUNS = {
    "files": "",
    "webdataset": "--output_format webdataset --save_additional_columns [] --caption_col query --encode_format webp",
    "parquet": "--output_format parquet --resize_mode center_crop --image_size 48 --compute_hash md5",
}


def links(folder):
    rows = pq.read_table(Path(folder, "links")).to_pylist()
    return sorted((row["label"], row["url"], row["hash"], row["page"]) for row in rows)


def on_its_side(data):
    """The same picture as a phone saves it: turned, with a tag that says so."""
    exif, output = Image.Exif(), io.BytesIO()
    exif[0x0112] = 6
    Image.open(io.BytesIO(data)).transpose(Image.Transpose.ROTATE_90).save(output, "JPEG", exif=exif, quality=95)
    return output.getvalue()


@pytest.fixture(scope="module")
def work(tmp_path_factory, small_backbone):
    """An export, and a folder for each of `RUNS`. One link died in between, and the server has since stopped."""
    work = tmp_path_factory.mktemp("img2dataset")
    command = shlex.split(
        re.search(r"^img2dataset .*?(?=```)", DOCS.read_text("utf-8"), re.M | re.S)[0].replace("\\\n", "")
    )
    command[0] = shutil.which("img2dataset", path=sysconfig.get_path("scripts"))
    environment = os.environ | {"NO_ALBUMENTATIONS_UPDATE": "1", "WANDB_MODE": "disabled"}
    with colour_web(count=6) as web:
        web.replies["/red/1.jpg"] = on_its_side(picture("red", 1))
        project = Project(work / "first")
        options = {"engine": web.engine, "backbone": small_backbone, "clean": "none", "allow_private_hosts": True}
        project.learn(["red", "green"], **options)
        project.export(work / "my-links")
        web.replies["/red/0.jpg"] = 404
        for name, options in RUNS.items():
            more = ["--output_folder", name, "--number_sample_per_shard", "10", "--thread_count", "2", *options.split()]
            subprocess.run([*command, *more], cwd=work, env=environment, check=True, capture_output=True)
    return work


def learn(folder, backbone):
    project = Project("again")
    report = project.learn(["red", "green"], engine=f"table:{folder}", backbone=backbone, clean="none")
    return project, report


@pytest.mark.parametrize("run", RUNS)
def test_learn_uses_the_pictures_on_disk(work, run, small_backbone):
    project, _ = learn(work / run, small_backbone)
    assert sorted(row["label"] for row in project.rows() if row["status"] == "kept") == ["green"] * 6 + ["red"] * 5
    assert len(project.rows()) == 11
    Path("new.jpg").write_bytes(picture("green", 99))
    assert project.predict("new.jpg")[0]["label"] == "green"


def test_links_hashes_and_credit_can_be_exported_again(work, small_backbone):
    learn(work / "files", small_backbone)[0].export("links")
    assert links("links") == [row for row in links(work / "my-links") if not row[1].endswith("/red/0.jpg")]


def test_without_the_hash_of_the_original_no_link_is_exported(work, small_backbone):
    with pytest.raises(C2CError, match="from a local folder: 11"):
        learn(work / "parquet", small_backbone)[0].export("links")


@pytest.mark.parametrize(("run", "box"), [("files", None), ("webdataset", None), ("parquet", (8, 0, 56, 48))])
def test_pictures_come_upright_and_without_borders(work, run, box):
    with Searcher([f"table:{work / run}"], None) as searcher:
        pictures = [Image.open(io.BytesIO(hit.saved.read())) for hit in searcher.hits([Query("red", "red")])]
    assert {image.size for image in pictures} == {(48, 48) if box else (256, 192)}
    for number in range(1, 6):
        original = Image.open(io.BytesIO(picture("red", number))).crop(box)
        errors = [np.abs(np.asarray(image.resize(original.size), int) - original).mean() for image in pictures]
        assert min(errors) < 10


def test_an_unfinished_shard_and_a_lost_picture_are_reported(work, small_backbone):
    shutil.copytree(work / "files", "out")
    Path("out/00002.parquet").write_bytes(b"PAR1")
    next(Path("out/00000").glob("*.jpg")).unlink()
    project, report = learn("out", small_backbone)
    assert "1 shard that img2dataset has not finished" in " ".join(report.warnings)
    assert [row["status"] for row in project.rows()].count("kept") == 10 == len(project.rows()) - 1
