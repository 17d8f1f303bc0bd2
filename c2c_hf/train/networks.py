"""The torch side of a head: the cosine classifier, the loss, warm starts, and pictures as a network's input."""

import math
from collections.abc import Sequence
from concurrent.futures import ThreadPoolExecutor

import numpy as np
import torch
from accelerate import PartialState
from PIL import Image, ImageOps
from torch import nn
from torch.nn import functional

from c2c_hf.core.classlist import class_key
from c2c_hf.core.pictures import Picture
from c2c_hf.core.predictors import Layers
from c2c_hf.train.selectors import COSINE_SCALE
from c2c_hf.train.task import Plan, Preprocess, TrainingTask, WarmStart


class Cosine(nn.Linear):
    """30 cos(w_j, f), with no bias."""

    def forward(self, features: torch.Tensor) -> torch.Tensor:
        return COSINE_SCALE * functional.normalize(features, dim=-1) @ functional.normalize(self.weight, dim=-1).T


class Peers(nn.ModuleList):
    """One network, or two side by side."""

    def forward(self, inputs: torch.Tensor) -> torch.Tensor:
        """Log-probabilities [network, row, class]."""
        return torch.stack([network(inputs) for network in self]).float().log_softmax(dim=-1)


def smoothed_loss(log_p: torch.Tensor, labels: torch.Tensor, omega: torch.Tensor) -> torch.Tensor:
    """Cross-entropy with omega on the label and (1 - omega) / (M - 1) on each other class, as [network, row]."""
    own = log_p.gather(-1, labels.expand(log_p.shape[:-1])[..., None])[..., 0]
    others = (1 - omega) / max(log_p.shape[-1] - 1, 1)
    return -((omega - others) * own + others * log_p.sum(dim=-1))


def build_peers(plan: Plan, task: TrainingTask) -> Peers:
    peers = Peers(plan.build() for _ in range(task.networks))
    if task.start:  # The first network only: peers that start alike never disagree.
        _carry_on(peers[0], task.start, task.examples.names)
    if task.normalise:
        for network in peers:
            last = linears(network)[-1]
            cosine = Cosine(last.in_features, last.out_features, bias=False)
            cosine.weight = last.weight
            _replace(network, last, cosine)
    return peers


@torch.no_grad()
def fold_cosine(network: nn.Module, sample: torch.Tensor) -> None:
    """Make a cosine classifier a plain Linear that ranks the classes alike, so that stock transformers loads it."""
    cosine = linears(network)[-1]
    seen: list[torch.Tensor] = []
    with cosine.register_forward_pre_hook(lambda _, inputs: seen.append(inputs[0])):
        network(sample)
    plain = nn.Linear(cosine.in_features, cosine.out_features)
    usual_length = seen[0].norm(dim=-1).mean().clamp(min=1e-12)
    plain.weight.copy_(functional.normalize(cosine.weight, dim=-1) * COSINE_SCALE / usual_length)
    plain.bias.zero_()
    _replace(network, cosine, plain)


def linears(network: nn.Module) -> list[nn.Linear]:
    return [module for module in network.modules() if isinstance(module, nn.Linear)]


def as_layers(layers: Sequence[nn.Linear]) -> Layers:
    return Layers([(layer.weight.numpy(force=True), layer.bias.numpy(force=True)) for layer in layers])


@torch.no_grad()
def _carry_on(network: nn.Module, start: WarmStart, names: Sequence[str]) -> None:
    """Copy the hidden layers, and the outputs of the classes known by name. New classes start afresh."""
    *hidden, last = linears(network)[-len(start.head.layers) :]
    for layer, (weight, bias) in zip(hidden, start.head.layers, strict=False):
        layer.load_state_dict({"weight": torch.tensor(weight), "bias": torch.tensor(bias)})
    if start.tuned is not None:
        output = _name(start.tuned, linears(start.tuned)[-1])
        body = {name: value for name, value in start.tuned.state_dict().items() if not name.startswith(f"{output}.")}
        network.model.load_state_dict(body, strict=False)

    known = {class_key(name): index for index, name in enumerate(start.names)}
    new = [index for index, name in enumerate(names) if class_key(name) in known]
    old = [known[class_key(names[index])] for index in new]
    for parameter, array in zip((last.weight, last.bias), start.head.layers[-1], strict=True):
        parameter[new] = torch.tensor(array[old])


def _name(network: nn.Module, part: nn.Module) -> str:
    return next(name for name, module in network.named_modules() if module is part)


def _replace(network: nn.Module, old: nn.Module, new: nn.Module) -> None:
    network.set_submodule(_name(network, old), new)


_SMALLEST_CROP = 0.35  # Of the area. ImageNet's 0.08 often misses the object, which would pass for label noise.
_PREDICT_BATCH = 32


class Logits(torch.nn.Module):
    """A transformers image classifier, as a function of pixels."""

    def __init__(self, model: torch.nn.Module) -> None:
        super().__init__()
        self.model = model

    def forward(self, pixels: torch.Tensor) -> torch.Tensor:
        return self.model(pixel_values=pixels).logits


class Pixels:
    def __init__(self, pictures: Sequence[Picture], preprocess: Preprocess) -> None:
        self._pictures, self._preprocess = pictures, preprocess
        self._side = preprocess([Image.new("RGB", (64, 64))]).shape[-1]

    def __call__(self, rows: np.ndarray, seed: int | None) -> torch.Tensor:
        """A picture's augmentation depends on the seed and its row alone, not on which process draws it."""

        def load(row: int) -> np.ndarray:
            image = self._pictures[row].open(2 * self._side)
            if seed is not None:
                image = augment(image, self._side, np.random.default_rng([seed, row]))
            return np.asarray(self._preprocess([image]))

        with ThreadPoolExecutor(min(torch.get_num_threads(), 8)) as pool:
            return torch.from_numpy(np.concatenate(list(pool.map(load, rows.tolist()))))


def augment(image: Image.Image, side: int, generator: np.random.Generator) -> Image.Image:
    area = image.width * image.height * generator.uniform(_SMALLEST_CROP, 1)
    aspect = (4 / 3) ** generator.uniform(-1, 1)
    width, height = min(math.sqrt(area * aspect), image.width), min(math.sqrt(area / aspect), image.height)
    left, top = generator.uniform(0, image.width - width), generator.uniform(0, image.height - height)
    image = image.resize((side, side), Image.Resampling.BILINEAR, (left, top, left + width, top + height))
    return ImageOps.mirror(image) if generator.random() < 0.5 else image


@torch.no_grad()
def picture_logits(network: Logits, preprocess: Preprocess, pictures: Sequence[Picture]) -> np.ndarray:
    """A fine-tuned network's logits. It visits the best device and goes back to the CPU."""
    pixels, device = Pixels(pictures, preprocess), PartialState().device
    batches = np.split(np.arange(len(pictures)), range(_PREDICT_BATCH, len(pictures), _PREDICT_BATCH))
    try:
        network.to(device)
        return torch.cat([network(pixels(rows, None).to(device)) for rows in batches]).numpy(force=True)
    finally:
        network.cpu()
