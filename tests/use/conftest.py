import shutil

import pytest
from PIL import Image
from typer.testing import CliRunner

from c2c_hf import Project
from c2c_hf.cli import app
from tests.support.web import class_folders

CLASSES = {"red": "red", "=green": "green", "bléu": "blue"}


@pytest.fixture(scope="session")
def learned(tmp_path_factory, small_backbone):
    root = tmp_path_factory.mktemp("colours")
    class_folders(root / "web", CLASSES, count=20)
    Project(root / "project").learn(list(CLASSES), engine=f"folder:{root / 'web'}", backbone=small_backbone)
    return root / "project"


@pytest.fixture
def project(learned):
    """In the default place, so that commands find it."""
    return Project(shutil.copytree(learned, "c2c-project"))


def c2c(*arguments):
    return CliRunner().invoke(app, list(map(str, arguments)), catch_exceptions=False).stdout


def grey_pictures(folder, count):
    """Unlike every class."""
    for path in class_folders(folder.parent, {folder.name: "green"}, count, first=500).glob(f"{folder.name}/*"):
        Image.open(path).convert("L").save(path)
