"""The main job on a bad day: the cats scrape behind loopback copies of Bing and Openverse, once calm and once stormy.

python benchmarks/rehearsal.py DATA

DATA holds the class folders cats/web and cats/test, and junk, a folder of off-topic pictures. In the storm a third of
Bing's replies are stubs or decoys, Openverse's quota ends after half of the calm run's requests, and the host of a
third of the pictures throttles originals as Wikimedia does.
"""

import argparse
import html
import json
import math
import os
import random
import re
import shutil
import sys
import tempfile
import threading
import time
from collections import Counter
from collections.abc import Callable, Iterator
from contextlib import ExitStack, contextmanager
from dataclasses import dataclass
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer
from pathlib import Path
from urllib.parse import parse_qsl, urlsplit

from c2c_hf import Project
from c2c_hf.core.pictures import picture_files

BLOCKED_ONE_IN = 3  # Of every three replies, one at random.
BING_PAGE, OPENVERSE_PAGE = 35, 20
# Model-written. As on the real page, some true titles do not name the query.
TITLES = ("{} - pictures and facts", "All about the {}", "{}s at play", "IMG_0123", "Our new kitten")
DECOY_TOPICS = ("Pangolin", "Gardens by the Bay", "プレゼンテーション資料")

Answer = tuple[int, bytes] | tuple[int, bytes, dict[str, str]]
Handler = Callable[[str, dict[str, str]], Answer]


@contextmanager
def serving(handler: Handler) -> Iterator[str]:
    class Connection(BaseHTTPRequestHandler):
        protocol_version = "HTTP/1.1"
        disable_nagle_algorithm = True

        def do_GET(self) -> None:
            url = urlsplit(self.path)
            status, body, *headers = handler(url.path, dict(parse_qsl(url.query)))
            self.send_response(status)
            for name, value in dict(*headers, **{"Content-Length": str(len(body))}).items():
                self.send_header(name, value)
            self.end_headers()
            self.wfile.write(body)

        def log_message(self, format: str, *args: object) -> None: ...

    with ThreadingHTTPServer(("127.0.0.1", 0), Connection) as server:
        threading.Thread(target=server.serve_forever, args=(0.05,), daemon=True).start()
        try:
            yield f"http://127.0.0.1:{server.server_port}"
        finally:
            server.shutdown()


class Web:
    """Two engines and two picture hosts. A picture is known by its number, and all its sizes are the same file."""

    def __init__(self, data: Path, servers: ExitStack, stormy: bool, quota: float, seed: int) -> None:
        self.stormy, self.quota, self.seed = stormy, quota, seed
        self.counts: Counter[str] = Counter()
        self.files: list[Path] = []
        folders = sorted(folder for folder in (data / "cats" / "web").iterdir() if folder.is_dir())
        self.classes = {folder.name.replace("_", " "): self._numbered(folder) for folder in folders}
        self.junk = self._numbered(data / "junk")
        self._asked: Counter[tuple[str, str]] = Counter()
        self._lock = threading.Lock()
        self.plain_url, self.wikimedia_url, self.bing_url, self.openverse_url = (
            servers.enter_context(serving(self._one_at_a_time(handler)))
            for handler in (self.plain, self.wikimedia, self.bing, self.openverse)
        )

    def bing(self, path: str, query: dict[str, str]) -> Answer:
        name, start = self._class_in(query["q"]), int(query["first"]) - 1
        self._asked[name, query["first"]] += 1
        rng = random.Random(f"{self.seed} {name} {start} {self._asked[name, query['first']]}")
        items = [self._bing_item(number, name) for number in self.classes[name][start : start + BING_PAGE]]
        group, place = divmod(self.counts["Bing's replies"], BLOCKED_ONE_IN)
        self.counts["Bing's replies"] += 1
        if self.stormy and place == random.Random(f"{self.seed} {group}").randrange(BLOCKED_ONE_IN):
            self.counts["Bing's stubs and decoys"] += 1
            topic, rival = rng.choice(DECOY_TOPICS), rng.choice([other for other in self.classes if other != name])
            # Each decoy is the same whenever it is served, which makes it harder to tell from true results.
            junk = self._decoy(self.junk[DECOY_TOPICS.index(topic) :: len(DECOY_TOPICS)], topic)
            items = rng.choice([items[:1], junk[:1], junk, self._decoy(self.classes[rival], rival)])
        return 200, "".join(f'<a class="iusc" m="{html.escape(json.dumps(item))}"></a>' for item in items).encode()

    def openverse(self, path: str, query: dict[str, str]) -> Answer:
        """It knows every second picture that Bing knows."""
        if self.counts["Openverse's pages"] >= self.quota:
            self.counts["Openverse's refusals"] += 1
            return 429, b'{"detail": "Request was throttled."}', {"Retry-After": "43200"}
        self.counts["Openverse's pages"] += 1
        name = self._class_in(query["q"])
        numbers, start = self.classes[name][1::2], (int(query["page"]) - 1) * OPENVERSE_PAGE
        results = [
            {"url": self._link(number), "title": _title(number, name), "license": "by"}
            for number in numbers[start : start + OPENVERSE_PAGE]
        ]
        return 200, json.dumps({"page_count": math.ceil(len(numbers) / OPENVERSE_PAGE), "results": results}).encode()

    def plain(self, path: str, query: dict[str, str]) -> Answer:
        if not (found := re.fullmatch(r"/(photo|thumbnail|decoy)/(\d+)", path)):
            return 404, b""
        self.counts["decoys downloaded"] += found[1] == "decoy"
        return 200, self.files[int(found[2])].read_bytes()

    def wikimedia(self, path: str, query: dict[str, str]) -> Answer:
        if not (found := re.search(r"/a/ab/(\d+)\.jpg(?:/(\d+)px-)?", path)):
            return 404, b""
        number, width = int(found[1]), found[2]
        if width and (width not in ("250", "330", "500", "960") or number % 10 == 0):  # A tenth are too narrow.
            return 400, b""
        if not width and self.stormy:
            self.counts["originals throttled"] += 1
            return 429, b"", {"Retry-After": "600"}
        return 200, self.files[number].read_bytes()

    def _class_in(self, words: str) -> str:
        """A scrape has one list of results for each name, so other words in a query change nothing."""
        return max((name for name in self.classes if name in words), key=len)

    def _numbered(self, folder: Path) -> range:
        first = len(self.files)
        self.files += picture_files(folder)
        return range(first, len(self.files))

    def _one_at_a_time(self, handler: Handler) -> Handler:
        def answer(path: str, query: dict[str, str]) -> Answer:
            with self._lock:
                return handler(path, query)

        return answer

    def _link(self, number: int) -> str:
        if number % 3:
            return f"{self.plain_url}/photo/{number}"
        return f"{self.wikimedia_url}/wikipedia/commons/a/ab/{number}.jpg"

    def _bing_item(self, number: int, name: str) -> dict[str, str]:
        return {"murl": self._link(number), "turl": f"{self.plain_url}/thumbnail/{number}", "t": _title(number, name)}

    def _decoy(self, numbers: range, topic: str) -> list[dict[str, str]]:
        return [
            {"murl": f"{self.plain_url}/decoy/{number}", "t": f"{topic} {number}"} for number in numbers[:BING_PAGE]
        ]


