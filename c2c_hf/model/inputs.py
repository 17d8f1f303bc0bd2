"""Whatever a user hands to `predict`, as pictures with names."""

import os
from collections.abc import Iterator
from pathlib import Path

from c2c_hf.core.pictures import Picture, UnreadablePicture, picture_files
from c2c_hf.readers.in_memory import Input, Inputs, each_input, picture_of

__all__ = ["Input", "Inputs", "expand", "to_picture"]


def expand(images: Inputs) -> Iterator[tuple[str, Input]]:
    """A name for each picture, with folders opened. An empty folder stays, to be reported."""
    for index, image in enumerate(each_input(images)):
        if isinstance(image, str | os.PathLike):
            folder = _at_home(image)
            inside = picture_files(Path(folder)) if os.path.isdir(folder) else []  # noqa: PTH112  # A URL may be long.
            yield from ((os.fspath(path), path) for path in inside or (image,))
        else:
            yield getattr(image, "filename", "") or f"image {index}", image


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
