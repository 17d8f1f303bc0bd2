"""The exported page: how its runtime is fetched, and the page itself in Chromium on loopback."""

import base64
import hashlib
import io
import json
import mimetypes
import tarfile

import numpy as np
import pytest
from PIL import ExifTags, Image, PngImagePlugin
from playwright.sync_api import expect
from typer.testing import CliRunner

from c2c_hf import Project
from c2c_hf.cli import app
from c2c_hf.core.messages import C2CError
from c2c_hf.core.pictures import Picture
from c2c_hf.export import web
from tests.app.conftest import browser, visit  # noqa: F401
from tests.support.backbones import blotches
from tests.support.hub import loopback_hub
from tests.support.npm import ARCHIVE_PATH, loopback_registry
from tests.support.server import Reply, serve
from tests.support.web import class_folders, picture

MARKUP = "<img src=x onerror=alert(1)>"
# Keeps the last picture that the page gave to the model.
RECORD_PIXELS = """() => {
  const post = Worker.prototype.postMessage;
  Worker.prototype.postMessage = function (picture, ...rest) {
    window.given = { shape: [picture.height, picture.width, 3], pixels:
      btoa(Array.from(picture.pixels, (byte) => String.fromCharCode(byte)).join("")) };
    post.call(this, picture, ...rest);
  };
}"""
PASTE_OR_DROP = """([kind, bytes]) => {
  const data = new DataTransfer();
  data.items.add(new File([new Uint8Array(bytes)], "picture.jpg"));
  document.dispatchEvent(kind === "paste" ? new ClipboardEvent(kind, { clipboardData: data })
    : new DragEvent(kind, { dataTransfer: data }));
}"""
# A camera that films whichever picture was last given to `film`.
FAKE_CAMERA = """() => {
  const canvas = Object.assign(document.createElement("canvas"), { width: 64, height: 48 });
  const context = canvas.getContext("2d");
  let scene;
  window.film = async (bytes) => { scene = await createImageBitmap(new Blob([new Uint8Array(bytes)])); };
  setInterval(() => scene && context.drawImage(scene, 0, 0), 50);
  navigator.mediaDevices.getUserMedia = async () => (window.stream = canvas.captureStream());
}"""


def test_the_runtime_is_downloaded_once_and_only_if_its_checksum_is_right(tmp_path, monkeypatch):
    with tarfile.open(fileobj=(packed := io.BytesIO()), mode="w:gz") as archive:
        for name in (*web.RUNTIME, "package/dist/unused.js"):
            archive.addfile(tarfile.TarInfo(name), io.BytesIO())
    digest = base64.b64encode(hashlib.sha512(packed.getvalue()).digest()).decode()
    monkeypatch.setattr(web, "INTEGRITY", f"sha512-{digest}")
    monkeypatch.setattr(web, "shared_cache", lambda: tmp_path)
    with serve(replies := {}) as registry:
        monkeypatch.setenv("npm_config_registry", f"{registry.url}/")
        for replies[ARCHIVE_PATH], cause in ((503, "HTTP 503"), (packed.getvalue() + b"\0", "checksum")):
            with pytest.raises(C2CError, match=f"{cause}.*npm pack"):
                web.page_files()
        assert not (tmp_path / web.ARCHIVE).exists()
        replies[ARCHIVE_PATH] = packed.getvalue()
        (tmp_path / web.ARCHIVE).write_bytes(b"damaged")
        files = web.page_files()
        assert web.page_files() == files and len(registry.requests) == 3
    assert {"index.html", *web.RUNTIME.values()} < files.keys() and not any("unused" in name for name in files)
    assert files["runtime/LICENSE"].read_text().startswith("MIT License")


@pytest.fixture(scope="module")
def project(tmp_path_factory, small_backbone):
    """With the real runtime to be had from a loopback registry."""
    folder = tmp_path_factory.mktemp("web")
    project = Project(folder / "project")
    project.learn(["red", "green", "blue"], engine=f"folder:{class_folders(folder / 'web')}", backbone=small_backbone)
    project.rename("blue", MARKUP)
    with loopback_registry():
        yield project


@pytest.fixture(scope="module")
def exported(project):
    folder = project.path.with_name("site")
    command = ["export", str(folder), "--as", "web", "--project", str(project.path)]
    assert "python -m http.server" in CliRunner().invoke(app, command, catch_exceptions=False).stdout
    return {path.relative_to(folder).as_posix(): path.read_bytes() for path in folder.rglob("*") if path.is_file()}


def hosted(files):
    """Below the root, as on GitHub Pages."""

    def answer(request):
        name = request.path.removeprefix("/demo/") or "index.html"
        kind = mimetypes.guess_type(name)[0] or "application/octet-stream"
        return Reply(files[name], headers={"Content-Type": kind}) if name in files else None

    return serve(answer)


def choose(page, data):
    page.set_input_files("#file", {"name": "photo.jpg", "mimeType": "image/jpeg", "buffer": data})
    page.wait_for_selector("#answer:visible, #error:visible")


