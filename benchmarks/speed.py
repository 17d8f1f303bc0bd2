"""The speed table: whole processes beside the stock stack, with model caches warm and project caches empty.

python benchmarks/speed.py DATA --photos PHOTOS --cache FEATURES [--only PART...]

DATA holds {cats,cattle}/{web,test} and, for the part `large`, flowers102/train. Run it on an idle machine, in a clone.
"""

import argparse
import io
import json
import os
import shutil
import statistics
import subprocess
import sys
import tarfile
import tempfile
import time
from collections.abc import Iterator
from contextlib import suppress
from dataclasses import dataclass, replace
from functools import cache
from pathlib import Path

import accuracy
import download
import embedding
import psutil
from huggingface_hub.constants import HF_HUB_CACHE
from picture_server import make_photos, running

from c2c_hf.config import DEFAULT_BACKBONE, QUALITIES
from c2c_hf.core.pictures import picture_files
from c2c_hf.embed import Backbone
from c2c_hf.fit import Tuning, fit

HERE = Path(__file__).resolve().parent
RELEASED = "f4cfb55"  # Version 0.1.
C2C = [sys.executable, "-m", "c2c_hf"]
FAST = ["--per-class", 50, "--quality", "fast"]  # The peer's pictures, and its one backbone.
STOCK_LEARN = [sys.executable, HERE / "stock_learn.py"]
STOCK_PREDICT = """
import json, sys, time, transformers
classify, began = transformers.pipeline("image-classification", sys.argv[1]), time.perf_counter()
labels = [row[0]["label"] for row in classify(sys.argv[2:], batch_size=8)]
print(json.dumps([labels, time.perf_counter() - began]))
"""

Line = tuple[str, str, str, str]


@dataclass
class Run:
    seconds: float
    gigabytes: float
    output: str

    def __str__(self) -> str:
        return f"{self.seconds:.{1 if self.seconds > 10 else 2}f} s, {self.gigabytes:.2f} GB"


def timed(command: list, status: int = 0, code: Path = HERE.parent) -> Run:
    """Runs the package that lies in `code`. Memory is the peak of the process and its children together."""
    with tempfile.TemporaryFile("w+") as output, tempfile.TemporaryFile("w+") as log:
        paths = {"PYTHONPATH": str(code), "HF_HOME": str(home(code)), "HF_HUB_CACHE": HF_HUB_CACHE}
        # An installed package has its bytecode.
        environment = download.ENVIRONMENT | paths | {"HF_HUB_OFFLINE": "1", "PYTHONDONTWRITEBYTECODE": ""}
        began, peak = time.perf_counter(), 0
        process = psutil.Popen(list(map(str, command)), cwd=scratch, env=environment, stdout=output, stderr=log)
        sampled = began - 1
        while process.poll() is None:
            if time.perf_counter() - sampled > 0.2:
                sampled = time.perf_counter()
                with suppress(psutil.Error):
                    peak = max(peak, sum(each.memory_info().rss for each in [process, *process.children(True)]))
            time.sleep(0.01)
        seconds = time.perf_counter() - began
        for file in (output, log):
            file.seek(0)
        if process.returncode != status:
            raise SystemExit(f"{command} failed:\n{log.read()[-2000:]}")
        return Run(seconds, peak / 1e9, output.read())


def home(code: Path) -> Path:
    """Each version builds its own caches from the downloaded weights."""
    return scratch / f"home-{code.name}"


def median(command: list, status: int = 0) -> float:
    return statistics.median(timed(command, status).seconds for _ in range(3))


def names_in(folder: str) -> list[str]:
    return sorted(path.name.replace("_", " ") for path in (options.data / folder).iterdir() if path.is_dir())


def photos(folder: str, per_class: int) -> Path:
    return make_photos(options.data / folder, options.photos, per_class)


def learn(names: list[str], url: str, project: str, *arguments: object, code: Path = HERE.parent) -> Run:
    shutil.rmtree(home(code) / "c2c-hf/1/prompts", ignore_errors=True)  # So that the names are new.
    engine = ["--engine", f"searxng:{url}", "--allow-private-hosts"]
    return timed([*C2C, "learn", *names, *engine, "--project", project, "--json", *arguments], code=code)


@cache
def convert_backbones(code: Path = HERE.parent) -> None:
    with running(photos("cats/web", 50)) as web:
        learn(names_in("cats/web")[:2], web.url, f"first-{code.name}", "--per-class", 3, code=code)


@cache
def learn_cats() -> Run:
    """Leaves the project `cats`."""
    convert_backbones()
    with running(photos("cats/web", 50)) as web:
        return learn(names_in("cats/web"), web.url, "cats", "--suffix", "cat", *FAST)


def beside(what: str, ours: Run, peer: Run) -> Line:
    return what, str(ours), str(peer), f"{peer.seconds / ours.seconds:.1f}x"


def rates(what: str, ours: float, peer: float) -> Line:
    return what, f"{ours:.1f}/s", f"{peer:.1f}/s", f"{ours / peer:.1f}x"


def learning() -> Iterator[Line]:
    names, ours = names_in("cats/web"), learn_cats()
    with running(photos("cats/web", 50)) as web:
        peer = timed([*STOCK_LEARN, web.url, DEFAULT_BACKBONE, 50, *names])
    yield beside(f"`learn`, {50 * len(names)} pictures, beside the stock stack", ours, peer)


def embeddings() -> Iterator[Line]:
    results = embedding.measure(options.data / "cats/web", [embedding.TRAINING, *embedding.EXPORTS])
    measured = {name: float(result["rate"]) for name, result in results.items()}
    best = max(embedding.EXPORTS, key=measured.get)
    yield rates(f"Embedding, beside the faster plain export ({best})", measured[embedding.TRAINING], measured[best])


