"""How many copies are found, of each kind, and which pairs of real web pictures are taken for copies.

    python benchmarks/copies.py DATA SHEETS [--cache FEATURES] [--only recall pairs scale]

DATA holds cats/web, sea/web, cattle/web and clouds/web. Sheets of the pairs found are written to the folder SHEETS, to
be looked at. `scale` counts the pixel tests among made-up features, and has no picture files.
"""

import argparse
import random
import sys
import tempfile
import time
from collections import Counter
from pathlib import Path
from unittest.mock import patch

import numpy as np
from PIL import Image, ImageOps
from scale import COPY, World

from c2c_hf.core.pictures import Picture, picture_files, shrink
from c2c_hf.embed import DEFAULT_BACKBONE, Backbone
from c2c_hf.stats import copies
from c2c_hf.stats.copies import CopyIndex, copy_groups

sys.path.insert(0, str(Path(__file__).parents[1]))
from tests.support.copies import COPIES, EDITS

SETS = ("cats", "sea", "cattle")
MADE = 30  # Of each kind, from each set.


def originals(name):
    return [Picture.of(path) for path in picture_files(options.data / name / "web")]


def stored(picture):
    """As a project holds it. The hash stays that of the original."""
    data = picture.source if isinstance(picture.source, bytes) else picture.source.read_bytes()
    return Picture(picture.hash, shrink(data, 256))


def recall():
    """Each made picture has an original of its own, and all are hidden in the whole set at once."""
    backbone, kinds, found = Backbone.open(DEFAULT_BACKBONE), COPIES | EDITS, Counter()
    for name in SETS:
        files = originals(name)
        sources = random.Random(1).sample(range(len(files)), MADE * len(kinds))
        kind_of = [kind for kind in kinds for _ in range(MADE)]
        made = [stored(kinds[kind](files[row].open())) for kind, row in zip(kind_of, sources, strict=True)]
        web = [stored(picture) for picture in files]
        vectors = backbone.features(files + made, exact=False, cache=options.cache).vectors
        for way, limit in enumerate([copies.DECODED_UP_TO, 0]):
            with patch.object(copies, "DECODED_UP_TO", limit):
                group = copy_groups(web + made, vectors.__getitem__)
                leaked = CopyIndex(web, vectors[: len(web)]).contains(made, vectors[len(web) :])
            for column, hits in [(way, group[len(web) :] == group[sources]), (2 + way, leaked)]:
                found.update((kind, column) for kind, hit in zip(kind_of, hits, strict=True) if hit)
    print("| Made picture | Cleaner | Cleaner, large set | Leak check | Leak check, large set |\n|---|---|---|---|---|")
    for kind in kinds:
        print(f"| {kind} |", " | ".join(f"{found[kind, column] / MADE / len(SETS):.0%}" for column in range(4)), "|")


def pairs():
    print("| Set | Distinct files | Copies | With edits | CPU seconds for 600 |\n|---|---|---|---|---|")
    for name in (*SETS, "clouds"):
        web = [stored(picture) for picture in {picture.hash: picture for picture in originals(name)}.values()]
        plain, edited = copy_groups(web), copy_groups(web, allow_edits=True)
        rows, start = np.arange(len(web)), time.process_time()
        copy_groups(web[:600])
        seconds = time.process_time() - start
        print(f"| {name} | {len(web):,} | {(plain != rows).sum()} | {(edited != rows).sum()} | {seconds:.1f} |")
        for title, group in [("copies", plain), ("edits", edited)]:
            shown = [web[each] for row in rows[group != rows] for each in (group[row], row)]
            sheet = Image.new("RGB", (1440, 120 * (len(shown) // 12 + 1)), "grey")
            for place, picture in enumerate(shown):
                sheet.paste(ImageOps.contain(picture.open(), (116, 116)), (place % 12 * 120, place // 12 * 120))
            sheet.save(options.sheets / f"{name}-{title}.png")


def scale():
    world, tested = World(options.rows, options.rows // 1000), []

    def count(firsts, seconds, pairs, allow_edits):
        tested.extend(map(tuple, np.sort(pairs).tolist()))
        return np.zeros(len(pairs), bool)

    with tempfile.TemporaryDirectory(dir=options.sheets) as folder, patch.object(copies, "_confirmed", count):
        vectors = world.examples(Path(folder, "features.npy")).features[0].vectors
        copy_groups([Picture.of(b"%d" % row) for row in range(options.rows)], vectors.__getitem__)
    true = {(row - 1, row) for row in np.flatnonzero(world.kinds == COPY).tolist()}
    print(f"{options.rows:,} rows, {len(true):,} copies: {len(tested):,} pixel tests,", end=" ")
    print(f"which include {len(true & set(tested)) / len(true):.1%} of the copies")


if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter)
    parser.add_argument("data", type=Path)
    parser.add_argument("sheets", type=Path)
    parser.add_argument("--cache", type=Path)
    parser.add_argument("--rows", type=int, default=100_000, help="For `scale`.")
    parts = {part.__name__: part for part in (recall, pairs, scale)}
    parser.add_argument("--only", nargs="+", choices=parts, default=list(parts))
    options = parser.parse_args()
    options.sheets.mkdir(parents=True, exist_ok=True)
    for part in options.only:
        parts[part]()
