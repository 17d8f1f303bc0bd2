"""The speed table: whole processes beside the stock stack, with model caches warm and project caches empty.

python benchmarks/speed.py DATA --photos CACHE [--only PART...]

DATA holds `cats/web`, `cats/test` and `flowers102/train`, each a folder of class folders. Run it on an idle machine.
"""

import argparse
import json
import os
import shutil
import statistics
import sys
import tempfile
import time
from collections.abc import Iterator
from contextlib import suppress
from dataclasses import dataclass
from pathlib import Path

import download
import embedding
import psutil
from huggingface_hub.constants import HF_HUB_CACHE
from picture_server import make_photos, running

from c2c_hf.config import DEFAULT_BACKBONE
from c2c_hf.embed.storage import shared_cache

C2C = [sys.executable, "-m", "c2c_hf"]
STOCK_LEARN = [sys.executable, str(Path(__file__).resolve().with_name("stock_learn.py"))]
STOCK_PREDICT = "import sys, transformers as t; print(t.pipeline('image-classification', sys.argv[1])(sys.argv[2]))"

Line = tuple[str, str, str, str]


@dataclass
class Run:
    seconds: float
    gigabytes: float
    output: str

    def __str__(self) -> str:
        return f"{self.seconds:.{1 if self.seconds > 10 else 2}f} s, {self.gigabytes:.2f} GB"


def timed(command: list, folder: Path, status: int = 0, **environment: str) -> Run:
    """Memory is the peak of the process and its children together."""
    with tempfile.TemporaryFile("w+") as output, tempfile.TemporaryFile("w+") as log:
        environment = download.ENVIRONMENT | {"HF_HUB_OFFLINE": "1"} | environment
        began, peak = time.perf_counter(), 0
        process = psutil.Popen(list(map(str, command)), cwd=folder, env=environment, stdout=output, stderr=log)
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


def median(command: list, folder: Path, status: int = 0) -> float:
    return statistics.median(timed(command, folder, status).seconds for _ in range(3))


def names_in(folder: Path) -> list[str]:
    return sorted(path.name.replace("_", " ") for path in folder.iterdir() if path.is_dir())


def learn(names: list[str], url: str, project: str, quality: str = "fast") -> list:
    """The quality `fast` has the peer's one backbone."""
    engine = ["--engine", f"searxng:{url}", "--allow-private-hosts"]
    return [*C2C, "learn", *names, *engine, "--per-class", 50, "--quality", quality, "--project", project, "--json"]


def beside(what: str, ours: Run, peer: Run) -> Line:
    return what, str(ours), str(peer), f"{peer.seconds / ours.seconds:.1f}x"


def small(data: Path, photos: Path, folder: Path) -> Iterator[Line]:
    names = names_in(data / "cats/web")
    with running(make_photos(data / "cats/web", photos, 50)) as web:
        peer = timed([*STOCK_LEARN, web.url, DEFAULT_BACKBONE, 50, *names], folder)
        # The downloaded weights are there, and nothing that we build from them.
        home = {"HF_HOME": str(folder / "home"), "HF_HUB_CACHE": HF_HUB_CACHE}
        first = timed([*learn(names, web.url, "first"), "--suffix", "cat"], folder, **home)
        # Another suffix, so that no prompt is cached either.
        ours = timed([*learn(names, web.url, "small"), "--suffix", "kitten"], folder, **home)
        timed(learn(names[:2], web.url, "build", "normal"), folder, **home)  # Converts the second backbone.
        both = timed([*learn(names, web.url, "both", "normal"), "--suffix", "pet"], folder, **home)
    yield beside(f"`c2c learn`, {50 * len(names)} pictures", ours, peer)
    yield beside("The same, as the very first run with its build", first, peer)
    yield beside("The same with the default two backbones, beside the peer's one", both, peer)
    picture = next((data / "cats/test").glob("*/*.jpg"))
    stock = median([sys.executable, "-c", STOCK_PREDICT, "small/model", picture], folder)
    timed([*C2C, "predict", picture, "--project", "small"], folder)
    one = median([*C2C, "predict", picture, "--project", "small"], folder)
    yield "`c2c predict`, one picture", f"{one:.2f} s", f"{stock:.2f} s", f"{stock / one:.1f}x"
    yield "`c2c --help`", f"{median([*C2C, '--help'], folder):.2f} s", "", ""
    yield "A usage error", f"{median([*C2C, 'learn', '--nope'], folder, 2):.2f} s", "", ""


