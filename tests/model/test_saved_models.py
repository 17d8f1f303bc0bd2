import json
import logging
import os
import shutil
import subprocess
import sys

import numpy as np
import pytest
import torch
import transformers
from PIL import Image
from transformers import pipeline

from c2c_hf.core.messages import C2CError
from c2c_hf.core.pictures import Picture
from c2c_hf.core.predictors import Layers, Neighbours, joined
from c2c_hf.core.vectors import softmax, unit
from c2c_hf.embed import Backbone
from c2c_hf.model import Classifier, Manifest, save_model
from tests.embed.test_cache import without_pixels
from tests.support.backbones import FAMILIES
from tests.support.hub import loopback_hub
from tests.support.models import tiny_dinov2
from tests.support.server import serve

LABELS = ["maine coon", "größer", "<b>"]


def layers(*widths, aligned=False):
    random = np.random.default_rng(0)
    shapes = zip(widths, (*widths[1:], len(LABELS)), strict=True)
    return Layers(
        [(np.float32(random.normal(size=(n, m)) / 4), np.float32(random.normal(size=n))) for m, n in shapes], aligned
    )


def saved(backbone, folder):
    save_model(folder, [backbone], layers(backbone.encoder.width), LABELS)
    return folder


def stock_scores(folder, pictures):
    answers = pipeline("image-classification", model=str(folder))([picture.open() for picture in pictures])
    return [[next(a["score"] for a in answer if a["label"] == label) for label in LABELS] for answer in answers]


@pytest.mark.parametrize("family", FAMILIES)
def test_the_stock_pipeline_gives_our_scores(family, folders, pictures, tmp_path):
    folder = saved(Backbone.open(folders(family)), tmp_path / "model")
    ours = Classifier.from_pretrained(folder).scores(pictures)
    np.testing.assert_allclose(stock_scores(folder, pictures), ours, atol=1e-4)
    assert Manifest.read(folder).stock


def test_the_stock_pipeline_loads_siglip_with_no_warning(folders, pictures, tmp_path, caplog, monkeypatch):
    folder = saved(Backbone.open(folders("siglip")), tmp_path / "model")
    monkeypatch.setattr(logging.getLogger("transformers"), "propagate", True)
    logging.Logger.warning_once.cache_clear()  # transformers gives each warning once in a process.
    caplog.clear()
    stock_scores(folder, pictures[:1])
    assert not [record.message for record in caplog.records if record.levelno >= logging.WARNING]


