"""Many labels on a processor without bf16: an int8 look at every picture, and fp32 for the close calls."""

from collections.abc import Sequence
from dataclasses import replace

import numpy as np

from c2c_hf.core.examples import Features
from c2c_hf.core.messages import Progress, silent
from c2c_hf.core.pictures import Picture
from c2c_hf.core.predictors import Layers, Predictor
from c2c_hf.core.stored import take
from c2c_hf.embed import Backbone

CLOSE_CALL = 0.5  # In logits. Int8 changed no label that led by more: see benchmarks/first_look.py.
_MEASURED = ("siglip", "dinov2")  # The families for which that is known.
_FEWEST = 32  # Pictures. Fewer do not repay the loading of a second graph.
# Int8 takes about 0.6 of the time of fp32, so it loses where more than 0.4 of the pictures are close calls.
_MOST_CLOSE = 0.4
_TRIAL = 16  # Pictures from which that share is judged.


def is_worthwhile(backbones: Sequence[Backbone], head: Predictor, pictures: int) -> bool:
    """Not where there is bf16, over which int8 gains little. Nor for votes of neighbours, which move in jumps."""

    def gains(backbone: Backbone) -> bool:
        slow = backbone.route(exact=True).precision == "fp32" and backbone.route(exact=False).quantised
        return slow and backbone.encoder.config["model_type"] in _MEASURED

    return pictures >= _FEWEST and isinstance(head, Layers) and all(map(gains, backbones))


def features_for_labels(
    backbones: Sequence[Backbone],
    head: Predictor,
    pictures: Sequence[Picture],
    progress: Progress,
    failures: dict[str, str],
) -> list[Features]:
    """From int8 without token merging, but exact where the head's two best labels nearly tie."""
    unmerged = [replace(backbone, merge=False) for backbone in backbones]

    def embed(some: Sequence[Picture], report: Progress, *, exact: bool) -> list[Features]:
        return [each.features(some, exact=exact, progress=report, failures=failures) for each in unmerged]

    def look(some: Sequence[Picture], report: Progress) -> tuple[list[Features], float]:
        """Also returns the share of close calls."""
        features = embed(some, report, exact=False)
        readable = np.array([picture.hash not in failures for picture in some])
        close = np.flatnonzero(readable & nearly_tied(head.logits(features), CLOSE_CALL))
        for rough, exact in zip(features, embed(take(some, close), silent, exact=True), strict=True):
            rough.vectors[close] = exact.vectors
        return features, len(close) / len(some)

    def after_trial(stage: str, done: int, total: int, /) -> None:
        progress(stage, _TRIAL + done, _TRIAL + total)

    (first, share), others = look(pictures[:_TRIAL], progress), pictures[_TRIAL:]
    rest = embed(others, after_trial, exact=True) if share > _MOST_CLOSE else look(others, after_trial)[0]
    return [Features(np.vstack([a.vectors, b.vectors])) for a, b in zip(first, rest, strict=True)]


def nearly_tied(logits: np.ndarray, margin: float) -> np.ndarray:
    """For each row, whether its best label leads by less than `margin`."""
    return (logits > logits.max(axis=1, keepdims=True) - margin).sum(axis=1) > 1
