"""The exported web page in headless Chromium: its speed, and how often it gives the label of `c2c predict`.

python benchmarks/web.py PAGE MODEL PICTURES [--count 50]

PAGE is a folder from `c2c export --as web`, MODEL the model folder that it came from, and PICTURES a folder of
pictures.
"""

import argparse
import random
import shutil
import statistics
import threading
import time
from collections.abc import Sequence
from functools import partial
from http.server import SimpleHTTPRequestHandler, ThreadingHTTPServer
from pathlib import Path

from playwright.sync_api import sync_playwright

from c2c_hf import Classifier
from c2c_hf.core.pictures import picture_files

OFFLINE = ["--disable-background-networking", "--no-proxy-server"]
OFFLINE += ["--host-resolver-rules=MAP * ~NOTFOUND , EXCLUDE 127.0.0.1"]
# Timed inside the page, from the choice of a file until its answer or an error shows.
WATCH = """() => {
  window.ended = new Promise((resolve) => document.addEventListener("change", () => {
    const began = performance.now(), shown = (id) => !document.getElementById(id).hidden;
    const observer = new MutationObserver(() => {
      if (!shown("answer") && !shown("error")) return;
      observer.disconnect();
      const best = shown("answer") ? document.querySelector("#scores .name").textContent : null;
      resolve([best, (performance.now() - began) / 1000]);
    });
    observer.observe(document.getElementById("result"), { attributes: true, subtree: true });
  }, { once: true, capture: true }));
}"""


class QuietFiles(SimpleHTTPRequestHandler):
    def log_message(self, *arguments: object) -> None:
        pass


def in_browser(folder: Path, files: Sequence[Path]) -> tuple[list[str | None], float]:
    """Each file's likeliest label, or None if the browser cannot read it, and the median seconds a picture."""
    server = ThreadingHTTPServer(("127.0.0.1", 0), partial(QuietFiles, directory=folder))
    threading.Thread(target=server.serve_forever, daemon=True).start()
    with server, sync_playwright() as playwright:
        page = playwright.chromium.launch(executable_path=shutil.which("chromium"), args=OFFLINE).new_page()
        began = time.perf_counter()
        page.goto(f"http://127.0.0.1:{server.server_port}/")
        page.wait_for_selector("#loading", state="hidden", timeout=300_000)
        if page.is_visible("#error"):
            raise SystemExit(page.inner_text("#error"))
        print(f"The page was ready after {time.perf_counter() - began:.1f} s.")
        answers = []
        for file in files:
            page.evaluate(WATCH)
            page.set_input_files("#file", file)
            answers.append(page.evaluate("window.ended"))
        server.shutdown()
    return [label for label, _ in answers], statistics.median(seconds for _, seconds in answers)


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter)
    for name in ("page", "model", "pictures"):
        parser.add_argument(name, type=Path)
    parser.add_argument("--count", type=int, default=50)
    args = parser.parse_args()
    files = picture_files(args.pictures)
    files = random.Random(0).sample(files, min(args.count, len(files)))
    labels, seconds = in_browser(args.page, files)
    expected = Classifier.from_pretrained(args.model).predict(files)
    same = sum(label == row["label"] for label, row in zip(labels, expected, strict=True))
    print(f"{seconds:.2f} s a picture. {same} of {len(files)} labels are those of `c2c predict`.")


if __name__ == "__main__":
    main()
