"""Time and memory of each command on a large project, as whole processes.

    python benchmarks/store.py FOLDER [--sizes 20000x20 1000000x1000]

The project is written straight into the store. Its features are made up (`scale.World`) and put in the cache of
facebook/dinov2-small, so nothing is embedded. Its pictures are hard links to 4,096 drawn ones, and no link is ever
fetched. Memory is the peak of the process's own pages, which leaves out mapped files. It needs Linux, and about 9 GB
in FOLDER for a million pictures.
"""

import argparse
import hashlib
import io
import os
import shutil
import subprocess
import sys
import time
from contextlib import suppress
from pathlib import Path

import numpy as np
from PIL import Image
from scale import BLOCK, World

from c2c_hf import Classifier, Project, Settings
from c2c_hf.download import Outcome
from c2c_hf.embed import Backbone
from c2c_hf.embed.cache import VectorCache, namer
from c2c_hf.project.store import Category, State, StoredHit, StoredStep

BACKBONE = "facebook/dinov2-small"
DRAWN = 4096


def url(row):
    return f"http://127.0.0.1:9/pictures/a-path-as-long-as-a-real-one/{row}.jpg"


def build(folder, world):
    """A project of all the classes but the last, whose pictures are downloaded and embedded but in no class yet."""
    project, backbone = Project(folder / "project"), Backbone.open(BACKBONE)
    last, store_of = len(world.names) - 1, project.folder.pictures
    hashes = [hashlib.sha256(str(row).encode()).hexdigest() for row in range(len(world.labels))]
    (folder / "drawn").mkdir(parents=True)
    for number in range(DRAWN):
        blotches = np.random.default_rng(number).integers(0, 256, (12, 16, 3), np.uint8)
        Image.fromarray(blotches).resize((341, 256), Image.Resampling.BICUBIC).save(file := io.BytesIO(), "JPEG")
        (folder / "drawn" / str(number)).write_bytes(file.getvalue())
    lines = [f"{last},{url(row)}\n" for row in np.flatnonzero(world.labels == last)]
    (folder / "links.csv").write_text("label,url\n" + "".join(lines))

    with project.folder.writing() as store, project.folder.committing(store):
        search = {"step": 1, "suffixes": [], "queries": [], "since": None, "until": None}
        store.state = State(
            Settings(
                backbone=BACKBONE,
                engine=f"table:{folder / 'links.csv'}",
                per_class=int(np.bincount(world.labels).min()),
            ),
            [Category(id, name, [search]) for id, name in enumerate(world.names[:last])],
            [StoredStep(1, "2027-01-01", list(range(last)))],
        )
        store.put_outcomes(Outcome(url(row), "ok", picture=hash) for row, hash in enumerate(hashes))
        rows = (row for row in np.argsort(world.labels, kind="stable").tolist() if world.labels[row] != last)
        store.put_hits(
            StoredHit(url(row), "bing", row, "a query", url(-row), url("page"), class_id=int(world.labels[row]))
            for row in rows
        )
    for prefix in range(256):
        (store_of.folder / f"{prefix:02x}").mkdir(parents=True)
    for row, hash in enumerate(hashes):
        os.link(folder / "drawn" / str(row % DRAWN), store_of.path(hash))
    cache, name = VectorCache(project.folder.features / str(backbone._cache_key(False))), namer(project.folder.features)
    for number, block in enumerate(world.blocks()):
        cache.add([name(store_of.get(hash)) for hash in hashes[number * BLOCK :][:BLOCK]], block.astype(np.float32))
    cache.flush()
    return project


def run(project, *arguments):
    """Seconds, and peak gigabytes."""
    command = [sys.executable, "-m", "c2c_hf", *map(str, arguments), "--project", str(project.path)]
    started, peak = time.perf_counter(), 0
    with subprocess.Popen(
        command, stdout=subprocess.DEVNULL, stderr=(project.path.parent / "log").open("w")
    ) as process:
        while process.poll() is None:
            with suppress(OSError, IndexError):
                peak = max(peak, int(Path(f"/proc/{process.pid}/status").read_text().split("RssAnon:")[1].split()[0]))
            time.sleep(0.01)
    if process.returncode:
        sys.exit((project.path.parent / "log").read_text())
    return time.perf_counter() - started, peak / 1e6


def accuracy(project, test, renamed):
    model, (features, truth) = Classifier.from_pretrained(project.model_path), test
    numbers = np.array([int(label.removeprefix(renamed)) for label in model.labels])
    return 100 * float((numbers[model.head.logits([features]).argmax(axis=1)] == truth).mean())


def measure(folder, rows, classes):
    shutil.rmtree(folder, ignore_errors=True)
    world = World(rows, classes, hard=True)
    project, test = build(folder, world), world.test_set(20_000)
    print(f"\n{rows:,} pictures in {classes:,} classes\n\n| Command | Seconds | Peak GB |\n|---|--:|--:|", flush=True)

    def line(what, *arguments):
        seconds, peak = run(project, *arguments)
        print(f"| {what} | {seconds:.2f} | {peak:.2f} |", flush=True)

    def call(what, function):
        started = time.perf_counter()
        function()
        print(f"| {what} | {time.perf_counter() - started:.3f} | |", flush=True)

    line("The first fit", "retrain")
    line("`classes`", "classes")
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
    options = parser.parse_args()
    for size in options.sizes:
        measure(options.folder.resolve() / f"store-{size}", *map(int, size.split("x")))
