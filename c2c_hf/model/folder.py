"""A model as a folder: its manifest, writing it, and checking that it is as it was written."""

from collections.abc import Iterator, Mapping, Sequence
from contextlib import contextmanager
from dataclasses import asdict, dataclass, field, replace
from pathlib import Path
from typing import Any

import numpy as np

from c2c_hf.core import advice
from c2c_hf.core.files import atomic_folder, read_folder, write_json
from c2c_hf.core.messages import C2CError
from c2c_hf.core.predictors import Layers, Predictor, to_arrays
from c2c_hf.embed import Backbone
from c2c_hf.embed.encoder import WEIGHTS, VisionEncoder, spoiled_through_cache, write_index
from c2c_hf.embed.storage import digest, key_of, load_settings, load_tensors, save_tensors, tensor_names
from c2c_hf.stats.ood import OodDetector

MANIFEST = "c2c.json"
PREDICTOR = "predictor.safetensors"
NOVELTY = "novelty.safetensors"
FORMAT = 1
_STOCK_HEAD = "head.safetensors"
# Publishing blanks these keys of a config, as they may hold a local path. No answer depends on them.
_REDACTED = ("_name_or_path", "backbone", "label_names")


@dataclass(frozen=True)
class Manifest:
    labels: list[str]
    backbones: list[str]  # Hub ids, or the last part of a folder's path. For people: the weights are in the model.
    stock: bool  # Loads in `pipeline("image-classification")`.
    novelty: bool  # Can answer "none of these".
    checksums: dict[str, str] = field(default_factory=dict)  # By file. Version 0.1 wrote none.

    @classmethod
    def read(cls, folder: Path) -> "Manifest":
        if not (folder / MANIFEST).exists():
            if (folder / PREDICTOR).exists():
                raise _damaged(folder / MANIFEST)
            raise C2CError(f"{folder} holds no model of ours: it has no {MANIFEST}. To make one, {advice.LEARN}.")
        with _checking(folder / MANIFEST):
            fields = load_settings(folder / MANIFEST)
        if fields.get("format") != FORMAT:
            raise C2CError(f"The model in {folder} has format {fields.get('format')}, not {FORMAT}. Upgrade c2c-hf.")
        labels, backbones, checksums = (
            fields.get("labels", []),
            fields.get("backbones", []),
            fields.get("checksums", {}),
        )
        if not (_are_names(labels) and _are_names(backbones) and isinstance(checksums, dict)):
            raise _damaged(folder / MANIFEST)
        if any(Path(name).anchor or ".." in Path(name).parts for name in checksums):  # It may be a stranger's.
            raise _damaged(folder / MANIFEST)
        return cls(labels, backbones, bool(fields.get("stock")), bool(fields.get("novelty")), checksums)

    def write(self, folder: Path) -> None:
        """With the checksums of this manifest and of every file that is in the folder by now."""
        names = [path.relative_to(folder).as_posix() for path in sorted(folder.rglob("*")) if path.is_file()]
        checksums = {name: self._checksum(folder, name) for name in (MANIFEST, *names)}
        write_json(folder / MANIFEST, {"format": FORMAT, **asdict(replace(self, checksums=checksums))})

    def verify(self, folder: Path) -> None:
        """Raises an error that names the first file which is not as it was saved."""
        for name, expected in self.checksums.items():
            with _checking(folder / name):
                if self._checksum(folder, name) != expected:
                    raise _damaged(folder / name)
        if not self.checksums:
            weights = [folder / part / WEIGHTS for part in self.encoder_parts]
            for file in (*weights, folder / PREDICTOR, *[folder / NOVELTY] * self.novelty, *folder.glob(_STOCK_HEAD)):
                with _checking(file):
                    tensor_names(file)  # Fails unless the file is as long as its header says.
                    if file in weights and spoiled_through_cache(file):
                        raise _damaged(file)

    @property
    def encoder_parts(self) -> list[str]:
        """Each backbone's sub-folder. Only a stock model's first is at the top, so the pipeline refuses the others."""
        return [f"backbone-{index}" if index or not self.stock else "" for index in range(len(self.backbones))]

    def _checksum(self, folder: Path, name: str) -> str:
        """JSON counts by its content, so that other line endings or indentation are no damage."""
        if name == MANIFEST:  # Publishing hides the names of local backbones.
            return key_of(self.labels, len(self.backbones), self.stock, self.novelty)
        if name.endswith(".json"):
            settings = load_settings(folder / name)
            return key_of(_unredacted(settings) if Path(name).name == "config.json" else settings)
        return digest(folder / name)


