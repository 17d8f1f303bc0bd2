"""Whatever a user hands to `predict`, as pictures with names."""

import os
from collections.abc import Iterable, Iterator
from concurrent.futures import ThreadPoolExecutor
from itertools import chain, islice
from pathlib import Path

from c2c_hf.core.messages import C2CError
from c2c_hf.core.pictures import Picture, UnreadablePicture, each_picture_file
from c2c_hf.readers.in_memory import Input, Inputs, each_input, picture_of

__all__ = ["Chunk", "Input", "Inputs", "expand", "in_chunks", "to_picture"]

Chunk = list[tuple[str, Picture | str]]  # Each input's name, with its picture or the reason why there is none.
_CHUNK = 128  # Pictures from URLs are held in memory, so they go through this many at a time.


def expand(images: Inputs, skipping: Path | None = None) -> Iterator[tuple[str, Input]]:
    """A name for each picture, with folders opened, all but `skipping`. An empty folder stays, to be reported."""
    for index, image in enumerate(each_input(images)):
        if isinstance(image, str | os.PathLike):
            folder = _at_home(image)
            is_folder = os.path.isdir(folder)  # noqa: PTH112  # pathlib's raises on a long URL.
            inside = each_picture_file(Path(folder), skipping) if is_folder else iter(())
            yield from ((os.fspath(path), path) for path in chain([next(inside, image)], inside))
        else:
            yield getattr(image, "filename", "") or f"image {index}", image


def in_chunks(named: Iterable[tuple[str, Input]], *, allow_private_hosts: bool) -> Iterator[Chunk]:
    def load(name: str, image: Input) -> tuple[str, Picture | str]:
        try:
            return name, to_picture(image, allow_private_hosts=allow_private_hosts)
        except C2CError as error:
            return name, getattr(error, "reason", str(error))

    named = iter(named)
    with ThreadPoolExecutor(4) as pool:
        while chunk := list(islice(named, _CHUNK)):
            yield list(pool.map(load, *zip(*chunk, strict=True)))


def to_picture(image: Input, *, allow_private_hosts: bool) -> Picture:
    if isinstance(image, str) and image.lower().startswith(("http://", "https://")):
        from c2c_hf.download import fetch_bytes

        return Picture.of(fetch_bytes(image, allow_private_hosts))
    if not isinstance(image, str | os.PathLike):
        return picture_of(image)
    if os.path.isdir(path := _at_home(image)):  # noqa: PTH112
        raise UnreadablePicture("the folder has no pictures")
    return Picture.of(path)


def _at_home(path: str | os.PathLike[str]) -> str:
    return os.path.expanduser(path)  # noqa: PTH111  # pathlib's raises on a file called ~photo.jpg.
