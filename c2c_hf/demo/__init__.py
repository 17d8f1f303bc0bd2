"""`c2c demo`: the real search, download, cleaning and training, on drawn pictures served from loopback."""

import random
import shutil
from collections.abc import Callable
from dataclasses import dataclass
from pathlib import Path

from c2c_hf.core.messages import C2CError, Progress
from c2c_hf.core.options import Several
from c2c_hf.demo.drawing import THINGS, draw
from c2c_hf.demo.web import drawn_web
from c2c_hf.project import Project
from c2c_hf.report.records import Evaluation, Report

_MARKER = "made-by-c2c-demo.txt"
_PER_CLASS, _TEST_PICTURES = 26, 10


@dataclass(frozen=True)
class Demo:
    report: Report
    evaluation: Evaluation
    test: Path


def run_demo(folder: Path, backbone: Several | None, progress: Progress, tell: Callable[[str], None]) -> Demo:
    project = Project(folder, progress=progress)
    _start_afresh(project)
    *first, later = THINGS
    tell("The demo's pictures are drawn by this program and served on loopback; no search engine is asked.")
    with drawn_web() as address:
        tell(f"Step 1: learn {', '.join(first)}.")
        project.learn(
            first,
            suffix="drawing",
            engine=f"searxng:{address}",
            per_class=_PER_CLASS,
            backbone=backbone,
            allow_private_hosts=True,
        )
        tell(f"Step 2: add {later}. Only its pictures are fetched.")
        report = project.learn(later, allow_private_hosts=True)
    tell("Step 3: evaluate on pictures that it has not seen.")
    test = folder / "test"
    for thing in THINGS:
        rng = random.Random(f"test {thing}")
        (test / thing).mkdir(parents=True, exist_ok=True)
        for index in range(_TEST_PICTURES):
            draw(thing, rng).save(test / thing / f"{index}.jpg")
    return Demo(report, project.evaluate(test), test)


def _start_afresh(project: Project) -> None:
    """An earlier demo is replaced, unless someone has since made it their own."""
    marker, folder = project.path / _MARKER, project.folder
    if marker.exists():
        decided = any(row["decision"] for row in project.rows())
        if decided or project.settings.labelled or not set(project.classes) <= THINGS.keys():
            raise C2CError(f"{project.path} has been changed since the demo made it; choose another --project.")
        for path in (folder.store, folder.model):
            shutil.rmtree(path, ignore_errors=True)
        for path in (folder.sheet, folder.manifest):
            path.unlink(missing_ok=True)
    elif project.path.is_file() or any(project.path.glob("*")):
        raise C2CError(f"{project.path} was not made by the demo, and is left alone; choose another --project.")
    project.path.mkdir(parents=True, exist_ok=True)
    marker.write_text("`c2c demo` made this project from drawn pictures, and replaces it when run again.\n", "utf-8")
