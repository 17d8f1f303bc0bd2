"""Draws the demo's pictures: simple things in varied colours, places and sizes, and some that show nothing."""

import colorsys
import math
import random
from collections.abc import Callable

from PIL import Image, ImageDraw

Colour = tuple[int, int, int]
_SIDE = 400


def _colour(rng: random.Random, hue: float | None = None, *, pale: bool = False) -> Colour:
    hue = rng.random() if hue is None else (hue + rng.uniform(-0.05, 0.05)) % 1
    saturation, value = (
        (rng.uniform(0, 0.25), rng.uniform(0.85, 1)) if pale else (rng.uniform(0.6, 1), rng.uniform(0.55, 1))
    )
    red, green, blue = (round(255 * part) for part in colorsys.hsv_to_rgb(hue, saturation, value))
    return red, green, blue


def _around(angle: float, radius: float, y: float = 200) -> tuple[float, float]:
    return 200 + radius * math.sin(angle), y - radius * math.cos(angle)


def _house(pen: ImageDraw.ImageDraw, rng: random.Random) -> None:
    left, eaves = rng.randint(50, 100), rng.randint(150, 200)
    pen.rectangle((250, eaves - 110, 280, eaves), fill=_colour(rng, 0.03))
    pen.rectangle((left, eaves, 400 - left, 370), fill=_colour(rng), outline="black", width=4)
    pen.polygon([(left - 30, eaves), (200, rng.randint(20, 70)), (430 - left, eaves)], fill=_colour(rng, 0.02))
    pen.rectangle((175, 275, 225, 370), fill=_colour(rng, 0.08), outline="black", width=3)
    for x in (left + 15, 340 - left):
        pen.rectangle((x, eaves + 25, x + 45, eaves + 70), fill="lightyellow", outline="black", width=3)


def _tree(pen: ImageDraw.ImageDraw, rng: random.Random) -> None:
    half = rng.randint(14, 28)
    pen.rectangle((200 - half, 180, 200 + half, 390), fill="saddlebrown")
    for _ in range(rng.randint(8, 16)):
        pen.circle(_around(rng.uniform(0, math.tau), rng.uniform(20, 80), 150), rng.randint(40, 65), _colour(rng, 0.33))


def _fish(pen: ImageDraw.ImageDraw, rng: random.Random) -> None:
    half, fins = rng.randint(50, 95), _colour(rng)
    pen.polygon([(270, 200), (385, 200 - rng.randint(50, 90)), (385, 200 + rng.randint(50, 90))], fill=fins)
    pen.polygon([(130, 210 - half), (220, 150 - half), (230, 220 - half)], fill=fins)
    pen.ellipse((20, 200 - half, 310, 200 + half), fill=_colour(rng), outline="black", width=3)
    pen.arc((60, 220 - half, 140, 180 + half), -60, 60, fill="black", width=4)
    pen.circle((75, 185), 15, "white")
    pen.circle((73, 185), 7, "black")


def _flower(pen: ImageDraw.ImageDraw, rng: random.Random) -> None:
    petals, colour = rng.randint(5, 9), _colour(rng, rng.choice([0.0, 0.6, 0.75, 0.9]))
    pen.line((200, 150, 200, 395), fill="forestgreen", width=12)
    pen.ellipse((200, 295, 295, 335), fill="forestgreen")
    for petal in range(petals):
        pen.circle(_around(petal * math.tau / petals, 75, 140), 230 / petals + 8, colour, "white", 2)
    pen.circle((200, 140), rng.randint(35, 48), _colour(rng, 0.14))


def _sailboat(pen: ImageDraw.ImageDraw, rng: random.Random) -> None:
    top = rng.randint(15, 70)
    pen.line((200, top, 200, 300), fill="black", width=6)
    pen.polygon([(208, top), (208, 275), (rng.randint(310, 370), 275)], fill=_colour(rng), outline="black")
    pen.polygon([(192, top + 35), (192, 275), (rng.randint(60, 110), 275)], fill="white", outline="black")
    pen.polygon([(35, 295), (365, 295), (305, 360), (95, 360)], fill=_colour(rng))
    for x in range(0, 400, 50):
        pen.arc((x, 335, x + 50, 375), 0, 180, fill="royalblue", width=7)


def _off_topic(pen: ImageDraw.ImageDraw, rng: random.Random) -> None:
    """What search engines also return: a chart, a page of text, a shop's banner."""
    kind = rng.randrange(3)
    for index in range(8):
        if kind == 0:
            pen.rectangle((20 + 46 * index, rng.randint(40, 330), 56 + 46 * index, 380), fill=_colour(rng))
        elif kind == 1:
            pen.text(
                (10, 20 + 45 * index), f"Item {rng.randint(1000, 99999)}  x {rng.randint(1, 99)}", "black", font_size=36
            )
    if kind == 2:
        pen.rectangle((0, 90, 400, 310), fill=_colour(rng))
        pen.text((200, 200), f"SALE\n-{rng.randint(10, 90)}%", "white", anchor="mm", font_size=90)


THINGS: dict[str, Callable[[ImageDraw.ImageDraw, random.Random], None]] = {
    "house": _house,
    "tree": _tree,
    "fish": _fish,
    "flower": _flower,
    "sailboat": _sailboat,
}


def draw(thing: str | None, rng: random.Random) -> Image.Image:
    """One of `THINGS`, or with None something off topic."""
    layer = Image.new("RGBA", (_SIDE, _SIDE))
    (THINGS[thing] if thing else _off_topic)(ImageDraw.Draw(layer), rng)
    if thing and rng.random() < 0.5:
        layer = layer.transpose(Image.Transpose.FLIP_LEFT_RIGHT)
    width, height = rng.randint(260, 400), rng.randint(260, 340)
    side = round(min(width, height) * rng.uniform(0.6, 0.95))
    layer = layer.rotate(rng.uniform(-15, 15), Image.Resampling.BILINEAR).resize((side, side))
    picture = Image.new("RGB", (width, height), _colour(rng, pale=True))
    ImageDraw.Draw(picture).rectangle((0, height * rng.uniform(0.6, 1), width, height), fill=_colour(rng, pale=True))
    picture.paste(layer, (rng.randint(0, width - side), rng.randint(0, height - side)), layer)
    return picture
