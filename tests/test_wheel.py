"""The built wheel, used from outside the checkout."""

import json
import os
import subprocess
import sys
import urllib.request
from pathlib import Path

import pytest

from tests.support.web import class_folders

ROOT = Path(__file__).parents[1]


@pytest.fixture(scope="module")
def installed(tmp_path_factory):
    """Built through the source archive, as pip does with one."""
    folder = tmp_path_factory.mktemp("wheel")
    subprocess.run([sys.executable, "-m", "build", "--no-isolation", "--outdir", folder, ROOT], check=True)
    install = ["install", "--no-deps", "--no-index", "--target", folder / "site", *folder.glob("*.whl")]
    subprocess.run([sys.executable, "-m", "pip", *install], check=True)
    return folder / "site"


def test_the_wheel_does_the_whole_job(installed, small_backbone, tmp_path):
    environment = os.environ | {"PYTHONPATH": str(installed), "PYTHONUNBUFFERED": "1"}

    def python(*arguments):
        done = subprocess.run([sys.executable, *arguments], env=environment, capture_output=True, text=True)
        assert done.returncode == 0, done.stderr
        return done.stdout

    def c2c(*arguments):
        return json.loads(python("-m", "c2c_hf", *arguments, "--json"))

    timeline = (
        "from c2c_hf.publish.resources import resource; print(*resource('evotrends').glob('timeline.csv'), sep='\\n')"
    )
    shipped = python("-c", timeline).splitlines()
    assert shipped and all(Path(path).is_relative_to(installed) for path in shipped)
    assert (installed / "c2c_hf" / "py.typed").exists()

    demo = ["--project", "c2c-demo"]
    assert c2c("demo", "--backbone", small_backbone)["pictures"] == 50
    assert c2c("export", "links", *demo)["links"] > 0
    assert {"app.py", "requirements.txt"} <= c2c("push", "user/name", "--dry-run", *demo)["files"]["space"].keys()

    class_folders(tmp_path / "web")
    class_folders(tmp_path / "test", first=100)
    paths = ["--test", "test", "--engine", "folder:web", "--backbone", small_backbone]
    assert c2c("run", "pets", *paths, "--set", "head=ncm")["runs"][0]["accuracy"] > 0.9

    command = [sys.executable, "-m", "c2c_hf", "app", *demo]
    with subprocess.Popen(command, env=environment, stdout=subprocess.PIPE, stderr=subprocess.STDOUT, text=True) as app:
        try:
            url = next(word for line in app.stdout for word in line.split() if word.startswith("http://127.0.0.1"))
            with urllib.request.urlopen(url) as page:
                assert b"c2c" in page.read()
        finally:
            app.kill()
