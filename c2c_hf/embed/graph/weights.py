"""Four families' encoder layers under one set of names, with norms and layer scales folded into the products."""

from collections.abc import Mapping

import numpy as np

from c2c_hf.core.messages import C2CError
from c2c_hf.embed.architectures import ONE_TOWER, Shape
from c2c_hf.embed.storage import Tensors

READERS = ("query", "key", "value", "up")  # Take the normed stream of tokens.
WRITERS = ("out", "down")  # Add to it.

# Our name: the product, and the norm before a reader or the scale after a writer.
_CLIP_LIKE = {
    "query": ("self_attn.q_proj", "layer_norm1"),
    "key": ("self_attn.k_proj", "layer_norm1"),
    "value": ("self_attn.v_proj", "layer_norm1"),
    "out": ("self_attn.out_proj", None),
    "up": ("mlp.fc1", "layer_norm2"),
    "down": ("mlp.fc2", None),
}
_DINOV2 = {
    "query": ("attention.attention.query", "norm1"),
    "key": ("attention.attention.key", "norm1"),
    "value": ("attention.attention.value", "norm1"),
    "out": ("attention.output.dense", "layer_scale1"),
    "up": ("mlp.fc1", "norm2"),
    "down": ("mlp.fc2", "layer_scale2"),
}
_VIT = {
    "query": ("attention.attention.query", "layernorm_before"),
    "key": ("attention.attention.key", "layernorm_before"),
    "value": ("attention.attention.value", "layernorm_before"),
    "out": ("attention.output.dense", None),
    "up": ("intermediate.dense", "layernorm_after"),
    "down": ("output.dense", None),
}
_LAYOUTS: dict[str, Mapping[str, tuple[str, str | None]]] = {
    "siglip": _CLIP_LIKE,
    "clip": _CLIP_LIKE,
    "dinov2": _DINOV2,
    "vit": _VIT,
}


class Tower(Tensors):
    """One tower's tensors, without their common prefix."""

    def __missing__(self, name: str) -> np.ndarray:
        raise C2CError(f"The backbone's weights lack {name}, which its config.json calls for. Download it again.")


def tower(tensors: Tensors, shape: Shape) -> Tower:
    """Takes the tensors over: layer `i` becomes `i.query.weight` and so on, and the rest keep their names."""
    prefixes = ("vision_model.", "text_model.", f"{shape.family}.")
    result = Tower({(n.partition(".")[2] if n.startswith(prefixes) else n): tensors.pop(n) for n in list(tensors)})
    stem = "encoder.layer" if shape.family in ONE_TOWER else "encoder.layers"
    for index in range(shape.depth + shape.folded):
        layer = f"{stem}.{index}."
        for name, (product, beside) in _LAYOUTS[shape.family].items():
            weight, bias = result[f"{layer}{product}.weight"], result[f"{layer}{product}.bias"]
            if name in READERS:
                bias = bias + np.einsum("oi,i->o", weight, result[f"{layer}{beside}.bias"])
                weight *= result[f"{layer}{beside}.weight"]
            elif beside:
                scale = result[f"{layer}{beside}.lambda1"]
                weight, bias = weight * scale[:, None], bias * scale
            result[f"{index}.{name}.weight"], result[f"{index}.{name}.bias"] = weight, bias
        for name in [name for name in result if name.startswith(layer)]:
            del result[name]
    return result
