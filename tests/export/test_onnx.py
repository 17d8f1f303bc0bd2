"""`c2c export --as onnx`, and its example in an environment that has onnxruntime, numpy and Pillow alone."""

import json
import subprocess
import sys
import sysconfig
import venv
from importlib import metadata
from pathlib import Path
from unittest.mock import Mock, patch

import numpy as np
import pytest
from PIL import ExifTags, Image, ImageDraw
from typer.testing import CliRunner

from c2c_hf import Project
from c2c_hf.cli import app
from c2c_hf.core.messages import C2CError
from c2c_hf.core.pictures import Picture
from c2c_hf.export.distillation import Distiller
from c2c_hf.export.onnx_folder import run_onnx
from c2c_hf.project import model_export
from tests.support.web import class_folders, picture

CLASSES = {"größer": "red", "two words": "green", "blue": "blue"}


def learned(folder, backbone, count=10, **options):
    project = Project(folder / "project")
    project.learn(
        list(CLASSES), engine=f"folder:{class_folders(folder / 'web', CLASSES, count)}", backbone=backbone, **options
    )
    return project


@pytest.fixture(autouse=True)
def _tiny_student(monkeypatch, small_backbone):
    monkeypatch.setattr("c2c_hf.export.distillation.SMALL_BACKBONE", small_backbone)


@pytest.fixture(scope="module")
def project(tmp_path_factory, small_backbone):
    return learned(tmp_path_factory.mktemp("onnx"), small_backbone)


@pytest.fixture(scope="module")
def exported(project):
    return project.export(project.path.parent / "exported", "onnx")


@pytest.fixture(scope="module")
def bare_python(tmp_path_factory):
    """A new virtual environment, into which the three packages' own folders are linked."""
    root = tmp_path_factory.mktemp("bare")
    venv.create(root, symlinks=True)
    for package in map(metadata.distribution, ["onnxruntime", "numpy", "pillow"]):
        for top in {file.parts[0] for file in package.files} - {"..", "__pycache__"}:
            Path(sysconfig.get_path("purelib", vars={"base": root}), top).symlink_to(package.locate_file(top))
    python = Path(sysconfig.get_path("scripts", vars={"base": root}), Path(sys.executable).name)
    return lambda *arguments: subprocess.run([python, "-E", *arguments], capture_output=True, text=True)


def test_the_command_writes_the_files_and_prints_what_they_lose(project):
    command = ["export", "out", "--as", "onnx", "--project", str(project.path)]
    assert "On 6 held-out pictures it gets 100.0% right" in CliRunner().invoke(app, command).stdout
    result = json.loads(CliRunner().invoke(app, [*command, "--json"]).stdout)
    assert result["bytes"] == Path("out/model.onnx").stat().st_size
    assert result["comparison"].items() >= {"pictures": 6, "held_out": True, "same_label": 1}.items()
    assert list(json.loads(Path("out/config.json").read_bytes())["id2label"].values()) == project.model.labels
    assert all(str(project.path.parents[1]).encode() not in file.read_bytes() for file in Path("out").iterdir())


def test_the_file_holds_the_saved_model_and_not_the_one_that_was_refitted(project, exported):
    assert (exported.folder / "model.onnx").read_bytes() == model_export.onnx_model(project.model)


@pytest.mark.parametrize("small", [False, True])
def test_no_compared_picture_is_trained_on(small, project, monkeypatch):
    fit, compare = (Mock(wraps=getattr(model_export, name)) for name in ("fit_as_project", "compare"))
    monkeypatch.setattr(model_export, "fit_as_project", fit)
    monkeypatch.setattr(model_export, "compare", compare)
    with patch.object(Distiller, "student", autospec=True, side_effect=Distiller.student) as student:
        project.export("out", "onnx", small=small)
    trained, compared = set(fit.call_args.args[2].pictures), set(compare.call_args.args[2].pictures)
    assert (len(trained), len(compared)) == (24, 6) and not trained & compared
    if small:
        (distiller, _, all_rows, _), (_, teacher, rows, _) = (call.args for call in student.call_args_list)
        assert len(all_rows) == 30 and set(distiller.examples.take(rows).pictures) == trained
        assert teacher is compare.call_args.args[1].head


@pytest.mark.parametrize(
    ("family", "options"),
    [
        ("siglip", {}),
        ("resnet", {"head": "knn"}),
        ("vit", {"head": "finetune", "tune": {"epochs": 8, "batch_size": 4, "learning_rate": 0.001}}),
    ],
)
def test_a_small_model_answers_as_any_full_one_does(family, options, folders, tmp_path):
    project = learned(tmp_path, str(folders(family)), **options)
    result = project.export("out", "onnx", small=True)
    assert result.small and result.comparison.held_out == (family != "vit") and not result.warnings
    new = [Picture.of(picture(colour, 70)) for colour in CLASSES.values()]
    Image.new("RGB", (40, 40), "white").save("white.png")
    assert project.model.scores(new).argmax(axis=1).tolist() == list(map(project.model.labels.index, CLASSES))
    scores, unknown = run_onnx(Path("out/model.onnx").read_bytes(), [*new, Picture.of("white.png")])
    assert [project.model.labels[label] for label in scores[:-1].argmax(axis=1)] == list(CLASSES)
    assert unknown.tolist() == [False, False, False, True]


