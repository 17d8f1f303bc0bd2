"""Time and memory of each command on a large project, as whole processes.

    python benchmarks/store.py FOLDER [--sizes 20000x20 1000000x1000]

The project is written straight into the store. Its features are made up (`scale.World`) and put in the cache of
facebook/dinov2-small, so nothing is embedded. Its pictures are hard links to 4,096 drawn ones, and no link is ever
fetched. Memory is the peak of the process's own pages, which leaves out mapped files. It needs Linux, and about 9 GB
in FOLDER for a million pictures.

    python benchmarks/store.py FOLDER --as-on-ray --sizes 10000000x200

This project holds what Ray's workers would have sent: features of every picture, and copies of a few. The features
have 64 numbers, so that it needs only about 20 GB in FOLDER.
"""

import argparse
import hashlib
import os
import shutil
import subprocess
import sys
import time
from contextlib import contextmanager, suppress
from pathlib import Path

import numpy as np
from PIL import Image
from scale import BLOCK, World

from c2c_hf import Classifier, Project, Settings
from c2c_hf.download import Outcome
from c2c_hf.embed import Backbone
from c2c_hf.embed.cache import VectorCache
from c2c_hf.project.refetching import COPIES
from c2c_hf.project.store import Category, State, StoredHit, StoredStep

BACKBONE = "facebook/dinov2-small"
DRAWN = 4096


def url(row):
    return f"http://127.0.0.1:9/pictures/a-path-as-long-as-a-real-one/{row}.jpg"


def hash_of(row):
    return hashlib.sha256(b"%d" % row).hexdigest()


def narrow_backbone(folder):
    """A random DINOv2 whose features have 64 numbers. Being random, it only lends the project its cache."""
    subprocess.run(
        [sys.executable, "-c", "import sys, tests.support.models as m; m.tiny_dinov2(sys.argv[1])", folder],
        cwd=Path(__file__).parents[1],
        check=True,
    )
    return str(folder)


@contextmanager
def in_bulk(connection):
    """Indexes are made at the end and triggers are off, which fills the tables several times as fast."""
    parts = connection.execute("SELECT type, name, sql FROM sqlite_master WHERE type != 'table' AND sql NOTNULL")
    for kind, name, _ in (parts := parts.fetchall()):
        connection.execute(f"DROP {kind} {name}")
    yield
    for *_, sql in parts:
        connection.execute(sql)


def build(folder, world, backbone, copies):
    """A project of all the classes but the last, whose pictures are downloaded and embedded but in no class yet."""
    project, last = Project(folder / "project"), len(world.names) - 1
    by_class = np.argsort(world.labels, kind="stable")
    ranks = np.empty_like(by_class)
    ranks[by_class] = 1 + np.arange(len(ranks)) - np.searchsorted(world.labels[by_class], world.labels[by_class])
    copied = (ranks <= copies) | (world.labels == last)
    lines = [f"{last},{url(row)}\n" for row in np.flatnonzero(world.labels == last)]
    (folder / "links.csv").write_text("label,url\n" + "".join(lines))

    with project.folder.writing() as store, project.folder.committing(store), in_bulk(store.connection):
        search = {"step": 1, "suffixes": [], "queries": [], "since": None, "until": None}
        store.state = State(
            Settings(
                backbone=backbone.id,
                engine=f"table:{folder / 'links.csv'}",
                per_class=int(np.bincount(world.labels).min()),
            ),
            [Category(id, name, [search]) for id, name in enumerate(world.names[:last])],
            [StoredStep(1, "2027-01-01", list(range(last)))],
        )
        store.put_outcomes(
            Outcome(url(row), "ok" if copy else "embedded", picture=hash_of(row)) for row, copy in enumerate(copied)
        )
        for label in range(last):
            store.put_hits(
                StoredHit(url(row), "bing", rank, "a query", url(-row), url(f"page-{row}"), class_id=label)
                for rank, row in enumerate(np.flatnonzero(world.labels == label).tolist(), 1)
            )

    (folder / "drawn").mkdir()
    for number in range(DRAWN):
        blotches = np.random.default_rng(number).integers(0, 256, (12, 16, 3), np.uint8)
        Image.fromarray(blotches).resize((341, 256), Image.Resampling.BICUBIC).save(folder / f"drawn/{number}", "JPEG")
    for prefix in range(256):
        (project.folder.pictures.folder / f"{prefix:02x}").mkdir(parents=True)
    for number, row in enumerate(by_class[copied[by_class]]):
        os.link(folder / "drawn" / str(number % DRAWN), project.picture_path(hash_of(row)))
    cache = VectorCache(project.folder.features / str(backbone.training_key))
    for number, block in enumerate(world.blocks()):
        cache.add([hash_of(number * BLOCK + row) for row in range(len(block))], block.astype(np.float32))
    cache.flush()
    return project