def encoded(image, format, orientation=1, **options):
    exif = Image.Exif()
    exif[ExifTags.Base.Orientation] = orientation
    image.save(file := io.BytesIO(), format, exif=exif, **options)
    return file.getvalue()


def test_the_page_gives_the_labels_of_predict_and_sends_nothing(project, exported, visit):  # noqa: F811
    stranger = encoded(Image.new("RGB", (64, 48), "yellow"), "PNG")
    photos = [*(picture(colour, 0) for colour in ("red", "green", "blue")), stranger]
    expected = project.predict(photos, top=3, none_of_these=True)
    assert [row["label"] for row in expected] == ["red", "green", MARKUP, "none of these"]
    with hosted(exported) as host:
        page = visit(f"{host.url}/demo/")
        page.wait_for_selector("#known")
        loaded, label = len(host.requests), page.locator("#label")
        for photo, row in zip(photos, expected, strict=True):
            choose(page, photo)
            assert label.inner_text() == row["label"]
            shown = dict(line.split("\n") for line in page.locator("#scores li").all_inner_texts())
            shares = {name: float(share.removesuffix("%")) / 100 for name, share in shown.items()}
            assert shares == pytest.approx({each["label"]: each["score"] for each in row["top"]}, abs=0.05)
        for kind, colour in (("paste", "red"), ("drop", "green")):
            page.evaluate(PASTE_OR_DROP, [kind, list(picture(colour, 0))])
            expect(label).to_have_text(colour)

        page.evaluate(FAKE_CAMERA)
        page.evaluate("(bytes) => film(bytes)", list(photos[0]))
        page.get_by_role("button", name="Use the camera").click()
        expect(page.locator("#scores .name").first).to_have_text("red")
        page.evaluate("(bytes) => film(bytes)", list(photos[2]))
        expect(page.locator("#scores .name").first).to_have_text(MARKUP)
        page.get_by_role("button", name="Stop the camera").click()
        assert page.evaluate("stream.getTracks()[0].readyState") == "ended"

        assert page.locator("img").count() == 0
        page.set_viewport_size({"width": 320, "height": 640})
        assert page.evaluate("document.documentElement.scrollWidth") <= 320
        assert len(host.requests) == loaded


def test_the_page_reads_a_file_as_predict_does_or_says_why_not(exported, visit):  # noqa: F811
    image = blotches(0, (48, 32)).open()
    veiled, gamma = image.copy(), PngImagePlugin.PngInfo()
    veiled.putalpha(Image.linear_gradient("L").resize(image.size))
    gamma.add(b"gAMA", (100_000).to_bytes(4))
    grey = np.asarray(image.convert("L"), np.uint16)
    files = {f"WebP {turn}": encoded(image, "WEBP", turn, lossless=True) for turn in range(1, 9)}
    files |= {f"{format} on its side": encoded(image, format, 6) for format in ("JPEG", "PNG")}
    files |= {"alpha": encoded(veiled, "PNG"), "gamma": encoded(image, "PNG", pnginfo=gamma)}
    files |= {"16 bits": encoded(Image.fromarray(grey * 257), "PNG")}
    with hosted(exported) as host:
        page = visit(f"{host.url}/demo/")
        page.evaluate(RECORD_PIXELS)
        for name, data in files.items():
            choose(page, data)
            given, expected = page.evaluate("given"), np.asarray(Picture.of(data).open(), float)
            assert tuple(given["shape"]) == expected.shape, name
            pixels = np.frombuffer(base64.b64decode(given["pixels"]), np.uint8)
            assert np.abs(pixels - expected.ravel()).mean() < 2, name
        refused = {b"": "cannot read", b"no picture at all": "cannot read"}
        for data, cause in (refused | {encoded(Image.fromarray(grey * 16), "PNG"): "12 of its 16 bits"}).items():
            choose(page, data)
            assert cause in page.inner_text("#error") and page.is_hidden("#answer")


def test_a_page_that_lacks_a_file_says_so(exported, visit):  # noqa: F811
    with hosted({name: data for name, data in exported.items() if name != "model.onnx"}) as host:
        expect(visit(f"{host.url}/demo/").locator("#error")).to_contain_text("model.onnx is missing")


def test_a_push_without_a_plan_puts_up_that_page_and_succeeds(project, exported):
    with loopback_hub() as hub:
        hub.refuse["gradio"] = 402
        command = ["push", "ann/colours", "--json", "--project", str(project.path)]
        result = CliRunner().invoke(app, command, catch_exceptions=False)
        assert result.exit_code == 0 and json.loads(result.stdout)["refused"] is None
    model, space = hub.repos["model", "ann/colours"], hub.repos["space", "ann/colours"]
    assert model.private and space.private
    assert model.files["onnx/model.onnx"] == exported["model.onnx"]
    assert all(space.files[name] == data for name, data in exported.items() if not name.startswith("."))
