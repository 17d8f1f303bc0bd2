"""The app, driven in Chromium as a user would."""

import threading

import pytest
from playwright.sync_api import expect

from c2c_hf import Project
from c2c_hf.app import review_tab
from c2c_hf.app.server import running
from c2c_hf.app.session import LocalSessions
from tests.app.conftest import open_tab, upload
from tests.support.web import class_folders, picture

MARKUP, FORMULA, TEMPLATE = "<img src=x>", "=1+1", "${6*7} {{x}} `a` &amp;"
PASTE = """bytes => {
    const clipboardData = new DataTransfer();
    clipboardData.items.add(new File([new Uint8Array(bytes)], "image.jpg", {type: "image/jpeg"}));
    document.body.dispatchEvent(new ClipboardEvent("paste", {clipboardData, bubbles: true}));
}"""

# A slow machine, made certain: the page hears that its stream of answers has closed only when `held` is emptied.
HOLD_CLOSINGS = """
window.held = [];
const fetchAtOnce = window.fetch;
window.fetch = async (resource, options) => {
    const reply = await fetchAtOnce(resource, options);
    if (!reply.url.includes("/queue/data")) return reply;
    const transform = async (text, output) => {
        for (const message of text.split(/(?<=\\n\\n)/)) {
            if (window.holding && message.includes("close_stream")) await new Promise((go) => held.push(go));
            output.enqueue(message);
        }
    };
    const texts = reply.body.pipeThrough(new TextDecoderStream()).pipeThrough(new TransformStream({transform}));
    return new Response(texts.pipeThrough(new TextEncoderStream()), reply);
};
"""


@pytest.fixture
def address(tmp_path):
    with running(LocalSessions(tmp_path / "project", allow_private_hosts=True)) as address:
        yield address


def learn(page, names):
    open_tab(page, "Learn")
    page.get_by_label("Class names").fill(names)
    page.locator("#learn").click()


def configure(page, engine, backbone):
    expect(page.get_by_label("Pictures a class")).to_be_enabled()
    page.get_by_label("Pictures a class").fill("8")
    page.get_by_role("button", name="Settings").click()
    page.get_by_label("Engines").fill(engine)
    page.get_by_label("Backbone").fill(backbone)


def test_learn_review_retrain_try_and_add_a_class(visit, address, colours, small_backbone, tmp_path):
    colours.results["red"] = [f"/red/{index}.jpg" for index in range(7)] + ["/green/50.jpg"]
    project, page = Project(tmp_path / "project"), visit(address)
    configure(page, colours.engine, small_backbone)
    learn(page, "red")
    expect(page.locator("#job")).to_contain_text("needs two classes")
    learn(page, "red, green")
    expect(page.locator("#classes .card b")).to_have_text(["red", "green"])
    expect(page.locator("#job")).to_contain_text("Learned in")
    expect(page.get_by_label("Class names")).to_have_value("")

    page.locator("#classes .card", has_text="red").first.click()
    hashes = {row["url"].removeprefix(colours.url): row["hash"] for row in project.rows()}
    stray, unwanted, undone = (
        page.locator(f"#gallery figure[data-hash='{hashes[path]}']")
        for path in ("/green/50.jpg", "/red/0.jpg", "/red/1.jpg")
    )
    expect(stray).to_be_visible()
    expect(stray.get_by_role("link")).to_have_attribute("href", f"{colours.url}/page")
    expect(stray.locator("img")).to_have_js_property("naturalWidth", 64)
    stray.locator("select").focus()
    stray.locator("select").select_option("green")
    expect(stray).to_contain_text("moved to green")
    unwanted.get_by_role("button", name="Drop").click()
    undone.get_by_role("button", name="Drop").click()
    undone.get_by_role("button", name="Undo").click()
    expect(page.locator("#retrain")).to_have_text("Retrain with 4 changes")
    before = (project.model_path / "predictor.safetensors").read_bytes()
    page.locator("#retrain").click()
    expect(page.locator("#job")).to_contain_text("Retrained in")
    expect(page.locator(".dropped-pictures")).to_contain_text("dropped by you")
    expect(stray).to_have_count(0)
    assert (project.model_path / "predictor.safetensors").read_bytes() != before

    upload(page, picture("green", 99))
    expect(page.locator("#answer .score span")).to_have_text(["green", "red"])
    expect(page.locator("#answer .nearest b")).to_have_text(["green"] * 6)
    upload(page, b"no picture")
    expect(page.locator("#answer")).to_contain_text("could not be read")
    page.evaluate(PASTE, list(picture("blue", 99)))
    expect(page.locator("#answer .score")).to_have_count(2)

    # Learning again, also of the class that the picture left, undoes no decision.
    learn(page, "blue\nred")
    expect(page.locator("#classes .card b")).to_have_text(["red", "green", "blue"])
    decided = [(row["hash"], row["label"], row["status"]) for row in project.rows() if row["decision"]]
    assert decided == [(hashes["/red/0.jpg"], "red", "dropped"), (hashes["/green/50.jpg"], "green", "kept")]
    open_tab(page, "Review")
    page.locator("#chooser").get_by_role("button", name="green").click()
    expect(stray).to_contain_text("moved from red")
    open_tab(page, "Try")
    expect(page.locator("#answer .score span").first).to_have_text("blue")

    open_tab(page, "Results")
    expect(page.locator(".matrix th[scope=row]")).to_have_text(["blue", "green", "red"])
    expect(page.locator(".step")).to_have_count(2)
    page.get_by_label("Test set").fill(str(class_folders(tmp_path / "test", ["red", "blue"], count=3, first=200)))
    page.get_by_role("button", name="Evaluate").click()
    expect(page.locator("#results")).to_contain_text("on 6 test pictures")


