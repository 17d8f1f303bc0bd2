"""Copies and edits of a picture, and drawings that are alike without being copies."""

import io
import math
import random

import numpy as np
from PIL import Image, ImageDraw, ImageEnhance, ImageOps

from c2c_hf.core.pictures import Picture


def jpeg(image, quality=90):
    image.save(file := io.BytesIO(), "JPEG", quality=quality)
    return Picture.of(file.getvalue())


def scaled(image, side):
    """With this shorter side."""
    return image.resize([round(each * side / min(image.size)) for each in image.size], Image.Resampling.LANCZOS)


def cropped(image, *box):
    """`box` is left, top, right and bottom, as shares of the picture."""
    return image.crop([round(share * side) for share, side in zip(box, image.size * 2, strict=True)])


def masked(image, width=0.15):
    """With a light blue face mask, `width` of the shorter side across."""
    image, half = image.copy(), width * min(image.size) / 2
    x, y = image.width / 2, image.height * 0.55
    ImageDraw.Draw(image).rounded_rectangle((x - half, y - 0.6 * half, x + half, y + 0.6 * half), half / 3, "#96c8eb")
    return image


def captioned(image):
    image, size = image.copy(), min(image.size) // 14
    ImageDraw.Draw(image).text((size, image.height - 2 * size), "Photo 2024", "white", font_size=size, stroke_width=1,
                               stroke_fill="black")  # fmt: skip
    return image


COPIES = {
    "half size": lambda image: jpeg(scaled(image, min(image.size) // 2), 75),
    "32 px": lambda image: jpeg(scaled(image, 32)),
    "JPEG quality 30": lambda image: jpeg(image, 30),
    "stretched": lambda image: jpeg(image.resize((224, 224))),
    "mirrored": lambda image: jpeg(ImageOps.mirror(image)),
    "middle 90%": lambda image: jpeg(cropped(image, 0.05, 0.05, 0.95, 0.95)),
    "middle 60%": lambda image: jpeg(cropped(image, 0.2, 0.2, 0.8, 0.8)),
    "corner 75%": lambda image: jpeg(cropped(image, 0, 0, 0.75, 0.75)),
    "square thumbnail": lambda image: jpeg(ImageOps.fit(image, (128, 128)), 75),
    "cropped and mirrored": lambda image: jpeg(ImageOps.mirror(cropped(image, 0.15, 0, 1, 0.9)), 75),
}
EDITS = {
    "mask": lambda image: jpeg(masked(image)),
    "tiny mask": lambda image: jpeg(masked(image, 0.05)),
    "caption": lambda image: jpeg(captioned(image)),
    "brighter": lambda image: jpeg(ImageEnhance.Brightness(image).enhance(1.12)),
}


def scene(seed, size=(320, 240)):
    """Stands in for a photo: detail everywhere, and more of it at coarse scales."""
    generator, pixels = np.random.default_rng(seed), np.full((size[1], size[0], 3), 128.0)
    for cells, strength in [(3, 30), (8, 25), (20, 15), (60, 8)]:
        noise = Image.fromarray(generator.normal(size=(cells, cells)).astype(np.float32))
        pixels += (
            strength
            * np.asarray(noise.resize(size, Image.Resampling.BICUBIC))[..., None]
            * generator.uniform(0.6, 1.2, 3)
        )
    return Image.fromarray(pixels.clip(0, 255).astype(np.uint8))


def t_shirt(number):
    """The same shirt on white, with its number printed on it."""
    image = Image.new("RGB", (400, 400), "white")
    half = [(40, 50), (100, 65), (170, 130), (135, 170), (100, 140), (100, 360)]
    pen = ImageDraw.Draw(image)
    pen.polygon([(200 + x, y) for x, y in half] + [(200 - x, y) for x, y in reversed(half)], "#28407a")
    pen.text((200, 170), f"No. {number}", "orange", anchor="mm", font_size=28)
    return image


def banana(seed):
    """The same shape on white, a little moved and resized."""
    generator, image = random.Random(seed), Image.new("RGB", (400, 400), "white")
    x, y, radius = 200 + generator.uniform(-20, 20), 130 + generator.uniform(-20, 20), generator.uniform(120, 160)
    angles = np.linspace(0.3, math.pi - 0.3, 30)
    outer = [(x + radius * math.cos(angle), y + radius * math.sin(angle)) for angle in angles]
    inner = [(across, down - 0.3 * radius * math.sin(math.pi * step / 29)) for step, (across, down) in enumerate(outer)]
    ImageDraw.Draw(image).polygon(outer + inner[::-1], "gold", "saddlebrown", 3)
    return image
