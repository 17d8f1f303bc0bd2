"""The app, freshly started by its command and driven in Chromium as a user would."""

import io
import re
import threading
import zipfile

from PIL import Image
from pillow_heif import from_pillow
from playwright.sync_api import expect

from c2c_hf import Project
from tests.app.conftest import app_on, choose, follow, learn, open_tab, photos, press, run_job
from tests.support.npm import loopback_registry
from tests.support.web import class_folders, picture

MARKUP, FORMULA, TEMPLATE = "<img src=x>", "=1+1", "${6*7} {{x}} `a` &amp;"
# Sends a paste or a drop of one file to an element.
TRANSFER = """(element, [type, bytes]) => {
    const data = new DataTransfer();
    data.items.add(new File([new Uint8Array(bytes)], "image.jpg"));
    const options = {bubbles: true, cancelable: true, clipboardData: data, dataTransfer: data};
    element.dispatchEvent(type === "paste" ? new ClipboardEvent(type, options) : new DragEvent(type, options));
}"""


def configure(page, engine, backbone):
    page.get_by_label("Pictures a class").fill("8")
    page.locator("summary", has_text="Settings").click()
    page.get_by_label("Engines").fill(engine)
    page.get_by_label("Backbone").fill(backbone)


def class_names(page):
    return page.locator(".class h3")


def card_of(page, project, ending):
    (hash,) = {row["hash"] for row in project.rows() if row["url"].endswith(ending)}
    return page.locator(f"#gallery .card[id$='{hash}']")


def heic(colour):
    from_pillow(Image.open(io.BytesIO(picture(colour, 99)))).save(buffer := io.BytesIO())
    return buffer.getvalue()


def test_a_first_run_outlives_a_reload_and_a_cancel_and_keeps_what_is_typed(visit, colours, small_backbone, tmp_path):
    release, project = threading.Event(), Project(tmp_path / "project")
    answer = colours.handler
    colours.handler = lambda request: release.wait(600) and answer(request)
    with app_on(project.path) as address:
        page = visit(address)
        configure(page, colours.engine, small_backbone)
        page.get_by_label("Kind of thing").fill("paint")
        page.get_by_label("Class names").fill("red, green")
        press(page, "Learn")
        expect(page.locator("#job label", has_text="search")).to_contain_text("/ 2")
        page.reload()
        expect(page.get_by_label("Engines")).to_have_value(colours.engine)
        press(page.locator("#job"), "Cancel")
        expect(page.locator("#job")).to_contain_text(re.compile("Stopping|Cancelled"))
        release.set()
        expect(page.locator("#job")).to_contain_text("Cancelled")
        expect(page.get_by_label("Class names")).to_have_value("red, green")
        assert project.classes == []

        # This tab still shows that message, and a form from before the settings were saved.
        old_tab = visit(address)
        release.clear()
        page.get_by_label("Class names").fill("red, blue")
        press(page, "Learn")
        expect(page.get_by_label("Class names")).to_have_value("")
        page.get_by_label("Class names").fill("green")
        press(old_tab.locator("#job"), "Close")
        expect(old_tab.locator("#job .running")).to_be_visible()
        release.set()
        expect(page.locator("#job")).to_contain_text("Learned in")
        expect(page.get_by_label("Class names")).to_have_value("green")

        page.reload()
        learn(page, "green")
        expect(class_names(page)).to_have_text(["red", "blue", "green"])
        expect(page.get_by_role("article", name="green").get_by_label("Queries")).to_contain_text("green paint")
        saved = project.settings
        assert (saved.suffix, saved.engine, saved.backbone) == (["paint"], [colours.engine], [small_backbone])

        colours.replies["/search"] = 403
        learn(page, "yellow", says="Nothing was learned; the model is unchanged")
        expect(page.get_by_label("Class names")).to_have_value("yellow")


