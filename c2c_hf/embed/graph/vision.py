"""From a picture's bytes to what the stock classifier's last layer sees."""

from collections.abc import Sequence
from contextlib import suppress
from math import isqrt

import numpy as np
from onnx import TensorProto
from PIL import Image

from c2c_hf.core.files import unless_read_only
from c2c_hf.core.messages import C2CError
from c2c_hf.embed.architectures import ONE_TOWER, Preprocessing, Shape, merge_schedule
from c2c_hf.embed.backends import REVISION, Backend
from c2c_hf.embed.encoder import VisionEncoder
from c2c_hf.embed.graph.builder import Graph, Value, floats, integers
from c2c_hf.embed.graph.layers import Encoder
from c2c_hf.embed.graph.merging import attention_bias
from c2c_hf.embed.graph.quantise import quantise
from c2c_hf.embed.graph.runtimes import on_onnxruntime, on_openvino
from c2c_hf.embed.graph.weights import Tower, tower
from c2c_hf.embed.storage import load_tensors, save_tensors, shared_cache


class VisionRuntime:
    batch = 1

    def __init__(self, vision: VisionEncoder, backend: Backend, threads: int) -> None:
        preprocessing, graph = _preprocessing(vision), Graph()
        pixels = graph.input("pixels", np.uint8, [preprocessing.side, preprocessing.side, 3])
        bits = 8 if backend.precision == "bf16" else 7  # A processor with bf16 has VNNI too.
        features = add_vision(graph, vision, pixels, int8=backend.quantised, bits=bits, merged=backend.merged)
        graph.output("features", features, np.float32, [1, "width"])
        self._run = on_openvino(graph, threads) if backend.runtime == "openvino" else on_onnxruntime(graph)
        self._pixels = preprocessing.pixels

    def start(self, image: Image.Image) -> np.ndarray:
        return self._run(self._pixels(image))[0]

    def finish(self, started: Sequence[np.ndarray]) -> np.ndarray:
        return np.stack(started)


