"""A backbone's vision encoder, converted once to the layout of the stock image classifier without its last layer.

Features come from these files and a saved model holds a copy of them, so what is measured is what is shipped.
"""

from collections.abc import Callable, Mapping, Sequence
from contextlib import suppress
from dataclasses import dataclass
from pathlib import Path
from typing import Any, TypeVar

import numpy as np

from c2c_hf.core.files import atomic_folder, read_folder, write_json
from c2c_hf.core.messages import C2CError
from c2c_hf.embed.architectures import FOLDED, ONE_TOWER, Preprocessing, Shape, is_native
from c2c_hf.embed.checkpoint import Checkpoint
from c2c_hf.embed.storage import (
    Tensors,
    copy_with_digest,
    digest,
    key_of,
    link_or_copy,
    load_settings,
    load_tensors,
    reading,
    save_tensors,
    shared_cache,
    stamp,
    tensor_names,
)

FACTS = "backbone.json"
WEIGHTS = "backbone.safetensors"
_PROCESSOR = "preprocessor_config.json"
# Labels belong to a head (timm has its own keys for them), and the rest to where a checkpoint came from.
_NOT_THE_ENCODER = {"id2label", "label2id", "num_labels", "problem_type", "label_names", "num_classes", "_name_or_path"}
_NOT_THE_ENCODER |= {"attribute_map", "auto_map", "custom_pipelines", "torch_dtype", "label_descriptions"}


T = TypeVar("T")


class Replaced(C2CError):
    """An encoder's files are no longer those that it was opened from."""


@dataclass(frozen=True, eq=False)
class VisionEncoder:
    root: Path  # The folder that is replaced as a whole: a model's, or an entry of the shared cache.
    part: str  # The sub-folder that holds the files, or "".
    config: Mapping[str, Any]
    processor: Mapping[str, Any]
    head: str | None  # The name of the stock classifier's last layer; None if transformers has no classifier for it.
    width: int
    size: int  # The shorter side that a picture needs.
    weight_bytes: int
    fingerprint: str  # Computed from the content and never read from a file, so no model can pose as another.

    @classmethod
    def load(cls, root: Path, part: str = "") -> "VisionEncoder":
        """Reads the settings, and leaves the weights until they are needed."""
        return read_folder(root, lambda now: cls._load(root, part, now / part))

    @classmethod
    def _load(cls, root: Path, part: str, folder: Path) -> "VisionEncoder":
        facts, config = load_settings(folder / FACTS), _own(load_settings(folder / "config.json"))
        processor = load_settings(folder / _PROCESSOR) if "pretrained_cfg" not in config else {}
        with reading(folder / WEIGHTS):
            weight_bytes = (folder / WEIGHTS).stat().st_size
            fingerprint = key_of(config, processor, facts, digest(folder / WEIGHTS))
        if not facts.keys() >= {"head", "width", "size"}:
            raise C2CError(f"{folder / FACTS} is damaged. Download or make it again.")
        head, width, size = facts["head"], facts["width"], facts["size"]
        return cls(root, part, config, processor, head, width, size, weight_bytes, fingerprint)

    @classmethod
    def write(
        cls, folder: Path, config: Mapping[str, Any], processor: Mapping[str, Any], tensors: Tensors, **facts: Any
    ) -> "VisionEncoder":
        save_tensors(folder / WEIGHTS, tensors)
        _describe(folder, {**_own(config), "dtype": "float32"}, processor, facts)
        return cls.load(folder)

    @property
    def is_native(self) -> bool:
        return is_native(self.config, self.processor)

    @property
    def folder(self) -> Path:
        return self.root / self.part

    def read(self, use: Callable[[Path], T]) -> T:
        """Call `use` on a folder that holds exactly this encoder, though the model may have been saved again since."""

        def checked(now: Path) -> T:
            try:
                unchanged = self._load(self.root, self.part, now / self.part).fingerprint == self.fingerprint
            except C2CError:
                unchanged = False
            if not unchanged:
                raise Replaced(f"The model in {self.root} was replaced while in use. Open it again.")
            return use(now / self.part)

        return read_folder(self.root, checked)

    def tensors(self) -> Tensors:
        return self.read(lambda folder: load_tensors(folder / WEIGHTS))

    def copy_to(self, folder: Path, spares: Sequence[Path] = ()) -> None:
        """Write a copy that shares its weights with no other folder, so that damage to one cannot reach the rest.

        `spares` are weights that are about to be deleted. One with the right content is taken over, to save copying.
        """

        def write_weights(source: Path) -> None:
            (folder / WEIGHTS).unlink(missing_ok=True)
            for spare in spares:
                if _is_unshared(spare) and digest(spare) == digest(source / WEIGHTS):
                    return link_or_copy(spare, folder / WEIGHTS)
            copy_with_digest(source / WEIGHTS, folder / WEIGHTS)

        folder.mkdir(parents=True, exist_ok=True)
        self.read(write_weights)
        _describe(folder, self.config, self.processor, {"head": self.head, "width": self.width, "size": self.size})