def defaults() -> Iterator[Line]:
    archive = subprocess.check_output(["git", "archive", RELEASED], cwd=HERE.parent)
    with tarfile.open(fileobj=io.BytesIO(archive)) as files:
        files.extractall(released := scratch / RELEASED, filter="data")
    names, runs = names_in("cats/web"), []
    with running(photos("cats/web", 160)) as web:  # About as many as the scrape has.
        for code in (HERE.parent, released):
            convert_backbones(code)
            runs.append(learn(names, web.url, f"defaults-{code.name}", "--suffix", "cat", code=code))
    ours, peer = (sum(each["downloaded"] for each in json.loads(run.output)["classes"].values()) for run in runs)
    yield beside(f"A default `learn` of {len(names)} breeds ({ours:,} pictures), beside version 0.1 ({peer:,})", *runs)


def predicting() -> Iterator[Line]:
    learn_cats()
    files = picture_files(options.data / "cats/test")
    (inbox := scratch / "inbox").mkdir()
    files = [shutil.copy(files[n * len(files) // 1000], inbox / f"{n:04}.jpg") for n in range(1000)]
    predict = [*C2C, "predict", "--project", "cats", "--json"]
    timed([*predict, files[0]])  # Notes the model's checksums.
    ours = timed([*predict, inbox])
    peer = timed([sys.executable, "-c", STOCK_PREDICT, "cats/model", *files[:: options.every]])
    labels, classifying = json.loads(peer.output)
    peer.seconds += classifying * (len(files) / len(labels) - 1)
    same = sum(
        row["label"] == label for row, label in zip(json.loads(ours.output)[:: options.every], labels, strict=True)
    )
    yield beside(
        f"`predict`, 1,000 pictures, beside the stock pipeline ({same} of {len(labels)} labels alike)", ours, peer
    )


def downloads() -> Iterator[Line]:
    measured = download.measure(photos("cats/web", 50))
    ours = measured.pop("c2c")
    yield rates("Download and resize, beside img2dataset's best settings", ours, max(measured.values()))


def short_cuts() -> Iterator[Line]:
    accuracy.options = options
    for name in ("cattle", "cats"):
        for quality in ("normal", "fast"):
            case = replace(accuracy.CASES[name](), backbones=QUALITIES[quality])
            examples = case.examples()
            both = examples, replace(examples, features=case.features(case.pictures, exact=True))
            ours, exact = (100 * case.hits(fit(each, Tuning())).mean() for each in both)
            what = f"Accuracy on `{name}` with `--quality {quality}`, beside exact training features"
            yield what, f"{ours:.1f}%", f"{exact:.1f}%", f"{ours - exact:+.1f}"


def start_up() -> Iterator[Line]:
    learn_cats()
    picture = picture_files(options.data / "cats/test")[0]
    stock = median([sys.executable, "-c", STOCK_PREDICT, "cats/model", picture])
    one = median([*C2C, "predict", picture, "--project", "cats"])
    yield "`predict`, one picture, beside the stock pipeline", f"{one:.2f} s", f"{stock:.2f} s", f"{stock / one:.1f}x"
    help, mistake = median([*C2C, "--help"]), median([*C2C, "learn", "--nope"], 2)
    yield "`--help`; a usage error", f"{help:.2f} s; {mistake:.2f} s", "", ""


def large() -> Iterator[Line]:
    convert_backbones()
    *names, later = names_in("flowers102/train")[:101]
    with running(photos("flowers102/train", 50)) as web:
        tenth, ours = learn(names[:10], web.url, "tenth", *FAST), learn(names, web.url, "large", *FAST)
        growth = f"{ours.seconds / tenth.seconds:.1f}x the time"
        yield "Ten times the pictures: 500, then 5,000", f"{tenth}; {ours}", "", growth
        yield "A `learn` with nothing new, 5,000 pictures", str(learn(names, web.url, "large", *FAST)), "", ""
        yield "Adding a class of 50 pictures to 100", str(learn([later], web.url, "large", *FAST)), "", ""
        peer = timed([*STOCK_LEARN, web.url, DEFAULT_BACKBONE, 50, *names])
    yield beside("`learn`, 5,000 pictures, beside the stock stack", ours, peer)


USUAL = (learning, embeddings, defaults, predicting, downloads, short_cuts, start_up)
PARTS = {part.__name__.replace("_", "-"): part for part in (*USUAL, large)}

if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter)
    parser.add_argument("data", type=Path)
    parser.add_argument("--photos", type=Path, required=True, help="where the enlarged photos are kept")
    parser.add_argument("--cache", type=Path, required=True, help="where the accuracy rows' features are kept")
    parser.add_argument("--only", nargs="+", choices=PARTS, default=list(PARTS)[: len(USUAL)])
    parser.add_argument("--every", type=int, default=5, metavar="N", help="the stock pipeline gets every Nth picture")
    options = parser.parse_args()
    options.data, options.photos = options.data.resolve(), options.photos.resolve()
    first, _ = map(Backbone.open, QUALITIES["normal"])  # Downloads them, since the timed runs are offline.
    route = first.route(exact=False)
    print(f"{os.cpu_count()} cores, {route}\n\n| What | c2c | Peer | Ratio |\n|---|---|---|---|", flush=True)
    with tempfile.TemporaryDirectory() as folder:
        scratch = Path(folder)
        for part in options.only:
            for line in PARTS[part]():
                print("|", " | ".join(line), "|", flush=True)