@pytest.mark.parametrize("width", [120, 480])
@pytest.mark.parametrize("family", [*FAMILIES, "DeiT", "PoolFormer"])
def test_a_subject_at_the_end_of_a_wide_picture_is_seen_by_both_loaders(family, width, folders, tmp_path):
    def with_subject(colour):
        image = Image.new("RGB", (width, 40), "grey")
        image.paste(colour, (0, 0, width // 8, 40))
        image.save(tmp_path / f"{colour}.png")
        return Picture.of(tmp_path / f"{colour}.png")

    source = folders(family) if family in FAMILIES else shutil.copytree(folders("resnet"), tmp_path / "backbone")
    if family not in FAMILIES:
        getattr(transformers, f"{family}ImageProcessorPil")().save_pretrained(source)
    backbone, wide = Backbone.open(source), [with_subject("red"), with_subject("blue")]
    red, blue = backbone.features(wide, exact=False).vectors
    assert np.abs(red - blue).max() > 0.01
    folder = saved(backbone, tmp_path / "model")
    np.testing.assert_allclose(stock_scores(folder, wide), Classifier.from_pretrained(folder).scores(wide), atol=1e-4)


def test_a_model_that_was_saved_with_a_crop_keeps_it(folders, pictures, tmp_path):
    cropping, whole = Backbone.open(folders("dinov2"), crop=True), Backbone.open(folders("dinov2"))
    cache = tmp_path / "features"
    uncropped = whole.features(pictures, exact=True, cache=cache).vectors
    (found,) = Classifier.from_pretrained(saved(cropping, tmp_path / "model")).features(pictures, cache)
    np.testing.assert_array_equal(found.vectors, cropping.features(pictures, exact=True).vectors)
    assert not np.allclose(found.vectors, uncropped, atol=1e-3)


@pytest.mark.parametrize("family", FAMILIES)
def test_a_fine_tuned_model_answers_as_the_tuned_network(family, folders, pictures, tmp_path):
    backbone = Backbone.open(folders(family))
    network, preprocess = backbone.classifier(len(LABELS))
    pixels = torch.from_numpy(preprocess([picture.open() for picture in pictures]))
    torch.manual_seed(0)
    with torch.no_grad():
        for parameter in network.parameters():
            parameter += 0.05 * torch.randn_like(parameter)
        expected = network(pixel_values=pixels).logits.softmax(1)
    last = [module for module in network.modules() if isinstance(module, torch.nn.Linear)][-1]
    head = Layers([(last.weight.detach().numpy(), last.bias.detach().numpy())])
    save_model(tmp_path / "model", [backbone], head, LABELS, tuned=network)
    classifier = Classifier.from_pretrained(tmp_path / "model")
    np.testing.assert_allclose(classifier.scores(pictures), expected, atol=1e-4)
    np.testing.assert_allclose(stock_scores(tmp_path / "model", pictures), expected, atol=1e-4)
    assert classifier.backbones[0].encoder.fingerprint != backbone.encoder.fingerprint


@pytest.mark.parametrize("kind", ["mlp", "knn", "two backbones", "aligned"])
def test_other_models_load_with_our_call_and_never_wrongly_with_the_stock_one(kind, folders, pictures, tmp_path):
    backbones = [Backbone.open(folders(name)) for name in (["clip", "dinov2"] if kind == "two backbones" else ["clip"])]
    features = [backbone.features(pictures, exact=True) for backbone in backbones]
    neighbours = Neighbours(unit(joined(features)), np.arange(6) % 3, np.ones(6, np.float32), 3)
    head = {"mlp": layers(32, 8), "knn": neighbours, "two backbones": layers(96), "aligned": layers(24, aligned=True)}[
        kind
    ]
    save_model(tmp_path / "model", backbones, head, LABELS)
    scores = Classifier.from_pretrained(tmp_path / "model").scores(pictures)
    np.testing.assert_allclose(scores, softmax(head.logits(features)), atol=1e-6)
    assert not Manifest.read(tmp_path / "model").stock
    with pytest.raises((OSError, ValueError)):
        stock_scores(tmp_path / "model", pictures)


def test_a_model_stands_alone_and_shares_its_backbones_features(pictures, tmp_path):
    backbone = Backbone.open(tiny_dinov2(tmp_path / "private", seed=5))
    backbone.warm(pictures, cache=tmp_path / "features", exact=True)
    folder = saved(backbone, tmp_path / "model")
    assert not any(tmp_path.name in file.read_text("utf-8") for file in folder.glob("*.json"))
    moved = shutil.copytree(folder, tmp_path / "moved")
    for gone in (folder, tmp_path / "private", backbone.encoder.folder):
        shutil.rmtree(gone)
    classifier = Classifier.from_pretrained(moved)
    assert np.array_equal(
        classifier.scores(without_pixels(pictures), tmp_path / "features"), classifier.scores(pictures)
    )
    assert Backbone.open(moved).encoder.fingerprint == backbone.encoder.fingerprint


def test_damage_to_a_saved_model_is_reported_and_does_not_reach_the_next(pictures, tmp_path):
    source = tiny_dinov2(tmp_path / "source", seed=6)
    folder = saved(Backbone.open(source), tmp_path / "model")
    expected = Classifier.from_pretrained(folder).scores(pictures)
    (folder / "backbone.safetensors").write_bytes(b"cut short")
    with pytest.raises(C2CError, match="damaged"):
        Classifier.from_pretrained(folder).scores(pictures)
    assert np.array_equal(Classifier.from_pretrained(saved(Backbone.open(source), folder)).scores(pictures), expected)


def test_a_failed_save_leaves_the_last_model_and_other_folders_are_refused(folders, tmp_path):
    backbone = Backbone.open(folders("dinov2"))
    folder = saved(backbone, tmp_path / "model")
    with pytest.raises(OSError):
        save_model(folder, [backbone], layers(64), list("abc"), extra_files={"no/such/folder": ""})
    assert Classifier.from_pretrained(folder).labels == LABELS
    with pytest.raises(C2CError, match="other than a model"):
        saved(backbone, tmp_path)


@pytest.mark.parametrize(("change", "message"), [({"format": 99}, "Upgrade"), ({"labels": None}, "damaged")])
def test_a_manifest_that_cannot_be_used_is_explained(change, message, folders, tmp_path):
    manifest = saved(Backbone.open(folders("dinov2")), tmp_path / "model") / "c2c.json"
    manifest.write_text(json.dumps(json.loads(manifest.read_bytes()) | change))
    with pytest.raises(C2CError, match=message):
        Classifier.from_pretrained(tmp_path / "model")


def test_models_come_from_the_hub_and_from_its_cache_when_it_is_down(folders, pictures, tmp_path, monkeypatch):
    with loopback_hub() as hub:
        hub.add("model", "someone/backbone", folders("siglip"))
        backbone = Backbone.open("someone/backbone")
        save_model(tmp_path / "model", [backbone], layers(32, 8), LABELS)
        hub.add("model", "someone/model", tmp_path / "model")
        scores = Classifier.from_pretrained("someone/model").scores(pictures)
        with serve({}) as closed:
            pass
        with monkeypatch.context() as patch:
            patch.setattr("huggingface_hub.constants.ENDPOINT", closed.url)
            asked = len(hub.requests)
            assert Backbone.open("someone/backbone").reads_text
            assert np.array_equal(Classifier.from_pretrained("someone/model").scores(pictures), scores)
            with pytest.raises(C2CError, match="network"):
                Backbone.open("someone/else")
            assert len(hub.requests) == asked


def test_the_default_path_loads_no_heavy_library_and_no_telemetry(folders, pictures, tmp_path):
    (tmp_path / "picture.png").write_bytes(pictures[0].source)
    script = """
import sys
sockets = []
sys.addaudithook(lambda event, _: event in ("socket.connect", "socket.getaddrinfo") and sockets.append(event))
from c2c_hf.core.predictors import Layers
from c2c_hf.embed import Backbone, backends
from c2c_hf.model import Classifier, save_model
backends.pick_device = lambda: "cpu"
backbone = Backbone.open(sys.argv[1])
names = backbone.text.encode(["a new prompt", "and another"])
save_model("model", [backbone], Layers([(names, names[:, 0])]), ["a", "b"])
assert Classifier.from_pretrained("model").predict("picture.png")[0]["label"] in ("a", "b")
print(sockets + [name for name in ("torch", "transformers", "nncf", "openvino_telemetry") if sys.modules.get(name)])
"""
    # ONNX Runtime reports from native code, which the hook cannot see. It first writes a device id under the home.
    home = {"HOME": str(tmp_path / "home"), "XDG_CACHE_HOME": str(tmp_path / "home")}
    env = {name: value for name, value in os.environ.items() if name not in ("ORT_DISABLE_TELEMETRY", "CI")} | home
    (tmp_path / "home").mkdir()
    result = subprocess.run([sys.executable, "-c", script, folders("siglip")], capture_output=True, text=True, env=env)
    assert result.stdout.strip() == "[]", result.stderr
    assert not list((tmp_path / "home").iterdir())
