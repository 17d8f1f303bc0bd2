"""Writing a model folder. The backbone's weights are linked, so only the head is written."""

from collections.abc import Mapping, Sequence
from pathlib import Path
from typing import Any

import numpy as np

from c2c_hf.core.files import atomic_folder, write_json
from c2c_hf.core.messages import C2CError
from c2c_hf.core.predictors import Layers, Predictor, to_arrays
from c2c_hf.embed import Backbone
from c2c_hf.embed.body import WEIGHTS, Body, write_index
from c2c_hf.embed.storage import save_tensors
from c2c_hf.model.manifest import MANIFEST, NOVELTY, PREDICTOR, Manifest
from c2c_hf.stats.novelty import Novelty

_STOCK_HEAD = "head.safetensors"


def loads_in_stock_pipeline(backbones: Sequence[Backbone], head: Predictor) -> bool:
    affine = isinstance(head, Layers) and len(head.layers) == 1 and not head.aligned
    return affine and len(backbones) == 1 and backbones[0].body.head is not None


def save_model(
    folder: Path,
    backbones: Sequence[Backbone],
    head: Predictor,
    labels: Sequence[str],
    *,
    novelty: Novelty | None = None,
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
        bodies = [backbone.body for backbone in backbones]
        if tuned is None:
            for body, place in zip(bodies, manifest.body_folders(new), strict=True):
                body.copy_to(place)
        else:
            from c2c_hf.embed.networks import write_network

            (body,) = bodies
            bodies = [write_network(tuned, new, body.processor, has_head=True, width=body.width, size=body.size)]
        if manifest.stock and isinstance(head, Layers):
            _add_stock_head(new, bodies[0], *head.layers[0], labels)
        save_tensors(new / PREDICTOR, to_arrays(head))
        if novelty:
            save_tensors(new / NOVELTY, novelty.arrays())
        for name, content in (extra_files or {}).items():
            (new / name).write_bytes(content.encode() if isinstance(content, str) else content)
        manifest.write(new)


def _add_stock_head(folder: Path, body: Body, weight: np.ndarray, bias: np.ndarray, labels: Sequence[str]) -> None:
    layer = {f"{body.head}.weight": weight.astype(np.float32), f"{body.head}.bias": bias.astype(np.float32)}
    save_tensors(folder / _STOCK_HEAD, layer)
    write_index(folder, [WEIGHTS, _STOCK_HEAD])
    config = {
        **body.config,
        "id2label": dict(enumerate(labels)),
        "label2id": {label: index for index, label in enumerate(labels)},
        "problem_type": "single_label_classification",
    }
    if "pretrained_cfg" in config:
        config |= {"num_classes": len(labels), "label_names": list(labels)}  # timm's names for the same.
    write_json(folder / "config.json", config)