def test_learning_shows_its_stages_outlives_a_reload_and_can_be_cancelled(
    visit, address, colours, small_backbone, tmp_path
):
    release = threading.Event()
    colours.replies["/red/0.jpg"] = lambda request: release.wait(90) and picture("red", 0)
    page = visit(address)
    configure(page, colours.engine, small_backbone)
    learn(page, "red, green")
    expect(page.locator("#job label", has_text="download")).to_contain_text("/")
    page.reload()
    page.get_by_role("button", name="Cancel").click()
    expect(page.locator("#job")).to_contain_text("Stopping")
    release.set()
    expect(page.locator("#job")).to_contain_text("Cancelled")
    assert Project(tmp_path / "project").classes == []


def test_a_click_is_answered_though_the_stream_of_answers_closes_just_then(visit, address):
    page = visit(address, before=lambda page: page.add_init_script(HOLD_CLOSINGS))
    expect(page.get_by_label("Pictures a class")).to_be_enabled()
    page.evaluate("window.holding = true")
    open_tab(page, "Results")
    open_tab(page, "Learn")
    while not page.evaluate("held.length"):
        page.wait_for_timeout(50)
    with page.expect_response("**/queue/join*") as joined:
        page.locator("#learn").click()
    joined.value.finished()
    page.wait_for_timeout(500)  # For the page to take in that the click was queued.
    page.evaluate("window.holding = false; held.forEach((go) => go())")
    expect(page.locator(".toast-body")).to_contain_text("Type two names", timeout=20_000)


def test_nothing_can_be_typed_that_the_saved_settings_would_overwrite(visit, address):
    held = []
    page = visit(address, before=lambda page: page.route("**/queue/join*", lambda r: held.append(r)), wait="#learn")
    page.get_by_role("button", name="Settings").click()
    controls = [*map(page.get_by_label, ("Kind of thing", "Pictures a class", "Engines")), page.locator("#learn")]
    assert [control.is_disabled() for control in controls] == [True] * 4
    page.route("**/queue/join*", lambda request: request.continue_())
    for request in held:
        request.continue_()
    for control in controls:
        expect(control).to_be_enabled()
    expect(page.get_by_label("Pictures a class")).to_have_value("")  # The automatic count.


def test_names_stay_text(visit, address, small_backbone, tmp_path, monkeypatch):
    names = {MARKUP: "red", FORMULA: "green", TEMPLATE: "blue"}
    class_folders(tmp_path / "pictures", list(names.values()))
    links = [f"{name},pictures/{colour}/{index:03}.jpg" for name, colour in names.items() for index in range(8)]
    (tmp_path / "links.csv").write_text("\n".join(["label,url", *links]))
    page = visit(address)
    configure(page, f"table:{tmp_path / 'links.csv'}", small_backbone)
    learn(page, "\n".join(names))
    expect(page.locator("#classes .card b")).to_have_text(list(names))
    open_tab(page, "Review")
    expect(page.locator("#chooser button")).to_have_text(list(names))
    page.locator("#gallery select").first.focus()
    page.locator("#gallery select").first.select_option(TEMPLATE)
    expect(page.locator("#gallery .badge").first).to_have_text(f"moved to {TEMPLATE}")
    monkeypatch.setattr(review_tab, "_MOST_CHIPS", 2)  # Many classes get a menu.
    page.locator("#chooser").get_by_role("button", name=FORMULA).click()
    for name in (TEMPLATE, MARKUP):
        page.locator("#chooser select").click()
        page.locator("#chooser select").select_option(name)
        expect(page.locator("#gallery figure").first).to_have_attribute("data-label", name)
        expect(page.locator("#chooser select option").first).to_have_text(name)
    upload(page, picture("red", 99))
    expect(page.locator("#answer .nearest b").first).to_have_text(MARKUP)
    open_tab(page, "Results")
    expect(page.locator(".matrix th[scope=row]")).to_have_text(sorted(names))
    page.get_by_label("Test set").fill(MARKUP)
    page.get_by_role("button", name="Evaluate").click()
    expect(page.locator(".toast-body")).to_contain_text(MARKUP)
    assert page.locator("img[src=x]").count() == 0
