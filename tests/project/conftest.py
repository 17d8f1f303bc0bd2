import pytest

from c2c_hf import Project
from tests.support.web import class_folders

SKUS = {"SKU-A17": "blue", "SKU-B2": "yellow"}


@pytest.fixture
def own(tmp_path):
    return class_folders(tmp_path / "own", SKUS, count=5, first=300)


@pytest.fixture
def shop(own, small_backbone):
    """A project of two classes of own pictures."""
    project = Project("project")
    project.learn(labelled=own, backbone=small_backbone)
    return project


@pytest.fixture
def learn(colours, small_backbone):
    """`learn(names)` on the project `learn.project`, from the loopback engine."""

    def learn(names, **options):
        first = {} if learn.project.classes else {"engine": colours.engine, "backbone": small_backbone, "per_class": 8}
        return learn.project.learn(names, **{"allow_private_hosts": True, **first, **options})

    learn.project = Project("project")
    return learn


def snapshot(folder):
    return {path: path.read_bytes() for path in sorted(folder.rglob("*")) if path.is_file()}
