"""Turn a MoCoV3 ResNet checkpoint into a transformers folder, for `--backbone`."""

import argparse
import pickle
import re
import sys
from pathlib import Path

import torch
from transformers import ResNetConfig, ResNetModel

from c2c_hf.core.files import write_json
from c2c_hf.core.messages import C2CError

_PROCESSOR = {  # As MoCoV3 is evaluated: the shorter side to 256 px, bilinear, then the central 224.
    "image_processor_type": "ConvNextImageProcessor",
    "size": {"shortest_edge": 224},
    "crop_pct": 0.875,
    "resample": 2,
    "image_mean": [0.485, 0.456, 0.406],
    "image_std": [0.229, 0.224, 0.225],
}
_KEY = re.compile(
    r"(?:module\.)?(?:base_encoder\.)?(?:layer(?P<stage>\d)\.(?P<block>\d+)\.)?"
    r"(?P<kind>conv|bn|downsample\.)(?P<index>\d)\.(?P<tensor>\w+)"
)


def convert(checkpoint: Path, folder: Path) -> None:
    try:
        saved = torch.load(checkpoint, map_location="cpu", weights_only=True)  # Runs no code from the file.
    except (OSError, EOFError, KeyError, RuntimeError, pickle.UnpicklingError) as error:
        raise C2CError(f"{checkpoint} is missing or holds more than weights: give the published .pth.tar.") from error
    state = saved.get("state_dict", saved) if isinstance(saved, dict) else {}
    # The momentum encoder, the projector and the predictor do not match, and are left behind.
    weights = {_renamed(match): value for key, value in state.items() if (match := _KEY.fullmatch(str(key)))}
    try:
        model = ResNetModel(_config(weights))
        model.load_state_dict(weights)
    except (KeyError, RuntimeError) as error:
        raise C2CError(f"{checkpoint} holds no bottleneck ResNet: give MoCoV3's ResNet-50, not a ViT.") from error
    model.save_pretrained(folder)
    write_json(folder / "preprocessor_config.json", _PROCESSOR)


def _renamed(key: re.Match[str]) -> str:
    shortcut = key["kind"] == "downsample."
    part = "convolution" if key["kind"] == "conv" or (shortcut and key["index"] == "0") else "normalization"
    if key["stage"] is None:
        return f"embedder.embedder.{part}.{key['tensor']}"
    layer = "shortcut" if shortcut else f"layer.{int(key['index']) - 1}"
    return f"encoder.stages.{int(key['stage']) - 1}.layers.{key['block']}.{layer}.{part}.{key['tensor']}"


def _config(weights: dict[str, torch.Tensor]) -> ResNetConfig:
    stages = [f"encoder.stages.{stage}.layers." for stage in range(4)]
    last = "layer.2.convolution.weight"
    return ResNetConfig(
        embedding_size=len(weights["embedder.embedder.convolution.weight"]),
        hidden_sizes=[len(weights[f"{stage}0.{last}"]) for stage in stages],
        depths=[sum(name.startswith(stage) and name.endswith(last) for name in weights) for stage in stages],
    )


if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("checkpoint", type=Path)
    parser.add_argument("folder", type=Path)
    try:
        convert(**vars(parser.parse_args()))
    except C2CError as error:
        sys.exit(str(error))
