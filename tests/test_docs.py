"""Runs the manual's examples, with a loopback engine and a tiny backbone in place of the defaults."""

import re
import shlex
from pathlib import Path

import pytest
from typer.testing import CliRunner

from c2c_hf import Project
from c2c_hf.cli import app
from tests.support.web import class_folders, picture

ROOT = Path(__file__).parents[1]
PAGES = [ROOT / "README.md", *sorted(ROOT.glob("docs/*.md"))]
BREEDS = {"bengal": "red", "bombay": "green", "maine coon": "blue", "sphynx": "yellow"}


@pytest.fixture
def readers_folder(tmp_path, monkeypatch, colours, small_backbone):
    for name, colour in BREEDS.items():
        colours.results[name] = colours.results[f"{name} cat"] = [f"/{colour}/{index}.jpg" for index in range(10)]
    colours.results["cat"] = [f"/{colour}/{index}.jpg" for index in range(20, 24) for colour in BREEDS.values()]
    colours.results["black bombay cat breed"] = [f"/green/{index}.jpg" for index in range(10, 15)]
    for first, folder in enumerate(["holiday", "test", "my-photos"], 5):
        class_folders(tmp_path / folder, BREEDS, count=2, first=100 * first)
    (tmp_path / "photo.jpg").write_bytes(picture("red", 900))
    learn, here = Project.learn, {"engine": colours.engine, "backbone": small_backbone, "allow_private_hosts": True}
    monkeypatch.setattr(Project, "learn", lambda self, names, **options: learn(self, names, **options | here))


@pytest.mark.parametrize(
    "page", ["README.md", "docs/tutorial.md", "docs/python.md", "docs/predicting.md", "docs/catch-all.md"]
)
def test_the_examples_run(readers_folder, page):
    ran = 0
    for language, code in re.findall(r"^```(sh|python)\n(.*?)^```", (ROOT / page).read_text("utf-8"), re.M | re.S):
        if language == "python":
            exec(code, {})
            ran += 1
        for line in re.findall(r"^c2c (.*)", code, re.M):
            result = CliRunner().invoke(app, shlex.split(line, comments=True), catch_exceptions=False)
            assert result.exit_code == 0, result.output
            ran += 1
    assert ran >= 3


@pytest.mark.parametrize("page", PAGES, ids=lambda page: page.name)
def test_links_lead_somewhere(page):
    for target, anchor in re.findall(r"\]\((?!https?:)([^)#\s]*)(?:#([^)]+))?\)", page.read_text("utf-8")):
        linked = page.parent / target if target else page
        assert linked.exists(), target
        if anchor:
            headings = re.findall(r"^#+ (.*)", linked.read_text("utf-8"), re.M)
            assert anchor in {re.sub(r"[^\w -]", "", each.lower()).replace(" ", "-") for each in headings}
