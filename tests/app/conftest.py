import os
import shutil

import pytest

PATIENCE_MS = 90_000


@pytest.fixture(scope="module")
def browser():
    chromium = shutil.which("chromium") or shutil.which("chromium-browser")
    if not chromium:
        (pytest.fail if os.environ.get("CI") == "true" else pytest.skip)("no `chromium` on PATH to drive the app with")
    from playwright.sync_api import expect, sync_playwright

    expect.set_options(timeout=PATIENCE_MS)
    offline = ["--disable-background-networking", "--no-proxy-server"]
    offline.append("--host-resolver-rules=MAP * ~NOTFOUND , EXCLUDE 127.0.0.1")
    with sync_playwright() as playwright:
        yield playwright.chromium.launch(executable_path=chromium, args=offline)


@pytest.fixture
def visit(browser):
    """Opens an address as a new visitor. Afterwards, no page may have thrown or wanted anything from elsewhere."""
    pages, faults = [], []

    def visit(address, before=lambda page: None, wait="#heading h1"):
        page = browser.new_page(viewport={"width": 1280, "height": 900})
        page.set_default_timeout(PATIENCE_MS)
        page.on("pageerror", faults.append)
        page.on("console", lambda line: "Content Security Policy" in line.text and faults.append(line.text))
        page.on("request", lambda each: each.url.startswith((address, "data:", "blob:")) or faults.append(each.url))
        pages.append(page)
        before(page)
        page.goto(address)
        page.wait_for_selector(wait)
        return page

    yield visit
    for page in pages:
        page.close()
    assert faults == []


def open_tab(page, name):
    page.get_by_role("tab", name=name).click()


def upload(page, data, name="photo.jpg"):
    open_tab(page, "Try")
    if (remove := page.locator("#picture").get_by_label("Remove Image")).count():
        remove.click()
    page.locator("#picture input[type=file]").set_input_files({"name": name, "mimeType": "image/jpeg", "buffer": data})


def finished(session):
    assert session.job.ended.wait(PATIENCE_MS / 1000)
    return session.job
