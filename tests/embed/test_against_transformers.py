"""Our graphs, preprocessing and tokenising, held against plain transformers on the original checkpoints."""

import json
import shutil

import numpy as np
import onnx
import pytest
import torch
import transformers
from hypothesis import given
from hypothesis import strategies as st

from c2c_hf.embed import Backbone
from c2c_hf.embed.architectures import DEFAULTS, Preprocessing, Shape
from c2c_hf.embed.backends import Backend, load_runtime
from c2c_hf.embed.graph.builder import Graph
from c2c_hf.embed.graph.layers import Encoder
from c2c_hf.embed.graph.runtimes import has_bf16, import_onnxruntime, on_onnxruntime
from c2c_hf.embed.graph.vision import _pool, add_vision
from c2c_hf.embed.graph.weights import Tower, tower
from c2c_hf.embed.storage import load_tensors, shared_cache
from c2c_hf.embed.text import load_tokenizer
from tests.support.backbones import FAMILIES, blotches, cosines
from tests.support.models import SIZE


def stock_pixels(folder, pictures):
    processor = transformers.AutoImageProcessor.from_pretrained(folder)
    return processor([picture.open() for picture in pictures], return_tensors="pt")["pixel_values"]


@torch.inference_mode()
def stock_vectors(family, folder, pictures):
    model, pixels = transformers.AutoModel.from_pretrained(folder), stock_pixels(folder, pictures)
    output = getattr(model, "vision_model", model)(pixels)
    if family == "siglip":
        return torch.layer_norm(output.pooler_output, output.pooler_output.shape[1:]).numpy()
    if family == "resnet":
        return output.pooler_output.flatten(1).numpy()
    if family == "vit":
        return output.last_hidden_state[:, 0].numpy()
    patches = output.last_hidden_state[:, 1:].mean(1)
    return (patches if family == "clip" else torch.cat([output.pooler_output, patches], 1)).numpy()


def run(backbone, backend, pictures):
    runtime = load_runtime(backbone.encoder, backend)
    return runtime.finish([runtime.start(picture.open()) for picture in pictures])[:, : backbone.encoder.width]


@pytest.mark.parametrize("precision", [None, "torch"])
@pytest.mark.parametrize("family", FAMILIES)
def test_features_are_those_of_plain_torch(family, precision, folders, pictures):
    features = Backbone.open(folders(family), precision=precision, crop=True).features(pictures, exact=True)
    tolerance = 1e-2 if family == "siglip" else 1e-4  # A thousandth of the tokens leaks through the folded pooling.
    np.testing.assert_allclose(features.vectors, stock_vectors(family, folders(family), pictures), atol=tolerance)


@pytest.mark.parametrize("family", FAMILIES)
def test_the_whole_picture_is_squeezed_into_a_square(family, folders, pictures):
    stock, ours = (Backbone.open(folders(family), crop=crop).encoder for crop in (True, False))
    assert (stock.fingerprint == ours.fingerprint) == (family in ("siglip", "vit"))
    settings = transformers.AutoImageProcessor.from_pretrained(folders(family))
    side = 36 if family == "dinov2" else SIZE
    for picture in pictures:
        squeezed = np.asarray(picture.open().resize((side, side), settings.resample)) / 255
        expected = ((squeezed - settings.image_mean) / settings.image_std).transpose(2, 0, 1)
        np.testing.assert_allclose(Preprocessing.of(ours.processor).normalised(picture.open()), expected, atol=1e-5)


def assert_close_but_rounded(found, expected):
    centre = expected.mean(0)  # What all pictures share would hide errors in what tells them apart.
    assert cosines(found - centre, expected - centre).min() > 0.98
    assert not np.allclose(found, expected, atol=1e-5)


ON_OPENVINO = pytest.param("openvino", "bf16", marks=pytest.mark.skipif(not has_bf16(), reason="it needs bf16"))


@pytest.mark.parametrize(("runtime", "precision"), [("onnxruntime", "fp32"), ON_OPENVINO])
@pytest.mark.parametrize("family", ["dinov2", "siglip", "clip", "vit"])
def test_int8_features_are_close_to_plain_torch(family, runtime, precision, folders, pictures, monkeypatch):
    monkeypatch.setattr("c2c_hf.embed.graph.builder._LARGE", 1024)  # Weights go to the runtime as a real model's do.
    backbone, backend = Backbone.open(folders(family), crop=True), Backend("cpu", runtime, precision, quantised=True)
    assert_close_but_rounded(run(backbone, backend, pictures), stock_vectors(family, folders(family), pictures))


