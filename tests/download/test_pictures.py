import io
import random
import subprocess
import sys
from pathlib import Path

import numpy as np
import pillow_heif
import pytest
from hypothesis import given
from hypothesis import strategies as st
from PIL import Image, ImageCms, ImageOps

from c2c_hf.core.decoding import scaled_down
from c2c_hf.core.pictures import Picture, PictureStore, UnreadablePicture, picture_files, shrink
from c2c_hf.model.inputs import to_picture
from c2c_hf.project.folder import Folder
from c2c_hf.readers.labelled import read_labelled
from c2c_hf.search.engines.folder import Folder as FolderEngine
from c2c_hf.search.records import Query
from tests.download.support import picture
from tests.support.copies import scene

SAMPLES = Path(__file__).parents[3] / "shared" / "data" / "formats"
UPRIGHT = Image.open(io.BytesIO(picture(size=(96, 64), format="PNG"))).convert("RGB")


def saved(image, format, **options):
    output = io.BytesIO()
    image.save(output, format, **options)
    return output.getvalue()


def distance(one, other):
    return np.abs(np.asarray(one, dtype=float) - np.asarray(other, dtype=float)).mean()


def assert_reads_as(data, expected):
    """Both as `predict` reads it and as training does."""
    for image in (Picture.of(data).open(), PictureStore(Path("store")).add(data).open()):
        assert (image.mode, image.size) == ("RGB", expected.size)
        assert distance(image, expected) < 5
        assert not image.getexif()


@pytest.mark.parametrize("format", ["JPEG", "PNG", "WEBP", "TIFF", "AVIF"])
@pytest.mark.parametrize("orientation", range(1, 9))
def test_every_orientation_comes_upright(format, orientation):
    exif = Image.Exif()
    exif[274] = {6: 8, 8: 6}.get(orientation, orientation)  # The turn that undoes this one.
    as_stored = ImageOps.exif_transpose(Image.open(io.BytesIO(saved(UPRIGHT, "PNG", exif=exif)))).convert("RGB")
    exif[274] = orientation
    assert_reads_as(saved(as_stored, format, exif=exif), UPRIGHT)


def test_a_phone_photo_in_heif_is_turned_once():
    exif = Image.Exif()
    exif[274] = 6
    output = io.BytesIO()
    pillow_heif.from_bytes("RGB", (64, 96), UPRIGHT.rotate(90, expand=True).tobytes()).save(output, exif=exif.tobytes())
    assert_reads_as(output.getvalue(), UPRIGHT)


@pytest.mark.parametrize("format", ["JPEG", "TIFF"])
def test_cmyk(format):
    assert_reads_as(saved(UPRIGHT.convert("CMYK"), format), UPRIGHT)


@pytest.mark.parametrize(("kind", "white", "format"), [("u2", 65535, "PNG"), ("u2", 4095, "TIFF"), ("f4", 1, "TIFF")])
def test_deep_greys_keep_their_shades(kind, white, format):
    grey = UPRIGHT.convert("L")
    assert_reads_as(saved(Image.fromarray((np.asarray(grey) / 255 * white).astype(kind)), format), grey.convert("RGB"))


@pytest.mark.parametrize(("mode", "format"), [("RGBA", "PNG"), ("LA", "PNG"), ("RGBA", "GIF"), ("RGBA", "WEBP")])
def test_what_is_transparent_is_white(mode, format):
    assert_reads_as(saved(Image.new(mode, (32, 32)), format), Image.new("RGB", (32, 32), "white"))


def test_a_colour_profile_is_applied_and_damaged_metadata_ignored():
    srgb = ImageCms.ImageCmsProfile(ImageCms.createProfile("sRGB")).tobytes()
    red_is_blue = srgb.replace(b"rXYZ", b"____").replace(b"bXYZ", b"rXYZ").replace(b"____", b"bXYZ")
    swapped = Image.merge("RGB", UPRIGHT.split()[::-1])
    assert_reads_as(saved(swapped, "JPEG", icc_profile=red_is_blue), UPRIGHT)
    assert_reads_as(saved(UPRIGHT, "JPEG", icc_profile=b"junk", exif=b"Exif\0\0junk"), UPRIGHT)


@pytest.mark.skipif(not SAMPLES.is_dir(), reason="no sample files here")
def test_real_files_of_every_format():
    files = picture_files(SAMPLES)
    assert len(files) == sum(path.is_file() for path in SAMPLES.rglob("*"))
    read = {path.name: Picture.of(shrink(path.read_bytes(), 64)).open() for path in files}
    for name, image in read.items():
        assert np.asarray(image).std() > 1, name
        twin = {"Land": "Landscape_1.jpg", "Port": "Portrait_1.jpg", "kimo": "kimono.avif", "hopp": "hopper.bmp"}
        if name[:4] in twin and name != "hopper.ico":
            assert distance(image, read[twin[name[:4]]]) < 6, name


def test_a_large_jpeg_is_decoded_small_and_stored_smaller(tmp_path):
    data = picture(size=(2400, 1200))
    assert Picture.of(data).open(256).size == (600, 300)
    store = PictureStore(tmp_path)
    kept = store.add(data)
    assert (kept.hash, kept.open().size, kept) == (Picture.of(data).hash, (512, 256), store.get(kept.hash))
    assert store.add(picture(size=(70000, 2), format="PNG")).open().size == (2048, 1)
    store.remove([kept.hash])
    assert not store.has(kept.hash)


