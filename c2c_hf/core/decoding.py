"""Bytes to upright sRGB pixels: the one decoder behind training, `predict` and `evaluate`."""

import io
import struct
import warnings
from functools import cache, lru_cache
from pathlib import Path
from typing import TYPE_CHECKING

from PIL import ExifTags, Image, UnidentifiedImageError

if TYPE_CHECKING:
    from PIL.ImageCms import ImageCmsTransform

# What Pillow's decoders raise on damaged files.
DECODE_ERRORS = (
    OSError,
    ValueError,
    SyntaxError,
    EOFError,
    RuntimeError,
    TypeError,
    IndexError,
    OverflowError,
    struct.error,
    Image.DecompressionBombError,
)
# Named one by one, since Pillow would also hand PostScript from the web to Ghostscript.
_COMMON = ("JPEG", "PNG", "GIF", "BMP")
_RARER = ("WEBP", "AVIF", "HEIF", "TIFF", "ICO", "PPM", "JPEG2000")
_TURNS = {
    2: Image.Transpose.FLIP_LEFT_RIGHT,
    3: Image.Transpose.ROTATE_180,
    4: Image.Transpose.FLIP_TOP_BOTTOM,
    5: Image.Transpose.TRANSPOSE,
    6: Image.Transpose.ROTATE_270,
    7: Image.Transpose.TRANSVERSE,
    8: Image.Transpose.ROTATE_90,
}


def silence_decoder_warnings() -> None:
    """For a program's entry point, since warning filters belong to the whole process.

    `identify` applies its own limit on pixels, and damaged metadata does not stop a picture from being read.
    """
    warnings.filterwarnings("ignore", category=Image.DecompressionBombWarning)
    warnings.filterwarnings("ignore", category=UserWarning, module=r"PIL\.TiffImagePlugin")


def identify(source: Path | bytes, max_pixels: int) -> Image.Image:
    """Read the header only. The format is told by content, never by name."""
    file = io.BytesIO(source) if isinstance(source, bytes) else source
    try:
        image = Image.open(file, formats=_COMMON)
    except UnidentifiedImageError:
        _register_heif()
        image = Image.open(file, formats=_RARER)
    if image.width * image.height > max_pixels:
        image.close()
        raise Image.DecompressionBombError
    return image


def decode(image: Image.Image, size: int | None = None) -> Image.Image:
    """The first frame, upright, in sRGB, on white. A JPEG is decoded at the least scale that covers `size`."""
    if size:
        image.draft(None, (size, size))
    vars(image)["decodermaxblock"] = 1 << 20  # Fewer calls, after each of which a thread must win the GIL back.
    image.load()
    image = _upright(image)
    profile = image.info.get("icc_profile")
    if image.mode in ("I", "F") or image.mode.startswith("I;16"):
        image = _to_8_bits(image)
    alpha = None
    if image.has_transparency_data:
        image = image.convert("RGBA")
        alpha = image.getchannel("A")
    if image.mode not in ("RGB", "CMYK"):
        image = image.convert("RGB")
    transform = _to_srgb(profile, image.mode) if isinstance(profile, bytes) and profile else None
    image = transform.apply(image) if transform else image.convert("RGB")
    if alpha:
        image = Image.composite(image, Image.new("RGB", image.size, "white"), alpha)
    image.info = {}  # Nobody may apply the orientation or the profile a second time.
    return image


def scaled_down(image: Image.Image, scale: float) -> Image.Image:
    """An RGB picture at `scale` times its size."""
    import cv2
    import numpy as np

    target = (max(1, round(image.width * scale)), max(1, round(image.height * scale)))
    if scale < 0.5:
        return image.resize(target, Image.Resampling.HAMMING, reducing_gap=3)
    # The usual case, since a JPEG is decoded at under twice the size. OpenCV's bicubic does not filter out detail that
    # is too fine, so a blur does. The two are closer to Lanczos than Pillow's Hamming is, in under half the time.
    blurred = cv2.GaussianBlur(np.asarray(image), (3, 3), 0.4 * (scale**-2 - 1) ** 0.5)
    return Image.fromarray(cv2.resize(blurred, target, interpolation=cv2.INTER_CUBIC))


def _upright(image: Image.Image) -> Image.Image:
    """`ImageOps.exif_transpose` also rewrites the metadata, and fails on a sound picture whose metadata is damaged."""
    try:
        turn = _TURNS.get(image.getexif().get(ExifTags.Base.Orientation, 1))
    except DECODE_ERRORS:
        return image
    return image if turn is None else image.transpose(turn)


def _to_8_bits(image: Image.Image) -> Image.Image:
    """Pillow's own conversion clips, which turns a 16-bit picture white."""
    import numpy as np

    values = np.nan_to_num(np.asarray(image, dtype=np.float32), posinf=0).clip(0)
    peak = float(values.max())
    # Cameras and scanners keep 10 or 12 bits in 16-bit files; at full scale those would be black.
    white = next((top for top in (1, 255, 1023, 4095, 65535) if peak <= top), peak)
    return Image.fromarray((values * (255 / white)).round().astype(np.uint8))


@lru_cache(maxsize=16)
def _to_srgb(profile: bytes, mode: str) -> "ImageCmsTransform | None":
    """None for sRGB itself, and for a damaged or unfitting profile, which viewers ignore too."""
    from PIL import ImageCms

    try:
        source = ImageCms.ImageCmsProfile(io.BytesIO(profile))
        if (source.profile.profile_description or "").startswith("sRGB IEC"):
            return None
        # Without its one-pixel cache, a transform may be shared by threads.
        flags = ImageCms.Flags.NOCACHE
        return ImageCms.buildTransform(source, ImageCms.createProfile("sRGB"), mode, "RGB", flags=flags)
    except (OSError, ImageCms.PyCMSError):
        return None


@cache
def _register_heif() -> None:
    from pillow_heif import register_heif_opener

    register_heif_opener()
