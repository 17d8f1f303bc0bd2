"""The architectures that run without torch: their image preprocessing, and the defaults that their configs omit."""

from collections.abc import Mapping
from dataclasses import dataclass
from typing import Any

import numpy as np
from PIL import Image

_CROPPING = {
    "size": 224,
    "crop_size": 224,
    "do_center_crop": True,
    "image_mean": (0.48145466, 0.4578275, 0.40821073),
    "image_std": (0.26862954, 0.26130258, 0.27577711),
}
_SQUASHING = {"size": 224, "image_mean": 0.5, "image_std": 0.5}
_DEFAULTS: dict[str, dict[str, Any]] = {
    "Siglip": _SQUASHING,
    "ViT": {**_SQUASHING, "resample": 2},
    "CLIP": _CROPPING,
    "Bit": _CROPPING,
}
_CROP_PCT: dict[str, dict[str, Any]] = {
    "ConvNext": {"size": 384, "resample": 3},  # ResNet and RegNet use it too.
    "PoolFormer": {"size": 224, "resample": 3, "image_mean": (0.485, 0.456, 0.406), "image_std": (0.229, 0.224, 0.225)},
}
_PIXEL_VALUES = ("resample", "do_rescale", "rescale_factor", "do_normalize", "image_mean", "image_std")
UNCROPPED_TIMM = {"crop_mode": "squash", "crop_pct": 1.0}  # What `uncropped` does, for timm's `pretrained_cfg`.
LONGEST_RATIO = 8


@dataclass(frozen=True)
class Preprocessing:
    resize: int
    keep_ratio: bool
    side: int  # Of the square cut from the centre.
    resample: int
    mean: tuple[float, ...]  # On the scale of bytes, as is `deviation`.
    deviation: tuple[float, ...]

    @classmethod
    def of(cls, processor: Mapping[str, Any]) -> "Preprocessing | None":
        """None if the processor does anything else."""
        family, settings = _with_defaults(processor)
        if family not in _DEFAULTS:
            return None
        size = settings["size"]
        keep_ratio = family in ("CLIP", "Bit") if isinstance(size, int) else "shortest_edge" in size
        resize = _side(size)
        side = _side(settings.get("crop_size", {})) if settings.get("do_center_crop") else not keep_ratio and resize
        steps = all(settings.get(step, True) for step in ("do_resize", "do_rescale", "do_normalize"))
        if not (steps and resize and side and side <= resize) or settings.get("do_pad"):
            return None
        factor = settings.get("rescale_factor", 1 / 255)
        mean, deviation = (tuple(np.broadcast_to(settings[key], 3) / factor) for key in ("image_mean", "image_std"))
        return cls(resize, keep_ratio, side, settings.get("resample", 3), mean, deviation)

    def pixels(self, image: Image.Image) -> np.ndarray:
        """Height, width, channel."""
        width = height = self.resize
        if self.keep_ratio:
            image = trim(image)
            width, height = (int(self.resize * length / min(image.size)) for length in image.size)
        left, top = (width - self.side) // 2, (height - self.side) // 2
        resized = np.asarray(image.resize((width, height), self.resample))
        return np.ascontiguousarray(resized[top : top + self.side, left : left + self.side])

    def normalised(self, image: Image.Image) -> np.ndarray:
        """As torch models take it."""
        mean, deviation = np.array([self.mean, self.deviation], np.float32)
        return ((self.pixels(image) - mean) / deviation).transpose(2, 0, 1)


def uncropped(config: Mapping[str, Any], processor: Mapping[str, Any]) -> dict[str, Any]:
    """The settings of a stock processor that squeezes the whole picture into a square, where this one cuts one out."""
    family, settings = _with_defaults(processor)
    if family in _CROP_PCT:  # These cut while resizing, and have no switch for it. ViT's does the rest alike.
        side = _side(settings["size"])
        kept = {key: settings[key] for key in _PIXEL_VALUES if key in settings}
        return {"image_processor_type": "ViTImageProcessor", "size": {"height": side, "width": side}, **kept}
    if settings.get("do_center_crop") and (crop := settings.get("crop_size")):
        if config.get("model_type") == "dinov2":
            # It takes any size. At that of the crop its subjects would be smaller than usual, which costs a point.
            crop = _side(settings.get("size", {})) or crop
        size = {"height": crop, "width": crop} if isinstance(crop, int) else crop
        return {**processor, "do_resize": True, "size": size, "do_center_crop": False}
    return dict(processor)


