"""Millions of stored pictures, as an array of hashes. As `Picture` objects, each million would take half a gigabyte."""

import os
from collections.abc import Iterator, Sequence
from pathlib import Path
from typing import overload

import numpy as np

from c2c_hf.core.pictures import Picture, PictureStore


class StoredPictures(Sequence[Picture]):
    """Each `Picture` is made when it is asked for."""

    def __init__(self, store: PictureStore, hashes: np.ndarray) -> None:
        self.store, self.hashes = store, hashes

    def __len__(self) -> int:
        return len(self.hashes)

    @overload
    def __getitem__(self, index: int) -> Picture: ...
    @overload
    def __getitem__(self, index: slice) -> "StoredPictures": ...
    def __getitem__(self, index: int | slice) -> "Picture | StoredPictures":
        return self.take(index) if isinstance(index, slice) else self.store.get(self.hash(index))

    def hash(self, index: int) -> str:
        return self.hashes[index].decode()

    def take(self, rows: np.ndarray | slice) -> "StoredPictures":
        return StoredPictures(self.store, self.hashes[rows])


def take(pictures: Sequence[Picture], rows: np.ndarray) -> Sequence[Picture]:
    return pictures.take(rows) if isinstance(pictures, StoredPictures) else [pictures[row] for row in rows.tolist()]


def hashes_of(pictures: Sequence[Picture]) -> Iterator[str]:
    if isinstance(pictures, StoredPictures):
        return map(bytes.decode, pictures.hashes)
    return (picture.hash for picture in pictures)


def have_pixels(pictures: Sequence[Picture]) -> np.ndarray:
    """For each picture, whether there is something to decode. Of those from a Ray worker, most have only features."""
    if isinstance(pictures, StoredPictures):
        found = (os.access(pictures.store.file_name(hash), os.F_OK) for hash in hashes_of(pictures))
    else:
        found = (not (each.copy_size and isinstance(each.source, Path)) or each.source.exists() for each in pictures)
    return np.fromiter(found, bool, len(pictures))