def _is_unshared(file: Path) -> bool:
    return not file.is_symlink() and file.stat().st_nlink == 1


def write_index(folder: Path, shards: list[str]) -> None:
    """Tells transformers which file holds each tensor."""
    weight_map = {name: shard for shard in shards for name in tensor_names(folder / shard)}
    size = sum((folder / shard).stat().st_size for shard in shards)
    write_json(folder / "model.safetensors.index.json", {"metadata": {"total_size": size}, "weight_map": weight_map})


def _describe(folder: Path, config: Mapping[str, Any], processor: Mapping[str, Any], facts: Mapping[str, Any]) -> None:
    write_json(folder / "config.json", config)
    write_json(folder / FACTS, facts)
    if processor:
        write_json(folder / _PROCESSOR, processor)
    write_index(folder, [WEIGHTS])


def _own(config: Mapping[str, Any]) -> dict[str, Any]:
    own = {key: value for key, value in config.items() if key not in _NOT_THE_ENCODER}
    return own | {"num_classes": 2} if "pretrained_cfg" in config else own  # timm's config does not load without it.


# How far the folded layer's output outweighs the tokens it is added to. Much more would overflow half precision.
GAIN = 1000.0
_CLASSIFIERS = {"siglip": "Siglip", "clip": "CLIP", "dinov2": "Dinov2", "vit": "ViT"}


def encoder_of(checkpoint: Checkpoint) -> VisionEncoder:
    """From the shared cache, where a missing or damaged entry is made again."""
    if (checkpoint.folder / FACTS).exists():
        return VisionEncoder.load(checkpoint.folder)
    if not checkpoint.processor and "pretrained_cfg" not in checkpoint.config:
        raise C2CError(f"{checkpoint.folder} has no preprocessor_config.json. Is it a model for pictures?")
    folder = shared_cache() / "bodies" / checkpoint.key
    if encoder := _intact(folder):
        return encoder

    from filelock import FileLock

    folder.parent.mkdir(parents=True, exist_ok=True)
    with FileLock(folder.with_suffix(".lock")):
        if not _intact(folder):
            if (folder / WEIGHTS).exists():
                _spoiled_mark(folder / WEIGHTS).touch()
            with atomic_folder(folder) as new:
                (new / _convert(checkpoint, new).fingerprint).touch()
        return VisionEncoder.load(folder)


def spoiled_through_cache(weights: Path) -> bool:
    """Whether these weights are, or were, a hard link to a cache entry that has been overwritten.

    Version 0.1 linked its models to the cache and kept no checksums, so this is all that can be known of them.
    """
    entries = (shared_cache() / "bodies").glob(f"*/{WEIGHTS}") if weights.stat().st_nlink > 1 else ()
    return _spoiled_mark(weights).exists() or any(
        entry.samefile(weights) and not _intact(entry.parent) for entry in entries
    )


def _spoiled_mark(weights: Path) -> Path:
    return shared_cache() / "bodies" / f"{key_of(stamp(weights))}.spoiled"


def _intact(folder: Path) -> VisionEncoder | None:
    """A cache entry holds an empty file that is named after the fingerprint it was made with."""
    with suppress(C2CError):
        encoder = VisionEncoder.load(folder)
        return encoder if (folder / encoder.fingerprint).exists() else None
    return None


def _convert(checkpoint: Checkpoint, folder: Path) -> VisionEncoder:
    preprocessing = Preprocessing.of(checkpoint.processor)
    if preprocessing is None or not is_native(checkpoint.config, checkpoint.processor):
        from c2c_hf.embed.torch_backend import convert_with_torch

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
    return VisionEncoder.write(folder, config, checkpoint.processor, tensors, **facts)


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
