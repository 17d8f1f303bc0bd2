"""Steering and the automatic count, through `Project.learn` and a loopback search engine.

    python benchmarks/steering.py DATA --cache FEATURES [--only ambiguous plain folder count] [--sets cats sea]
    python benchmarks/steering.py --write-vocabulary

DATA holds cats, sea, cattle and clouds (each with web and test), flowers102/{train,test}, pacs/train/photo and junk.
All projects share the feature cache, so each picture is embedded once.
"""

import argparse
import json
import tempfile
import threading
from contextlib import contextmanager
from functools import cache
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer
from pathlib import Path
from unittest import mock
from urllib.parse import parse_qs, urlsplit

import numpy as np
import safetensors.numpy

from c2c_hf import Project
from c2c_hf.config import DEFAULT_BACKBONE, QUALITIES
from c2c_hf.core.classlist import class_key
from c2c_hf.core.pictures import Picture, picture_files
from c2c_hf.embed import Backbone
from c2c_hf.steer import vocabulary

# The folders of each set, and the suffix that a user who knew would type.
SETS = {
    "cats": ("cats/web", "cats/test", "cat"),
    "sea": ("sea/web", "sea/test", "sea animal"),
    "cattle": ("cattle/web", "cattle/test", "breed India"),
    "clouds": ("clouds/web", "clouds/test", "clouds"),
    "flowers102": ("flowers102/train", "flowers102/test", "flower"),
}
# A name, what the engine gives for it alone (by default its own folder), and the words that bring out its meaning.
AMBIGUOUS = {
    "cats": ("bombay", None, {"cat", "cats", "kitten", "feline"}),
    "sea": ("seahorse", "pacs/train/photo/horse", {"sea", "animal", "fish", "marine"}),
    "flowers102": ("snapdragon", "junk", {"flower", "flowers", "plant"}),
}
PAGE = 100
backbone = cache(Backbone.open)


def classes(folder):
    return {class_key(path.name): picture_files(path) for path in sorted((options.data / folder).iterdir())}


@contextmanager
def engine(results):
    """A SearXNG on loopback. `results(query)` lists the files that a query finds."""
    files = []

    class Handler(BaseHTTPRequestHandler):
        protocol_version = "HTTP/1.1"
        disable_nagle_algorithm = True

        def do_GET(self):
            url, body = urlsplit(self.path), b""
            if url.path == "/search":
                query, hits = parse_qs(url.query), []
                for file in results(query["q"][0])[(int(query["pageno"][0]) - 1) * PAGE :][:PAGE]:
                    with lock:
                        number = numbers.setdefault(file, len(files))
                        files.extend([file] * (number == len(files)))
                    hits.append({"img_src": f"{address}/{number}.jpg", "url": address, "title": query["q"][0]})
                body = json.dumps({"results": hits}).encode()
            elif url.path.endswith(".jpg"):
                body = files[int(url.path[1:-4])].read_bytes()
            self.send_response(200 if body else 404)
            self.send_header("Content-Length", str(len(body)))
            self.end_headers()
            self.wfile.write(body)

        def log_message(self, *arguments):
            pass

    lock, numbers = threading.Lock(), {}
    with ThreadingHTTPServer(("127.0.0.1", 0), Handler) as server:
        server.socket.listen(128)
        address = f"http://127.0.0.1:{server.server_port}"
        threading.Thread(target=server.serve_forever, daemon=True).start()
        try:
            yield f"searxng:{address}"
        finally:
            server.shutdown()


def by_name(web):
    """Any query finds the pictures of the longest name that it starts with."""
    return lambda query: web[max((name for name in web if class_key(query).startswith(name)), key=len)]


