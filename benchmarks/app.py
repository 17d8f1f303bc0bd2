"""How long a user of the app waits for a prediction and for a retrain, timed in Chromium on a copy of a project.

python benchmarks/app.py PROJECT FOLDER_OF_PICTURES
"""

import argparse
import shutil
import statistics
import tempfile
import time
from collections.abc import Iterator
from contextlib import closing, contextmanager
from pathlib import Path

from playwright.sync_api import Page, sync_playwright

from c2c_hf.app.routes import site
from c2c_hf.app.server import running
from c2c_hf.app.session import Owner
from c2c_hf.core.pictures import picture_files


@contextmanager
def opened(project: Path) -> Iterator[tuple[Page, str]]:
    """A browser's page, and the address of the app on this project."""
    with closing(Owner(project)) as owner, running(site(owner), 0) as address, sync_playwright() as playwright:
        owner.session.warm_up()  # As `c2c app` does when it starts.
        browser = playwright.chromium.launch(
            executable_path=shutil.which("chromium"), args=["--disable-background-networking"]
        )
        # Playwright evaluates conditions as text, which the page's policy forbids.
        page = browser.new_page(bypass_csp=True)
        page.set_default_timeout(300_000)
        yield page, f"{address}{owner.token}/"


def wait_for(page: Page, condition: str) -> float:
    page.wait_for_function(condition, polling=10)  # Waiting for a selector backs off by up to half a second.
    return time.perf_counter()


def predict(page: Page, picture: Path) -> tuple[float, float]:
    field = page.get_by_label("Choose files").element_handle()
    earlier, start = page.evaluate("document.querySelector('.answer')?.id ?? 'none'"), time.perf_counter()
    field.set_input_files(picture)
    scores = wait_for(page, f"document.querySelector('.answer:not(#{earlier})')")
    return scores - start, wait_for(page, "document.querySelector('.nearest')") - start


def retrain(page: Page) -> float:
    page.locator("#gallery").get_by_role("button", name="Drop").first.click()
    page.get_by_role("button", name="Retrain with").wait_for()
    start = time.perf_counter()
    page.locator("#retrain").click()
    end = wait_for(page, "document.querySelector('#job .done')")
    page.locator("#job").get_by_role("button", name="Close").click()
    page.locator("#job .done").wait_for(state="detached")
    return end - start


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("project", type=Path)
    parser.add_argument("pictures", type=Path)
    parser.add_argument("--times", type=int, default=7)
    args = parser.parse_args()
    pictures = picture_files(args.pictures)
    pictures = pictures[:: max(len(pictures) // args.times, 1)][: args.times]
    with (
        tempfile.TemporaryDirectory() as scratch,
        opened(shutil.copytree(args.project, Path(scratch, "project"))) as (page, address),
    ):
        page.goto(f"{address}try")
        scores, nearest = zip(*(predict(page, picture) for picture in pictures), strict=True)
        page.goto(f"{address}review")
        retrains = [retrain(page) for _ in range(args.times)]
    for name, seconds in (("upload to scores", scores), ("upload to nearest pictures", nearest), ("retrain", retrains)):
        print(f"{name}: median {statistics.median(seconds):.2f} s, slowest {max(seconds):.2f} s")


if __name__ == "__main__":
    main()
