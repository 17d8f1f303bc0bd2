"""A model as a folder: its manifest, and writing it."""

from collections.abc import Mapping, Sequence
from dataclasses import asdict, dataclass
from pathlib import Path
from typing import Any

import numpy as np

from c2c_hf.core.files import atomic_folder, write_json
from c2c_hf.core.messages import C2CError
from c2c_hf.core.predictors import Layers, Predictor, to_arrays
from c2c_hf.embed import Backbone
from c2c_hf.embed.encoder import WEIGHTS, VisionEncoder, write_index
from c2c_hf.embed.storage import load_settings, save_tensors
from c2c_hf.stats.ood import OodDetector

MANIFEST = "c2c.json"
PREDICTOR = "predictor.safetensors"
NOVELTY = "novelty.safetensors"
FORMAT = 1


@dataclass(frozen=True)
class Manifest:
    labels: list[str]
    backbones: list[str]  # Hub ids, or the last part of a folder's path. For people: the weights are in the model.
    stock: bool  # Loads in `pipeline("image-classification")`.
    novelty: bool  # Can answer "none of these".

    @classmethod
    def read(cls, folder: Path) -> "Manifest":
        if not (folder / MANIFEST).exists():
            raise C2CError(f"{folder} holds no model of ours: it has no {MANIFEST}. Make one with `c2c learn`.")
        fields = load_settings(folder / MANIFEST)
        if fields.get("format") != FORMAT:
            raise C2CError(f"The model in {folder} has format {fields.get('format')}, not {FORMAT}. Upgrade c2c-hf.")
        lists = [fields.get("labels"), fields.get("backbones")]
        if not all(isinstance(names, list) and names and all(isinstance(n, str) for n in names) for names in lists):
            raise C2CError(f"{folder / MANIFEST} is damaged. Download or make the model again.")
        return cls(fields["labels"], fields["backbones"], bool(fields.get("stock")), bool(fields.get("novelty")))

    def write(self, folder: Path) -> None:
        write_json(folder / MANIFEST, {"format": FORMAT, **asdict(self)})

    def encoder_folders(self, folder: Path) -> list[Path]:
        """Only a stock model has one at the top, so the stock pipeline cannot load another with an untrained head."""
        return [folder] if self.stock else [folder / f"backbone-{index}" for index in range(len(self.backbones))]


_STOCK_HEAD = "head.safetensors"


def loads_in_stock_pipeline(backbones: Sequence[Backbone], head: Predictor) -> bool:
    affine = isinstance(head, Layers) and len(head.layers) == 1 and not head.aligned
    return affine and len(backbones) == 1 and backbones[0].encoder.head is not None


def save_model(
    folder: Path,
    backbones: Sequence[Backbone],
    head: Predictor,
    labels: Sequence[str],
    *,
    novelty: OodDetector | None = None,
    tuned: Any = None,
    extra_files: Mapping[str, str | bytes] | None = None,
) -> None:
    """Replace `folder` in one step. `tuned` is a fine-tuned `backbone.classifier`, whose last layer `head` repeats."""
    folder = Path(folder)
    if folder.exists() and not (folder / MANIFEST).exists() and (folder.is_file() or any(folder.iterdir())):
        raise C2CError(f"{folder} holds something other than a model of ours. Move it, or choose another folder.")
    names = [Path(backbone.id).name if Path(backbone.id).is_absolute() else backbone.id for backbone in backbones]
    manifest = Manifest(list(labels), names, loads_in_stock_pipeline(backbones, head), novelty is not None)
    with atomic_folder(folder) as new:
        encoders = [backbone.encoder for backbone in backbones]
        if tuned is None:
            for encoder, place in zip(encoders, manifest.encoder_folders(new), strict=True):
                encoder.copy_to(place)
        else:
            from c2c_hf.embed.torch_backend import write_network

            (encoder,) = encoders
            encoders = [
                write_network(tuned, new, encoder.processor, has_head=True, width=encoder.width, size=encoder.size)
            ]
        if manifest.stock and isinstance(head, Layers):
            _add_stock_head(new, encoders[0], *head.layers[0], labels)
        save_tensors(new / PREDICTOR, to_arrays(head))
        if novelty:
            save_tensors(new / NOVELTY, novelty.arrays())
        for name, content in (extra_files or {}).items():
            (new / name).write_bytes(content.encode() if isinstance(content, str) else content)
        manifest.write(new)


def _add_stock_head(
    folder: Path, encoder: VisionEncoder, weight: np.ndarray, bias: np.ndarray, labels: Sequence[str]
) -> None:
    layer = {f"{encoder.head}.weight": weight.astype(np.float32), f"{encoder.head}.bias": bias.astype(np.float32)}
    save_tensors(folder / _STOCK_HEAD, layer)
    write_index(folder, [WEIGHTS, _STOCK_HEAD])
    config = {
        **encoder.config,
        "id2label": dict(enumerate(labels)),
        "label2id": {label: index for index, label in enumerate(labels)},
        "problem_type": "single_label_classification",
    }
    if "pretrained_cfg" in config:
        config |= {"num_classes": len(labels), "label_names": list(labels)}  # timm's names for the same.
    write_json(folder / "config.json", config)