def run(title, names, spec, test, **settings):
    """Learn in a new project, and print a line of the table."""
    with tempfile.TemporaryDirectory() as folder:
        project = Project(folder)
        with project.folder.writing():
            project.folder.features.symlink_to(options.cache.resolve())
        report = project.learn(list(names), engine=spec, allow_private_hosts=True, quality=options.quality, **settings)
        pictures = [Picture.of(file) for files in test.values() for file in files]
        backbones = [backbone(name) for name in QUALITIES[options.quality]]
        features = [each.features(pictures, exact=True, cache=options.cache) for each in backbones]
        predicted = np.array(project.model.labels)[project.model.head.logits(features).argmax(axis=1)]
    accuracy = np.mean(predicted == [name for name, files in test.items() for _ in files])
    downloaded = sum(counts["downloaded"] for counts in report.classes.values())
    again = [query for counts in report.classes.values() for query in list(counts["by_query"])[1:]]
    kinds = ", ".join(sorted(set(report.kinds.values())))
    print(f"| {title} | {100 * accuracy:.1f} | {downloaded} | {kinds} | {', '.join(again)} |", flush=True)


def unsteered():
    return mock.patch.multiple("c2c_hf.project.learn", name_kinds=mock.DEFAULT, search_again=mock.DEFAULT)


def ambiguous(name, web, test, suffix):
    if name not in AMBIGUOUS:
        return
    word, wrong, senses = AMBIGUOUS[name]
    if wrong:
        right, web = web[word], web | {word: picture_files(options.data / wrong)}
    else:  # The scrape has next to no true ones, so half of the test pictures stand in, and the other half is tested.
        right, test = test[word][::2], {each: files[1::2] for each, files in test.items()}

    def results(query):
        first, *rest = query.split()
        return right if first == word and senses.intersection(rest) else by_name(web)(query)

    with engine(results) as spec:
        run(f"{name}, {word} ambiguous, no suffix", web, spec, test)
        run(f"{name}, {word} ambiguous, --suffix {suffix}", web, spec, test, suffix=suffix)
        with unsteered():
            run(f"{name}, {word} ambiguous, no suffix, not steered", web, spec, test)


def plain(name, web, test, suffix):
    """The engine ignores all words but the name."""
    with engine(by_name(web)) as spec:
        run(f"{name}, no suffix", web, spec, test)
        run(f"{name}, no suffix, --per-class 100", web, spec, test, per_class=100)
        with unsteered():
            run(f"{name}, no suffix, --per-class 100, not steered", web, spec, test, per_class=100)


def count(name, web, test, suffix):
    with engine(by_name(web)) as spec:
        run(f"{name}, --suffix {suffix}", web, spec, test, suffix=suffix)
        run(f"{name}, --suffix {suffix}, --per-class 100", web, spec, test, suffix=suffix, per_class=100)


def folder(name, web, test, suffix):
    if name == "cats":
        run("cats, folder engine, no suffix", web, f"folder:{options.data / SETS[name][0]}", test)


EXPERIMENTS = {each.__name__: each for each in (ambiguous, plain, count, folder)}

if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter)
    parser.add_argument("data", type=Path, nargs="?")
    parser.add_argument("--cache", type=Path, default=Path(tempfile.gettempdir(), "c2c-steering-features"))
    parser.add_argument("--quality", choices=QUALITIES, default="normal")
    parser.add_argument("--only", nargs="+", choices=EXPERIMENTS, default=list(EXPERIMENTS))
    parser.add_argument("--sets", nargs="+", choices=SETS, default=list(SETS))
    parser.add_argument("--write-vocabulary", action="store_true", help="Encode the kinds that the package ships.")
    options = parser.parse_args()
    if options.write_vocabulary:
        vectors = backbone(DEFAULT_BACKBONE).text.encode(vocabulary.PROMPTS).astype(np.float16)
        vocabulary.SHIPPED.write_bytes(safetensors.numpy.save({"vectors": vectors}))
    elif not options.data:
        parser.error("give DATA")
    else:
        options.cache.mkdir(parents=True, exist_ok=True)
        print("| Run | Accuracy | Pictures | Taken for | Searched again |\n| --- | --- | --- | --- | --- |")
        for name in options.sets:
            web, test, suffix = SETS[name]
            for experiment in options.only:
                EXPERIMENTS[experiment](name, classes(web), classes(test), suffix)