@given(st.sampled_from(["JPEG", "PNG", "GIF", "WEBP", "TIFF", "BMP", "AVIF", "ICO"]), st.integers())
def test_a_damaged_file_is_read_or_called_unreadable(format, seed):
    data, chance = bytearray(picture(format=format)), random.Random(seed)
    for _ in range(3):
        data[chance.randrange(min(len(data), 300))] = chance.randrange(256)
    try:
        assert shrink(bytes(data), 32, max_pixels=100_000).startswith(b"\xff\xd8")
    except UnreadablePicture as error:
        assert "\n" not in str(error)


def test_an_unreadable_file_is_named(tmp_path):
    with pytest.raises(UnreadablePicture, match=r"missing\.jpg"):
        Picture.of(tmp_path / "missing.jpg")
    (tmp_path / "text.jpg").write_text("hello")
    with pytest.raises(UnreadablePicture, match=r"text\.jpg: not a picture"):
        Picture.of(tmp_path / "text.jpg").open()


def test_picture_files_skips_a_projects_own_files(tmp_path):
    project = Folder(tmp_path / "project")
    with project.writing():
        pass
    project.pictures.add(picture())
    wanted = [tmp_path / "project" / "cat" / "a.jpg", tmp_path / "store" / "a.jpg"]
    for path in (*wanted, project.sheet, project.model / "a.jpg"):
        path.parent.mkdir(exist_ok=True)
        path.write_bytes(picture())
    assert picture_files(tmp_path) == wanted


def test_picture_files_goes_by_name_or_content_and_skips_clutter(tmp_path):
    wanted = {"a.JPG": b"broken, but to be reported", "b/no suffix": picture(), "b/z.png": picture()}
    clutter = {".c.jpg": picture(), ".git/d.jpg": picture(), "notes.txt": b"P1 was best", "Thumbs.db": b"\xd0\xcf"}
    for name, data in (wanted | clutter).items():
        (tmp_path / name).parent.mkdir(exist_ok=True)
        (tmp_path / name).write_bytes(data)
    (tmp_path / "b" / "up").symlink_to(tmp_path)
    assert picture_files(tmp_path) == [tmp_path / name for name in wanted]


@pytest.mark.parametrize(("size", "reason"), [(700_000_000, "not a picture"), (1 << 30, "limit of 750 MB")])
@pytest.mark.parametrize("start", [b"", b"II*\0"])
def test_a_huge_file_that_is_no_picture_is_refused_unread(size, reason, start, tmp_path, monkeypatch):
    huge = tmp_path / "red" / "scan.tif"
    huge.parent.mkdir()
    (huge.parent / "fine.jpg").write_bytes(picture())
    with huge.open("wb") as file:
        file.write(start)
        file.truncate(size)
    (unreadable,) = read_labelled(tmp_path).unreadable
    assert reason in unreadable
    monkeypatch.setattr("hashlib.file_digest", None)
    monkeypatch.setattr(Path, "read_bytes", None)
    for read in (Picture.of, PictureStore(tmp_path).add, lambda path: to_picture(path, allow_private_hosts=False)):
        with pytest.raises(UnreadablePicture, match=reason):
            read(huge)


def test_a_stored_copy_torn_by_a_power_cut_is_noticed_and_made_again(tmp_path):
    store, data = PictureStore(tmp_path), picture(size=(400, 300))
    kept = store.add(data)
    whole = kept.source.read_bytes()
    kept.source.write_bytes(whole[: len(whole) // 2].ljust(4 * len(whole), b"\0"))
    with pytest.raises(UnreadablePicture, match="cut short"):
        kept.open()
    assert store.add(data).source.read_bytes() == whole


def test_the_decoder_leaves_the_hosts_warning_filters_alone():
    script = """
import sys, warnings, numpy, PIL.Image
before = list(warnings.filters)
from c2c_hf.core.pictures import Picture
Picture.of(sys.stdin.buffer.read()).open()
assert warnings.filters == before
"""
    subprocess.run([sys.executable, "-c", script], input=picture(format="TIFF"), check=True)


@pytest.mark.filterwarnings("error")
def test_a_warning_that_the_host_made_an_error_is_one_unreadable_picture(monkeypatch):
    monkeypatch.setattr(Image, "MAX_IMAGE_PIXELS", 96 * 64 - 1)
    with pytest.raises(UnreadablePicture, match="exceeds limit"):
        Picture.of(saved(UPRIGHT, "PNG")).open()


@pytest.mark.parametrize("names", [("Turkey", "turkey"), ("102", "10²")])
def test_folders_that_count_as_one_class_are_named(names, tmp_path):
    for index, name in enumerate((*names, "other")):
        (tmp_path / name).mkdir(exist_ok=True)
        (tmp_path / name / f"{index}.jpg").write_bytes(picture(index))
    if len(list(tmp_path.iterdir())) < 3:
        pytest.skip("this file system ignores case")
    (notice,) = read_labelled(tmp_path).warnings
    assert f"{names[0]!r}, {names[1]!r} count as one class" in notice
    page = FolderEngine(str(tmp_path)).page(Query(names[0], names[0]), None)
    assert (len(page.hits), list(page.notes)) == (2, [notice])


@pytest.mark.parametrize("scale", [0.3, 0.5, 0.7, 0.99])
def test_scaling_down_is_close_to_lanczos(scale):
    image = scene(0).convert("RGB")
    small = scaled_down(image, scale)
    errors = np.asarray(small, float) - np.asarray(image.resize(small.size, Image.Resampling.LANCZOS))
    assert small.width == round(scale * image.width) and (errors**2).mean() ** 0.5 < 3
