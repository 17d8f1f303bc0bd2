"""Pictures as a network's input, with the standard augmentation: a random resized crop and a flip."""

import math
from collections.abc import Sequence
from concurrent.futures import ThreadPoolExecutor

import numpy as np
import torch
from accelerate import PartialState
from PIL import Image, ImageOps

from c2c_hf.core.pictures import Picture
from c2c_hf.train.job import Preprocess

_SMALLEST_CROP = 0.35  # Of the area. ImageNet's 0.08 often misses the object, which would pass for label noise.
_LOOK_BATCH = 32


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
def look(network: Logits, preprocess: Preprocess, pictures: Sequence[Picture]) -> np.ndarray:
    """A fine-tuned network's logits. It visits the best device and goes back to the CPU."""
    pixels, device = Pixels(pictures, preprocess), PartialState().device
    batches = np.split(np.arange(len(pictures)), range(_LOOK_BATCH, len(pictures), _LOOK_BATCH))
    try:
        network.to(device)
        return torch.cat([network(pixels(rows, None).to(device)) for rows in batches]).numpy(force=True)
    finally:
        network.cpu()