def test_a_small_model_learns_from_unlabelled_pictures_and_does_without_those_that_have_no_file(tmp_path, folders):
    project = learned(tmp_path, str(folders("vit")))
    project.adapt(class_folders(tmp_path / "mine", CLASSES, 7, first=100))
    project.folder.pictures.path(Picture.of(picture("red", 0)).hash).unlink()
    with patch.object(Distiller, "student", autospec=True, side_effect=Distiller.student) as student:
        project.export("out", "onnx", small=True)
    assert [len(pairs.student) for pairs in student.call_args.args[0].pairs] == [29, 21, 29, 29]


def test_a_damaged_picture_is_named_with_the_way_out(tmp_path, small_backbone):
    project = learned(tmp_path, small_backbone)
    for file in project.folder.pictures.folder.rglob("*.jpg"):
        file.write_bytes(b"damaged")
    with pytest.raises(C2CError, match=r"is damaged.*c2c retrain"):
        project.export("out", "onnx")
    project.retrain()
    assert project.export("out", "onnx").comparison.held_out


def test_a_file_that_answers_wrongly_is_found_out(project, monkeypatch):
    def shifted(*arguments):
        scores, unknown = run_onnx(*arguments)
        return np.roll(scores, 1, axis=1), ~unknown

    monkeypatch.setattr("c2c_hf.export.comparison.run_onnx", shifted)
    result = project.export("out", "onnx")
    assert (result.comparison.same_label, result.comparison.same_unknown) == (0, 0)
    assert "loses 100.0" in result.summary


@pytest.mark.parametrize(
    "options", [{"count": 1}, {"head": "finetune", "tune": {"epochs": 1}}], ids=["few", "finetune"]
)
def test_where_nothing_can_be_held_out_the_summary_says_so(options, tmp_path, small_backbone):
    assert "training pictures" in learned(tmp_path, small_backbone, **options).export("out", "onnx").summary


def test_a_refusal_writes_nothing(tmp_path, small_backbone, project):
    with pytest.raises(C2CError, match=r"knn.*--small"):
        learned(tmp_path, small_backbone, head="knn").export("out", "onnx")
    assert not Path("out").exists()
    Path("config.json").write_text("mine")
    with pytest.raises(C2CError, match="would be overwritten"):
        project.export(".", "onnx")
    assert Path("config.json").read_text() == "mine" and not Path("model.onnx").exists()


def awkward_files():
    upright = Image.new("RGB", (64, 48), (220, 30, 30))
    upright.paste((30, 200, 30), (0, 0, 30, 48))
    (exif := Image.Exif())[ExifTags.Base.Orientation] = 6
    upright.transpose(Image.Transpose.ROTATE_90).save("turned.jpg", exif=exif)
    ImageDraw.Draw(shape := Image.new("RGBA", (50, 50))).ellipse((2, 2, 48, 48), fill=(30, 30, 180))
    shape.save("transparent.png")
    shape.quantize().save("palette.png")
    upright.convert("CMYK").save("cmyk.jpg")
    Image.fromarray(np.asarray(upright.convert("L"), np.uint16) * 257).save("deep.png")
    return ["turned.jpg", "transparent.png", "palette.png", "cmyk.jpg", "deep.png"]


def test_the_example_needs_three_packages_and_reads_files_as_predict_does(project, exported, bare_python):
    example = exported.folder / "example.py"
    assert len(example.read_text().splitlines()) <= 10
    assert "No module named" in bare_python("-c", "import onnx").stderr
    # Runs the example as a script, and then keeps the pixels that it gave to the model.
    script = "import runpy, sys, numpy; sys.path[0] = sys.argv.pop(); "
    script += "numpy.save('pixels', runpy.run_path(sys.path[0] + '/example.py')['picture'])"
    for file in awkward_files():
        assert not bare_python("-c", script, file, exported.folder).stderr
        np.testing.assert_allclose(np.load("pixels.npy").astype(int), np.asarray(Picture.of(file).open()), atol=1)

    Image.new("RGB", (40, 40), "black").save("black.png")
    files = [*class_folders(Path("new"), ["red", "green"], 1, first=50).rglob("*.jpg"), "black.png"]
    expected = [row["label"] for row in project.predict(files, none_of_these=True)]
    assert len(set(expected)) == 3
    for file, label in zip(files, expected, strict=True):
        assert bare_python(example, file).stdout.startswith(label)
