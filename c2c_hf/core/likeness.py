"""Whether two pictures are copies, by their pixels. Holds after scaling and recompression, not after a real crop."""

from collections.abc import Sequence

import numpy as np
from PIL import Image

from c2c_hf.core.gaussian import unit
from c2c_hf.core.pictures import Picture

LIKENESS = 0.8  # The least cosine between the `edges` of copies.
_SIDE = 16
_COLOUR_GAP = 20  # Mean difference of a pixel, out of 255.


def thumbnails(pictures: Sequence[Picture]) -> np.ndarray:
    return np.array([p.open(4 * _SIDE).resize((_SIDE, _SIDE), Image.Resampling.BICUBIC) for p in pictures])


def edges(thumbnails: np.ndarray) -> np.ndarray:
    """Second differences. Brightness alone would match any two pictures of a sky above a field."""
    grey = thumbnails.mean(axis=3, dtype=np.float32)
    return unit(np.diff(np.diff(grey, axis=1), axis=2).reshape(len(grey), -1))


def same_colours(first: np.ndarray, second: np.ndarray) -> np.ndarray:
    """The same outline in another colour is another product."""
    return np.abs(first.astype(np.int16) - second).mean(axis=(1, 2, 3)) <= _COLOUR_GAP
