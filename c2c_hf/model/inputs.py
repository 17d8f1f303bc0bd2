"""Whatever a user hands to `predict`, as pictures with names."""

import io
import os
from collections.abc import Iterable, Iterator
from pathlib import Path

from PIL import ExifTags, Image

from c2c_hf.core.messages import C2CError
from c2c_hf.core.pictures import Picture, UnreadablePicture, picture_files

Input = str | os.PathLike[str] | bytes | Image.Image | Picture
_PNG_MODES = ("1", "L", "LA", "P", "RGB", "RGBA")


def expand(images: Input | Iterable[Input]) -> Iterator[tuple[str, Input]]:
    """A name for each picture, with folders opened. An empty folder stays, to be reported."""
    for index, image in enumerate(
        [images] if isinstance(images, str | bytes) or not isinstance(images, Iterable) else images
    ):
        if isinstance(image, str | os.PathLike):
            folder = _at_home(image)
            inside = picture_files(Path(folder)) if os.path.isdir(folder) else []  # noqa: PTH112  # A URL may be long.
            yield from ((os.fspath(path), path) for path in inside or (image,))
        else:
            yield getattr(image, "filename", "") or f"image {index}", image


def to_picture(image: Input, *, allow_private_hosts: bool) -> Picture:
    if isinstance(image, Picture):
        return image
    if isinstance(image, Image.Image):
        return Picture.of(_encoded(image))
    if isinstance(image, str) and image.lower().startswith(("http://", "https://")):
        from c2c_hf.download import fetch_bytes

        return Picture.of(fetch_bytes(image, allow_private_hosts))
    if not isinstance(image, str | bytes | os.PathLike):
        raise C2CError(f"Give a path, a URL, bytes or a PIL image, not {type(image).__name__}.")
    source = image if isinstance(image, bytes) else _at_home(image)
    if isinstance(source, str) and os.path.isdir(source):  # noqa: PTH112
        raise UnreadablePicture("the folder has no pictures")
    return Picture.of(source)


def _at_home(path: str | os.PathLike[str]) -> str:
    return os.path.expanduser(path)  # noqa: PTH111  # pathlib's raises on a file called ~photo.jpg.


def _encoded(image: Image.Image) -> bytes:
    """So that orientation, transparency and depth are treated as they are in a file."""
    output, exif = io.BytesIO(), Image.Exif()
    try:
        exif[ExifTags.Base.Orientation] = image.getexif().get(ExifTags.Base.Orientation, 1)
        # Both are lossless. Only PNG keeps a palette's transparency, and only TIFF holds the other modes.
        image.save(
            output, "PNG" if image.mode in _PNG_MODES else "TIFF", exif=exif, compression="raw", compress_level=0
        )
    except (OSError, ValueError) as error:
        raise UnreadablePicture(f"damaged picture ({error})") from error
    return output.getvalue()
