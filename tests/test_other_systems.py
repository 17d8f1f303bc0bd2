"""What Windows and macOS would refuse, checked on any system."""

import os
import subprocess
import sys
from pathlib import Path, PureWindowsPath

import psutil
import pytest

from c2c_hf import Project
from c2c_hf.core import files
from c2c_hf.core.database import address_of
from c2c_hf.embed import torch_backend
from tests.support.web import class_folders, picture

NEIGHBOURS_WITHOUT_FAISS = """
import sys
import numpy as np
sys.platform, real = "darwin", sys.platform
from c2c_hf.core import vectors
sys.platform = real
from c2c_hf.stats.neighbours import EXACT_UP_TO, nearest
x = vectors.unit(np.random.default_rng(0).standard_normal((EXACT_UP_TO + 1, 8)))
x[1] = x[0]
assert nearest(x.__getitem__, len(x), 1)[1][0, 0] == 1 and "faiss" not in sys.modules
"""


def test_faiss_is_never_loaded_where_it_clashes_with_torch():
    root = Path(__file__).parents[1]
    subprocess.run([sys.executable, "-c", NEIGHBOURS_WITHOUT_FAISS], cwd=root, check=True)
    users = [path.name for path in root.glob("c2c_hf/**/*.py") if b"import faiss" in path.read_bytes()]
    assert users == ["vectors.py"]


@pytest.mark.skipif(sys.platform != "linux", reason="Other systems do not list a process's mapped files, or need not.")
def test_no_file_is_moved_or_deleted_while_this_process_holds_it(monkeypatch, colours, small_backbone):
    def as_on_windows(change):
        def checked(*paths, **options):
            places = [Path(path).absolute() for path in paths if not options.get("dir_fd")]
            held = [each.path for each in (*psutil.Process().open_files(), *psutil.Process().memory_maps())]
            names = tuple(f"{place}/" for place in places)
            assert not [path for path in held if f"{path}/".startswith(names)]
            return change(*paths, **options)

        return checked

    for name in ("rename", "replace", "unlink"):
        monkeypatch.setattr(os, name, as_on_windows(getattr(os, name)))
    monkeypatch.setattr(torch_backend, "ON_WINDOWS", True)
    project, options = Project("project"), {"engine": colours.engine, "backbone": small_backbone, "per_class": 4}
    project.learn(["red", "green", "blue"], allow_private_hosts=True, **options)
    project.evaluate(class_folders(Path("test"), ["red", "green"], count=1, first=50))
    assert project.predict(picture("red", 60))[0]["label"] == "red"
    network = torch_backend.load_network(project.model.backbones[0].encoder)
    project.remove("blue")
    assert network and project.classes == ["red", "green"]


@pytest.mark.parametrize(("refusals", "written"), [(3, b"new"), (1000, b"old")])
def test_a_write_waits_for_a_reader_on_windows_but_not_for_ever(monkeypatch, refusals, written):
    left, replace, path = iter(range(refusals)), os.replace, Path("file")

    def in_use(*paths):
        if next(left, None) is not None:
            raise PermissionError(13, "Access is denied")
        replace(*paths)

    path.write_bytes(b"old")
    monkeypatch.setattr(files, "ON_WINDOWS", True)
    monkeypatch.setattr(files.time, "sleep", lambda seconds: None)
    monkeypatch.setattr(os, "replace", in_use)
    try:
        with files.atomic(path) as temporary:
            temporary.write_bytes(b"new")
    except PermissionError:
        assert written == b"old"
    assert path.read_bytes() == written and list(Path().iterdir()) == [path]


def test_a_database_on_a_windows_share_has_an_address_that_sqlite_takes():
    assert address_of(PureWindowsPath(r"\\nas\my photos\c2c.db")) == "file:////nas/my%20photos/c2c.db"
    assert address_of(PureWindowsPath(r"C:\a#1\c2c.db")) == "file:///C:/a%231/c2c.db"
