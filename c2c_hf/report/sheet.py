"""A contact sheet: titled rows of captioned thumbnails."""

from collections.abc import Sequence
from pathlib import Path

from PIL import Image, ImageDraw, ImageFont, ImageOps

from c2c_hf.core.files import atomic
from c2c_hf.core.pictures import Picture

Section = tuple[str, Sequence[tuple[Picture, str]]]

COLUMNS = 14
_SIDE, _GAP, _TITLE, _CAPTION = 96, 6, 28, 16
_MOST_PIXELS_HIGH = 60_000  # JPEG ends at 65,535.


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
    title_font, caption_font = ImageFont.load_default(17), ImageFont.load_default(11)
    for (title, pictures), top in zip(sections, tops[:-1], strict=False):
        draw.text((_GAP, top + 4), title, fill="black", font=title_font)
        for index, (picture, caption) in enumerate(pictures):
            x, y = _GAP + index % COLUMNS * cell_width, top + _TITLE + index // COLUMNS * cell_height
            sheet.paste(ImageOps.fit(picture.open(_SIDE), (_SIDE, _SIDE), Image.Resampling.BILINEAR), (x, y))
            if caption:
                draw.rectangle((x, y, x + _SIDE - 1, y + _SIDE - 1), outline="firebrick", width=3)
                draw.text((x, y + _SIDE + 1), caption[:19], fill="firebrick", font=caption_font)
    with atomic(path) as temporary:
        sheet.save(temporary, "JPEG", quality=85)