def add_vision(
    graph: Graph, vision: VisionEncoder, pixels: Value, *, int8: bool = False, bits: int = 7, merged: bool = False
) -> Value:
    """Adds a native backbone to `graph`, and returns one row: its features, then CLIP's embedding aligned with text.

    `pixels` is one resized picture, [side, side, 3], from 0 to 255. With `int8` the products are of integers, and
    their weights have `bits` bits. Unless the graph is unsigned, only 7 are safe on every processor: without VNNI,
    x86 sums pairs of products in 16 bits, which full bytes overflow.
    """
    shape, preprocessing = Shape.of(vision.config, "vision"), _preprocessing(vision)
    weights = _quantised(vision, shape, bits) if int8 else tower(vision.tensors(), shape)
    encoder, turn = Encoder(graph, weights, shape), weights.get("rotation")
    count = (preprocessing.side // shape.patch) ** 2 + (shape.family != "siglip")
    x = _tokens(encoder, pixels, preprocessing)
    x = x if turn is None else encoder.product(x, turn.T)
    x, sizes = encoder.layers(x, count, merges=merge_schedule(vision.config) if merged else {})
    return _pool(encoder, x if turn is None else encoder.product(x, turn), sizes)


def _preprocessing(vision: VisionEncoder) -> Preprocessing:
    preprocessing = Preprocessing.of(vision.processor)
    assert preprocessing is not None, "only a native backbone has a graph"
    return preprocessing


def _quantised(vision: VisionEncoder, shape: Shape, bits: int) -> Tower:
    path = shared_cache() / "quantised" / f"{vision.fingerprint}-int{bits}{REVISION}.safetensors"
    with suppress(C2CError):
        return Tower(load_tensors(path))
    weights = quantise(tower(vision.tensors(), shape), shape, 2 ** (bits - 1) - 1)
    with unless_read_only():
        save_tensors(path, weights)
    return weights


def _tokens(encoder: Encoder, pixels: Value, preprocessing: Preprocessing) -> Value:
    op, weights, shape = encoder.graph.op, encoder.weights, encoder.shape
    grid, patch = preprocessing.side // shape.patch, shape.patch
    x = op("Slice", op("Cast", pixels, to=TensorProto.FLOAT), integers(0, 0), integers(grid * patch, grid * patch))
    x = op("Reshape", x, integers(grid, patch, grid, -1))
    x = op("Reshape", op("Transpose", x, perm=[0, 2, 1, 3]), integers(grid * grid, -1))
    x = op("Sub", x, np.tile(floats(preprocessing.mean), patch * patch))
    stem = "embeddings.patch_embeddings.projection" if shape.family in ONE_TOWER else "embeddings.patch_embedding"
    kernel = weights[f"{stem}.weight"].transpose(0, 2, 3, 1) / floats(preprocessing.deviation)
    x = encoder.product(x, kernel.reshape(shape.width, -1))

    if shape.family == "siglip":
        return op("Add", x, weights["embeddings.position_embedding.weight"] + weights[f"{stem}.bias"])
    if shape.family == "clip":
        x = op("Concat", weights["embeddings.class_embedding"][None], x, axis=0)
        return encoder.norm(op("Add", x, weights["embeddings.position_embedding.weight"]), "pre_layrnorm")
    positions = weights["embeddings.position_embeddings"][0]
    x = op("Add", x, _resized(positions[1:], grid) + weights[f"{stem}.bias"])
    return op("Concat", weights["embeddings.cls_token"][0] + positions[:1], x, axis=0)


def _resized(positions: np.ndarray, grid: int) -> np.ndarray:
    """A position table, scaled to our grid as torch's bicubic does."""
    side = isqrt(len(positions))
    if side == grid:
        return positions
    graph, size = Graph(), integers(1, positions.shape[1], grid, grid)
    table = graph.input("table", np.float32, [1, positions.shape[1], side, side])
    graph.output("resized", graph.op("Resize", table, "", "", size, mode="cubic"), np.float32, size.tolist())
    return on_onnxruntime(graph)(positions.T.reshape(1, -1, side, side)).reshape(-1, grid * grid).T


def _pool(encoder: Encoder, x: Value, sizes: Value | None) -> Value:
    op, family = encoder.graph.op, encoder.shape.family
    if family == "siglip":
        if encoder.shape.folded:
            x = _attention_pool(encoder, x, sizes)
        return op("ReduceMean", encoder.norm(x, "post_layernorm"), integers(0))
    if family in ONE_TOWER:
        x = encoder.norm(x, "layernorm")
    first = op("Slice", x, integers(0), integers(1))
    if family == "vit":
        return first
    mean = op("ReduceMean", op("Slice", x, integers(1), integers(np.iinfo(np.int32).max)), integers(0))
    if family == "dinov2":
        return op("Concat", first, mean, axis=1)
    if "visual_projection.weight" not in encoder.weights:
        return mean
    return op("Concat", mean, encoder.linear(encoder.norm(first, "post_layernorm"), "visual_projection"), axis=1)


def _attention_pool(encoder: Encoder, x: Value, sizes: Value | None) -> Value:
    """The folded layer gives every token the same answer, so it is worked out for one token, at no cost to speak of."""
    graph, weights, shape, index = encoder.graph, encoder.weights, encoder.shape, encoder.shape.depth
    op = graph.op
    query = weights[f"{index}.query.bias"].reshape(shape.heads, -1)
    key = weights[f"{index}.key.weight"].reshape(shape.heads, -1, shape.width)
    probes = floats(np.einsum("hd,hdw->hw", query, key) / np.sqrt(query.shape[1]))
    normed = encoder.norm(x)
    scores = op("Gemm", probes, normed, transB=1)
    scores = scores if sizes is None else op("Add", scores, attention_bias(graph, sizes))
    # A row for each head, of which the head's own columns are kept.
    values = encoder.linear(op("MatMul", op("Softmax", scores), normed), f"{index}.value")
    own_columns = np.repeat(np.eye(shape.heads, dtype=np.float32), query.shape[1], axis=1)
    mixed = op("ReduceSum", op("Mul", values, own_columns), integers(0))
    return encoder.mlp(op("Add", encoder.linear(mixed, f"{index}.out"), op("ReduceMean", x, integers(0))), index)