def test_review(visit, project):
    with app_on(project.path) as address:
        page = visit(address)
        follow(page.get_by_role("link", name="Review red"))
        old_tab, retrain = visit(page.url), page.locator("#retrain")
        unwanted, moved = card_of(page, project, "/red/0.jpg"), card_of(page, project, "/red/1.jpg")
        expect(moved.locator("img")).to_have_js_property("naturalWidth", 64)
        assert moved.locator(".source a").get_attribute("href").endswith("/page")

        # Nothing is saved until a move is confirmed.
        press(moved, "Move")
        page.keyboard.press("b")
        page.keyboard.press("Escape")
        press(moved, "Move")
        page.keyboard.press("ArrowDown")
        page.get_by_label("Class to move to").select_option("green")
        assert not any(row["decision"] for row in project.rows())
        page.keyboard.press("Enter")
        expect(moved).to_contain_text("moved to green")
        press(card_of(old_tab, project, "/red/1.jpg"), "Drop")
        expect(card_of(old_tab, project, "/red/1.jpg")).to_contain_text("moved to green")
        expect(old_tab.locator("#notice")).to_contain_text("had been moved to 'green' meanwhile")

        # A second click does no harm, and neither a card nor the gallery shifts, also at the tenth change.
        places = "cards => cards.map((each) => [each.offsetLeft, each.offsetTop, each.offsetHeight])"
        cards, before = page.locator("#gallery .card"), page.locator("#gallery .card").evaluate_all(places)
        unwanted.get_by_role("button", name="Drop").dblclick()
        expect(retrain).to_have_text("Retrain with 2 changes")
        page.get_by_label("Select all").check()
        press(page.locator(".selection"), "Drop")
        expect(retrain).to_have_text(f"Retrain with {len(before)} changes")
        assert len(before) >= 10 and cards.evaluate_all(places) == before
        page.keyboard.press("z")
        expect(retrain).to_have_text("Retrain")

        cards.nth(1).locator("img").click()
        cards.nth(3).locator("img").click(modifiers=["Shift"])
        expect(page.locator("#selected")).to_have_text("3 selected")
        page.keyboard.press("k")
        expect(page.locator("#gallery .badge", has_text="kept by you")).to_have_count(3)
        page.keyboard.press("z")
        for key in ("ArrowRight", "d", "ArrowLeft"):
            page.keyboard.press(key)
        expect(cards.nth(4)).to_contain_text("dropped by you")
        expect(cards.nth(4)).to_be_focused()
        page.keyboard.press("Enter")
        expect(page.locator("#large img")).to_have_attribute("src", cards.nth(4).locator("img").evaluate("i => i.src"))
        expect(page.locator("#large img")).to_have_css("object-fit", "contain")
        page.keyboard.press("u")
        page.keyboard.press("Escape")
        expect(retrain).to_have_text("Retrain")

        press(unwanted, "Drop")
        expect(retrain).to_have_text("Retrain with 1 change")
        weights = (project.model_path / "predictor.safetensors").read_bytes()
        run_job(page, retrain.click, "Retrained in")
        assert (project.model_path / "predictor.safetensors").read_bytes() != weights
        with page.expect_navigation():
            page.keyboard.press("t")
        page.reload()
        press(unwanted, "Undo")
        expect(retrain).to_have_text("Retrain with 1 change")
        follow(page.locator("#shown a", has_text="kept"))
        follow(unwanted.get_by_role("link", name="More like this"))
        expect(cards.first).to_have_id(unwanted.get_attribute("id"))