@pytest.mark.parametrize("int8", [False, True])
@pytest.mark.parametrize("family", ["dinov2", "siglip", "clip", "vit"])
def test_a_compact_graph_is_a_valid_file_of_standard_operators(family, int8, folders, pictures):
    vision, graph = Backbone.open(folders(family), crop=True).encoder, Graph(compact=True)
    features = add_vision(graph, vision, graph.input("pixels", np.uint8, [SIZE, SIZE, 3]), int8=int8)
    graph.output("features", features, np.float32, [1, "width"])
    onnx.checker.check_model(model := graph.model(), full_check=True)
    assert {node.domain for node in model.graph.node} == {""}
    session = import_onnxruntime().InferenceSession(model.SerializeToString())
    pixels = Preprocessing.of(vision.processor).pixels
    found = np.concatenate([session.run(None, {"pixels": pixels(picture.open())})[0] for picture in pictures])
    assert_close_but_rounded(found[:, : vision.width], stock_vectors(family, folders(family), pictures))


def test_int8_products_cannot_overflow_without_vnni(folders):
    """There x86 adds two products of an unsigned byte and a weight in 16 bits, and clips the sum."""
    vision = Backbone.open(folders("siglip")).encoder
    load_runtime(vision, Backend("cpu", "onnxruntime", "fp32", quantised=True))
    (file,) = shared_cache().glob(f"quantised/{vision.fingerprint}-int7*")
    weights, shape = Tower(load_tensors(file)), Shape.of(vision.config, "vision")
    largest = max(int(np.abs(weight).max()) for weight in weights.values() if weight.dtype == np.int8)
    assert 2 * 255 * largest <= np.iinfo(np.int16).max

    # The worst case, on this machine's kernel: every input and every weight at its limit.
    weights["1.out.weight"][:] = largest
    encoder, x = Encoder(graph := Graph(), weights, shape), np.ones((2, 32), np.float32) * np.float32([[1], [-1]])
    graph.output("y", encoder.linear(graph.input("x", np.float32, [2, 32]), "1.out"), np.float32, [2, 32])
    expected = x @ weights["1.out.weight"].T * weights["1.out.scale"] + weights["1.out.bias"]
    np.testing.assert_allclose(on_onnxruntime(graph)(x), expected, rtol=1e-4)


def test_merging_equal_tokens_changes_nothing(folders):
    vision = Backbone.open(folders("siglip")).encoder
    weights = tower(vision.tensors(), shape := Shape.of(vision.config, "vision"))
    # Only the first eight tokens have twins, so merging any other pair, or miscounting, would show.
    tokens = np.random.default_rng(0).normal(size=(12, 32))[[0, 0, 1, 1, 1, 1, 2, 2, *range(3, 11)]]

    def pooled(merges):
        encoder = Encoder(graph := Graph(), weights, shape)
        x, sizes = encoder.layers(graph.input("tokens", np.float32, [16, 32]), 16, merges=merges)
        graph.output("pooled", _pool(encoder, x, sizes), np.float32, [1, 32])
        return on_onnxruntime(graph)(np.float32(tokens))

    np.testing.assert_allclose(pooled({0: 4}), pooled({}), atol=5e-3)
    assert not np.allclose(pooled({0: 8, 1: 4}), pooled({}), atol=5e-3)


def test_the_folded_pooling_survives_half_precision(folders, pictures):
    found = run(Backbone.open(folders("siglip")), Backend("cpu", "torch", "fp16"), pictures)
    assert cosines(found, stock_vectors("siglip", folders("siglip"), pictures)).min() > 0.9999


def test_dinov2_positions_are_resized_to_the_processors_size(folders, pictures, tmp_path):
    folder = shutil.copytree(folders("dinov2"), tmp_path / "model")
    processor = {"image_processor_type": "BitImageProcessor", "size": 30, "crop_size": 27}
    (folder / "preprocessor_config.json").write_text(json.dumps(processor))
    backbone = Backbone.open(folder, crop=True)
    assert backbone.route(exact=True).runtime == "onnxruntime"
    found = backbone.features(pictures, exact=True).vectors
    np.testing.assert_allclose(found, stock_vectors("dinov2", folder, pictures), atol=1e-4)


