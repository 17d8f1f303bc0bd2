"""Altered copies of a picture, which show a head what it should ignore."""

import io
from collections.abc import Callable

from PIL import Image, ImageEnhance, ImageOps


def shrink(image: Image.Image, side: int = 32) -> Image.Image:
    """The picture as a thumbnail whose shorter side is `side`."""
    ratio = min(1.0, side / min(image.size))
    return image.resize((round(image.width * ratio), round(image.height * ratio)), Image.Resampling.BICUBIC)


def blocky(image: Image.Image) -> Image.Image:
    """The middle square, small and hard compressed."""
    side, file = min(*image.size, 56), io.BytesIO()
    ImageOps.fit(image, (side, side)).save(file, "JPEG", quality=60)
    return Image.open(file).convert("RGB")


def close(image: Image.Image) -> Image.Image:
    """Mirrored, and without a seventh of each side."""
    return ImageOps.mirror(ImageOps.crop(image, (image.width // 7, image.height // 7)))


def dim(image: Image.Image) -> Image.Image:
    """As in poor light: dark, and with little colour."""
    return ImageEnhance.Color(image.point(lambda value: 255 * (value / 255) ** 2.5)).enhance(0.3)


# Applied to the upright RGB picture, before the backbone's own preprocessing. Features are cached
# by these names, so a view that changes needs a new name.
VIEWS: dict[str, Callable[[Image.Image], Image.Image]] = {"small": shrink, "blocky": blocky}
# Other pictures of the same subject, on which a small model learns to answer as the full one does.
AUGMENTATIONS: dict[str, Callable[[Image.Image], Image.Image]] = {"close": close, "dim": dim}
