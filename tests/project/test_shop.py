"""Follows docs/shop.md, command by command."""

import csv
import re
import shlex
import shutil
from pathlib import Path

from typer.testing import CliRunner

from c2c_hf import Project
from c2c_hf.cli import app
from c2c_hf.core.pictures import Picture
from tests.project.test_own_classes import asked_about, is_anywhere, owned
from tests.support import web

PAGE = Path(__file__).parents[2] / "docs" / "shop.md"
LOOKS = {"mug": "red", "teapot": "green", "SKU-A17": "blue", "SKU-B2": "yellow"}


def follow(month):
    for line in "".join(re.findall(r"^```sh\n(.*?)^```", month, re.M | re.S)).splitlines():
        match shlex.split(line):
            case ["rm", "-r", *folders]:
                for folder in folders:
                    shutil.rmtree(folder)
            case ["rm", file]:
                Path(file).unlink()
            case ["c2c", *arguments]:
                result = CliRunner().invoke(app, arguments, catch_exceptions=False)
                assert result.exit_code == 0, result.output
            case _:
                raise AssertionError(line)


def test_three_months_in_a_shop(colours, small_backbone, monkeypatch):
    for colour, value in {"purple": (200, 30, 220), "white": (250, 250, 250), "black": (5, 5, 5)}.items():
        monkeypatch.setitem(web.COLOURS, colour, value)
    colours.results |= {name: [f"/{LOOKS[name]}/{index}.jpg" for index in range(10)] for name in ("mug", "teapot")}
    learn, here = Project.learn, {"engine": colours.engine, "backbone": small_backbone, "allow_private_hosts": True}
    monkeypatch.setattr(Project, "learn", lambda self, names, **options: learn(self, names, **options | here))
    web.class_folders(Path("products"), {name: LOOKS[name] for name in ("SKU-A17", "SKU-B2")}, count=5, first=100)
    web.class_folders(Path("supplier"), {"SKU-A17": "blue"}, count=2, first=200)
    web.class_folders(Path("test"), LOOKS, count=2, first=300)
    customer = Picture.of(Path("products/SKU-A17/100.jpg").rename("products/SKU-A17/IMG_0412.jpg")).hash
    Path("inbox").mkdir()
    for number, colour in enumerate(["green", "purple", "purple", "white", "black", "red"], 1):
        Path(f"inbox/IMG_{number:04}.jpg").write_bytes(web.picture(colour, 400 + number))
    project, (_, first, second, third) = Project("c2c-project"), PAGE.read_text("utf-8").split("\n## ")

    follow(first)
    assert owned(project) == {"mug": 0, "teapot": 0, "SKU-A17": 5, "SKU-B2": 5} and Path("report.html").exists()

    follow(second)
    with Path("inbox.csv").open(encoding="utf-8-sig") as file:
        assert {Path(row["image"]).name: row["label"] for row in csv.DictReader(file)}["IMG_0006.jpg"] == "mug"
    assert owned(project) == {"mug": 0, "teapot": 1, "SKU-A17": 5, "SKU-B2": 5, "SKU-C9": 2, "other": 2}
    new = project.predict([web.picture(colour, 500) for colour in ("purple", "white")])
    assert [each["label"] for each in new] == ["SKU-C9", "other"] and is_anywhere(project, customer) == {True}

    follow(third)
    assert owned(project) == {"mug": 0, "teapot": 0, "SKU-A17": 4, "SKU-C9": 2, "other": 2}
    assert is_anywhere(project, customer) == {False} and asked_about(colours) == {"mug", "teapot"}
    assert project.record()["evaluation"]["accuracy"] == 1