def large(data: Path, photos: Path, folder: Path) -> Iterator[Line]:
    *names, later = names_in(data / "flowers102/train")[:101]
    shutil.rmtree(shared_cache() / "prompts", ignore_errors=True)  # The names must be new, also in a second run.
    with running(make_photos(data / "flowers102/train", photos, 50)) as web:
        tenth = timed(learn(names[:10], web.url, "tenth"), folder)
        ours = timed(learn(names, web.url, "large"), folder)
        growth = f"{ours.seconds / tenth.seconds:.1f}x the time"
        yield "Ten times the pictures: 500, then 5,000", f"{tenth}; {ours}", "", growth
        yield (
            "A `learn` with nothing new, 5,000 pictures",
            f"{median(learn(names, web.url, 'large'), folder):.2f} s",
            "",
            "",
        )
        added = timed(learn([later], web.url, "large"), folder).seconds
        yield (
            "Adding a class of 50 pictures to 100",
            f"{added:.1f} s",
            "",
            f"{added - ours.seconds / 100:.1f} s over its share",
        )
        yield beside(
            "`c2c learn`, 5,000 pictures", ours, timed([*STOCK_LEARN, web.url, DEFAULT_BACKBONE, 50, *names], folder)
        )


def accuracy(data: Path, photos: Path, folder: Path) -> Iterator[Line]:
    job = [*C2C, "learn", *names_in(data / "cats/web"), "--suffix", "cat", "--engine", f"folder:{data / 'cats/web'}"]
    runs, scores = [], []
    for project, precision in (("default", {}), ("exact", {"C2C_PRECISION": "bf16"})):
        runs.append(timed([*job, "--per-class", 200, "--project", project], folder, **precision))
        result = timed([*C2C, "evaluate", data / "cats/test", "--project", project, "--json"], folder, **precision)
        scores.append(100 * json.loads(result.output)["accuracy"])
    yield (
        "Accuracy on `cats`, beside unquantised features",
        *(f"{s:.1f}%" for s in scores),
        f"{scores[0] - scores[1]:+.1f}",
    )
    yield "`c2c learn` on those 1,924 files", str(runs[0]), "", ""


def downloads(data: Path, photos: Path, folder: Path) -> Iterator[Line]:
    rates = download.measure(make_photos(data / "cats/web", photos, 50))
    ours, defaults = rates.pop("c2c"), rates.pop("img2dataset, defaults")
    for peer, rate in (("defaults", defaults), ("best settings", max(rates.values()))):
        yield (
            f"Download and resize, beside img2dataset's {peer}",
            f"{ours:.0f}/s",
            f"{rate:.0f}/s",
            f"{ours / rate:.1f}x",
        )


def embeddings(data: Path, photos: Path, folder: Path) -> Iterator[Line]:
    rates = {name: float(result["rate"]) for name, result in embedding.measure(data / "cats/web").items()}
    ours, exact = rates.pop("ours, training"), rates.pop("ours, exact")
    for peer, rate in rates.items():
        yield f"Embedding, beside {peer}", f"{ours:.1f}/s", f"{rate:.1f}/s", f"{ours / rate:.1f}x"
    stock = rates[embedding.STOCK]
    yield "Unquantised embedding, as `predict` does it", f"{exact:.1f}/s", f"{stock:.1f}/s", f"{exact / stock:.1f}x"


PARTS = {part.__name__: part for part in (small, downloads, embeddings, accuracy, large)}

if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter)
    parser.add_argument("data", type=Path)
    parser.add_argument("--photos", type=Path, required=True, help="where the enlarged photos are kept")
    parser.add_argument("--only", nargs="+", choices=PARTS, default=list(PARTS))
    options = parser.parse_args()
    print(f"{os.cpu_count()} cores\n\n| What | c2c | Peer | Ratio |\n|---|---|---|---|", flush=True)
    for part in options.only:
        with tempfile.TemporaryDirectory() as scratch:
            for line in PARTS[part](options.data.resolve(), options.photos.resolve(), Path(scratch)):
                print("|", " | ".join(line), "|", flush=True)
