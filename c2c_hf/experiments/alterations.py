"""Changes that a recipe makes to its web pictures: a lower resolution, and noise of a known kind."""

import hashlib
import statistics
from collections.abc import Sequence
from dataclasses import replace
from pathlib import Path

import numpy as np

from c2c_hf.core.files import atomic
from c2c_hf.core.messages import C2CError
from c2c_hf.core.pictures import Picture
from c2c_hf.core.views import shrink
from c2c_hf.experiments.training_set import Row


def usual_side(pictures: Sequence[Picture]) -> int:
    """The median shorter side of a sample."""
    return statistics.median_low(min(picture.open().size) for picture in pictures[:: len(pictures) // 50 + 1])


def scaled_down(row: Row, side: int, folder: Path) -> Row:
    """The small copy gets a hash of its own, under which its features are cached."""
    if row.labelled:
        return row
    hash = hashlib.sha256(f"{row.picture.hash}@{side}".encode()).hexdigest()
    path = folder / hash[:2] / f"{hash}.png"
    if not path.exists():
        with atomic(path) as temporary:
            shrink(row.picture.open(), side).save(temporary, "PNG")
    return replace(row, picture=Picture(hash, path))


def with_noise(
    rows: Sequence[Row], brings: Sequence[Sequence[int]], wrong: float, junk: Sequence[Picture], junk_share: float
) -> list[Row]:
    """Both shares are of the web pictures. The noise is the same for every seed, so that all runs meet the same."""
    generator = np.random.default_rng(0)
    noisy, web = list(rows), [index for index, row in enumerate(rows) if not row.labelled]
    for index in generator.permutation(web)[: round(wrong * len(web))]:
        if others := [label for label in brings[rows[index].step] if label != rows[index].label]:
            noisy[index] = replace(rows[index], label=int(generator.choice(others)), kind="mislabelled")
    needed = round(junk_share * len(web))
    if needed > len(junk):
        raise C2CError(f"`junk_share` asks for {needed} pictures, but `junk` has {len(junk)}. Lower the share.")
    for index, chosen in zip(generator.permutation(web)[:needed], generator.permutation(len(junk)), strict=False):
        noisy.append(replace(rows[index], picture=junk[chosen], engine="junk", kind="off-topic"))
    return noisy