def _title(number: int, name: str) -> str:
    return TITLES[number % len(TITLES)].format(name.title())


@dataclass(frozen=True)
class Run:
    seconds: float
    counts: Counter[str]
    accuracy: float
    warnings: list[str]


def rehearse(folder: Path, arguments: argparse.Namespace, stormy: bool, quota: float = math.inf) -> Run:
    project = Project(folder / ("stormy" if stormy else "calm"))
    with ExitStack() as servers:
        web = Web(arguments.data, servers, stormy, quota, arguments.seed)
        os.environ.update(C2C_BING_URL=web.bing_url, C2C_OPENVERSE_URL=web.openverse_url)
        began = time.monotonic()
        report = project.learn(
            list(web.classes),
            engine=["bing", "openverse"],
            per_class=arguments.per_class,
            backbone=arguments.backbone,
            quality=arguments.quality,
            allow_private_hosts=True,
        )
        seconds = time.monotonic() - began
    kept = [row["url"] for row in project.rows() if row["status"] == "kept"]
    web.counts["pictures in the model"] = len(kept)
    web.counts["decoys in the model"] = sum("/decoy/" in url for url in kept)
    if stormy:  # So that the test set is embedded once. Each run embeds its own pictures, which keeps the times fair.
        shutil.copytree(Project(folder / "calm").folder.features, project.folder.features, dirs_exist_ok=True)
    accuracy = project.evaluate(arguments.data / "cats" / "test")["accuracy"]
    return Run(seconds, web.counts, accuracy, [*report.warnings, *report.failures])


def compare(arguments: argparse.Namespace) -> tuple[Run, Run]:
    with tempfile.TemporaryDirectory() as folder:
        calm = rehearse(Path(folder), arguments, stormy=False)
        return calm, rehearse(Path(folder), arguments, stormy=True, quota=calm.counts["Openverse's pages"] // 2)


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter)
    parser.add_argument("data", type=Path, metavar="DATA")
    parser.add_argument("--per-class", type=int)
    parser.add_argument("--backbone")
    parser.add_argument("--quality")
    parser.add_argument("--seed", type=int, default=0, help="decides which of Bing's replies are blocks")
    calm, stormy = compare(parser.parse_args())
    print("| | Calm | Stormy |\n|---|---|---|")
    for name in sorted(stormy.counts.keys() | calm.counts.keys()):
        print(f"| {name} | {calm.counts[name]:,} | {stormy.counts[name]:,} |")
    print(f"| accuracy | {calm.accuracy:.1%} | {stormy.accuracy:.1%} |")
    print(f"| seconds | {calm.seconds:.0f} | {stormy.seconds:.0f} |")
    for label, run in (("Calm", calm), ("Stormy", stormy)):
        print(*(f"{label}: {warning}" for warning in run.warnings), sep="\n")
    if stormy.counts["decoys in the model"] or abs(calm.accuracy - stormy.accuracy) > 0.01:
        sys.exit("A decoy is in the model, or the accuracies differ by more than a point.")


if __name__ == "__main__":
    main()
