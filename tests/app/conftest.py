import html
import os
import shutil
import signal
import subprocess
import sys
import uuid
from contextlib import ExitStack, closing, contextmanager
from pathlib import Path

import httpx
import pytest

from c2c_hf import Project
from c2c_hf.app.routes import site
from c2c_hf.app.server import running
from c2c_hf.app.session import Owner
from c2c_hf.core.files import ON_WINDOWS
from tests.support.web import colour_web, picture

PATIENCE_MS = 90_000
ROOT = Path(__file__).parents[2]


@pytest.fixture(scope="module")
def browser():
    chromium = shutil.which(os.environ.get("TESTS_BROWSER", "chromium")) or shutil.which("chromium-browser")
    if not chromium:
        (pytest.fail if os.environ.get("CI") == "true" else pytest.skip)("no `chromium` on PATH to drive the app with")
    from playwright.sync_api import expect, sync_playwright

    expect.set_options(timeout=PATIENCE_MS)
    offline = ["--disable-background-networking", "--no-proxy-server"]
    offline.append("--host-resolver-rules=MAP * ~NOTFOUND , EXCLUDE 127.0.0.1")
    webcam = ["--use-fake-device-for-media-stream", "--use-fake-ui-for-media-stream"]
    with sync_playwright() as playwright:
        yield playwright.chromium.launch(executable_path=chromium, args=[*offline, *webcam, "--disable-gpu"])


@pytest.fixture
def visit(browser):
    """Opens an address as a new visitor. Afterwards, no page may have thrown or wanted anything from elsewhere."""
    pages, faults = [], []

    def visit(address, width=1280):
        page, origin = browser.new_page(viewport={"width": width, "height": 900}), "/".join(address.split("/")[:3])
        page.set_default_timeout(PATIENCE_MS)
        page.on("pageerror", faults.append)
        page.on("console", lambda line: "Content Security Policy" in line.text and faults.append(line.text))
        page.on("request", lambda each: each.url.startswith((origin, "data:", "blob:")) or faults.append(each.url))
        pages.append(page)
        page.goto(address, wait_until="commit")
        page.wait_for_selector("main", state="attached")
        page.wait_for_load_state()
        return page

    yield visit
    for page in pages:
        page.close()
    assert faults == []


@pytest.fixture(scope="session")
def web():
    """It finds a green picture among the red ones."""
    with colour_web(count=16) as web:
        web.results["red"] = ["/green/50.jpg", *(f"/red/{index}.jpg" for index in range(16))]
        yield web


@pytest.fixture(scope="session")
def learned(tmp_path_factory, web, small_backbone):
    project = Project(tmp_path_factory.mktemp("learned"))
    options = {"engine": web.engine, "backbone": small_backbone, "per_class": 12, "allow_private_hosts": True}
    project.learn(["red", "green", "blue"], **options)
    return project.path


@pytest.fixture
def project(learned, tmp_path):
    return Project(shutil.copytree(learned, tmp_path / "project"))


@contextmanager
def started(*arguments, cwd=ROOT, environment=None):
    """Runs Python with these arguments, and yields the address that it prints. Ctrl-C must end it cleanly."""
    command, environment = [sys.executable, *map(str, arguments)], os.environ | (environment or {})
    with subprocess.Popen(
        command,
        cwd=cwd,
        env=environment,
        stdout=subprocess.PIPE,
        text=True,
        # A shell's background job ignores Ctrl-C.
        preexec_fn=None if ON_WINDOWS else lambda: signal.signal(signal.SIGINT, signal.SIG_DFL),
    ) as process:
        try:
            yield next(line for line in process.stdout if line.startswith("The app is at ")).split()[4]
            if not ON_WINDOWS:  # There, Ctrl-C would go to every process of the console.
                process.send_signal(signal.SIGINT)
                assert process.wait(PATIENCE_MS / 1000) == 0
        finally:
            process.kill()


def app_on(folder):
    """`c2c app`, with engines that may take as long as a test holds them up."""
    command = "import c2c_hf.cli, c2c_hf.search.web; c2c_hf.search.web.TIMEOUT = 600; c2c_hf.cli.main()"
    return started("-c", command, "app", "--project", folder, "--allow-private-hosts")


def follow(link):
    """Clicks a link, and waits until the new page is whole."""
    with link.page.expect_navigation():
        link.click()


def open_tab(page, name):
    follow(page.get_by_role("navigation", name="Tabs").get_by_role("link", name=name))


def press(place, name):
    place.get_by_role("button", name=name, exact=True).click()


def run_job(page, start, says):
    """`start` starts a job. The message of an earlier one does not count."""
    from playwright.sync_api import expect

    earlier = page.evaluate("document.querySelector('#job section')?.id ?? 'none'")
    start()
    ended = page.locator(f"#job section[id^=ended]:not(#{earlier})")
    expect(ended).to_be_visible()
    assert says in ended.inner_text()


def learn(page, names, says="Learned in"):
    page.get_by_label("Class names").fill(names)
    run_job(page, lambda: press(page, "Learn"), says)


def photos(colour, *indices):
    return {f"{colour}-{index}.jpg": picture(colour, index) for index in indices}


def choose(place, files):
    payloads = [{"name": name, "mimeType": "", "buffer": data} for name, data in files.items()]
    place.get_by_label("Choose files").locator("visible=true").set_input_files(payloads)


def finished(session):
    assert session.job.ended.wait(PATIENCE_MS / 1000)
    return session.job


class Client:
    """A user without a browser, for what the server alone decides."""

    def __init__(self, host, token, http):
        self.host, self.token, self.http = host, token, http

    @property
    def session(self):
        return self.host.session_of(self.token)

    def get(self, name, **values):
        return html.unescape(self.http.get(f"{self.token}/{name}", params=values).text)

    def post(self, name, values=()):
        return self.http.post(f"{self.token}/{name}", data=dict(values))

    def job(self, name, values=()):
        """Posts a form that starts a job, and returns what the page says once that has ended."""
        reply = self.post(name, values)
        assert reply.status_code == 204, reply.text
        finished(self.session)
        return self.get("job")

    def upload(self, files):
        """Returns the values by which a form names these files."""
        batch = uuid.uuid4().hex
        for name, data in files.items():
            self.http.put(
                f"{self.token}/upload", params={"batch": batch, "name": name}, content=data
            ).raise_for_status()
        return {"batch": batch, "count": len(files)}


@pytest.fixture
def connect():
    """Serves a host from this process, and returns a client of it."""
    with ExitStack() as stack:

        def connect(host, token=None):
            stack.enter_context(closing(host))
            address = stack.enter_context(running(site(host), 0))
            http = stack.enter_context(httpx.Client(base_url=address, timeout=PATIENCE_MS / 1000))
            return Client(host, token or host.token, http)

        yield connect


@pytest.fixture
def owner(connect, project):
    return connect(Owner(project.path, allow_private_hosts=True))