def is_intact(model_folder: Path) -> bool:
    """Whether the folder holds a model that loads and whose files are as they were saved. Reads no large file twice."""

    def check(folder: Path) -> None:
        manifest = Manifest.read(folder)
        manifest.verify(folder)
        for part in manifest.encoder_parts:
            VisionEncoder.load(folder, part)

    try:
        read_folder(Path(model_folder), check)
    except C2CError:
        return False
    return True


def _are_names(names: object) -> bool:
    return isinstance(names, list) and bool(names) and all(isinstance(name, str) for name in names)


def _unredacted(value: object) -> object:
    if isinstance(value, dict):
        return {key: _unredacted(inner) for key, inner in value.items() if key not in _REDACTED}
    return value


def _damaged(file: Path) -> C2CError:
    return C2CError(
        f"{file} is missing or damaged: it is not what was saved. "
        f"{advice.RETRAIN.opening} to make the model again, or download it again."
    )


@contextmanager
def _checking(file: Path) -> Iterator[None]:
    try:
        yield
    except (C2CError, FileNotFoundError, IsADirectoryError, NotADirectoryError) as error:
        raise _damaged(file) from error


def loads_in_stock_pipeline(backbones: Sequence[Backbone], head: Predictor) -> bool:
    affine = isinstance(head, Layers) and len(head.layers) == 1 and not head.aligned
    return affine and len(backbones) == 1 and backbones[0].encoder.head is not None


def for_stock_pipeline(backbones: Sequence[Backbone], head: Predictor, stock_head: Layers | None) -> Layers | None:
    """The head that the stock pipeline runs on the first backbone, if there is one."""
    chosen, read = (stock_head, backbones[:1]) if stock_head else (head, backbones)
    return chosen if isinstance(chosen, Layers) and loads_in_stock_pipeline(read, chosen) else None


def read_stock_head(folder: Path, encoder: VisionEncoder) -> Layers:
    tensors = load_tensors(folder / _STOCK_HEAD)
    return Layers([(tensors[f"{encoder.head}.weight"], tensors[f"{encoder.head}.bias"])])


def save_model(
    folder: Path,
    backbones: Sequence[Backbone],
    head: Predictor,
    labels: Sequence[str],
    *,
    novelty: OodDetector | None = None,
    tuned: Any = None,
    stock_head: Layers | None = None,
    extra_files: Mapping[str, str | bytes] | None = None,
) -> None:
    """Replace `folder` in one step. `tuned` is a fine-tuned `backbone.classifier`, whose last layer `head` repeats.

    The stock pipeline runs one backbone. A model of several loads there if it has a `stock_head` for the first.
    """
    folder = Path(folder)
    is_ours = (folder / MANIFEST).exists() or (folder / PREDICTOR).exists()
    if folder.exists() and not is_ours and (folder.is_file() or any(folder.iterdir())):
        raise C2CError(f"{folder} holds something other than a model of ours. Move it, or choose another folder.")
    names = [Path(backbone.id).name if Path(backbone.id).is_absolute() else backbone.id for backbone in backbones]
    stock = for_stock_pipeline(backbones, head, stock_head)
    manifest = Manifest(list(labels), names, stock is not None, novelty is not None)
    with atomic_folder(folder) as new:
        encoders = [backbone.encoder for backbone in backbones]
        if tuned is None:
            last_weights = [*folder.glob(WEIGHTS), *folder.glob(f"backbone-*/{WEIGHTS}")]
            for encoder, part in zip(encoders, manifest.encoder_parts, strict=True):
                encoder.copy_to(new / part, last_weights)
        else:
            from c2c_hf.embed.torch_backend import write_network

            (encoder,) = encoders
            encoders = [
                write_network(tuned, new, encoder.processor, has_head=True, width=encoder.width, size=encoder.size)
            ]
        if stock:
            _add_stock_head(new, encoders[0], *stock.layers[0], labels)
        save_tensors(new / PREDICTOR, to_arrays(head))
        if novelty:
            save_tensors(new / NOVELTY, novelty.arrays())
        manifest.write(new)  # Before the extra files, such as the card, which their owners may rewrite.
        for name, content in (extra_files or {}).items():
            (new / name).write_bytes(content.encode() if isinstance(content, str) else content)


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
    if config.get("model_type") == "siglip":
        # transformers compares each tower's config with that tower's defaults, and warns of token ids in its own
        # defaults for text. A classifier has no text tower, so that name can stand for the vision tower's config.
        config["attribute_map"] = {"text_config": "vision_config"}
    if "pretrained_cfg" in config:
        config |= {"num_classes": len(labels), "label_names": list(labels)}  # timm's names for the same.
    write_json(folder / "config.json", config)
