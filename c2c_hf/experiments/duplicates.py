"""Finds training pictures that are copies of a test picture.

Pixels are compared, not features, so every backbone of a sweep trains on the same pictures.
"""

from collections.abc import Sequence

import numpy as np
from PIL import Image

from c2c_hf.core.gaussian import unit
from c2c_hf.core.pictures import Picture

_SIDE = 16
_LIKENESS = 0.8
_COLOUR_GAP = 20  # Mean difference of a pixel, out of 255.
_BLOCK = 1024


class CopyFinder:
    """Knows a picture again after scaling, recompression or mirroring, but not after a real crop."""

    def __init__(self, pictures: Sequence[Picture]) -> None:
        self._known = dict.fromkeys((picture.hash for picture in pictures), True)
        thumbnails = _thumbnails(pictures)
        self._thumbnails = np.concatenate([thumbnails, thumbnails[:, :, ::-1]])
        self._edges = _edges(self._thumbnails)

    def are_copies(self, pictures: Sequence[Picture]) -> list[bool]:
        new = list({picture.hash: picture for picture in pictures if picture.hash not in self._known}.values())
        for start in range(0, len(new), _BLOCK):
            block = new[start : start + _BLOCK]
            thumbnails = _thumbnails(block)
            alike = _edges(thumbnails) @ self._edges.T >= _LIKENESS
            for picture, thumbnail, candidates in zip(block, thumbnails, alike, strict=True):
                # The same outline in another colour is another product.
                gaps = np.abs(self._thumbnails[candidates].astype(np.int16) - thumbnail).mean(axis=(1, 2, 3))
                self._known[picture.hash] = bool((gaps <= _COLOUR_GAP).any())
        return [self._known[picture.hash] for picture in pictures]


def _thumbnails(pictures: Sequence[Picture]) -> np.ndarray:
    return np.array([p.open(4 * _SIDE).resize((_SIDE, _SIDE), Image.Resampling.BICUBIC) for p in pictures])


def _edges(thumbnails: np.ndarray) -> np.ndarray:
    """Second differences. Brightness alone would match any two pictures of a sky above a field."""
    grey = thumbnails.mean(axis=3, dtype=np.float32)
    return unit(np.diff(np.diff(grey, axis=1), axis=2).reshape(len(grey), -1))
