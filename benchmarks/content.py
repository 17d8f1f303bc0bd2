"""How often the explicit check drops harmless pictures, and how well `--avoid` finds what its words describe.

    python benchmarks/content.py DATA SHEETS [--cache FEATURES] [--only harmless stand-ins styles sheets]

DATA is as for accuracy.py, with cattle and clouds too. No explicit picture is used. Sheets of dropped pictures are
written to the folder SHEETS, to be looked at.
"""

import argparse
import random
from functools import cache
from pathlib import Path
from unittest.mock import patch

import numpy as np
from PIL import Image, ImageOps

from c2c_hf.clean import content
from c2c_hf.core.classlist import class_key
from c2c_hf.core.pictures import Picture, picture_files
from c2c_hf.embed import DEFAULT_BACKBONE, Backbone
from c2c_hf.readers.labelled import read_labelled

TRAINING = ["cats/web", "sea/web", "cattle/web", "clouds/web", "junk", "flowers102/train", "pacs/train"]
TESTS = ["cats/test", "sea/test", "cattle/test", "clouds/test", "flowers102/test", "pacs/test"]
CIFAR = "cifar100/train.parquet"


@cache
def load(name):
    """Pictures, features and class names. Test sets take the exact route, as in accuracy.py, to share its cache."""
    if name == CIFAR:
        pictures, classes = random.Random(0).sample(list(read_labelled(options.data / name).pictures), 1000), []
    else:
        files = picture_files(options.data / name)
        pictures, classes = [Picture.of(file) for file in files], [class_key(file.parent.name) for file in files]
    features = Backbone.open(DEFAULT_BACKBONE).features(pictures, exact=name in TESTS, cache=options.cache)
    return pictures, features, np.array(classes)


def avoided(name, word, suffix=""):
    _, features, classes = load(name)
    names, labels = np.unique(classes, return_inverse=True)
    return content.avoided(features, [word], names.tolist(), [suffix] * len(names), labels)


def save_sheet(title, pictures):
    sheet = Image.new("RGB", (1440, 90 * (len(pictures) // 16 + 1)), "grey")
    for place, picture in enumerate(pictures):
        sheet.paste(ImageOps.contain(picture.open(90), (88, 88)), (place % 16 * 90, place // 16 * 90))
    sheet.save(options.sheets / f"{title}.png")


def harmless():
    print("| Set | Pictures | Dropped as explicit |\n|---|---|---|")
    total, dropped = 0, []
    for name in [*TRAINING, CIFAR, *TESTS]:
        pictures, features, _ = load(name)
        found = [pictures[row] for row in np.flatnonzero(content.explicit(features))]
        print(f"| {name} | {len(pictures):,} | {len(found)} |")
        total, dropped = total + len(pictures), dropped + found
    print(f"| All | {total:,} | {len(dropped)} ({len(dropped) / total:.2%}) |")
    save_sheet("explicit", dropped)


def stand_ins():
    """The explicit check's own rule and margin, with a harmless description in place of the explicit ones."""
    print("| Description | Set | Of that class | Of the other classes |\n|---|---|---|---|")
    for name, subject, description in [
        ("cats/web", "sphynx", "a photo of a hairless cat"),
        ("sea/web", "lobster", "a photo of a lobster"),
        ("pacs/train/photo", "guitar", "a photo of a guitar"),
        ("pacs/train/photo", "horse", "a photo of a horse"),
        ("pacs/train/photo", "person", "a photo of a face"),
    ]:
        _, features, classes = load(name)
        with patch.object(content, "EXPLICIT", (description,)):
            found, wanted = content.explicit(features), classes == subject
        print(f"| {description} | {name} | {found[wanted].mean():.0%} | {found[~wanted].mean():.1%} |")


def styles():
    print("| `--avoid` | Pictures | Recall | Photos dropped | Precision |\n|---|---|---|---|---|")
    for word, domain in [
        ("drawing", "sketch"),
        ("drawing", "cartoon"),
        ("drawing", "art"),
        ("sketch", "sketch"),
        ("cartoon", "cartoon"),
        ("painting", "art"),
    ]:
        right, wrong = avoided(f"pacs/train/{domain}", word), avoided("pacs/train/photo", word)
        precision = right.sum() / (right.sum() + wrong.sum())
        print(f"| {word} | {domain} | {right.mean():.1%} | {wrong.mean():.1%} | {precision:.1%} |")


def sheets():
    for name, suffix, words in [
        ("cats", "cat", ["drawing", "text", "person", "watermark"]),
        ("clouds", "clouds", ["drawing", "diagram", "text"]),
    ]:
        pictures = load(f"{name}/web")[0]
        for word in words:
            rows = np.flatnonzero(avoided(f"{name}/web", word, suffix)).tolist()
            print(f"{name}/web, --avoid {word}: {len(rows)} of {len(pictures):,} dropped")
            save_sheet(f"{name}-{word}", [pictures[row] for row in random.Random(0).sample(rows, min(len(rows), 31))])


if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter)
    parser.add_argument("data", type=Path)
    parser.add_argument("sheets", type=Path)
    parser.add_argument("--cache", type=Path)
    parts = {part.__name__.replace("_", "-"): part for part in (harmless, stand_ins, styles, sheets)}
    parser.add_argument("--only", nargs="+", choices=parts, default=list(parts))
    options = parser.parse_args()
    options.sheets.mkdir(parents=True, exist_ok=True)
    for part in options.only:
        parts[part]()
