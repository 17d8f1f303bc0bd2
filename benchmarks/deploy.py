"""The ways to deploy a model, by size, accuracy and speed.

python benchmarks/deploy.py PROJECT TEST --exports FOLDER [--only accuracy speed] [--routes onnx small]

PROJECT is a learned project, and TEST holds a folder of pictures for each class. The exports are written to FOLDER,
and are reused if they are there. Only the speed table needs an idle machine. Its web rows need Chromium.
"""

import argparse
import random
import statistics
import time
from collections.abc import Callable, Sequence
from pathlib import Path

import numpy as np
from PIL import Image

from c2c_hf import Project
from c2c_hf.core.classlist import class_key
from c2c_hf.core.pictures import Picture, picture_files
from c2c_hf.embed.graph.runtimes import import_onnxruntime
from c2c_hf.estimate import paired_margin
from c2c_hf.export.onnx_folder import run_onnx
from c2c_hf.publish.files import write_files
from c2c_hf.readers.labelled import read_labelled

Timed = tuple[Sequence[str | None], float]  # Each picture's label, and the median seconds a picture.


def exported(route: str) -> Path:
    folder = options.exports / route
    if not (folder / "model.onnx").exists():
        began, cpu = time.perf_counter(), time.process_time()
        print(project.export(folder, "onnx", small=route == "small").summary)
        print(f"That took {time.perf_counter() - began:.0f} s, and {time.process_time() - cpu:.0f} s of CPU.\n")
    return folder


def with_page(folder: Path) -> Path:
    """As `--as web` writes it, without exporting again."""
    from c2c_hf.export.web import page_files

    page = folder.with_name(f"{folder.name}-web")
    write_files(page_files() | {name: folder / name for name in ("model.onnx", "config.json")}, page)
    return page


def megabytes(*paths: Path) -> str:
    return f"{sum(path.stat().st_size for path in paths if path.is_file()) / 1e6:.1f} MB"


def line(*cells: object) -> None:
    print("|", " | ".join(map(str, cells)), "|", flush=True)


def header(*cells: str) -> None:
    line(*cells)
    line(*["---"] * len(cells))


def accuracy_table() -> None:
    folders, model, test = [exported(route) for route in options.routes], project.model, read_labelled(options.test)
    labels = np.array([list(map(class_key, model.labels)).index(class_key(name)) for name in test.names])
    cache = options.cache or project.folder.features
    full = model.scores(test.pictures, cache).argmax(axis=1)

    def row(route: str, size: str, said: np.ndarray, unknown: np.ndarray | None) -> None:
        hits, full_hits = said == labels, full == labels
        change = f"{100 * (hits.mean() - full_hits.mean()):+.1f} ± {100 * paired_margin(hits, full_hits):.1f}"
        refused = "" if unknown is None else f"{unknown.mean():.1%}"
        line(route, size, f"{hits.mean():.1%}", change, f"{(said == full).mean():.1%}", refused)

    header("Route", "Size", f"Accuracy on {len(labels):,}", "Change", "Same label", '"None of these"')
    stock = (model.as_in_stock_pipeline() or model).scores(test.pictures, cache).argmax(axis=1)
    row("Stock pipeline", megabytes(*project.model_path.glob("*")), stock, None)
    unknown = model.novelty and model.novelty.is_unknown(model.features(test.pictures, cache))
    row("`Classifier`", megabytes(*project.model_path.rglob("*")), full, unknown)
    for folder in folders:
        scores, unknown = run_onnx((folder / "model.onnx").read_bytes(), test.pictures)
        row(folder.name, megabytes(folder / "model.onnx"), scores.argmax(axis=1), unknown)


def timed(answer: Callable[[Path], str | None], files: Sequence[Path]) -> Timed:
    labels, seconds = [], []
    for file in files:
        began = time.perf_counter()
        labels.append(answer(file))
        seconds.append(time.perf_counter() - began)
    return labels, statistics.median(seconds)


def in_stock_pipeline(files: Sequence[Path]) -> Timed:
    from transformers import pipeline

    classify = pipeline("image-classification", model=str(project.model_path))
    return timed(lambda file: classify(Image.open(file))[0]["label"], files)


def in_onnxruntime(folder: Path, files: Sequence[Path]) -> Timed:
    """With its default settings, as in the example."""
    session, labels = import_onnxruntime().InferenceSession(folder / "model.onnx"), project.model.labels
    return timed(lambda f: labels[session.run(None, {"image": np.asarray(Picture.of(f).open())})[0].argmax()], files)


def speed_table() -> None:
    from serve import served
    from web import in_browser

    files, folders = picture_files(options.test), [exported(route) for route in options.routes]
    files = random.Random(0).sample(files, min(options.count, len(files)))
    full = timed(lambda file: project.model.predict(file)[0]["label"], files)
    results = {"Stock pipeline": in_stock_pipeline(files), "`Classifier`": full}
    results["Server"] = served(project.model_path, files)
    for folder in folders:
        results[folder.name] = in_onnxruntime(folder, files)
        page = with_page(folder)
        results[f"{page.name} ({megabytes(*page.rglob('*'))})"] = in_browser(page, files)
    header("Route", "Median time a picture", "Labels that are the `Classifier`'s")
    for route, (labels, seconds) in results.items():
        same = sum(label == expected for label, expected in zip(labels, full[0], strict=True))
        line(route, f"{1000 * seconds:.0f} ms", f"{same} of {len(files)}")


TABLES = {"accuracy": accuracy_table, "speed": speed_table}

if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter)
    parser.add_argument("project", type=Path)
    parser.add_argument("test", type=Path)
    parser.add_argument("--exports", type=Path, required=True)
    parser.add_argument("--only", nargs="+", choices=TABLES, default=list(TABLES))
    parser.add_argument("--routes", nargs="+", choices=["onnx", "small"], default=["onnx", "small"])
    parser.add_argument("--cache", type=Path, help="a folder for the test pictures' features; by default the project's")
    parser.add_argument("--count", type=int, default=30, help="pictures that are timed")
    options = parser.parse_args()
    project = Project(options.project)
    for table in options.only:
        TABLES[table]()
