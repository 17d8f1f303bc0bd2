"""A contact sheet: titled rows of captioned thumbnails."""

import os
from collections.abc import Sequence
from concurrent.futures import ThreadPoolExecutor
from functools import cache
from importlib.util import find_spec
from pathlib import Path

from PIL import Image, ImageDraw, ImageFont, ImageOps

from c2c_hf.core.files import atomic
from c2c_hf.core.pictures import Picture

Section = tuple[str, Sequence[tuple[Picture, str]]]

COLUMNS = 14
_SIDE, _GAP, _TITLE, _CAPTION = 96, 6, 28, 16
_MOST_PIXELS_HIGH = 60_000  # JPEG ends at 65,535.
_TITLE_SIZE = 17
# For the scripts that DejaVu lacks: fonts that come with macOS, Windows and Linux desktops.
_SYSTEM_FONTS = ("Arial Unicode.ttf", "msyh.ttc", "malgun.ttf", "Nirmala.ttf", "NotoSansCJK-Regular.ttc")


def contact_sheet(sections: Sequence[Section], path: Path) -> None:
    """Write a JPEG. A picture with a caption is framed in red; sections that do not fit are left out."""
    cell_width, cell_height = _SIDE + _GAP, _SIDE + _CAPTION + _GAP
    tops = [_GAP]
    for _, pictures in sections:
        bottom = tops[-1] + _TITLE + cell_height * -(-len(pictures) // COLUMNS)
        if bottom > _MOST_PIXELS_HIGH:
            break
        tops.append(bottom)
    sheet = Image.new("RGB", (COLUMNS * cell_width + _GAP, tops[-1]), "white")
    draw = ImageDraw.Draw(sheet)
    caption_font = ImageFont.load_default(11)
    with ThreadPoolExecutor(os.cpu_count()) as pool:
        tiles = pool.map(_tile, [picture for _, pictures in sections[: len(tops) - 1] for picture, _ in pictures])
    for (title, pictures), top in zip(sections, tops[:-1], strict=False):
        draw.text((_GAP, top + 4), title, fill="black", font=title_font(title))
        for index, (_, caption) in enumerate(pictures):
            x, y = _GAP + index % COLUMNS * cell_width, top + _TITLE + index // COLUMNS * cell_height
            sheet.paste(next(tiles), (x, y))
            if caption:
                draw.rectangle((x, y, x + _SIDE - 1, y + _SIDE - 1), outline="firebrick", width=3)
                draw.text((x, y + _SIDE + 1), caption[:19], fill="firebrick", font=caption_font)
    with atomic(path) as temporary:
        sheet.save(temporary, "JPEG", quality=85)


def _tile(picture: Picture) -> Image.Image:
    return ImageOps.fit(picture.open(_SIDE), (_SIDE, _SIDE), Image.Resampling.BILINEAR)


def title_font(title: str) -> ImageFont.FreeTypeFont | ImageFont.ImageFont:
    """The first font that has every letter. Pillow's own has only ASCII, and matplotlib brings DejaVu."""
    matplotlib = None if title.isascii() else find_spec("matplotlib")
    if matplotlib and matplotlib.origin:
        dejavu = Path(matplotlib.origin).parent / "mpl-data" / "fonts" / "ttf" / "DejaVuSans.ttf"
        for font in filter(None, map(_font, (str(dejavu), *_SYSTEM_FONTS))):
            if bytes(font.getmask("\uffff")) not in {bytes(font.getmask(letter)) for letter in title}:
                return font
    return ImageFont.load_default(_TITLE_SIZE)


@cache
def _font(name: str) -> ImageFont.FreeTypeFont | None:
    try:
        return ImageFont.truetype(name, _TITLE_SIZE)
    except OSError:
        return None
