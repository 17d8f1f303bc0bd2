import errno
import os
import subprocess
import sys
from pathlib import Path

import pytest

from c2c_hf.core.files import atomic, atomic_folder, write_json

pytestmark = pytest.mark.skipif(os.name == "nt", reason="Windows cannot sync a folder or limit a file's size")

WRITE_PAST_THE_LIMIT = """
import resource, shutil
from pathlib import Path
import numpy as np
from c2c_hf.core.files import atomic, write_json
from c2c_hf.embed.storage import save_tensors

def copy(path, size):
    with atomic(path) as temporary:
        shutil.copyfile("source", temporary)

Path("source").write_bytes(bytes(9000))
resource.setrlimit(resource.RLIMIT_FSIZE, (4000, 4000))
for write, content in ((write_json, "x" * 9000), (save_tensors, {"x": np.ones(9000)}), (copy, None)):
    try:
        write(Path("out/file"), content)
    except OSError as error:
        print(error.errno, error.filename)
"""


@pytest.fixture
def steps(monkeypatch):
    """The inode of each sync, and "rename" for each rename, in order."""
    steps = []
    monkeypatch.setattr(os, "fsync", lambda descriptor: steps.append(os.fstat(descriptor).st_ino))
    for name in ("rename", "replace"):
        move = getattr(os, name)
        monkeypatch.setattr(os, name, lambda *paths, move=move: steps.append("rename") or move(*paths))
    return steps


def inodes(*paths):
    return [Path(path).stat().st_ino for path in paths]


def test_a_file_is_on_disk_before_its_name_and_its_new_folders_after(steps):
    write_json(Path("new/file"), 1)
    assert steps == [*inodes("new/file"), "rename", *inodes("new", ".")]


def test_a_folder_is_on_disk_before_its_name(steps):
    with atomic_folder(Path("folder")) as new:
        write_json(new / "file", 1)
    assert steps == ["rename", *inodes("folder/file", "folder"), "rename", *inodes(".")]


def test_a_cache_need_not_wait_for_the_disk(steps):
    with atomic(Path("file"), durable=False) as temporary:
        temporary.touch()
    assert steps == ["rename"]


def test_a_write_that_finds_no_room_names_its_target_and_leaves_nothing():
    result = subprocess.run([sys.executable, "-B", "-c", WRITE_PAST_THE_LIMIT], capture_output=True, text=True)
    assert result.stdout.splitlines() == [f"{errno.EFBIG} out/file"] * 3, result.stderr
    assert not list(Path("out").iterdir())
