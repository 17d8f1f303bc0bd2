"""How long each step of a review takes in a large project, timed in Chromium from the click to the answer on the page.

    python benchmarks/app_review.py FOLDER [--classes 200] [--pictures 1000]

The project has made-up features, as in store.py. It is built in FOLDER and fitted once, and later runs use it again.
The server runs in this process, so its processor time is given too, which holds on a busy machine.
"""

import argparse
import statistics
import time
from collections import defaultdict
from pathlib import Path

from app import opened, wait_for
from scale import World
from store import build

from c2c_hf import Project

PICTURES_ARE_IN = "[...document.images].slice(0, 14).every((image) => image.complete)"  # The others load on scrolling.


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("folder", type=Path)
    parser.add_argument("--classes", type=int, default=200)
    parser.add_argument("--pictures", type=int, default=1000, help="in a class")
    parser.add_argument("--times", type=int, default=5)
    args = parser.parse_args()
    project = Project(args.folder / "project")
    if not project.classes:
        classes = args.classes + 1  # `build` leaves the last one out.
        build(args.folder, World(classes * args.pictures, classes, hard=True))
    if not project.model_path.exists():
        project.retrain()
    seconds = defaultdict(list)

    def timed(name, act, condition=PICTURES_ARE_IN):
        start, processor = time.perf_counter(), time.process_time()
        act()
        seconds[name].append((wait_for(page, condition) - start, time.process_time() - processor))

    def key(letter):
        with page.expect_navigation():
            page.keyboard.press(letter)

    def decided(count):
        return f"document.querySelectorAll('#gallery .decided').length === {count}"

    with opened(project.path) as (page, address):
        for name in project.classes[: args.times]:
            timed("Open the classes' cards", lambda: page.goto(f"{address}learn"))
            timed("Open a class", lambda name=name: page.goto(f"{address}review?class={name}"))
            timed("Turn the page", lambda: key("n"))
            page.keyboard.press("ArrowRight")
            timed("More like this", lambda: key("l"))
            page.keyboard.press("ArrowRight")
            timed("Drop a picture", lambda: page.keyboard.press("d"), decided(1))
            page.keyboard.press("a")
            timed("Drop a page of 48", lambda: page.keyboard.press("d"), decided(48))
            timed("Undo that", lambda: page.keyboard.press("z"), decided(0))
            timed("Open Results", lambda: page.goto(f"{address}results"))
    print("| Step | Median | Slowest | The server's processor time |\n|---|--:|--:|--:|")
    for name, pairs in seconds.items():
        wall, processor = zip(*pairs, strict=True)
        print(
            f"| {name} | {statistics.median(wall):.2f} s | {max(wall):.2f} s | {statistics.median(processor):.2f} s |"
        )


if __name__ == "__main__":
    main()
