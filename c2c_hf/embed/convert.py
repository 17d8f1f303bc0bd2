"""From a published checkpoint to a `Body`, once for each machine."""

from contextlib import suppress
from pathlib import Path

import numpy as np

from c2c_hf.core.files import atomic_folder
from c2c_hf.core.messages import C2CError
from c2c_hf.embed.body import FACTS, Body
from c2c_hf.embed.checkpoint import Checkpoint
from c2c_hf.embed.families import FOLDED, ONE_TOWER, Shape, is_native
from c2c_hf.embed.preprocess import Preprocessing
from c2c_hf.embed.storage import Tensors, shared_cache

# How far the folded layer's output outweighs the tokens it is added to. Much more would overflow half precision.
GAIN = 1000.0
_CLASSIFIERS = {"siglip": "Siglip", "clip": "CLIP", "dinov2": "Dinov2", "vit": "ViT"}


def body_of(checkpoint: Checkpoint) -> Body:
    if (checkpoint.folder / FACTS).exists():
        return Body.load(checkpoint.folder)
    if not checkpoint.processor and "pretrained_cfg" not in checkpoint.config:
        raise C2CError(f"{checkpoint.folder} has no preprocessor_config.json. Is it a model for pictures?")
    folder = shared_cache() / "bodies" / checkpoint.key
    if body := _intact(folder):
        return body

    from filelock import FileLock

    folder.parent.mkdir(parents=True, exist_ok=True)
    with FileLock(folder.with_suffix(".lock")):
        if not _intact(folder):
            with atomic_folder(folder) as new:
                (new / _convert(checkpoint, new).fingerprint).touch()
        return Body.load(folder)


def _intact(folder: Path) -> Body | None:
    """Saved models hold hard links to the weights, so damage to one of them reaches this copy."""
    with suppress(C2CError):
        body = Body.load(folder)
        return body if (folder / body.fingerprint).exists() else None
    return None


def _convert(checkpoint: Checkpoint, folder: Path) -> Body:
    preprocessing = Preprocessing.of(checkpoint.processor)
    if preprocessing is None or not is_native(checkpoint.config, checkpoint.processor):
        from c2c_hf.embed.networks import convert_with_torch

        return convert_with_torch(checkpoint, folder)

    config, shape = dict(checkpoint.config), Shape.of(checkpoint.config, "vision")
    if shape.family in ONE_TOWER:
        prefix = f"{shape.family}."
        tensors = checkpoint.tensors(lambda name: not name.removeprefix(prefix).startswith(("classifier.", "pooler.")))
        tensors = {prefix + name.removeprefix(prefix): array for name, array in tensors.items()}
    else:
        tensors = checkpoint.tensors(lambda name: name.startswith(("vision_model.", "visual_projection.")))
    architecture = f"{_CLASSIFIERS[shape.family]}ForImageClassification"
    # A SigLIP that was trained as a classifier carries a pooling head that it never used.
    if "vision_model.head.probe" in tensors and config.get("architectures") != [architecture]:
        tensors = fold_pooling(tensors, shape.depth)
        vision = {**(config.get("vision_config") or {}), "num_hidden_layers": shape.depth + 1, "vision_use_head": False}
        config |= {"vision_config": vision, FOLDED: True}
    config["architectures"] = [architecture]
    width = shape.width * (2 if shape.family == "dinov2" else 1)
    facts = {"head": "classifier", "width": width, "size": preprocessing.resize}
    return Body.write(folder, config, checkpoint.processor, tensors, **facts)


def fold_pooling(tensors: Tensors, depth: int) -> Tensors:
    """Turn SigLIP's attention pooling into one more encoder layer.

    The stock classifier averages the tokens, which loses the embedding that is aligned with text. In the new
    layer every token asks the pooling head's one query, and the answer drowns the token, so the average is that
    embedding, normed.
    """
    head, norm, layer = "vision_model.head.", "vision_model.post_layernorm.", f"vision_model.encoder.layers.{depth}."
    folded = {name: array for name, array in tensors.items() if not name.startswith(head)}
    for part in ("weight", "bias"):
        query, key, value = np.split(tensors[f"{head}attention.in_proj_{part}"], 3)
        new = {
            "layer_norm1": tensors[norm + part],
            "self_attn.q_proj": query,
            "self_attn.k_proj": key,
            "self_attn.v_proj": value,
            "self_attn.out_proj": tensors[f"{head}attention.out_proj.{part}"] * GAIN,
            "layer_norm2": tensors[f"{head}layernorm.{part}"],
            "mlp.fc1": tensors[f"{head}mlp.fc1.{part}"],
            "mlp.fc2": tensors[f"{head}mlp.fc2.{part}"] * GAIN,
        }
        folded |= {f"{layer}{name}.{part}": array for name, array in new.items()}
        folded[norm + part] = np.full_like(tensors[norm + part], part == "weight")
    weight, bias = f"{layer}self_attn.q_proj.weight", f"{layer}self_attn.q_proj.bias"
    # In doubles, so that the fingerprint does not depend on a machine's order of summation.
    probe = tensors[f"{head}probe"].ravel().astype(np.float64)
    folded[bias] = (folded[weight] @ probe + folded[bias]).astype(np.float32)
    folded[weight] = np.zeros_like(folded[weight])
    return folded
