"""From a picture's bytes to what the stock classifier's last layer sees."""

from collections.abc import Sequence
from contextlib import suppress
from math import isqrt

import numpy as np
from PIL import Image

from c2c_hf.core.files import unless_read_only
from c2c_hf.core.messages import C2CError
from c2c_hf.embed.architectures import ONE_TOWER, Preprocessing, Shape
from c2c_hf.embed.backends import REVISION, Backend
from c2c_hf.embed.cpu.engine import Graph, Node, floats, integers, op
from c2c_hf.embed.cpu.layers import Encoder
from c2c_hf.embed.cpu.merging import SCHEDULES, attention_bias
from c2c_hf.embed.cpu.quantise import quantise
from c2c_hf.embed.cpu.weights import Tower, tower
from c2c_hf.embed.encoder import VisionEncoder
from c2c_hf.embed.storage import load_tensors, save_tensors, shared_cache


class VisionRuntime:
    batch = 1

    def __init__(self, vision: VisionEncoder, backend: Backend, threads: int) -> None:
        shape, preprocessing = Shape.of(vision.config, "vision"), Preprocessing.of(vision.processor)
        assert preprocessing is not None
        # Without VNNI, pairs of products are summed in 16 bits, which full bytes overflow. bf16 implies VNNI.
        levels = 127 if backend.precision == "bf16" else 63
        encoder = Encoder(
            _quantised(vision, shape, levels) if backend.quantised else tower(vision.tensors(), shape), shape
        )
        pixels = op.parameter([preprocessing.side, preprocessing.side, 3], np.uint8)
        tokens = _tokens(encoder, pixels, preprocessing)
        merges = SCHEDULES.get((shape.depth, tokens.shape[1]), {}) if backend.merged else {}
        output = _pool(encoder, *encoder.layers(tokens, merges=merges))
        self._graph = Graph([pixels], op.reshape(output, integers(-1), False), backend.precision, threads)
        self._pixels = preprocessing.pixels

    def start(self, image: Image.Image) -> np.ndarray:
        return self._graph(self._pixels(image))

    def finish(self, started: Sequence[np.ndarray]) -> np.ndarray:
        return np.stack(started)


def _quantised(vision: VisionEncoder, shape: Shape, levels: int) -> Tower:
    path = shared_cache() / "quantised" / f"{vision.fingerprint}-int8{REVISION}-{levels}.safetensors"
    with suppress(C2CError):
        return Tower(load_tensors(path))
    weights = quantise(tower(vision.tensors(), shape), shape, levels)
    with unless_read_only():
        save_tensors(path, weights)
    return weights


def _tokens(encoder: Encoder, pixels: Node, preprocessing: Preprocessing) -> Node:
    weights, shape = encoder.weights, encoder.shape
    grid, patch = preprocessing.side // shape.patch, shape.patch
    x = op.slice(op.convert(pixels, "f32"), integers(0, 0), integers(grid * patch, grid * patch), integers(1, 1))
    x = op.subtract(x, floats(preprocessing.mean))
    x = op.transpose(op.reshape(x, integers(grid, patch, grid, -1), False), integers(0, 2, 1, 3))
    stem = "embeddings.patch_embeddings.projection" if shape.family in ONE_TOWER else "embeddings.patch_embedding"
    kernel = weights[f"{stem}.weight"].transpose(0, 2, 3, 1) / np.array(preprocessing.deviation, np.float32)
    x = op.matmul(
        op.reshape(x, integers(1, grid * grid, -1), False), floats(kernel.reshape(shape.width, -1)), False, True
    )

    if shape.family == "siglip":
        return op.add(x, floats(weights["embeddings.position_embedding.weight"] + weights[f"{stem}.bias"]))
    if shape.family == "clip":
        x = op.concat([floats(weights["embeddings.class_embedding"][None, None]), x], 1)
        return encoder.norm(op.add(x, floats(weights["embeddings.position_embedding.weight"])), "pre_layrnorm")
    positions = weights["embeddings.position_embeddings"]
    x = op.add(x, floats(_resized(positions[0, 1:], grid) + weights[f"{stem}.bias"]))
    return op.concat([floats(weights["embeddings.cls_token"] + positions[:, :1]), x], 1)


def _resized(positions: np.ndarray, grid: int) -> np.ndarray:
    """A position table, scaled to our grid as torch's bicubic does."""
    side = isqrt(len(positions))
    if side == grid:
        return positions
    table = op.parameter([1, positions.shape[1], side, side], np.float32)
    resized = op.interpolate(table, integers(grid, grid), "cubic", "sizes", axes=integers(2, 3))
    result = Graph([table], resized, "fp32", 1)(positions.T.reshape(1, -1, side, side).copy())
    return result.reshape(-1, grid * grid).T


def _pool(encoder: Encoder, x: Node, sizes: Node | None) -> Node:
    if encoder.shape.family == "siglip":
        if encoder.shape.folded:
            x = _attention_pool(encoder, x, sizes)
        return op.reduce_mean(encoder.norm(x, "post_layernorm"), integers(1), True)
    if encoder.shape.family in ONE_TOWER:
        x = encoder.norm(x, "layernorm")
    first, patches = op.variadic_split(x, integers(1), integers(1, -1)).outputs()
    if encoder.shape.family == "vit":
        return first
    mean = op.reduce_mean(patches, integers(1), True)
    if encoder.shape.family == "dinov2":
        return op.concat([first, mean], 2)
    if "visual_projection.weight" not in encoder.weights:
        return mean
    return op.concat([mean, encoder.linear(encoder.norm(first, "post_layernorm"), "visual_projection")], 2)


def _attention_pool(encoder: Encoder, x: Node, sizes: Node | None) -> Node:
    """The folded layer gives every token the same answer, so it is worked out for one token, at no cost to speak of."""
    weights, shape, index = encoder.weights, encoder.shape, encoder.shape.depth
    query = weights[f"{index}.query.bias"].reshape(shape.heads, -1)
    key, value = (weights[f"{index}.{part}.weight"].reshape(shape.heads, -1, shape.width) for part in ("key", "value"))
    probes = np.einsum("hd,hdw->hw", query, key) / np.sqrt(query.shape[1])
    normed = encoder.norm(x)
    scores = op.matmul(floats(probes), normed, False, True)
    scores = scores if sizes is None else op.add(scores, attention_bias(sizes))
    mixed = op.matmul(op.softmax(scores, -1), normed, False, False)
    mixed = op.matmul(op.reshape(mixed, integers(shape.heads, 1, -1), False), floats(value), False, True)
    mixed = op.add(op.reshape(mixed, integers(1, 1, -1), False), floats(weights[f"{index}.value.bias"]))
    return encoder.mlp(op.add(encoder.linear(mixed, f"{index}.out"), op.reduce_mean(x, integers(1), True)), index)