def test_classes_and_own_photos(visit, project, tmp_path):
    def ask(name, button, fields, confirm, says):
        press(page.get_by_role("article", name=name, exact=True), button)
        dialog = page.locator("dialog[open]")
        for label, value in fields.items():
            field = dialog.get_by_label(label)
            field.select_option(value) if label == "Into" else field.fill(value)
        run_job(page, lambda: press(dialog, confirm), says)

    with app_on(project.path) as address:
        page = visit(address)
        blue, dialog = page.get_by_role("article", name="blue"), page.locator("#photos")
        expect(blue).to_contain_text("Estimated accuracy")
        ask("blue", "More pictures", {"How many": "15"}, "Search", "Learned")
        expect(blue).to_contain_text("of 15 found")
        ask("blue", "Another query", {"Words": "blue sky"}, "Search", "Learned")
        expect(blue.locator("q")).to_have_text(["blue", "blue sky"])

        blue.evaluate(TRANSFER, ["drop", list(picture("blue", 500))])
        expect(dialog.get_by_label("Class")).to_have_value("blue")
        press(dialog, "Webcam")
        press(dialog, "Take a picture")
        expect(dialog).to_contain_text("2 files chosen")
        run_job(page, lambda: press(dialog, "Add"), "Added your photos")
        expect(blue).to_contain_text("2 of your own")

        press(page, "Make a class of your own photos")
        press(dialog, "Add")
        expect(dialog).to_contain_text("Choose some photos first")
        folder = class_folders(tmp_path / "own", {"yelow": "yellow"}, count=3) / "yelow"
        dialog.get_by_label("A folder", exact=True).set_input_files(folder)
        run_job(page, lambda: press(dialog, "Add"), "Added your photos")
        ask("yelow", "Rename", {"New name": "sunny"}, "Rename", "Renamed")
        expect(class_names(page)).to_have_text(["red", "green", "blue", "sunny"])
        ask("green", "Merge", {"Into": "sunny"}, "Merge", "Merged")
        ask("red", "Remove", {}, "Remove", "Removed")
        expect(class_names(page)).to_have_text(["blue", "sunny"])
        assert project.model.labels == ["blue", "sunny"]

        open_tab(page, "Review")
        press(page.locator("#gallery .card", has_text="webcam.jpg"), "Delete")
        run_job(page, lambda: press(page.locator("#forget"), "Delete"), "Removed")
        expect(page.locator("#gallery .badge", has_text="your own")).to_have_count(1)
        assert not any(address.split("/")[3] in row["url"] for row in project.rows())


def test_try_and_results(visit, project, tmp_path):
    with app_on(project.path) as address:
        page = visit(address + "try")
        choose(page, {"IMG_0001.HEIC": heic("green")})
        expect(page.locator(".verdict")).to_have_text("green")
        expect(page.locator(".answer img")).to_have_js_property("naturalWidth", 64)
        expect(page.locator(".nearest b")).to_have_text(["green"] * 6)
        choose(page, photos("red", 98) | {"zip.jpg": b"no picture"})
        expect(page.locator("#tried figcaption b")).to_contain_text(["red", "Unreadable", "green"])
        page.locator("body").evaluate(TRANSFER, ["paste", list(picture("blue", 99))])
        expect(page.locator(".verdict")).to_have_text("blue")
        press(page, "Webcam")
        press(page, "Take a picture")
        expect(page.locator(".answer")).to_contain_text("webcam.jpg")
        choose(page, photos("yellow", 1))
        expect(page.locator(".answer")).to_contain_text("yellow-1.jpg")
        press(page, "This is really…")
        page.locator("#correct").get_by_label("Class").fill("sun")
        run_job(page, lambda: press(page, "Correct"), "Added your photos")
        expect(page.locator(".verdict")).to_have_text("sun")
        project.remove("sun")

        open_tab(page, "Results")
        expect(page.locator(".matrix th[scope=row]")).to_have_text(["blue", "green", "red"])
        expect(page.locator("#tested")).to_contain_text("has not been tested")
        follow(page.locator(".matrix .right a").first)
        expect(page.locator("#cell figure").first).to_contain_text("Answer: blue")
        field, button = page.get_by_label("Test set", exact=True), page.locator(".joined button")
        button.click()
        expect(page.locator("#notice")).to_contain_text("Type where the test pictures are")
        field.fill(str(tmp_path / "nowhere"))
        run_job(page, button.click, "Not done")
        test = class_folders(tmp_path / "my test", ["red", "blue", "yellow"], count=3, first=200)
        field.fill(f'"{test}"')
        run_job(page, button.click, "Evaluated")
        open_tab(page, "Learn")
        open_tab(page, "Results")
        expect(page.locator("#tested")).to_contain_text(f"on 6 pictures of “{test}”")
        expect(page.locator("#figures")).to_contain_text("Left out 3 pictures of 'yellow'")
        expect(page.locator("#figures")).to_contain_text("Of the classes that it never learned")

        (test / "red" / "really blue.jpg").write_bytes(picture("blue", 300))
        press(page, "Upload test photos")
        dialog = page.locator("#test-photos")
        dialog.get_by_label("A folder", exact=True).set_input_files(test)
        run_job(page, lambda: press(dialog, "Evaluate"), "Evaluated")
        expect(page.locator("#tested")).to_contain_text("on 7 pictures of “my test”")
        expect(page.locator("#cell")).to_contain_text(re.compile("The mistakes.*really blue.jpg", re.S))
        follow(page.locator(".matrix .wrong a"))
        expect(page.locator("#cell figcaption > *")).to_contain_text(["really blue.jpg", "Class: red", "Answer: blue"])
        expect(page.locator("#cell img")).to_have_js_property("naturalWidth", 64)
        project.remove("green")
        page.reload()
        expect(page.locator("#tested")).to_contain_text("has not been tested")