def _with_defaults(processor: Mapping[str, Any]) -> tuple[str, dict[str, Any]]:
    """The processor's family, such as "CLIP", and its settings with those defaults that are known here."""
    name = processor.get("image_processor_type") or processor.get("feature_extractor_type") or ""
    family = name.partition("ImageProcessor")[0].partition("FeatureExtractor")[0]
    given = {key: value for key, value in processor.items() if value is not None}
    return family, (_DEFAULTS | _CROP_PCT).get(family, {}) | given


def trim(image: Image.Image) -> Image.Image:
    """The middle of a thin strip, whose shorter side could not be enlarged without gigabytes."""
    left, top = (max(0, length - LONGEST_RATIO * min(image.size)) // 2 for length in image.size)
    return image.crop((left, top, image.width - left, image.height - top)) if left or top else image


def _side(size: int | Mapping[str, int | None]) -> int | None:
    if isinstance(size, int):
        return size
    given = {key: value for key, value in size.items() if value}
    square = given.keys() in ({"shortest_edge"}, {"height", "width"}) and len(set(given.values())) == 1
    return max(given.values()) if square else None


# Configs store only what differs from these defaults of transformers. A test compares them.
_BASE = {"hidden_size": 768, "num_hidden_layers": 12, "num_attention_heads": 12}
_SIGLIP = {**_BASE, "hidden_act": "gelu_pytorch_tanh", "layer_norm_eps": 1e-6}
_CLIP = {**_BASE, "hidden_act": "quick_gelu", "layer_norm_eps": 1e-5}
DEFAULTS: dict[tuple[str, str], dict[str, Any]] = {
    ("siglip", "vision"): {**_SIGLIP, "image_size": 224, "patch_size": 16},
    ("siglip", "text"): _SIGLIP,
    ("clip", "vision"): {**_CLIP, "image_size": 224, "patch_size": 32},
    ("clip", "text"): {**_CLIP, "hidden_size": 512, "num_attention_heads": 8},
    ("dinov2", "vision"): {**_BASE, "hidden_act": "gelu", "layer_norm_eps": 1e-6, "image_size": 224, "patch_size": 14},
    ("vit", "vision"): {**_BASE, "hidden_act": "gelu", "layer_norm_eps": 1e-12, "image_size": 224, "patch_size": 16},
}
ONE_TOWER = ("dinov2", "vit")  # Their configs are flat, and their tensors are named alike.
ACTIVATIONS = ("gelu", "gelu_pytorch_tanh", "quick_gelu")
FOLDED = "c2c_folded_pooling"  # In a config: the last encoder layer is SigLIP's attention pooling.
# By a SigLIP's (layers, tokens). Earlier layers are spared: merging there ruins some pictures.
_MERGES = {(12, 196): {5: 32, 6: 24, 7: 32, 8: 32, 9: 20}}


@dataclass(frozen=True)
class Shape:
    """One transformer tower."""

    family: str
    width: int
    depth: int  # Without a folded pooling layer.
    heads: int
    activation: str
    epsilon: float
    patch: int
    folded: bool

    @classmethod
    def of(cls, config: Mapping[str, Any], side: str) -> "Shape":
        settings = _settings(config, side)
        folded = side == "vision" and bool(config.get(FOLDED))
        return cls(
            config["model_type"],
            settings["hidden_size"],
            settings["num_hidden_layers"] - folded,
            settings["num_attention_heads"],
            settings["hidden_act"],
            settings["layer_norm_eps"],
            settings.get("patch_size", 0),
            folded,
        )


def is_native(config: Mapping[str, Any], processor: Mapping[str, Any]) -> bool:
    """Whether `graph` can write this model. Anything unusual is left to torch and the stock processor."""
    preprocessing = Preprocessing.of(processor)
    if (config.get("model_type"), "vision") not in DEFAULTS or preprocessing is None:
        return False
    settings = _settings(config, "vision")
    return (
        settings["hidden_act"] in ACTIVATIONS
        and settings.get("num_channels", 3) == 3
        and isinstance(settings["patch_size"], int)
        and (config["model_type"] == "dinov2" or preprocessing.side == settings["image_size"])
        and not settings.get("use_swiglu_ffn")
        and settings.get("qkv_bias", True)
    )


def merge_schedule(config: Mapping[str, Any]) -> Mapping[int, int]:
    """How many tokens each layer merges away (see `graph.merging`). Empty for a shape that was never measured."""
    if not config.get(FOLDED):
        return {}
    shape = Shape.of(config, "vision")
    tokens = (_settings(config, "vision")["image_size"] // shape.patch) ** 2
    return _MERGES.get((shape.depth, tokens), {})


def _settings(config: Mapping[str, Any], side: str) -> dict[str, Any]:
    given = config if config["model_type"] in ONE_TOWER else config.get(f"{side}_config") or {}
    return {**DEFAULTS[config["model_type"], side], **given}
