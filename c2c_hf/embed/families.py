"""The architectures that are read without torch, and what their configs leave unsaid."""

from collections.abc import Mapping
from dataclasses import dataclass
from typing import Any

from c2c_hf.embed.preprocess import Preprocessing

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
    """Whether `cpu` can run this model. Anything unusual is left to torch and the stock processor."""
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


def _settings(config: Mapping[str, Any], side: str) -> dict[str, Any]:
    given = config if config["model_type"] in ONE_TOWER else config.get(f"{side}_config") or {}
    return {**DEFAULTS[config["model_type"], side], **given}
