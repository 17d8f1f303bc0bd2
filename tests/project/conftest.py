import pytest

from c2c_hf import Project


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
