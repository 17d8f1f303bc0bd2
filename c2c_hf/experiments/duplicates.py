"""Finds training pictures that are copies of a test picture.

Pixels are compared, not features, so every backbone of a sweep trains on the same pictures.
"""

from collections.abc import Sequence

import numpy as np

from c2c_hf.core.pictures import Picture
from c2c_hf.stats.likeness import LIKENESS, edges, same_colours, thumbnails

_BLOCK = 1024


class CopyFinder:
    """Knows the given pictures again, also mirrored."""

    def __init__(self, pictures: Sequence[Picture]) -> None:
        self._known = dict.fromkeys((picture.hash for picture in pictures), True)
        upright = thumbnails(pictures)
        self._thumbnails = np.concatenate([upright, upright[:, :, ::-1]])
        self._edges = edges(self._thumbnails)

    def are_copies(self, pictures: Sequence[Picture]) -> list[bool]:
        new = list({picture.hash: picture for picture in pictures if picture.hash not in self._known}.values())
        for start in range(0, len(new), _BLOCK):
            block = new[start : start + _BLOCK]
            small = thumbnails(block)
            for picture, thumbnail, alike in zip(block, small, edges(small) @ self._edges.T >= LIKENESS, strict=True):
                self._known[picture.hash] = bool(same_colours(self._thumbnails[alike], thumbnail).any())
        return [self._known[picture.hash] for picture in pictures]
