import json
import shutil
from pathlib import Path
from types import SimpleNamespace

import numpy as np
import pytest
import torch
from huggingface_hub.constants import HF_HUB_CACHE

from c2c_hf.core.messages import C2CError
from c2c_hf.embed import Backbone, backends
from c2c_hf.embed.checkpoint import _converted_revision
from c2c_hf.embed.torch_backend import TorchRuntime, _ends_in_a_linear_layer


def put_in_hub_cache(folder, repo, reference="main", commit="a" * 40, ignore=None):
    root = Path(HF_HUB_CACHE, f"models--{repo.replace('/', '--')}")
    shutil.copytree(folder, root / "snapshots" / commit, ignore=ignore)
    (root / "refs" / reference).parent.mkdir(parents=True, exist_ok=True)
    (root / "refs" / reference).write_text(commit)


def test_a_cached_hub_model_opens_offline_and_shares_features_with_its_copy(folders):
    put_in_hub_cache(folders("siglip"), "someone/tiny")
    backbone = Backbone.open("someone/tiny")
    assert (backbone.id, backbone.size, backbone.reads_text) == ("someone/tiny", 32, True)
    assert backbone.encoder.fingerprint == Backbone.open(folders("siglip")).encoder.fingerprint


def test_a_pickled_hub_model_is_read_from_its_converted_revision(folders, tmp_path, monkeypatch):
    put_in_hub_cache(folders("clip"), "someone/old", ignore=shutil.ignore_patterns("*.safetensors"))
    with pytest.raises(C2CError, match="no safetensors"):
        Backbone.open("someone/old")
    put_in_hub_cache(folders("clip"), "someone/old", "refs/pr/3", "b" * 40)
    assert Backbone.open("someone/old").reads_text

    offers = {"SFconvertbot": [SimpleNamespace(git_reference="refs/pr/9")]}
    monkeypatch.setattr("huggingface_hub.get_repo_discussions", lambda repo, author, **filters: offers[author])
    assert _converted_revision("someone/else", tmp_path / "snapshots" / "c") == "refs/pr/9"


@pytest.mark.parametrize("name", ["nobody/nothing", "./missing", "", "a/b/c", "a--b/c", "what is this"])
def test_an_unknown_backbone_is_named(name):
    with pytest.raises(C2CError, match="folder") as caught:
        Backbone.open(name)
    assert name in str(caught.value) and "\n" not in str(caught.value)


@pytest.mark.parametrize(
    ("file", "content", "message"),
    [
        ("config.json", None, "no config.json"),
        ("config.json", "[", "damaged"),
        ("config.json", json.dumps({"model_type": "made-up"}), "cannot use"),
        ("config.json", json.dumps({"model_type": "resnet", "depths": [1], "hidden_sizes": [8]}), "do not fit"),
        ("preprocessor_config.json", None, "for pictures"),
        ("model.safetensors", None, "no safetensors"),
        ("model.safetensors", "half a download", "damaged"),
    ],
)
def test_a_broken_folder_is_explained(file, content, message, folders, tmp_path):
    folder = shutil.copytree(folders("dinov2"), tmp_path / "model")
    (folder / file).unlink()
    if content:
        (folder / file).write_text(content)
    with pytest.raises(C2CError, match=message):
        Backbone.open(folder)


@pytest.mark.parametrize("pools_last", [False, True])
def test_a_classifier_that_pools_after_its_last_layer_cannot_take_our_head(pools_last):
    class Network(torch.nn.Module):
        def forward(self, pixel_values):
            logits = self.last(pixel_values).mean(1) if pools_last else self.last(pixel_values.mean(1))
            return SimpleNamespace(logits=logits)

    network = Network()
    network.last = torch.nn.Linear(4, 2)
    assert _ends_in_a_linear_layer(network, torch.ones(1, 3, 4)) is not pools_last


def test_the_route_follows_the_device_and_the_limit_on_precision(folders, monkeypatch):
    monkeypatch.setattr(backends, "_TINY", 0)
    monkeypatch.setattr(backends, "pick_device", lambda: "cuda:1")
    ours, other = Backbone.open(folders("siglip")), Backbone.open(folders("resnet"))
    found = [str(backbone.route(exact=exact)) for backbone in (ours, other) for exact in (True, False)]
    assert found == ["torch-cuda-fp16", "torch-cuda-fp16", "torch-cuda-fp32", "torch-cuda-bf16"]
    monkeypatch.setattr(backends, "pick_device", lambda: "cpu")
    monkeypatch.setenv("C2C_PRECISION", "fp32")
    assert str(ours.route(exact=False)) == "onnxruntime-cpu-fp32"
    monkeypatch.setenv("C2C_PRECISION", "int3")
    with pytest.raises(C2CError, match="C2C_PRECISION"):
        ours.route(exact=False)


@pytest.mark.parametrize(("bf16", "route"), [(True, "openvino-cpu-bf16"), (False, "onnxruntime-cpu-fp32")])
def test_the_runtime_follows_the_processor(bf16, route, folders, monkeypatch):
    monkeypatch.setattr(backends, "_TINY", 0)
    monkeypatch.setattr(backends, "pick_device", lambda: "cpu")
    monkeypatch.setattr(backends, "has_bf16", lambda: bf16)
    backbone = Backbone.open(folders("siglip"))
    assert str(backbone.route(exact=True)) == route
    assert str(backbone.route(exact=False)) == f"{route}-int8{backends.REVISION}"


@pytest.mark.parametrize(("asked", "device"), [("", "cpu"), ("1", "mps")])
def test_apples_gpu_is_taken_only_on_request(asked, device, monkeypatch):
    monkeypatch.setattr("accelerate.PartialState", lambda cpu: SimpleNamespace(device=torch.device("mps")))
    monkeypatch.setattr("shutil.which", lambda tool: None)
    monkeypatch.setenv("C2C_APPLE_GPU", asked)
    assert backends.pick_device.__wrapped__() == device


def test_batches_shrink_until_they_fit(folders, pictures):
    def limit(module, inputs):
        if len(inputs[0]) > 4:
            raise RuntimeError("CUDA out of memory.")

    backbone = Backbone.open(folders("dinov2"))
    runtime = TorchRuntime(backbone.encoder, "cpu", "fp32")
    runtime.batch = 16
    runtime._network.dinov2.register_forward_pre_hook(limit)
    found = runtime.finish([runtime.start(picture.open()) for picture in pictures])
    assert runtime.batch == 4
    np.testing.assert_allclose(found, backbone.features(pictures, exact=True).vectors, atol=1e-4)