def run(project, *arguments):
    """Seconds on the clock and of the processor, and peak gigabytes."""
    command = [sys.executable, "-m", "c2c_hf", *map(str, arguments), "--project", str(project.path)]
    started, used, peak = time.perf_counter(), sum(os.times()[2:4]), 0
    with subprocess.Popen(
        command, stdout=subprocess.DEVNULL, stderr=(project.path.parent / "log").open("w")
    ) as process:
        while process.poll() is None:
            with suppress(OSError, IndexError):
                peak = max(peak, int(Path(f"/proc/{process.pid}/status").read_text().split("RssAnon:")[1].split()[0]))
            time.sleep(0.02)
    if process.returncode:
        sys.exit((project.path.parent / "log").read_text())
    return time.perf_counter() - started, sum(os.times()[2:4]) - used, peak * 1024 / 1e9


def accuracy(project, test, renamed):
    model, (features, truth) = Classifier.from_pretrained(project.model_path), test
    numbers = np.array([int(label.removeprefix(renamed)) for label in model.labels])
    return 100 * float((numbers[model.head.logits([features]).argmax(axis=1)] == truth).mean())


def measure(folder, rows, classes, as_on_ray):
    shutil.rmtree(folder, ignore_errors=True)
    folder.mkdir(parents=True)
    backbone = Backbone.open(narrow_backbone(folder / "backbone") if as_on_ray else BACKBONE)
    world = World(rows, classes, hard=True, width=backbone.encoder.width)
    project, test = build(folder, world, backbone, COPIES if as_on_ray else rows), world.test_set(20_000)
    print(f"\n{rows:,} pictures in {classes:,} classes, with features of {world.width} numbers\n")
    print("| Command | Seconds | CPU seconds | Peak GB |\n|---|--:|--:|--:|", flush=True)

    def line(what, *arguments):
        print(f"| {what} |", *(f"{figure:.2f} |" for figure in run(project, *arguments)), flush=True)

    def call(what, function):
        started = time.perf_counter()
        function()
        print(f"| {what} | {time.perf_counter() - started:.3f} | | |", flush=True)

    line("The first fit", "retrain")
    line("`classes`", "classes")
    if as_on_ray:
        size = project.folder.database.stat().st_size / 1e9
        print(f"\nThe database takes {size:.1f} GB. Accuracy on 20,000 new rows: {accuracy(project, test, ''):.2f}%.")
        return
    line("`learn` with nothing new", "learn", *project.classes)
    first, second = [row["hash"] for row in project.rows("0") if row["status"] == "kept"][:2]
    project.retrain()  # Imports what the timed calls need, as in a running app.
    call("Recording a decision, from Python", lambda: project.decide("0", first, "drop"))
    call("Retraining after it, from Python", project.retrain)
    line("`decide`, which retrains", "decide", "move", "0", second, "--to", "1")
    line("`rename`", "rename", "2", "new 2")
    line("`learn` of one more class", "learn", world.names[-1])
    updated = accuracy(project, test, "new ")
    line("A full fit", "retrain", "--full")
    full = accuracy(project, test, "new ")
    line("`export`", "export", folder / "export")
    line("`remove`", "remove", "3")
    print(f"\nAccuracy on 20,000 new rows: {updated:.2f}% after the updates, {full:.2f}% after the full fit.")


if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter)
    parser.add_argument("folder", type=Path)
    parser.add_argument("--sizes", nargs="+", default=["20000x20", "20000x200", "1000000x1000"])
    parser.add_argument("--as-on-ray", action="store_true", help="narrow features, few copies, and only the first fit")
    options = parser.parse_args()
    for size in options.sizes:
        measure(options.folder.resolve() / f"store-{size}", *map(int, size.split("x")), options.as_on_ray)
