"""A backbone's picture side, laid out as the stock image classifier without its last layer.

Features come from these files and a saved model links to them, so what is measured is what is shipped.
"""

from collections.abc import Mapping
from contextlib import suppress
from dataclasses import dataclass
from pathlib import Path
from typing import Any

from c2c_hf.core.files import write_json
from c2c_hf.core.messages import C2CError
from c2c_hf.embed.families import is_native
from c2c_hf.embed.storage import (
    Tensors,
    digest,
    key_of,
    link_or_copy,
    load_settings,
    load_tensors,
    reading,
    save_tensors,
    tensor_names,
)

FACTS = "backbone.json"
WEIGHTS = "backbone.safetensors"
_PROCESSOR = "preprocessor_config.json"
# Labels belong to a head (timm has its own keys for them), and the rest to where a checkpoint came from.
_NOT_THE_BODY = {"id2label", "label2id", "num_labels", "problem_type", "label_names", "num_classes", "_name_or_path"}
_NOT_THE_BODY |= {"auto_map", "custom_pipelines", "torch_dtype", "label_descriptions"}


@dataclass(frozen=True, eq=False)
class Body:
    folder: Path
    config: Mapping[str, Any]
    processor: Mapping[str, Any]
    head: str | None  # The name of the stock classifier's last layer; None if transformers has no classifier for it.
    width: int
    size: int  # The shorter side that a picture needs.
    fingerprint: str  # Computed from the content and never read from a file, so no model can pose as another.

    @classmethod
    def load(cls, folder: Path) -> "Body":
        facts, config = load_settings(folder / FACTS), _own(load_settings(folder / "config.json"))
        processor = load_settings(folder / _PROCESSOR) if "pretrained_cfg" not in config else {}
        with reading(folder / WEIGHTS):
            fingerprint = key_of(config, processor, facts, digest(folder / WEIGHTS))
        with suppress(KeyError):
            return cls(folder, config, processor, facts["head"], facts["width"], facts["size"], fingerprint)
        raise C2CError(f"{folder / FACTS} is damaged. Download or make it again.")

    @classmethod
    def write(
        cls, folder: Path, config: Mapping[str, Any], processor: Mapping[str, Any], tensors: Tensors, **facts: Any
    ) -> "Body":
        save_tensors(folder / WEIGHTS, tensors)
        _describe(folder, {**_own(config), "dtype": "float32"}, processor, facts)
        return cls.load(folder)

    @property
    def is_native(self) -> bool:
        return is_native(self.config, self.processor)

    def tensors(self) -> Tensors:
        self.check_unchanged()
        return load_tensors(self.folder / WEIGHTS)

    def check_unchanged(self) -> None:
        """Weights are read late, and a project's model may have been replaced since it was opened."""
        if Body.load(self.folder).fingerprint != self.fingerprint:
            raise C2CError(f"The model in {self.folder} was replaced while in use. Open it again.")

    def copy_to(self, folder: Path) -> None:
        self.check_unchanged()
        folder.mkdir(parents=True, exist_ok=True)
        link_or_copy(self.folder / WEIGHTS, folder / WEIGHTS)
        _describe(folder, self.config, self.processor, {"head": self.head, "width": self.width, "size": self.size})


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
    own = {key: value for key, value in config.items() if key not in _NOT_THE_BODY}
    return own | {"num_classes": 2} if "pretrained_cfg" in config else own  # timm's config does not load without it.
