"""Whether two pictures are copies, by their pixels. Holds after scaling and recompression, not after a real crop."""

import os
from collections.abc import Sequence
from concurrent.futures import ThreadPoolExecutor

import numpy as np
from PIL import Image

from c2c_hf.core.pictures import Picture
from c2c_hf.core.vectors import unit

LIKENESS = 0.8  # The least cosine between the `edges` of copies.
_SIDE = 16
_COLOUR_GAP = 20  # Mean difference of a pixel, out of 255.


def thumbnails(pictures: Sequence[Picture]) -> np.ndarray:
    def thumbnail(picture: Picture) -> Image.Image:
        return picture.open(4 * _SIDE).resize((_SIDE, _SIDE), Image.Resampling.BICUBIC)

    with ThreadPoolExecutor(os.cpu_count()) as pool:
        return np.array(list(pool.map(thumbnail, pictures)))


def edges(thumbnails: np.ndarray) -> np.ndarray:
    """Second differences. Brightness alone would match any two pictures of a sky above a field."""
    grey = thumbnails.mean(axis=3, dtype=np.float32)
    return unit(np.diff(np.diff(grey, axis=1), axis=2).reshape(len(grey), -1))


def same_colours(first: np.ndarray, second: np.ndarray) -> np.ndarray:
    """The same outline in another colour is another product."""
    return np.abs(first.astype(np.int16) - second).mean(axis=(1, 2, 3)) <= _COLOUR_GAP