def test_ship(visit, project):
    offers = {"ONNX model": "onnx/model.onnx", "Web page": "web/index.html", "Links": "links/README.md"}
    with loopback_registry(), app_on(project.path) as address:
        page = visit(address + "ship")
        for title, file in offers.items():
            run_job(page, page.get_by_role("region", name=title).get_by_role("button").click, "Prepared")
            with page.expect_download() as download:
                page.get_by_role("link", name="Download").click()
            with zipfile.ZipFile(download.value.path()) as archive:
                assert archive.testzip() is None and f"project-{file}" in archive.namelist()
        page.get_by_label("Name on the Hub").fill("user/colours")
        run_job(page, lambda: press(page, "See what a push would send"), "Listed")
        expect(page.locator("#pushed")).to_contain_text("c2c push user/colours")
        expect(page.locator("#pushed .listing").first).to_contain_text("model.safetensors")


def test_names_stay_text_and_fit_a_phone(visit, small_backbone, tmp_path):
    names = {MARKUP: "red", FORMULA: "green", TEMPLATE: "blue"}
    class_folders(tmp_path / "pictures", list(names.values()))
    links = [f"{name},pictures/{colour}/{index:03}.jpg" for name, colour in names.items() for index in range(8)]
    (tmp_path / "links.csv").write_text("\n".join(["label,url", *links]))

    def is_sound():
        return page.evaluate("!document.querySelector('img[src=x]') && document.body.scrollWidth <= innerWidth")

    with app_on(tmp_path / "project") as address:
        page = visit(address, width=360)
        configure(page, f"table:{tmp_path / 'links.csv'}", small_backbone)
        learn(page, "\n".join(names))
        expect(class_names(page)).to_have_text(list(names))
        press(page.get_by_role("article", name=MARKUP), "Rename")
        expect(page.locator("#rename h2")).to_have_text(f"Rename {MARKUP}")
        assert is_sound()
        press(page.locator("#rename"), "Cancel")
        open_tab(page, "Review")
        expect(page.locator("#chooser a")).to_have_text(list(names))
        expect(page.locator("#shown a", has_text="dropped")).to_be_in_viewport()
        press(page.locator("#gallery .card").first, "Move")
        page.get_by_label("Class to move to").select_option(TEMPLATE)
        press(page.locator("#move"), "Move")
        expect(page.locator("#gallery .badge").first).to_have_text(f"moved to {TEMPLATE}")
        assert is_sound()
        open_tab(page, "Try")
        choose(page, photos("red", 99))
        expect(page.locator(".nearest b").first).to_have_text(MARKUP)
        assert is_sound()
        open_tab(page, "Results")
        expect(page.locator(".matrix th[scope=row]")).to_have_text(sorted(names))
        page.get_by_label("Test set", exact=True).fill(MARKUP)
        run_job(page, page.locator(".joined button").click, MARKUP)
        assert is_sound()
        open_tab(page, "Ship")
        assert is_sound()