def test_a_sharded_bfloat16_checkpoint(folders, pictures, tmp_path):
    folder = shutil.copytree(folders("siglip"), tmp_path / "model", ignore=shutil.ignore_patterns("*.safetensors"))
    model = transformers.AutoModel.from_pretrained(folders("siglip"), dtype=torch.bfloat16)
    model.save_pretrained(folder, max_shard_size="40KB")
    rounded, whole = Backbone.open(folder), Backbone.open(folders("siglip"))
    assert cosines(*(b.features(pictures, exact=True).vectors for b in (rounded, whole))).min() > 0.999
    assert cosines(*(b.text.encode(["a cat"]) for b in (rounded, whole))).min() > 0.999


def test_a_model_with_no_stock_classifier_gives_its_pooled_output(folders, pictures, tmp_path):
    folder = shutil.copytree(folders("siglip"), tmp_path / "model", ignore=shutil.ignore_patterns("*.safetensors"))
    model = transformers.AutoModel.from_pretrained(folders("siglip")).vision_model
    model.save_pretrained(folder)
    backbone = Backbone.open(folder)
    expected = model(stock_pixels(folder, pictures)).pooler_output.detach()
    np.testing.assert_allclose(backbone.features(pictures, exact=True).vectors, expected, atol=1e-4)
    assert backbone.encoder.head is None and not backbone.reads_text


@pytest.mark.parametrize("precision", [None, "torch"])
@pytest.mark.parametrize("family", ["siglip", "clip"])
def test_zero_shot_logits_are_the_models_own(family, precision, folders, pictures):
    folder, prompts = folders(family), ["a photo of a Cat", "dog 7", "x" * 200]
    tokens = transformers.AutoTokenizer.from_pretrained(folder)(
        [prompt.lower() for prompt in prompts],
        padding="max_length",
        max_length=64,
        truncation=True,
        return_tensors="pt",
    )
    with torch.inference_mode():
        model = transformers.AutoModel.from_pretrained(folder)
        expected = model(pixel_values=stock_pixels(folder, pictures), **tokens)
    features = Backbone.open(folder, precision=precision, crop=True).features(pictures, exact=True)
    text, image = features.text, expected.image_embeds.numpy()
    np.testing.assert_allclose(text.encode(prompts), expected.text_embeds, atol=1e-5)
    np.testing.assert_allclose(
        text.scale * image @ text.encode(prompts).T + text.bias, expected.logits_per_image, atol=1e-3
    )
    if family == "clip":
        assert cosines(features.aligned, image).min() > 0.99999


def test_a_sentencepiece_vocabulary_is_ended_padded_and_cut(tmp_path):
    import sentencepiece

    with (tmp_path / "tokenizer.model").open("wb") as file:
        ids = {"pad_id": 0, "eos_id": 1, "bos_id": 2, "unk_id": 3}
        sentencepiece.SentencePieceTrainer.train(
            sentence_iterator=iter(["abc"]),
            model_writer=file,
            model_type="char",
            add_dummy_prefix=False,
            minloglevel=2,
            **ids,
        )
    settings = {"tokenizer_class": "GemmaTokenizer", "pad_token": "<pad>", "add_bos_token": False}
    (tmp_path / "tokenizer_config.json").write_text(json.dumps(settings))
    tokenise = load_tokenizer(tmp_path, 4)
    assert (tokenise("a"), tokenise("aaaaaa")) == ([4, 1, 0, 0], [4, 4, 4, 1])


@pytest.mark.parametrize(("family", "side"), DEFAULTS)
def test_our_defaults_are_those_of_transformers(family, side):
    config = transformers.AutoConfig.for_model(family)
    config = getattr(config, f"{side}_config", config)
    assert {key: getattr(config, key) for key in DEFAULTS[family, side]} == DEFAULTS[family, side]


@given(
    st.sampled_from(["Siglip", "CLIP", "Bit", "ViT"]),
    st.sampled_from([{}, {"size": {"height": 20, "width": 20}, "crop_size": 20, "resample": 2}]),
    st.tuples(st.integers(40, 300), st.integers(40, 300)),
)
def test_preprocessing_is_that_of_the_stock_processor(family, settings, size):
    image = blotches(0, size).open()
    expected = getattr(transformers, f"{family}ImageProcessorPil")(**settings)(image)["pixel_values"][0]
    ours = Preprocessing.of({"image_processor_type": f"{family}ImageProcessor", **settings})
    np.testing.assert_allclose(ours.normalised(image), expected, atol=1e-5)
